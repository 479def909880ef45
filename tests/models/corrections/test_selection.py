"""`qe select` and its Python entry: alignment, ranking, the verdict and the record of machine text."""

import json
import random
from pathlib import Path

import pytest
from chat_server import make_completion, serve_chat
from scipy.stats import binomtest

from qe_data import InputError, ReadOptions, iter_rows
from qe_models.corrections.selection import select
from qe_models.corrections.selection_alignment import read_segments
from qe_models.corrections.selection_options import SelectOptions
from qe_models.corrections.selection_ranking import Quality, Ranking
from qe_models.corrections.selection_verdict import compute_share_interval
from qe_recipes.select_best import main

from builders import write_rows

SOURCES = [f"Wait {count} days." for count in range(11, 23)]
CORRECT = [f"Attendez {count} jours." for count in range(11, 23)]
WRONG = [f"Attendez {count} jours." for count in range(51, 63)]


def write_engine(name, sources, translations, **columns):
    Path(name).parent.mkdir(exist_ok=True)
    columns = {"src": sources, "mt": translations} | columns
    return write_rows(name, [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)])


def align(*paths):
    return [{item.system: item.row["mt"] for item in segment} for segment in read_segments(paths, ReadOptions())]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_select(capsys):
    def run(*arguments):
        capsys.readouterr()
        main([*map(str, arguments), "-o", "out.jsonl", "--encoder", "none"])
        return list(iter_rows("out.jsonl")), capsys.readouterr().out

    return run


def test_best_translation_of_each_source_is_written_in_order(run_select):
    write_engine("a.jsonl", SOURCES, CORRECT[:1] + WRONG[1:], ref=["Patientez."] * 12, qe_accept=[True] * 12)
    write_engine("b.jsonl", SOURCES[::-1], (WRONG[:1] + CORRECT[1:])[::-1])
    rows, summary = run_select("en-fr=a.jsonl", "b.jsonl")
    assert [(row["src"], row["mt"]) for row in rows] == list(zip(SOURCES, CORRECT, strict=True))
    assert [row["system"] for row in rows] == ["a"] + ["b"] * 11
    assert all((row["lp"], row["ref"]) == ("en-fr", "Patientez.") and "qe_accept" not in row for row in rows)
    assert "b against a: 11 wins, 0 ties, 1 loss." in summary and "b is better." in summary
    assert "11 number_mismatch" in summary
    verdict = json.loads(run_select("a.jsonl", "b.jsonl", "--json")[1])
    assert [system["findings"] for system in verdict["systems"]] == [{"number_mismatch": 11}, {"number_mismatch": 1}]


def test_small_or_repeated_differences_are_within_noise(run_select):
    write_engine("a.jsonl", SOURCES[:3] * 9, CORRECT[:3] * 9)
    write_engine("b.jsonl", SOURCES[:3] * 9, WRONG[:3] * 9)
    rows, summary = run_select("a.jsonl", "b.jsonl")
    assert len(rows) == 27 and "27 wins" in summary and "within noise" in summary


def test_selected_text_enters_no_memory(run_select, qe):
    write_engine("a.jsonl", SOURCES, CORRECT, segment_status=["confirmed"] * 12)
    write_engine("b.jsonl", SOURCES, WRONG)
    rows, _ = run_select("a.jsonl", "b.jsonl")
    assert {row["segment_status"] for row in rows} == {"unconfirmed"}
    entries = [{"src": row["src"], "tgt": row["mt"]} for row in rows]
    entries[0]["tgt"] = "Patientez 11 jours."
    assert "11 selected and never reviewed" in qe("index", write_rows("delivered.jsonl", entries), "-o", "index")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.jsonl"], "one translation of each source"),
        (["a.jsonl", "./a.jsonl"], "named twice"),
        (["a.jsonl", "other.jsonl"], "same job"),
        (["en-fr=a.jsonl", "en-de=b.jsonl"], "same job"),
        (["en-pt_BR=a.jsonl", "en-pt_PT=b.jsonl"], "one language pair"),
        (["a.jsonl", "out.jsonl"], "would destroy the input"),
        (["a.jsonl", "b.jsonl", "--judge_share", 0.5], "--judge_share"),
    ],
)
def test_invalid_inputs_are_refused(run_select, capsys, arguments, message):
    for name in ("a", "b", "out"):
        write_engine(f"{name}.jsonl", SOURCES, CORRECT)
    write_engine("other.jsonl", ["Hello.", "Bye.", SOURCES[0]], ["Bonjour.", "Salut.", WRONG[0]])
    with pytest.raises(SystemExit):
        run_select(*arguments)
    assert message in capsys.readouterr().err


def test_missing_rows_keep_their_position_and_are_reported(run_select):
    write_engine("a.jsonl", SOURCES[:2] + SOURCES[3:], CORRECT[:2] + CORRECT[3:], id=range(11))
    write_engine("b.jsonl", SOURCES[:-1], CORRECT[:-1], id=range(11))
    rows, summary = run_select("a.jsonl", "b.jsonl")
    assert [row["src"] for row in rows] == SOURCES and "2 segments had fewer" in summary and "b.jsonl:3" in summary


def test_repeated_sources_align_by_id_or_position_or_are_refused():
    sources = ["Open", "Close", "Open"]
    first = write_engine("x/job.jsonl", sources, ["a1", "a2", "a3"], id=[1, 2, 3])
    expected = [{"x": f"a{number}", "y": f"b{number}"} for number in (1, 2, 3)]
    assert align(first, write_engine("y/job.jsonl", sources, ["b1", "b2", "b3"])) == expected
    assert align(first, write_engine("y/job.jsonl", sources, ["b3", "b2", "b1"], id=[3, 2, 1])) == expected
    assert align(first, write_engine("y/job.jsonl", sources[1:], ["b2", "b3"], id=[2, 3]))[2] == expected[2]
    with pytest.raises(InputError, match="translates 1 of its 2 rows"):
        align(first, write_engine("y/job.jsonl", sources[1:], ["b2", "b3"]))
    with pytest.raises(InputError, match="another order"):
        align(first, write_engine("y/job.jsonl", ["Close", "Open", "Open"], ["b2", "b3", "b1"]))


def test_n_best_list_is_grouped_by_run_id_or_source():
    sources, texts = ["Open", "Open", "Close", "Close", "Open", "Open"], list("abcdef")
    expected = [{"n#1": first, "n#2": second} for first, second in ("ab", "cd", "ef")]
    assert align(write_engine("n.jsonl", sources, texts, id=range(6), index=[0, 1] * 3)) == expected
    assert align(write_engine("n.jsonl", ["Open"] * 6, texts, id=[0, 0, 1, 1, 2, 2])) == expected
    assert align(write_engine("n.jsonl", ["Open", "Close", "Save"] * 2, list("acebdf"))) == expected
    by_system = align(write_engine("n.jsonl", sources, texts, system=list("xyyxxy")))
    assert by_system == [{"x": "a", "y": "b"}, {"y": "c", "x": "d"}, {"x": "e", "y": "f"}]


def test_directory_holds_one_file_for_each_engine():
    write_engine("engines/a.jsonl", ["Open"], ["a1"])
    write_engine("engines/b.jsonl", ["Open"], ["b1"])
    assert align("engines") == [{"a": "a1", "b": "b1"}]


def test_shuffled_files_with_missing_rows_are_never_misaligned():
    generator = random.Random(0)
    for _ in range(20):
        sources = [f"Source {generator.randrange(8)}" for _ in range(12)]
        ids = {name: generator.sample(range(12), generator.randint(9, 12)) for name in "abc"}
        for name, sample in ids.items():
            write_engine(f"{name}.jsonl", [sources[index] for index in sample], list(map(str, sample)), id=sample)
        segments = align("a.jsonl", "b.jsonl", "c.jsonl")
        assert all(len(set(segment.values())) == 1 for segment in segments)
        assert len(segments) == len(set().union(*ids.values()))


def test_ranking_takes_flags_then_error_probability_then_score():
    ranking = Ranking(score_direction=1)
    assert ranking.find_best([Quality((1,), 0.1, 0), Quality((0,), 0.4, 1)]) == 1
    assert ranking.find_best([Quality((0,), 0.4, 0), Quality((0,), 0.1, 1)]) == 1
    assert ranking.find_best([Quality((0,), 0.10, 1), Quality((0,), 0.12, 0)]) == 1
    assert Ranking().compare(Quality((0,), 0.100, 0), Quality((0,), 0.101, 0)) == 0


def test_shorter_or_empty_translation_has_no_advantage():
    texts = ["Ouvrez donc la grande fenêtre.", "Ouvrez la fenêtre."]
    rows, verdict = select(
        ["Open the big window."] * 2, [texts, ["", *texts]], "en-fr", encoder=None, checks="empty=off"
    )
    assert [row["mt"] for row in rows] == [texts[0]] * 2 and verdict["segments"] == 2


def test_interval_equals_the_exact_binomial_interval():
    assert compute_share_interval(7, 2, 0.05) == pytest.approx(list(binomtest(7, 9).proportion_ci()))
    assert compute_share_interval(0, 0, 0.05) == [0, 1]


def test_many_systems_are_compared_with_the_leader_only():
    engines = dict.fromkeys("abcde", WRONG) | {"f": [None, *CORRECT[1:]]}
    _, verdict = select(SOURCES, engines, "en-fr", encoder=None)
    assert [(pair["system"], pair["wins"]) for pair in verdict["pairs"]] == [("f", 11)] * 5


@pytest.mark.parametrize("candidates", [{"a": ["x"]}, {"a": "xy"}, ["x", "y"], [["x"], []], {"a": ["x", None]}])
def test_python_entry_refuses_candidates_that_are_not_parallel(candidates):
    with pytest.raises(InputError):
        select(["One", "Two"], candidates, encoder=None)


def test_model_score_decides_between_unflagged_translations(instant, sample):
    rows = [row for row in iter_rows(sample.test) if row["mt"] != row["ref"]][:20]
    engines = {name: [row[name] for row in rows] for name in ("mt", "ref")}
    selected, verdict = select([row["src"] for row in rows], engines, "en-fr", model=instant, encoder=None)
    assert verdict["pairs"][0]["system"] == "ref" and not verdict["pairs"][0]["within_noise"]
    assert all(row["qe_higher_is_better"] is False and "qe_score" in row for row in selected)


def test_judge_sees_each_candidate_once_and_can_decide():
    def respond(request):
        is_wrong = "porte" in json.loads(request["messages"][-1]["content"])["translation"]
        return make_completion(json.dumps({"errors": [{"severity": "major"}] * is_wrong}))

    candidates = [["Ouvrez la porte.", "Ouvrez la fenêtre."]]
    with serve_chat(respond) as server:
        rows, _ = select(["Open the window."], candidates, "en-fr", encoder=None, judge=server.url, judge_model="mock")
    assert rows[0]["system"] == "#2" and rows[0]["qe_judged"] and len(server.requests) == 2


def test_meaning_model_is_on_by_default():
    assert SelectOptions().build_check_options().encoder == "base"

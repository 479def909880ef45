import codecs
import gzip
import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from chat_server import make_completion, serve_chat
from lxml import etree

from qe_data import FilterOptions, InputError, filter_pairs, iter_rows
from qe_data.corpus import filtering, tmx_output
from qe_data.corpus.alignment import TokenisedPairs
from qe_data.corpus.entries import sample_runs
from qe_data.corpus.features import measure_pairs
from qe_data.corpus.lexicon import build_lexicon
from qe_data.io.tables import RowTable

from builders import build_tmx_unit, read_jsonl, write_rows, write_tmx

ALPHABETS = {
    "latin": ("abdefghijklmnoprstu", 6, " "),
    "arabic": ("بتثجحخدذرزسشصضطظعغفقكلمن", 4, " "),
    "han": ([chr(code) for code in range(0x4E00, 0x5200)], 2, ""),
    "thai": ("กขคงจฉชซญดตถทธนบปผพฟมยรลวสห", 4, ""),
}


def generate_pairs(count, script="latin", seed=0):
    """Return word-for-word translations between two invented languages that share no word."""
    generator = random.Random(0)
    letters, length, space = ALPHABETS[script]
    vocabulary = [
        ("".join(generator.choices("abdefghijklmnoprstu", k=6)), "".join(generator.choices(letters, k=length)))
        for _ in range(200)
    ]
    generator.seed(seed)
    sentences = (generator.sample(vocabulary, generator.randint(6, 9)) for _ in range(count))
    return [(" ".join(src for src, _ in words), space.join(tgt for _, tgt in words)) for words in sentences]


def move_targets(pairs, origins):
    return [(src, pairs[origins.get(index, index)][1]) for index, (src, _) in enumerate(pairs)]


def find_rejected(pairs, **options):
    rows = filter_pairs(*zip(*pairs, strict=True), **options)
    return {index: row["qe_flags"] for index, row in enumerate(rows) if row["qe_flags"]}


@pytest.fixture(scope="module")
def pairs():
    """200 pairs, of which those at 5 and 120 have exchanged their targets."""
    return move_targets(generate_pairs(200), {5: 120, 120: 5})


def drop_misaligned(items):
    return [item for index, item in enumerate(items) if index not in (5, 120)]


@pytest.mark.parametrize("script", ALPHABETS)
def test_swapped_and_shifted_targets_are_rejected_in_any_script(script):
    origins = {3: 250, 250: 3, 40: 41, 41: 40, 90: 89} | {index: index + 1 for index in range(150, 160)}
    rows = filter_pairs(*zip(*move_targets(generate_pairs(300, script), origins), strict=True))
    assert {index for index, row in enumerate(rows) if row["qe_flags"]} == set(origins)
    assert "next row" in rows[155]["qe_findings"][0]["message"] and "previous" in rows[90]["qe_findings"][0]["message"]


def test_half_of_the_corpus_may_be_noise():
    origins = {index: (index + 200) % 600 for index in range(0, 600, 2)}
    rejected = find_rejected(move_targets(generate_pairs(600), origins)).keys()
    assert len(rejected & origins) >= 0.95 * len(origins) and len(rejected - origins.keys()) <= 6


def test_duplicates_do_not_vouch_for_a_pair(pairs):
    src, tgt = pairs[5]
    copies = [(src.upper(), tgt.upper()), (f"{src}.", f"{tgt}."), *[(src, tgt)] * 30]
    assert find_rejected([*pairs, *copies]).keys() == {5, 120, *range(200, 232)}


def test_hidden_entry_gives_no_evidence():
    tokenised = TokenisedPairs.from_texts(["red door", "red door", "blue"], ["porte rouge", "Porte rouge!", "bleu"])
    measures = measure_pairs(build_lexicon(*tokenised), *tokenised, tokenised.rows)
    assert not measures.get_support("positive_evidence").any()
    assert measures.get_support("unknown_count")[0].tolist() == [2, 2, 1]


def test_rules_reject_broken_pairs_and_can_be_changed():
    broken = {
        "empty": [("Close the valve.", " "), ("", "Fermez la vanne."), ("", "")],
        "untranslated": [("Close the valve before you start.", "Close the valve before you start.")],
        "number_mismatch": [("The fee is 250 dollars.", "Les droits sont de 350 dollars.")],
        "placeholder_mismatch": [("Delete the file %s?", "Supprimer le fichier ?")],
    }
    for kind, examples in broken.items():
        assert list(find_rejected(examples, lp="en-fr").values()) == [[kind]] * len(examples)
    negated = [("The minister does not sign the permit.", "Le ministre signe le permis.")]
    assert not find_rejected(negated, lp="en-fr")
    assert find_rejected(negated, lp="en-fr", options=FilterOptions(checks=["negation=major"])) == {0: ["negation"]}
    assert filter_pairs([], []) == []


def test_judge_rejects_rows_too():
    pairs = [("Open the window.", "Ouvrez la fenêtre."), ("Then the valve closes.", "Puis la porte se ferme.")]
    error = {"quote": "porte", "source_quote": "valve", "category": "accuracy", "severity": "major", "reason": "No."}

    def respond(request):
        return make_completion(json.dumps({"errors": [error] * ("valve" in request["messages"][-1]["content"])}))

    with serve_chat(respond) as server:
        options = FilterOptions(judge=server.url, judge_model="mock", judge_neighbours=0)
        assert find_rejected(pairs, lp="en-fr", options=options) == {1: ["judge"]}


def test_zero_max_loss_leaves_only_the_rules(pairs):
    assert not find_rejected(pairs, options=FilterOptions(max_loss=0))


def test_language_pairs_have_separate_statistics(qe, pairs):
    other_pairs = move_targets(generate_pairs(200, "han", seed=1), {7: 60})
    rows = [
        {"src": src, "tgt": tgt, "lp": lp}
        for both in zip(pairs, other_pairs, strict=True)
        for (src, tgt), lp in zip(both, ("xx-yy", "xx-zz"), strict=True)
    ]
    qe("filter", write_rows("all.jsonl", rows), "-o", "kept.jsonl")
    assert read_jsonl("kept.jsonl") == [row for index, row in enumerate(rows) if index not in (10, 15, 240)]


def test_memory_judges_a_few_rows_in_either_direction(tmp_path):
    job = move_targets(generate_pairs(6, seed=9), {2: 4})
    memory = write_rows(tmp_path / "tm.jsonl", [{"src": tgt, "tgt": src} for src, tgt in generate_pairs(300)])
    assert find_rejected(job, tm=memory) == {2: ["misaligned"]}
    with pytest.raises(InputError, match="no entry in en-de"):
        find_rejected(job, lp="en-de", tm=f"en-fr={memory}")


def test_sampled_and_screened_corpus_has_the_same_verdicts(monkeypatch):
    pairs = move_targets(generate_pairs(1500), {700: 20, 1490: 1489})
    pairs[33], pairs[901] = (f"{pairs[33][0]} 250", f"{pairs[33][1]} 350"), (pairs[901][0], "")
    monkeypatch.setattr(filtering, "_MAX_SAMPLE_ROWS", 450)
    monkeypatch.setattr(filtering, "_MIN_SCREENED_ROWS", 1000)
    rows, options = RowTable([{"src": src, "tgt": tgt} for src, tgt in pairs]), FilterOptions()
    corpus_filter = filtering.plan_filter(rows, filtering.build_checker(options), options, None)
    assert corpus_filter.is_screened and len(corpus_filter.models[None].lexicon.keys) <= 450
    flags = pickle.loads(pickle.dumps(corpus_filter))(next(rows.iter(1500)))["qe_flags"]
    expected = {33: ["number_mismatch"], 700: ["misaligned"], 901: ["empty"], 1490: ["misaligned"]}
    assert {index: kinds for index, kinds in enumerate(flags) if kinds} == expected


def test_sample_is_bounded_in_rows_and_characters():
    rows = RowTable([{"src": "a", "tgt": "b", "index": index} for index in range(3000)])
    assert sample_runs(rows, 3000)["index"] == list(range(3000))
    assert np.histogram(sample_runs(rows, 300)["index"], 3, (0, 3000))[0].tolist() == [100] * 3
    assert len(sample_runs(rows.with_columns({"src": ["a" * 3000] * 3000}), 300)["src"]) <= 60


@pytest.mark.parametrize(
    ("name", "encoding", "header", "template"),
    [
        ("m.tsv", "utf-8", "id\tSource\tTarget\tnote\n", '{0}\t{1}\t{2}\ta "quote\n'),
        ("m.tsv", "utf-16", "", "{1}\t{2}\r\n"),
        ("m.csv", "utf-8-sig", "Title\r\nsrc;mt;place\r\n", '{1};{2};"two\r\nlines é"\r\n'),
        ("m.jsonl.gz", "utf-8", "", '{{"tgt": "{2}", "src": "{1}", "note": "a\\nb", "id": {0}}}\n'),
    ],
)
def test_kept_table_is_the_input_without_rejected_lines(qe, pairs, name, encoding, header, template):
    lines = [template.format(index, *pair) for index, pair in enumerate(pairs)]
    codec = gzip if name.endswith(".gz") else None
    content = (header + "".join(lines)).encode(encoding)
    Path(name).write_bytes(codec.compress(content) if codec else content)
    output = qe("filter", name, "-o", f"kept.{name}", "--rejected", "rejected.jsonl")
    kept = Path(f"kept.{name}").read_bytes()
    assert (codec.decompress(kept) if codec else kept) == (header + "".join(drop_misaligned(lines))).encode(encoding)
    rejected = read_jsonl("rejected.jsonl")
    assert [(row["src"], row["qe_flags"]) for row in rejected] == [(pairs[row][0], ["misaligned"]) for row in (5, 120)]
    assert rejected[0]["qe_location"].startswith(f"{name}:") and "Kept 198 of 200 pairs" in output
    assert "place" not in header or rejected[0]["place"] == "two\r\nlines é"


@pytest.mark.parametrize(
    ("inputs", "output"), [(["c.xx", "c.yy"], "clean"), (["c.xx", "c.yy"], "clean.xx"), (["xx-yy=c"], "clean")]
)
def test_parallel_files_give_parallel_files(qe, pairs, inputs, output):
    for side, suffix in enumerate(("xx", "yy")):
        Path(f"c.{suffix}").write_text("".join(f"{pair[side]}\n" for pair in pairs))
    qe("filter", *inputs, "-o", output, "--rejected", "rejected.tmx")
    sides = (Path(f"clean.{suffix}").read_text().splitlines() for suffix in ("xx", "yy"))
    assert list(zip(*sides, strict=True)) == drop_misaligned(pairs)
    assert [(row["src"], row["tgt"]) for row in iter_rows("rejected.tmx", ("src", "tgt"))] == [pairs[5], pairs[120]]


@pytest.mark.parametrize("extension", ["parquet", "xlsx", "csv", "tmx"])
def test_other_formats_keep_order_and_columns(qe, pairs, extension):
    rows = [{"src": src, "tgt": tgt, "doc": f"d{index}", "lp": "xx-yy"} for index, (src, tgt) in enumerate(pairs)]
    qe("filter", write_rows("m.jsonl", rows), "-o", f"kept.{extension}")
    kept = iter_rows(f"kept.{extension}", ("src", "tgt"))
    assert [{name: row[name] for name in rows[0]} for row in kept] == drop_misaligned(rows)
    qe("filter", f"kept.{extension}", "-o", "again.tsv", "--rejected", f"none.{extension}")
    assert len(Path("again.tsv").read_text().splitlines()) == 199 and Path(f"none.{extension}").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_tmx_units_are_copied_byte_for_byte(qe, pairs, encoding, monkeypatch):
    monkeypatch.setattr(tmx_output, "_CHUNK_SIZE", 1001)
    extra = '<!-- </tu> é --><tuv lang="de" changeid="a>b"><seg><ph>&lt;tu&gt;</ph><![CDATA[<tu>]]></seg></tuv>'
    units = [build_tmx_unit(src, tgt, index, extra) for index, (src, tgt) in enumerate(pairs)]
    unjudged = '<tu/><tu><tuv lang="de"><seg>allein</seg></tuv></tu>'
    write_tmx("m.tmx", unjudged + "".join(units), encoding)
    qe("filter", "en-fr=m.tmx", "-o", "kept.tmx", "--rejected", "rejected.tmx", "--checks", "wrong_language=off")
    expected = write_tmx("expected.tmx", unjudged + "".join(drop_misaligned(units)), encoding)
    assert Path("kept.tmx").read_bytes() == Path(expected).read_bytes()
    rejected = list(etree.parse("rejected.tmx").iter("tu"))
    assert [(unit.get("tuid"), len(unit.findall("tuv"))) for unit in rejected] == [("5", 3), ("120", 3)]
    assert rejected[0][0].text.startswith("Rejected (misaligned): ")
    assert Path("rejected.tmx").read_bytes().startswith(codecs.BOM_UTF16) == (encoding == "utf-16")


def test_outputs_replace_no_input_and_no_work(qe, refused, pairs):
    rows = [{"src": src, "tgt": tgt} for src, tgt in pairs]
    for name in ("m.jsonl", "other.jsonl"):
        write_rows(name, rows)
    for name in ("c.en", "c.de"):
        Path(name).write_text("a\n")
    write_tmx("m.tmx", build_tmx_unit("a", "b"))
    for arguments, expected in [
        (["m.jsonl", "-o", "m.jsonl", "--overwrite"], "destroy the input"),
        (["m.jsonl", "-o", "k.tsv", "--rejected", "other.jsonl", "--tm", "other.jsonl"], "destroy the input"),
        (["c.en", "c.de", "-o", "c"], "destroy the input"),
        (["m.jsonl", "-o", "other.jsonl"], "somebody's work"),
        (["m.jsonl", "-o", "k.tsv", "--rejected", "./k.tsv"], "name two files"),
        (["m.jsonl", "-o", "k.xlf"], "cannot write that format"),
        (["m.jsonl", "-o", "k.tmx"], "--src_lang"),
        (["m.tmx", "m.jsonl", "-o", "k.tmx"], "metadata"),
    ]:
        assert expected in refused("filter", *arguments)
    assert read_jsonl("m.jsonl") == read_jsonl("other.jsonl") == rows and not list(Path().glob("k.*"))
    for _ in range(2):
        qe("filter", "m.jsonl", "-o", "k.jsonl")
    write_rows("k.jsonl", rows[:1])
    assert "has been changed" in refused("filter", "m.jsonl", "-o", "k.jsonl")
    assert "Kept 198" in qe("filter", "m.jsonl", "-o", "k.jsonl", "--overwrite")

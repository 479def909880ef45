"""Machine text becomes no label and no memory entry until a person has changed or reviewed it."""

import shutil
from pathlib import Path

import pytest

from qe_data import Memory, iter_rows
from qe_data.labels.machine_text import MachineText, record_accepted, record_machine_text
from qe_data.storage.record import RECORD_NAME
from qe_models.artifacts import labelled_rows

from builders import build_memory, build_tmx_unit, read_jsonl, write_rows, write_scored_copy, write_tmx, write_xliff
from running import ROOT

SOURCES = ["Open the cover.", "Check the valve.", "Clean the pump."]
MT = ["Ouvrez le good couvercle.", "Vérifiez la vanne.", "Nettoyez la good pompe."]
FINAL = [MT[0], "Contrôlez la vanne.", "Nettoyez la pompe."]


def write_job(path, targets, state, id_prefix=""):
    units = (
        f'<trans-unit id="{id_prefix}{index}"><source>{source}</source><target state="{state}">{target}</target></trans-unit>'
        for index, (source, target) in enumerate(zip(SOURCES, targets, strict=True))
    )
    return write_xliff(path, "".join(units))


def build_scored_rows(accepted=(0, 2)):
    return [{"src": SOURCES[index], "mt": MT[index], "qe_accept": index in accepted} for index in range(3)]


def get_exclusion_reason(index, for_memory=False, **columns):
    machine_text = MachineText.load(["delivered.xlf"], for_memory=for_memory)
    return machine_text.get_exclusion_reason({"src": SOURCES[index], "tgt": MT[index], **columns})


def test_scored_job_identifies_accepted_segments_after_ids_change(qe):
    write_scored_copy(write_job("raw.xlf", MT, "new"), "scored.xlf")
    write_job("delivered.xlf", FINAL, "translated", id_prefix="u")
    qe("update", "starter", "delivered.xlf", "--mt", "scored.xlf", "--output_dir", "model")
    assert Memory.load("model/memory").texts["src"].to_pylist() == SOURCES[1:]
    assert [row["mt"] for row in labelled_rows.load_labelled_rows(Path("model"))] == MT[1:]


def test_record_identifies_accepted_segments_after_comments_are_dropped(qe):
    write_job("raw.xlf", MT, "new")
    record_accepted(build_scored_rows(), Path("out/scored.xlf"))
    assert b"couvercle" not in Path("out", RECORD_NAME).read_bytes()
    write_job("delivered.xlf", [FINAL[0].replace(" ", "  "), *FINAL[1:]], "translated", id_prefix="u")
    write_tmx("export.tmx", "".join(map(build_tmx_unit, SOURCES, FINAL, strict=True)))
    write_rows(
        "table.jsonl", [{"src": src, "mt": mt, "pe": pe} for src, mt, pe in zip(SOURCES, MT, FINAL, strict=True)]
    )
    for name in ("delivered.xlf", "export.tmx"):
        assert "1 accepted and never reviewed" in qe("index", name, "-o", "index")
        assert Memory.load("index").texts["src"].to_pylist() == SOURCES[1:]
    for inputs in (["delivered.xlf", "--mt", "raw.xlf"], ["table.jsonl"]):
        qe("label", *inputs, "-o", "labelled.jsonl")
        assert [row["src"] for row in read_jsonl("labelled.jsonl")] == SOURCES[1:]


def test_model_keeps_the_record_of_jobs_that_it_scored(qe, tmp_path_factory, monkeypatch):
    model = shutil.copytree(ROOT / "tests/stored/format-2", tmp_path_factory.mktemp("elsewhere") / "model")
    rows = [row for row in labelled_rows.load_labelled_rows(model) if row["label"] == 0][:20]
    write_rows("job.jsonl", [{"src": row["src"].replace(".", " now."), "mt": row["mt"]} for row in rows])
    qe("score", model, "job.jsonl", "-o", "scored.jsonl", "--accept", 0.5, "--risk", 0.5)
    scored_rows = list(iter_rows("scored.jsonl"))
    accepted_count = sum(row["qe_accept"] for row in scored_rows)
    monkeypatch.chdir(tmp_path_factory.mktemp("later"))
    delivered_rows = [{"src": row["src"], "mt": row["mt"], "pe": row["mt"]} for row in scored_rows]
    write_rows("delivered.jsonl", [*delivered_rows, delivered_rows[0] | {"pe": "Une autre version."}])
    assert f"{accepted_count} accepted and never" in qe("update", model, "delivered.jsonl", "--output_dir", "next")
    assert len(MachineText.load(["next"]).origins) == accepted_count > 0


def test_rerun_into_the_same_output_withdraws_only_its_own_decisions(qe):
    record_accepted(build_scored_rows((0, 1)), Path("scored"))
    record_accepted(build_scored_rows((2,)), Path("sent"))
    record_accepted(build_scored_rows(())[1:], Path("scored"))
    assert [bool(get_exclusion_reason(index)) for index in range(3)] == [True, False, True]


def test_text_that_people_wrote_or_reviewed_is_not_excluded(qe):
    rows = build_scored_rows((0, 1, 2))
    rows[1] |= {"segment_status": "confirmed"}
    record_accepted(rows, Path("scored"), memory=build_memory((SOURCES[0], MT[0]), (SOURCES[0], "Autre.")))
    assert get_exclusion_reason(0) and not get_exclusion_reason(0, for_memory=True)
    assert not get_exclusion_reason(1)
    assert get_exclusion_reason(2, reviewed="") and not get_exclusion_reason(2, reviewed="x")


@pytest.mark.parametrize("origin", ["suggested", "selected"])
def test_suggestion_counts_as_reviewed_once_confirmed(qe, origin):
    record_machine_text([(SOURCES[0], MT[0])], origin, Path("fixed.xlf"))
    assert get_exclusion_reason(0) == f"{origin} and never reviewed"
    assert get_exclusion_reason(0, segment_status="confirmed") is None


def test_shared_record_directory_is_written_and_searched(qe, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("QE_RECORD_DIR", str(tmp_path_factory.mktemp("shared")))
    record_accepted(build_scored_rows(), Path("scored"))
    monkeypatch.chdir(tmp_path_factory.mktemp("later"))
    assert get_exclusion_reason(0)


def test_damaged_record_is_reported(qe, refused):
    Path(RECORD_NAME).write_bytes(bytes(range(256)) * 8)
    assert "is damaged" in refused("index", write_job("delivered.xlf", FINAL, "final"), "-o", "index")

import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from builders import FINDING, build_trados_unit, write_rows, write_scored_copy, write_xliff

REWRITTEN = "all new words here"


@pytest.fixture
def job(qe):
    """Twenty accepted segments, and two with a finding on their first word."""
    units = (
        build_trados_unit(index, f"{'good' if index < 20 else 'bad'} one two three {index}", 'conf="Draft"')
        for index in range(22)
    )
    return write_xliff("job.sdlxliff", "".join(units))


def write_delivery(scored, edits):
    text = Path(scored).read_text()
    for old, new in edits.items():
        assert f">{old}<" in text
        text = text.replace(f">{old}<", f">{new}<")
    Path("delivered.sdlxliff").write_text(text)
    return "delivered.sdlxliff"


EDITS = {
    "good one two three 0": REWRITTEN,
    "good one two three 1": "good one two three 100",
    "bad one two three 20": "fine one two three 20",
    "bad one two three 21": "bad one two three 210",
}


def test_audit_reports_actual_and_promised_risk(qe, refused, job):
    write_scored_copy(job, "scored.sdlxliff", "confirm")
    audit = json.loads(qe("audit", "scored.sdlxliff", write_delivery("scored.sdlxliff", EDITS), "--json"))
    names = ("accepted", "reviewed", "assumed_reviewed", "promised_risk", "actual_risk", "edited_share")
    assert [audit[name] for name in names] == [20, 20, 18, 0.2, 0.05, 0.1]
    assert audit["interval"] == pytest.approx([0.0013, 0.2487], abs=1e-4)  # Clopper and Pearson's, for 1 of 20
    assert audit["findings"] == {"negation": {"findings": 2, "acted_on": 1, "share": 0.5}}
    assert [(miss["unit"], miss["delivered"]) for miss in audit["worst_misses"]] == [("0", REWRITTEN)]
    assert "the true risk is higher" in qe("audit", "scored.sdlxliff", "delivered.sdlxliff")
    assert "edited since scoring" in refused("audit", "delivered.sdlxliff", "scored.sdlxliff")
    assert "none of the scored job's" in refused(
        "audit", "scored.sdlxliff", write_xliff("other.xlf", build_trados_unit(99, "a", ""))
    )
    assert "score the job" in refused("audit", job, "delivered.sdlxliff")


@pytest.mark.parametrize("mark", [None, "confirm", "lock"])
def test_segments_that_nobody_reviewed_do_not_count_as_good(qe, job, mark):
    write_scored_copy(job, "scored.sdlxliff", mark)
    shutil.copy("scored.sdlxliff", "delivered.sdlxliff")
    audit = json.loads(qe("audit", "scored.sdlxliff", "delivered.sdlxliff", "--json"))
    assert (audit["accepted"], audit["actual_risk"], audit["locked_unreviewed"]) == (20, None, 20 * (mark == "lock"))
    if mark == "lock":
        printed = qe("audit", "scored.sdlxliff", write_delivery("scored.sdlxliff", EDITS))
        assert "18 locked and never reviewed" in printed and "(1 of 2)" in printed and "not drawn at random" in printed


def test_a_blind_sample_is_drawn_and_measured_alone(qe, refused, job):
    write_scored_copy(job, "scored.sdlxliff", "lock")
    for name, seed in (("sample.xlsx", 42), ("same.xlsx", 42), ("other.xlsx", 1)):
        qe("audit", "scored.sdlxliff", "-o", name, "--sample", 10, "--seed", seed)
    book, same, other = (openpyxl.load_workbook(f"{name}.xlsx") for name in ("sample", "same", "other"))
    header, *rows = book.active.values
    assert rows == list(same.active.values)[1:] != list(other.active.values)[1:] and rows != sorted(rows)
    assert header[-4:] == ("src", "mt", "post_edit", "reviewed") and not any(
        name.startswith(("qe", "fm")) for name in header
    )
    assert len(set(rows)) == 10 and all(row[-2].startswith("good") for row in rows)
    assert json.loads(qe("audit", "scored.sdlxliff", "sample.xlsx", "--json"))["actual_risk"] is None
    book.active.cell(2, len(header) - 1, REWRITTEN)
    for line in range(3, 10):
        book.active.cell(line, len(header), "x")
    book.save("sample.xlsx")
    audit = json.loads(
        qe("audit", "scored.sdlxliff", write_delivery("scored.sdlxliff", EDITS), "sample.xlsx", "--json")
    )
    assert [audit[name] for name in ("sampled", "reviewed", "unreviewed", "actual_risk")] == [10, 8, 2, 1 / 8]
    book.active.cell(2, 1, 22)
    book.save("sample.xlsx")
    assert "the job that the sample was drawn from" in refused("audit", "scored.sdlxliff", "sample.xlsx")


def test_sample_is_redrawn_until_a_reviewer_edits_it(qe, refused, job):
    write_scored_copy(job, "scored.sdlxliff")
    command, sample = ["audit", "scored.sdlxliff", "-o", "sample.tsv"], Path("sample.tsv")
    qe(*command)
    qe(*command, "--seed", 1)
    sample.write_text(edited := sample.read_text().replace("good one", "better one"))
    assert "--overwrite" in refused(*command) and "--overwrite" in refused("quote", *command[1:])
    assert sample.read_text() == edited
    qe(*command, "--overwrite")
    assert "better" not in sample.read_text()


def test_tables_are_paired_by_source_in_any_order_and_never_across_languages(qe):
    shared = {"mt": "a b", "qe_score": 0.1, "qe_accept": True, "qe_scale": "ter", "qe_limit": 0.3, "qe_risk": 0.01}
    rows = [shared | {"src": f"s {index % 6}", "lp": "en-fr" if index < 9 else "en-de"} for index in range(10)]
    final = [{"src": row["src"], "lp": "en-fr", "pe": "c d" if index < 3 else "a b"} for index, row in enumerate(rows)]
    printed = qe("audit", write_rows("a.jsonl", rows), write_rows("b.jsonl", final[::-1]))
    assert "(3 of 9)" in printed and "1 missing from the delivered" in printed and "promise was broken" in printed


def test_findings_on_unreviewed_segments_are_not_counted(qe):
    shared = {"mt": "bad", "qe_score": 0.1, "qe_scale": "ter", "qe_limit": 0.3, "qe_findings": [FINDING]}
    marked = {"qe_accept": True, "segment_status": "unconfirmed", "segment_marked": "confirm"}
    rows = [shared | marked | {"src": "a"}, shared | {"src": "b", "qe_accept": False, "segment_status": "unconfirmed"}]
    final = [rows[0], rows[1] | {"mt": "fine", "segment_status": "confirmed"}]
    audit = json.loads(qe("audit", write_rows("a.jsonl", rows), write_rows("b.jsonl", final), "--json"))
    assert audit["findings"]["negation"] == {"findings": 1, "acted_on": 1, "share": 1}

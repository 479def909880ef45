from builders import read_jsonl, write_rows


def test_scoring_reports_inconsistent_translations_and_assumed_languages(qe, instant, sample):
    from qe_data import iter_rows

    row = next(iter_rows(sample.test))
    write_rows("a.jsonl", [{"src": row["src"], "mt": mt} for mt in (row["mt"], f"Or {row['mt']}")])
    assert "was checked as en-fr" in qe("score", instant, "a.jsonl", "-o", "b.jsonl")
    first, second = read_jsonl("b.jsonl")
    assert [any(finding["kind"] == "inconsistent" for finding in row["qe_findings"]) for row in (first, second)] == [
        False,
        True,
    ]
    assert "was checked as en-fr" in first["qe_summary"] and second["qe_summary"] is None

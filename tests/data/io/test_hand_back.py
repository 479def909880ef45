"""Scores and states in CAT files, folders, packages and workbooks. The decisions are given, so no model is needed."""

import re
import shutil
import sqlite3
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from lxml import etree
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from qe_data import InputError, iter_rows, read_memory

from builders import FINDING, build_tmx_unit, build_trados_unit, read_jsonl, write_scored_copy, write_tmx, write_xliff

PHRASE = 'xmlns:m="http://www.memsource.com/mxlf/2.0"'
TARGETS = ("good", "bad", "good and done")


def build_xliff_1(attributes, target_attributes=("", "", ""), tail=""):
    return "".join(
        f'<trans-unit id="{index}" {unit_attributes}><source>S{index}</source><target {state}>{text}</target>{tail}</trans-unit>'
        for index, (unit_attributes, state, text) in enumerate(zip(attributes, target_attributes, TARGETS, strict=True))
    )


def build_xliff_2(path):
    states = ('state="initial" subState="x:mt"', 'state="initial"', 'state="final"')
    units = "".join(
        f'<unit id="{index}"><segment {state}><source>S{index}</source><target>{text}</target></segment></unit>'
        for index, (state, text) in enumerate(zip(states, TARGETS, strict=True))
    )
    root = '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="fr">'
    Path(path).write_text(f'{root}<file id="f">{units}</file></xliff>')


def build_po(path):
    flags = ("#, fuzzy, c-format\r\n", "#, fuzzy\r\n", "")
    entries = (
        f'# mine\r\n{flags[index]}msgid "S{index}"\r\nmsgstr "{text}"\r\n\r\n' for index, text in enumerate(TARGETS)
    )
    header = 'msgid ""\r\nmsgstr "Language: fr\\nContent-Type: text/plain; charset=UTF-8\\n"\r\n\r\n'
    Path(path).write_bytes((header + "".join(entries)).encode())


NEEDS_REVIEW = "state='needs-review-translation'"
# For each dialect: how to write a job, and how it spells translated, locked, and a comment.
JOBS = {
    "one.xlf": (lambda path: write_xliff(path, build_xliff_1([""] * 3, [NEEDS_REVIEW, NEEDS_REVIEW, 'state="final"'])), "<target state='translated'", 'translate="no"', '<note from="precedent">'),
    "two.xlf": (build_xliff_2, '<segment state="translated">', 'translate="no"', '<notes><note category="precedent">'),
    "a.sdlxliff": (lambda path: write_xliff(path, "".join(build_trados_unit(index, text, f'conf="{"Translated" if index == 2 else "Draft"}" origin="mt"') for index, text in enumerate(TARGETS))), 'conf="Translated" origin="mt"', 'locked="true"', '<Comment severity="High" user="precedent"'),
    "a.mqxliff": (lambda path: write_xliff(path, build_xliff_1(['mq:status="MachineTranslated"'] * 2 + ['mq:status="Proofread"'])), 'mq:status="ManuallyConfirmed"', 'mq:locked="locked" translate="no"', "<mq:comments><mq:comment id="),
    "a.mxliff": (lambda path: write_xliff(path, build_xliff_1([f'm:confirmed="{int(index == 2)}" m:locked="false"' for index in range(3)], tail="<m:tunit-metadata/>"), PHRASE), 'id="0" m:confirmed="1"', 'm:locked="true"', "</m:comment><m:tunit-metadata/>"),
    "a.po": (build_po, "#, c-format", "c-format, read-only\r\n", "# precedent: [critical"),
}  # fmt: skip


def read_file_text(path):
    return Path(path).read_bytes().decode()


@pytest.fixture(params=JOBS)
def job(request, qe):
    JOBS[request.param][0](request.param)
    return request.param


def test_accepted_segments_are_marked_in_each_dialect_and_read_back_as_unconfirmed(job):
    _, translated, locked, comment = JOBS[job]
    for mark in (None, "confirm", "lock"):
        said = write_scored_copy(job, out := f"{mark}-{job}", mark)
        assert read_file_text(out).count(translated) - read_file_text(job).count(translated) == bool(mark)
        assert (locked in read_file_text(out)) == (mark == "lock") and comment in read_file_text(out)
        assert ("Left alone 1 segment" in said) == bool(mark) and "memory's text" not in read_file_text(out)
        good, bad, done = iter_rows(out)
        assert [(row["mt"], row["qe_score"], row["qe_accept"]) for row in (good, bad)] == [
            ("good", 0.1, True),
            ("bad", 0.6, False),
        ]
        assert (bad["qe_flags"], bad["qe_findings"]) == (["negation"], [FINDING | {"precedent": None}])
        assert (good["qe_limit"], good["qe_risk"], good["qe_summary"]) == (0.3, 0.2, "All -- well <é>")
        assert good["segment_locked"] == (mark == "lock") and ("qe_score" in done) == (not mark)
        assert read_memory(out)["src"][:] == ["S2"]
        if job.endswith(".po") and shutil.which("msgfmt"):
            subprocess.run(["msgfmt", out, "-o", "out.mo"], check=True)


def test_scoring_again_replaces_comments_and_clears_only_precedents_marks(job):
    write_scored_copy(job, once := f"once-{job}", "lock")
    write_scored_copy(once, again := f"again-{job}", "lock")
    assert read_file_text(again) == read_file_text(once)
    assert "Reopened 1 segment" in write_scored_copy(once, again, accepts=lambda row: False)
    assert "segment_marked" not in next(iter_rows(again))
    assert "Reopened 1 segment" in write_scored_copy(once, again, "confirm", accepts=None)
    assert read_file_text(again) == read_file_text(job)  # with no score and no finding, there is nothing to add


def test_an_edit_makes_a_marked_segment_confirmed(job):
    write_scored_copy(job, job, "confirm")
    Path(job).write_bytes(re.sub(r'(?<=[>"])good(?=[<"])', "better", read_file_text(job)).encode())
    assert read_memory(job)["tgt"][:] == ["better", "good and done"]
    assert "Left alone 2 segments" in write_scored_copy(job, job, "lock", accepts=lambda row: False)
    assert [row["segment_status"] for row in iter_rows(job)] == ["confirmed", "unconfirmed", "confirmed"]


def test_a_unit_with_one_state_is_marked_only_if_all_its_segments_are_accepted(qe):
    def build_segments(*texts):
        return "".join(f'<mrk mtype="seg" mid="{index}">{text}</mrk>' for index, text in enumerate(texts))

    units = (
        f'<trans-unit id="{last}"><source>a b</source><seg-source>{build_segments("a", "b")}</seg-source><target>{build_segments("good", last)}</target></trans-unit>'
        for last in ("bad", "good")
    )
    assert "Could not lock 1 segment" in write_scored_copy(write_xliff("a.xlf", "".join(units)), "b.xlf", "lock")
    assert [(row["qe_accept"], row["segment_locked"], len(row["qe_findings"])) for row in iter_rows("b.xlf")] == [
        (True, False, 0), (False, False, 1), (True, True, 0), (True, True, 0),
    ]  # fmt: skip


def test_peoples_comments_and_another_estimators_fields_stay(qe):
    theirs = '<sdl:value key="tqe-score-1">50</sdl:value><sdl:value key="tqe-system-1">other</sdl:value>'
    write_scored_copy(write_xliff("a.sdlxliff", build_trados_unit(0, "bad", 'conf="Draft"', theirs)), "b.sdlxliff")
    reply = '<Comment user="reviewer">I disagree</Comment></Comments>'
    Path("b.sdlxliff").write_text(read_file_text("b.sdlxliff").replace("</Comments>", reply))
    write_scored_copy("b.sdlxliff", "b.sdlxliff")
    text, root = read_file_text("b.sdlxliff"), etree.parse("b.sdlxliff")
    assert theirs + '<sdl:value key="tqe-score-2">40<' in text and text.count("I disagree") == 1
    threads = root.xpath("//*[local-name()='cmt-def']/@id")
    assert sorted(threads) == sorted(root.xpath("//@*[local-name()='cid']")) and len(set(threads)) == 2
    note = "<note>precedent: see the 2019 ruling</note>"
    write_scored_copy(write_xliff("a.xlf", build_xliff_1([""] * 3, tail=note)), "a.xlf")
    assert read_file_text("a.xlf").count(note) == 3


def test_what_a_reviewer_rejected_is_never_accepted_and_marked_mt_is_never_labelled(qe, refused, instant, sample):
    src, tgt = (next(iter_rows(sample.tm, ("src", "tgt")))[name] for name in ("src", "tgt"))
    src, tgt = (re.sub(r"\.$", "", text) for text in (src, tgt))  # so that it is no exact match
    units = (build_trados_unit(0, tgt, f'conf="{conf}" origin="mt"') for conf in ("Draft", "RejectedTranslation"))
    write_xliff("a.sdlxliff", "".join(units).replace(">S0<", f">{src}<"))
    assert "give --accept too" in refused("score", instant, "a.sdlxliff", "-o", "b.sdlxliff", "--mark", "lock")
    assert "no states" in refused("score", instant, "a.sdlxliff", "-o", "b.tsv", "--accept", 0.5, "--mark", "lock")
    printed = qe("score", instant, "a.sdlxliff", "-o", "b.sdlxliff", "--accept", 0.5, "--mark", "confirm")
    assert "Confirmed 1 segment." in printed and "To review: 1 of 2" in printed
    assert "RejectedTranslation" in read_file_text("b.sdlxliff")
    assert "the memory is empty" in refused("index", "b.sdlxliff", "-o", "index")
    refused("label", "b.sdlxliff", "--mt", "a.sdlxliff", "-o", "labels.tsv")


def test_a_scored_file_is_evaluated_without_its_unscored_segments(qe):
    units = (build_trados_unit(index, text, 'conf="Draft"') for index, text in enumerate(("good", "", "bad", "bad")))
    write_scored_copy(write_xliff("a.xlf", "".join(units)), "b.xlf")
    Path("labels.txt").write_text("0\n0\n1\n1\n")
    printed = qe("evaluate", "b.xlf", "--labels", "labels.txt", "--resamples", 0)
    assert "Left out 1 segment" in printed and re.search(r"b.xlf +\| 3 +\| 1.0000", printed)


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_directory_copy_keeps_its_structure_its_packages_and_its_other_files(qe, refused, instant):
    for directory in ("job/part", "job/empty"):
        Path(directory).mkdir(parents=True)
    JOBS["a.sdlxliff"][0]("job/part/a.sdlxliff")
    build_po("job/a.po")
    write_tmx("job/memory.tmx", build_tmx_unit("a", "b"))
    Path("job/t.tsv").write_text("src\tmt\tfile\tposition\nOne\tUn\tmine\tleft\n")
    with zipfile.ZipFile("job/p.sdlppx", "w") as package:
        package.writestr("p.sdlproj", "<PackageProject><SourceLanguageCode>en-US</SourceLanguageCode></PackageProject>")
        package.writestr("fr-FR/reference.tsv", "src\tmt\na\tb\n")
        for language in ("en-US", "fr-FR"):
            package.write("job/part/a.sdlxliff", f"{language}/é.sdlxliff")
    for _ in range(2):
        printed = qe(
            "score", instant, "job", "-o", "out", "--accept", 0.1, "--mark", "confirm", "--report", "out/part/r.html"
        )
    assert "The job has 4 files" in printed and printed.count("The average score") == 1
    tree = [sorted(str(path.relative_to(top)) for path in Path(top).rglob("*")) for top in ("job", "out")]
    assert tree[1] == sorted([*tree[0], "part/r.html"]) and read_file_text("out/memory.tmx") == read_file_text(
        "job/memory.tmx"
    )
    before, after = read_members("job/p.sdlppx"), read_members("out/p.sdlppx")
    assert list(before) == list(after) and [name for name in after if after[name] != before[name]] == [
        "fr-FR/é.sdlxliff"
    ]
    assert read_file_text("out/t.tsv").startswith("src\tmt\t") and "segment_status" not in read_file_text("out/t.tsv")
    qe("convert", "out", "-o", "rows.jsonl")
    scored = {row["file"] for row in read_jsonl("rows.jsonl") if row["qe_score"] is not None}
    assert scored == {"a.po", "p.sdlppx/fr-FR/é.sdlxliff", "part/a.sdlxliff", "t.tsv"}
    qe("convert", "job/t.tsv", "job/part", "-o", "rows.jsonl")
    assert {row["file"] for row in read_jsonl("rows.jsonl")} == {"job/t.tsv", "job/part/a.sdlxliff"}
    Path("other").mkdir()
    Path("other/mine.txt").touch()
    for source, output, says in (
        ("job", "job", "destroy the input"),
        ("job", "job/scored", "inside it"),
        ("job", "other", "holds something else"),
        ("job/p.sdlppx", "job/p.sdlppx", "destroy the input"),
        ("job/p.sdlppx", "p.mqxlz", "as a .sdlppx file"),
    ):
        assert says in refused("score", instant, source, "-o", output)
    assert "destroy the input" in refused("score", instant, "job", "--tm", "out/memory.tmx", "-o", "out")


def test_a_workbook_keeps_formulas_their_results_formats_and_charts(qe):
    book = openpyxl.Workbook()
    for row in (["src", "mt", "length"], ["S0", "good", "=LEN(B2)"], ["S1", "bad", "=LEN(B3)"]):
        book.active.append(row)
    book.active["C1"].font = Font(bold=True)
    chart = BarChart()
    chart.add_data(Reference(book.active, 3, 2, 3, 3))
    book.create_sheet("Totals").add_chart(chart)
    book.save("plain.xlsx")
    with zipfile.ZipFile("a.xlsx", "w") as calculated:
        for name, content in read_members("plain.xlsx").items():
            calculated.writestr(name, re.sub(rb"B2\)</f><v ?(/>|></v>)", b"B2)</f><v>4</v>", content))
    write_scored_copy("a.xlsx", "b.xlsx")
    before, after = read_members("a.xlsx"), read_members("b.xlsx")
    assert [name for name in before if before[name] != after[name]] == ["xl/worksheets/sheet1.xml"]
    sheet = openpyxl.load_workbook("b.xlsx").active
    assert (sheet["C2"].value, sheet["D1"].font.bold, sheet["D2"].value, sheet["F2"].value) == (
        "=LEN(B2)",
        True,
        0.1,
        True,
    )
    good, bad = iter_rows("b.xlsx")
    assert (good["length"], good["qe_limit"], bad["qe_findings"]) == (4, 0.3, [FINDING | {"precedent": None}])


def test_a_trados_memory_is_read(qe):
    def segment(*elements):
        return f"<Segment><Elements>{''.join(elements)}</Elements><LastElement>{elements[-1]}</LastElement></Segment>"

    text, tag = (
        "<Text><Value>{}</Value></Text>".format,
        "<Tag><Type>Start</Type><Anchor>1</Anchor><TagID>7</TagID></Tag>",
    )
    with closing(sqlite3.connect("a #1.sdltm")) as database, database:
        database.execute(
            "CREATE TABLE translation_memories AS SELECT 1 id, 'en-US' source_language, 'fr-FR' target_language"
        )
        database.execute(
            "CREATE TABLE translation_units(id, translation_memory_id, source_segment, target_segment, change_date)"
        )
        database.executemany(
            "INSERT INTO translation_units VALUES (?, 1, ?, ?, '2020')",
            [(1, segment(text("a "), tag, text("b&#xB;c")), segment(text("é"))), (2, segment(text("d")), None)],
        )
    assert "1 with a missing or damaged segment" in qe("convert", "a #1.sdltm", "-o", "out.jsonl")
    (row,) = read_jsonl("out.jsonl")
    assert [row[name] for name in ("src", "tgt", "lp", "src_codes")] == [
        "a b c",
        "é",
        "en_us-fr_fr",
        '[[2, "open", "7"]]',
    ]
    with zipfile.ZipFile("memories.zip", "w") as archive:
        archive.write("a #1.sdltm")
    assert read_memory("fr-en=memories.zip")["src"][:] == ["é"]
    with closing(sqlite3.connect("a #1.sdltm")) as database, database:
        database.execute("UPDATE translation_units SET source_segment = ?", ["a" * 2**23])
    Path("b.sdltm").write_text("no database")
    for name in ("a #1.sdltm", "b.sdltm"):
        with pytest.raises(InputError, match="not a whole Trados memory, or past the limit"):
            read_memory(name)


def test_the_real_jobs_stay_as_valid_as_they_were_and_come_back_byte_for_byte(qe, data):
    schemas = [etree.XMLSchema(file=str(path)) for path in data.glob("cat-files/schemas/*/xliff*.xsd")]
    jobs, valid, marked = sorted(data.glob("cat-files/xliff/*")), 0, 0
    assert (len(jobs), len(schemas)) == (13, 2)
    for job in jobs:
        before = list(iter_rows(job))
        for mark in (None, "lock"):
            write_scored_copy(job, "scored.xlf", mark, accepts=lambda row: row["position"] % 3 > 0)
            after = list(iter_rows("scored.xlf"))
            assert [(row["src"], row["mt"], row["mt_codes"]) for row in after] == [
                (row["src"], row["mt"], row["mt_codes"]) for row in before
            ]
            assert mark or all(("qe_score" in row) == (row["segment_status"] != "untranslated") for row in after)
            was, now = ([schema.validate(etree.parse(path)) for schema in schemas] for path in (job, "scored.xlf"))
            assert was == now
            valid, marked = valid + any(now), marked + sum("segment_marked" in row for row in after)
            write_scored_copy("scored.xlf", "scored.xlf", "confirm", accepts=None)
            assert Path("scored.xlf").read_bytes() == job.read_bytes(), job
    assert valid >= 12 and marked  # most of their segments are confirmed already


def test_the_real_packages_are_read_and_handed_back(qe, data):
    directory = data / "cat-files/packages"
    assert len(read_memory(directory / "disfr-tea-party.sdltm")) == 9
    assert {row["file"] for row in iter_rows(directory / "okapi-ts2017-test01.sdlppx")} == {
        f"{language}/Test.docx.sdlxliff" for language in ("fr-CA", "pl-PL")
    }
    write_scored_copy(package := directory / "disfr-git.html_jpn.mqxlz", "a.mqxlz", "lock", accepts=lambda row: True)
    assert any(row.get("segment_marked") for row in iter_rows("a.mqxlz"))
    write_scored_copy("a.mqxlz", "b.mqxlz", "confirm", accepts=None)
    assert read_members("b.mqxlz") == read_members(package)

from pathlib import Path

import openpyxl
import polib
import pytest
from lxml import etree

from qe_data import ReadOptions, iter_rows
from qe_data.io.states import is_closed
from qe_data.io.suggestions import diff_texts
from qe_data.io.tables import RowTable
from qe_data.io.writing import ScoredOutput
from qe_data.runtime.errors import InputError
from qe_models.corrections.verification import replace_translation
from qe_models.workflow.quote import assign_bands

from builders import build_trados_unit, write_xliff

NEW = "50 € <é> & ü"
TARGET = 'Payez <g id="1">15</g> au<x id="2" ctype="lb"/>guichet &amp; <!-- keep -->ici.'
PHRASE = "xmlns:m='http://www.memsource.com/mxlf/2.0'"


def write_fixed_copy(job, output, apply, suggest=lambda mt: mt.replace("15", NEW)):
    """Write `job` as `qe fix` would, had it made the suggestions that `suggest` gives."""
    rows = [{key: row[key] for key in row if not key.startswith(("qe_", "fm_"))} for row in iter_rows(job)]
    for row in rows:
        text = suggest(row["mt"])
        text = text if text != row["mt"] and not is_closed(row) and replace_translation(row, text) else None
        row.update(qe_score=0.5, qe_flags=[], qe_findings=[], fm_score=0.9)
        row.update(qe_suggestion=text, qe_suggestion_origin=text and "finding")
        if apply:
            row.update(qe_original_mt=text and row["mt"], mt=text or row["mt"])
    writer = ScoredOutput([str(job)], Path(output), apply=apply)
    writer.write(RowTable(rows), None, ReadOptions())
    return rows, " ".join(writer.hand_back.format_summary())


def write_version_2(path):
    path.write_text(
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="fr"><file id="f">'
        '<unit id="u"><originalData><data id="d">[b]</data></originalData><segment><source>Pay <ph id="p" dataRef="d"/>'
        '50.</source><target>Payez <ph id="p" dataRef="d"/>15.</target></segment></unit></file></xliff>'
    )
    return path


JOBS = {
    "plain": lambda path: write_xliff(
        path, f"<trans-unit id='1'><source>S</source><target>{TARGET}</target></trans-unit>"
    ),
    "cdata": lambda path: write_xliff(
        path, "<trans-unit id='1'><source>S</source><target><![CDATA[<b>15</b> & é]]></target></trans-unit>"
    ),
    "trados": lambda path: write_xliff(path, build_trados_unit(1, TARGET, "origin='mt'")),
    "memoq": lambda path: write_xliff(
        path,
        "<trans-unit id='1' mq:status='MachineTranslated'><source>S</source>"
        "<target><bpt id='1'>15</bpt>à 15<ept id='1'>15</ept></target></trans-unit>",
    ),
    "phrase": lambda path: write_xliff(
        path,
        "<trans-unit id='1' m:confirmed='0'><source>S</source><target>{15}a {b&gt;15&lt;b}{j}b</target></trans-unit>",
        PHRASE,
    ),
    "version 2": write_version_2,
}


@pytest.mark.parametrize("dialect", JOBS)
def test_applied_suggestion_is_a_draft_with_all_codes(tmp_path, dialect):
    job = JOBS[dialect](tmp_path / "job.xlf")
    (before,) = iter_rows(job)
    write_fixed_copy(job, tmp_path / "out.xlf", apply=True)
    (row,) = iter_rows(tmp_path / "out.xlf")
    assert row["mt"] == row["qe_suggestion"] == before["mt"].replace("15", NEW)
    assert row["mt_codes"] == replace_translation(before, row["mt"])["mt_codes"]
    assert (row["segment_status"], row["segment_edited"]) == ("unconfirmed", False)
    text = (tmp_path / "out.xlf").read_text(encoding="utf-8")
    assert "€" in text
    assert ("<!-- keep -->" in text) == (dialect in ("plain", "trados"))


@pytest.mark.parametrize("dialect", JOBS)
def test_suggestion_is_read_back_and_replaced_by_the_next_run(tmp_path, dialect):
    job, output = JOBS[dialect](tmp_path / "job.xlf"), tmp_path / "out.xlf"
    (before,) = iter_rows(job)
    write_fixed_copy(job, output, apply=False)
    (row,) = iter_rows(output)
    assert (row["qe_suggestion"], row["qe_suggestion_origin"]) == (before["mt"].replace("15", NEW), "finding")
    assert all(row[name] == before[name] for name in before.keys() - {"doc", "file"})
    proposals = etree.parse(output).xpath("//*[@origin='precedent']/*[local-name()='target']")
    assert [NEW in "".join(target.itertext()) for target in proposals] == [True] * (
        dialect in ("plain", "cdata", "version 2")
    )
    write_fixed_copy(output, tmp_path / "again.xlf", apply=False, suggest=str)
    text = (tmp_path / "again.xlf").read_text(encoding="utf-8")
    assert "Suggestion" not in text
    assert 'origin="precedent"' not in text


@pytest.mark.parametrize("encoding", ["utf-16", "iso-8859-1"])
def test_applied_text_is_in_the_file_encoding(tmp_path, encoding):
    text = JOBS["plain"](tmp_path / "job.xlf").read_text().replace("'1.0'?", f"'1.0' encoding='{encoding}'?")
    (tmp_path / "job.xlf").write_bytes(text.encode(encoding))
    write_fixed_copy(tmp_path / "job.xlf", tmp_path / "out.xlf", apply=True)
    assert NEW in next(iter_rows(tmp_path / "out.xlf"))["mt"]


@pytest.mark.parametrize("apply", [False, True])
def test_public_xliff_files_round_trip(data, tmp_path, apply):
    schemas = [etree.XMLSchema(file=str(path)) for path in data.glob("cat-files/schemas/*/xliff*.xsd")]
    suggestion_count = 0
    for job in sorted((data / "cat-files/xliff").iterdir()):
        output = tmp_path / job.name
        rows, _ = write_fixed_copy(job, output, apply, lambda mt: mt and "É " + mt.replace("e", "ee") + " !")
        assert all(schema.validate(etree.parse(output)) for schema in schemas if schema.validate(etree.parse(job)))
        for row, written in zip(rows, iter_rows(output), strict=True):
            assert written["mt"].split() == row["mt"].split(), job.name
            suggestion_count += bool(written.get("qe_suggestion"))
    assert suggestion_count > 10


def test_po_replaces_only_fuzzy_messages(tmp_path):
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\n'
    messages = (
        '#, fuzzy\nmsgid "a"\nmsgstr ""\n"Payez "\n"15 \\"ici\\"\\n"\n\nmsgid "b"\nmsgstr "15"\n\n'
        '#, fuzzy\nmsgid "c"\nmsgid_plural "cs"\nmsgstr[0] "un"\nmsgstr[1] "15"'
    )
    (tmp_path / "job.po").write_bytes((header + messages).replace("\n", "\r\n").encode())
    write_fixed_copy(tmp_path / "job.po", tmp_path / "out.po", apply=True)
    first, confirmed, plural = polib.pofile(tmp_path / "out.po")
    assert (first.msgstr, first.fuzzy, confirmed.msgstr) == (f'Payez {NEW} "ici"\n', True, "15")
    assert plural.msgstr_plural == {0: "un", 1: NEW}

    (tmp_path / "old.po").write_bytes((header.replace("UTF-8", "ISO-8859-1") + messages + '\n"é"').encode("latin-1"))
    _, summary = write_fixed_copy(tmp_path / "old.po", tmp_path / "new.po", apply=True)
    assert "Left 2 segments unchanged" in summary
    row = next(iter_rows(tmp_path / "new.po"))
    assert (row["mt"], row["qe_flags"]) == ('Payez 15 "ici"\n', ["not_judged"])


def test_workbook_keeps_formulas_and_the_original_text(tmp_path):
    book = openpyxl.Workbook()
    for cells in (["id", "Source", "Target"], [1, "a", "15"], [2, "b", '="15"']):
        book.active.append(cells)
    book.save(tmp_path / "job.xlsx")
    _, summary = write_fixed_copy(tmp_path / "job.xlsx", tmp_path / "out.xlsx", apply=True)
    first, formula = iter_rows(tmp_path / "out.xlsx")
    assert (first["mt"], first["qe_original_mt"], formula["mt"]) == (NEW, "15", '="15"')
    assert "Left 1 segment unchanged" in summary


def test_resource_file_and_directory_are_rewritten_and_protected(tmp_path):
    (locales := tmp_path / "locales").mkdir()
    (locales / "en.json").write_text('{\n "a": "50",\n "b": "x"\n}')
    (locales / "fr.json").write_text('{\n "a": "15",\n "b":  "y"\n}')
    for job, output, written in ((locales / "fr.json", "new.json", "new.json"), (locales, "out", "out/fr.json")):
        write_fixed_copy(job, tmp_path / output, apply=True)
        assert (tmp_path / written).read_text(encoding="utf-8") == f'{{\n "a": "{NEW}",\n "b":  "y"\n}}'
        (tmp_path / written).write_text('{"a": "edited"}')
        with pytest.raises(InputError, match="--overwrite"):
            write_fixed_copy(job, tmp_path / output, apply=True)


@pytest.mark.parametrize(
    "unit",
    [
        "<trans-unit id='1'><source>S</source></trans-unit>",
        build_trados_unit(1, "", ""),
        "<trans-unit id='1' mq:status='NotStarted'><source>S</source><target/></trans-unit>",
    ],
)
def test_untranslated_segment_is_quoted_by_its_match(tmp_path, unit):
    write_fixed_copy(write_xliff(tmp_path / "job.xlf", unit), tmp_path / "out.xlf", apply=False)
    (row,) = iter_rows(tmp_path / "out.xlf")
    assert (row["segment_status"], "qe_flags" in row) == ("untranslated", False)
    assert assign_bands([row], 0.3, False) == ["fuzzy_85"]


def test_diff_keeps_words_whole_and_spaces_outside():
    assert diff_texts("le petit  chat dort", "un chat dort ici") == [((0, 9), "un"), ((19, 19), " ici")]

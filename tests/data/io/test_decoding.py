"""Code pages, line endings, escapes and per-message metadata."""

import sqlite3
import zipfile
from pathlib import PureWindowsPath

import pytest

from qe_data.io.columns import ReadOptions
from qe_data.io.formats.cat.sdltm import build_read_only_uri
from qe_data.io.formats.cat.tbx import read_concepts
from qe_data.io.formats.message_metadata import parse_ignored_checks
from qe_data.io.rows import iter_rows
from qe_data.io.tables import RowTable
from qe_data.io.writing import write
from qe_data.runtime.errors import InputError
from qe_recipes.console import command, escape_line, log


def read_text(path, text, encoding="utf-8", **options):
    path.write_bytes(text.encode(encoding))
    return list(iter_rows(path, options=ReadOptions(**options)))


def build_xliff(units, document="a"):
    return (
        f'<xliff version="1.2" xmlns:z="urn:example"><file original="{document}" source-language="en" '
        f'target-language="ru"><body>{units}</body></file></xliff>'
    )


@pytest.mark.parametrize(
    ("language", "encoding", "text"),
    [
        ("pl", "cp1250", "Plik został zapisany."),
        ("cs", "cp1250", "Uložte změny před zavřením."),
        ("hu", "cp1250", "A következő lépés"),
        ("hr", "cp1250", "Pričekajte, to će potrajati."),
        ("ro", "cp1250", "Fişierul a fost şters fără erori."),
        ("tr", "cp1254", "Bağlantı kesildi."),
        ("lt", "cp1257", "Išsaugokite failą ir uždarykite programą."),
        ("lv", "cp1257", "Lūdzu, saglabājiet izmaiņas."),
        ("ru", "cp1251", "Файл сохранён."),
        ("el", "cp1253", "Το αρχείο αποθηκεύτηκε."),
    ],
)
def test_code_page_follows_the_language_and_is_refused_without_one(tmp_path, language, encoding, text):
    table = f"src\tmt\nThe file was saved.\t{text}\n"
    assert read_text(tmp_path / "a.tsv", table, encoding, src_lang="en", tgt_lang=language)[0]["mt"] == text
    with pytest.raises(InputError, match="--encoding"):
        read_text(tmp_path / "a.tsv", table, encoding)


@pytest.mark.parametrize(
    "text",
    [
        "Très bien, déjà là.",
        "Größe: 5 m³ – „groß“",
        "¿Cuál es el 1º año?",
        "As opções não estão",
        "Blåbær på øya",
        "Müller à Genève, señor",
        "Così è più",
    ],
)
def test_western_text_is_read_as_windows_1252(tmp_path, text):
    assert read_text(tmp_path / "a.tsv", f"src\tmt\nThe file was saved.\t{text}\n", "cp1252")[0]["mt"] == text


@pytest.mark.parametrize(
    ("declared", "actual", "text"),
    [
        ("ISO-8859-2", "iso-8859-2", "Zapisz treść"),
        ("EUC-JP", "euc_jp", "保存"),
        ("ISO-8859-1", "utf-8", "Arrêt"),
        ("CHARSET", "utf-8", "é"),
    ],
)
def test_po_charset_is_honoured(tmp_path, declared, actual, text):
    catalog = f'msgid ""\nmsgstr "Content-Type: text/plain; charset={declared}\\n"\n\nmsgid "Save"\nmsgstr "{text}"\n'
    assert read_text(tmp_path / "a.po", catalog, actual)[0]["mt"] == text


def test_po_rows_have_format_category_key_and_ignored_checks(tmp_path):
    rows = read_text(
        tmp_path / "a.po",
        'msgid ""\nmsgstr "Language: cs\\nPlural-Forms: nplurals=3; plural=n==1 ? 0 : n>=2 && n<=4 ? 1 : 2;\\n"\n\n'
        '#checked\n#.note\n#:a.c:1\n#,qe-ignore: negation,term, c-format\nmsgctxt "bin"\nmsgid "%d file"\n'
        'msgid_plural "%d files"\nmsgstr[0] "a"\nmsgstr[1] "b"\nmsgstr[2] "c"\n\n#~ msgid "x"\n#~ msgstr "y"\n',
    )
    assert [row["plural_category"] for row in rows] == ["one", "few", "other"]
    assert [rows[0][name] for name in ("message_format", "key", "ignored_checks")] == [
        "c-format",
        "bin",
        "negation,term",
    ]


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("<!-- qe-ignore -->", "all"),
        ("<!--qe-ignore:term-->", "term"),
        ("QE-Ignore: a, b", "a,b"),
        ("qe-ignored", None),
    ],
)
def test_ignore_directive_is_parsed(comment, expected):
    assert parse_ignored_checks([comment]) == expected


def test_xliff_unit_survives_foreign_elements_and_has_metadata(tmp_path):
    unit = (
        '<trans-unit id="/files:dict/n:dict/one:dict/:string"><source>a</source><target>b</target>'
        "<note>qe-ignore</note><z:tag>x</z:tag><z:unit>y</z:unit></trans-unit>"
    )
    (row,) = read_text(tmp_path / "a.xlf", build_xliff(unit, "Localizable.stringsdict"))
    assert [row[name] for name in ("mt", "message_format", "plural_category", "ignored_checks")] == [
        "b",
        "apple",
        "one",
        "all",
    ]


def test_xml_comment_ignores_the_unit_that_it_precedes_or_is_in(tmp_path):
    unit = '<trans-unit id="1"><source>a</source><target>b</target>{}</trans-unit>'
    units = unit.format("") + "<!-- qe-ignore: term -->" + unit.format("") + unit.format("<!-- qe-ignore -->")
    assert [row.get("ignored_checks") for row in read_text(tmp_path / "a.xlf", build_xliff(units))] == [
        None,
        "term",
        "all",
    ]


def test_inline_codes_differ_by_all_but_their_translatable_attributes(tmp_path):
    def read_code_names(source, target):
        unit = f'<trans-unit id="1"><source>a<ph>{source}</ph></source><target>a<ph>{target}</ph></target></trans-unit>'
        (row,) = read_text(tmp_path / "a.xlf", build_xliff(unit))
        return {row["src_codes"], row["mt_codes"]}

    assert len(read_code_names('&lt;var name="a"/>', '&lt;var name="b"/>')) == 2
    assert len(read_code_names('&lt;img alt="Cat"/>', '&lt;img alt="Chat"/>')) == 1


def test_weblate_forbidden_flag_applies_to_the_translation(tmp_path):
    terms = "".join(f'<langSet xml:lang="{code}"><tig><term>x</term></tig></langSet>' for code in ("en", "fr"))
    (path := tmp_path / "a.tbx").write_text(
        f'<martif><termEntry weblate-flags="forbidden">{terms}</termEntry></martif>'
    )
    (concept,) = read_concepts(path)
    assert [concept[code][0].is_forbidden for code in ("en", "fr")] == [False, True]


def test_lone_carriage_return_ends_lines_only_without_line_feeds(tmp_path):
    (tmp_path / "dev.src").write_bytes(b"a\rb\nc\n")
    (tmp_path / "dev.mt").write_bytes(b"x\ry\r")
    assert [(row["src"], row["mt"]) for row in iter_rows(tmp_path / "dev")] == [("a\rb", "x"), ("c", "y")]


def test_xlsx_escapes_round_trip(tmp_path):
    texts = ["A_x0042_C", "_x000D_\r", "_x005F_x0041_", "ax005F_b", "_x0041\x0b"]
    write(RowTable([{"src": text, "mt": "b"} for text in texts]), tmp_path / "a.xlsx")
    assert [row["src"] for row in iter_rows(tmp_path / "a.xlsx")] == texts


def test_xlsx_shared_string_is_unescaped_once_and_empty_formula_is_empty(tmp_path):
    write(RowTable([{"src": "SOURCE", "mt": "TARGET"}]), tmp_path / "a.xlsx")
    namespace = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    strings = "".join(f"<si><t>{text}</t></si>" for text in ("src", "mt", "A_x005F_x0042_C"))
    header = '<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>'
    row = '<row><c t="s"><v>2</v></c><c t="str"><f>""</f><v></v></c></row>'
    parts = {
        "xl/sharedStrings.xml": f"<sst {namespace}>{strings}</sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet {namespace}><sheetData>{header}{row}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(tmp_path / "a.xlsx") as original, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as copy:
        content_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
        override = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{content_type}"/></Types>'
        parts["[Content_Types].xml"] = original.read("[Content_Types].xml").decode().replace("</Types>", override)
        for name, data in ({name: original.read(name) for name in original.namelist()} | parts).items():
            copy.writestr(name, data)
    assert [(row["src"], row["mt"]) for row in iter_rows(tmp_path / "b.xlsx")] == [("A_x0042_C", "")]


def test_sdltm_uri_has_no_host(tmp_path):
    assert (
        build_read_only_uri(PureWindowsPath(r"\\server\share\a b.sdltm")) == "file:////server/share/a%20b.sdltm?mode=ro"
    )
    assert build_read_only_uri(PureWindowsPath(r"C:\a.sdltm")) == "file:///C:/a.sdltm?mode=ro"
    (path := tmp_path / "a?#%.sdltm").touch()
    sqlite3.connect(build_read_only_uri(path), uri=True).close()


def test_terminal_output_has_no_raw_control_characters(capsys):
    @command
    def main(argv):
        print("a\x1b[2Jb\x9b")
        log.info("%s: skipped", "file\nname\x07")
        raise InputError("bad\x1b")

    with pytest.raises(SystemExit):
        main()
    assert tuple(capsys.readouterr()) == ("a\\u001b[2Jb\\u009b\nfile\\nname\\u0007: skipped\n", "error: bad\\u001b\n")
    assert escape_line("a\r\nb") == "a\\u000d\\nb"

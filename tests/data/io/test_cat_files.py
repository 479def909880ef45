import re
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import polib
import pytest

from qe_data import InputError, iter_rows, read, read_memory
from qe_data.checks.checker import Checker

from builders import build_tmx_unit, build_trados_unit, read_jsonl, write_rows, write_tmx, write_xliff

OUR_NOTE = re.compile(r'<notes>(?:<note category="precedent">.*?</note>)+?</notes>|<note \w+="precedent">.*?</note>')


def read_pairs(path):
    return [(row["src"], row["mt"]) for row in iter_rows(path)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
@pytest.mark.parametrize("control", ["\x0b", "&#x1F;", "&#2;"])
def test_a_control_character_skips_one_unit_which_is_named(qe, encoding, control):
    units = "".join(
        build_tmx_unit(f"s {index}", f"été {control * (index == 57)}&amp;&#233;{' ' * 700}", f"u{index}")
        for index in range(100)
    )
    assert "unit u57 holds a control character" in qe("convert", write_tmx("a.tmx", units, encoding), "-o", "out.jsonl")
    assert [(row["src"], row["tgt"].strip()) for row in read_jsonl("out.jsonl")] == [
        (f"s {index}", "été &é") for index in range(100) if index != 57
    ]


def test_languages_are_chosen_by_code_and_never_guessed(tmp_path):
    variants = "".join(f'<tuv xml:lang="{code}"><seg>{code}</seg></tuv>' for code in ("pt-BR", "pt-PT"))
    path = write_tmx(tmp_path / "a.tmx", build_tmx_unit("a", "b") + build_tmx_unit("c", "d", others=variants))
    assert [(row["tgt"], row["lp"]) for row in read_memory(f"en-pt_br={path}")] == [("pt-BR", "en_gb-pt_br")]
    assert read_memory(f"fr-en={path}")["src"][:] == ["b", "d"]
    for name, says in {
        path: "has en_gb, fr, pt_br, pt_pt",
        f"en-pt={path}": "ambiguous.*pt_br, pt_pt",
        f"en-de={path}": "not there",
    }.items():
        with pytest.raises(InputError, match=says):
            read_memory(name)


def test_the_latest_translation_in_a_tmx_file_is_the_match(qe):
    dated = (("new", "20240101T000000Z"), ("old", "20190101T000000Z"))
    write_tmx(
        "a.tmx", "".join(build_tmx_unit("a b", tgt).replace("<tu ", f'<tu changedate="{date}" ') for tgt, date in dated)
    )
    qe("match", write_rows("job.jsonl", [{"src": "a b", "mt": "x"}]), "--tm", "a.tmx", "-o", "out.jsonl")
    assert read_jsonl("out.jsonl")[0]["fm_tgt"] == "new"


def test_xml_resolves_no_entity_and_has_a_depth_limit(tmp_path):
    (tmp_path / "secret").write_text("secret")
    declared = f'<!DOCTYPE tmx [<!ENTITY e SYSTEM "{tmp_path / "secret"}">]>'
    with pytest.raises(InputError, match="entity &e; is not resolved"):
        read_memory(write_tmx(tmp_path / "a.tmx", build_tmx_unit("&e;", "b"), doctype=declared))
    for broken in (build_tmx_unit("<hi>" * 300 + "a" + "</hi>" * 300, "b"), build_tmx_unit("a", "b") + "<tu>"):
        with pytest.raises(InputError, match="line 1: not well-formed XML, or past a limit"):
            read_memory(write_tmx(tmp_path / "a.tmx", broken))


def test_a_large_file_is_streamed(tmp_path):
    from qe_data.io.formats.cat.xml_stream import iter_elements

    def measure_peak_memory(count):
        path = write_xliff(
            tmp_path / "a.xlf",
            "<group><trans-unit id='1'><source>a</source><target>b</target></trans-unit></group>" * count,
        )
        tracemalloc.start()
        assert sum(1 for _ in iter_rows(path)) == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, max(len(item.getparent().getparent()) for item in iter_elements(path, "xliff", "trans-unit"))

    small, large = measure_peak_memory(1500), measure_peak_memory(15_000)
    assert large[0] < 2 * small[0] and large[1] < 2 * small[1]


def test_inline_codes_stay_out_of_the_text_and_are_checked(tmp_path):
    source = 'Click <g id="1">here</g><x id="2" ctype="lb"/>to <ph id="3">&lt;img/&gt;</ph>go'
    tracked = '<g id="1">Ici</g> <mrk mtype="x-sdl-deleted">old</mrk><mrk mtype="x-sdl-added">new</mrk>'
    units = f"""<trans-unit id="1"><source>{source}</source><target>{source}</target></trans-unit>
      <trans-unit id="2"><source>{source}</source><target>{tracked}</target></trans-unit>
      <group translate="no"><trans-unit id="3"><source>x</source></trans-unit></group>"""
    rows = read(write_xliff(tmp_path / "a.xlf", units))
    assert (
        rows["mt"][:] == ["Click here to go", "Ici new"]
        and rows[1]["mt_codes"] == '[[0, "open", "1"], [3, "close", "1"]]'
    )
    assert ["placeholder_mismatch" in flags for flags in Checker()(rows[:])["qe_flags"]] == [False, True]


def test_only_confirmed_segments_that_began_as_mt_are_labelled(qe, refused):
    done = 'conf="Translated" origin='
    final = [
        build_trados_unit(0, "le bon mot ici", done + '"interactive"', '<sdl:prev-origin origin="nmt"/>'),
        build_trados_unit(1, "le mot ici", done + '"mt"'),
        build_trados_unit(2, "x", done + '"interactive"', '<sdl:prev-origin origin="tm"/>'),
        build_trados_unit(3, "x", done + '"auto-propagated"'),
        build_trados_unit(4, "x", done + '"mt" locked="true"'),
        build_trados_unit(5, "x", 'conf="Draft" origin="mt"'),
        build_trados_unit(6, "x", done + '"interactive"'),
    ]
    earlier = [
        build_trados_unit(index, "le mot ici", f'conf="Draft" origin="{"tm" if index == 6 else "mt"}"')
        for index in reversed(range(7))
    ]
    assert "export the job as it was right after" in refused(
        "label", write_xliff("final.sdlxliff", "".join(final)), "-o", "out.jsonl"
    )
    printed = qe("label", "final.sdlxliff", "--mt", write_xliff("mt.sdlxliff", "".join(earlier)), "-o", "out.jsonl")
    assert [(row["src"], row["label"], row["label_kind"]) for row in read_jsonl("out.jsonl")] == [
        ("S0", 0.25, "hter"),
        ("S1", 0, "hter"),
    ]
    assert all(reason in printed for reason in ("2 from the memory", "1 propagated", "1 locked", "1 unconfirmed"))
    assert "S5" not in read_memory("final.sdlxliff")["src"][:]


VERSION_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" xmlns:mtc="urn:oasis:names:tc:xliff:matches:2.0" version="2.0"
 srcLang="en" trgLang="fr"><file id="f"><unit id="u"><mtc:matches><mtc:match ref="#b" type="mt"><source>S</source><target>le chat</target>
</mtc:match></mtc:matches><segment id="a" state="final"><source>T</source><target>t</target></segment><ignorable><source> </source></ignorable>
<segment id="b" state="final"><source>S</source><target>le <pc id="1">chien</pc></target></segment></unit>
<unit id="v"><notes><note>mine</note></notes><segment><source>a<cp hex="0007"/></source><target>é</target></segment></unit>
<unit id="w"><!-- <segment> --><segment><source><![CDATA[</unit>]]></source></segment></unit></file></xliff>"""


@pytest.mark.parametrize(
    ("attributes", "kept"),
    [
        ('approved="yes"', '<alt-trans origin="MT engine"><target>le chat</target></alt-trans><alt-trans origin="HTML"><target>no</target></alt-trans>'),
        ('mq:status="ManuallyConfirmed"', '<mq:insertedmatch matchtype="1"><source>S</source><target>le chat</target></mq:insertedmatch>'),
        ('xmlns:m="http://www.memsource.com/mxlf/2.0" m:confirmed="1" m:trans-origin="mt"', '<alt-trans origin="machine-trans"><target>{b&gt;le&lt;b} chat</target></alt-trans>'),
        (None, None),
    ],
)  # fmt: skip
def test_the_mt_that_a_job_kept_is_used(qe, attributes, kept):
    write_xliff(
        "a.xlf", f'<trans-unit id="1" {attributes}><source>S</source><target>le chien</target>{kept}</trans-unit>'
    )
    if not kept:
        Path("a.xlf").write_text(VERSION_2, encoding="utf-8")
    qe("label", "a.xlf", "-o", "out.jsonl")
    assert [(row["mt"], row["ref"], row["label"]) for row in read_jsonl("out.jsonl")] == [("le chat", "le chien", 0.5)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_notes_only_add_and_scoring_again_replaces_them(qe, instant, encoding):
    Path("job.xlf").write_bytes(VERSION_2.replace("\n", "\r\n").encode(encoding))
    assert "no translation yet for 1 segment" in qe("score", instant, "job.xlf", "-o", "scored.xlf", "--accept", 0.1)
    assert Path("scored.xlf").read_text(encoding).count("decision=") == 3
    qe("score", instant, "scored.xlf", "-o", "scored.xlf")
    text = Path("scored.xlf").read_bytes().decode(encoding)
    assert (text.count("precedent: segment="), text.count("decision=")) == (3, 0) and "placeholder_mismatch" in text
    assert OUR_NOTE.sub("", text).encode(encoding) == Path("job.xlf").read_bytes()


def test_po_files_get_comments(qe, instant):
    text = (
        'msgid ""\nmsgstr ""\n"Language: fr\\n"\n\n#: a.c:1\nmsgctxt "menu"\nmsgid "Open\u2028%s"\nmsgstr "Ouvrir"\n\n'
        '#, fuzzy\nmsgid "file"\nmsgid_plural "files"\nmsgstr[0] "fichier"\nmsgstr[1] "fichiers"\n\nmsgid "New"\nmsgstr ""\n\n#~ msgid "a"\n#~ msgstr "b"\n'
    )
    Path("a.po").write_text(text, encoding="utf-8")
    assert read_pairs("a.po") == [("Open\u2028%s", "Ouvrir"), ("file", "fichier"), ("files", "fichiers"), ("New", "")]
    assert len(read_memory("a.po")) == 1
    qe("score", instant, "a.po", "-o", "b.po")
    qe("score", instant, "b.po", "-o", "b.po")
    assert [entry.tcomment.count("score=") for entry in polib.pofile("b.po")] == [1, 2, 0, 0]
    assert re.sub(r"# precedent: .*\n", "", Path("b.po").read_text(encoding="utf-8")) == text


def test_a_workbook_gets_columns_beside_the_same_values(qe, instant):
    book = openpyxl.Workbook()
    for row in (
        ["March job"],
        [],
        ["ID", "Source", "Translation"],
        [7, "=1+1", "=SUM(A1)"],
        [],
        [8, "Check the fan.", None],
    ):
        book.active.append(row)
    book.active["B4"].data_type = book.active["C4"].data_type = "s"
    book.create_sheet("Notes").append(["for the reviewer"])
    book.save("a.xlsx")
    qe("score", instant, "a.xlsx", "-o", "b.xlsx", "--accept", 0.1)
    qe("score", instant, "b.xlsx", "-o", "c.xlsx")
    scored = openpyxl.load_workbook("c.xlsx")
    assert [row[:3] for row in scored.active.values] == list(
        book.active.values
    ) and scored.sheetnames == book.sheetnames
    assert [row[3:5] for row in scored.active.values][2::3] == [("qe_score", "qe_flags"), (1, "empty")]
    assert scored.active["B4"].data_type == "s" and scored.active["F4"].value is None
    qe("convert", "a.xlsx", "-o", "d.xlsx")
    assert [cell.data_type for cell in openpyxl.load_workbook("d.xlsx").active[2][1:3]] == ["s", "s"]


def test_the_real_memories_are_read(data):
    counts = {"sample14b": 25, "ImportTest2A": 7, "html_test": 11, "Paragraph_TM": 7, "ca": 259, "ca11": 259}
    for name, count in counts.items():
        (path,) = data.glob(f"cat-files/tmx/*{name}.tmx")
        assert len(read_memory(path)) == count
    assert len(read_memory(f"en_gb-fr={data}/cat-files/tmx/okapi-ImportTest1L.tmx")) == 1
    assert len(read_memory(f"en-de={data}/dgt-sample")) == 551 + len(read_memory(f"en-de={data}/dgt-sample/2.zip"))
    assert len(read_memory(data / "libreoffice-help/en-de.tsv.gz")) == 38_257
    assert sorted(len(read(path)) for path in data.glob("libreoffice-help/po/*.po")) == [32, 48]


def test_a_formula_is_read_as_its_result_and_without_one_as_its_text(qe):
    book = openpyxl.Workbook()
    for row in (["src", "mt"], ["a", "b"], [], ["c", "=6*7"], ["d", "e"], ["f", "=B2"]):
        book.active.append(row)
    book.save("uncalculated.xlsx")
    with zipfile.ZipFile("uncalculated.xlsx") as old, zipfile.ZipFile("a.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"6\*7</f><v ?(/>|></v>)", b"6*7</f><v>42</v>", old.read(name)))
    assert read("a.xlsx")["mt"][:] == ["b", "42", "e", "=B2"]

from pathlib import Path

import pytest

from qe_data import iter_rows, read_memory

from builders import DIALECTS, build_trados_unit, read_jsonl, write_xliff

PHRASE = 'xmlns:m="http://www.memsource.com/mxlf/2.0"'


def build_plain_unit(attributes, inner="", target="<target>T</target>"):
    return f'<trans-unit id="1" {attributes}><source>S1</source>{target}{inner}</trans-unit>'


@pytest.mark.parametrize(
    ("unit", "is_entry"),
    [
        (build_trados_unit(1, "T", 'conf="Draft" locked="true"'), False),
        (build_trados_unit(1, "T", 'conf="RejectedSignOff" locked="true"'), False),
        (build_trados_unit(1, "T", 'origin="source" locked="true"'), False),
        (build_trados_unit(1, "T", 'conf="ApprovedSignOff" locked="true"'), True),
        (build_plain_unit('mq:status="Proofread" translate="no" mq:locked="locked"'), True),
        (build_plain_unit('mq:status="PreTranslated" translate="no" mq:locked="locked"'), False),
        (build_plain_unit(f'{PHRASE} m:confirmed="0" m:locked="true"'), False),
        (build_plain_unit(f'{PHRASE} m:confirmed="1" m:locked="true"'), True),
        (build_plain_unit("", target='<target state-qualifier="mt-suggestion">T</target>'), False),
        (
            build_plain_unit("", target='<target state="translated" state-qualifier="rejected-grammar">T</target>'),
            False,
        ),
    ],
)
def test_only_a_confirmed_segment_enters_the_memory_whether_locked_or_not(tmp_path, unit, is_entry):
    path = write_xliff(tmp_path / "a.xlf", build_trados_unit(0, "T", 'conf="Translated"') + unit)
    assert read_memory(path)["src"][:] == ["S0", "S1"][: 1 + is_entry]


@pytest.mark.parametrize(
    ("namespaces", "code", "inner", "expected"),
    [
        *((DIALECTS, f'<ph id="1">&lt;mq:ch val="{space}" /&gt;</ph>', "", "a b") for space in ("&#9;", "&#10;", " ", "&#160;")),
        (DIALECTS, '<ph id="1">&lt;mq:rxt displaytext="&amp;lt;br/&amp;gt;" /&gt;</ph>', "", "a b"),
        (DIALECTS, '<x id="1" equiv-text="&#10;"/>', "", "a b"),
        (DIALECTS, '<ph id="1">&lt;param/&gt;</ph>', "", "ab"),
        *(
            (PHRASE, "{1}", f'<m:tunit-metadata><m:mark id="1"><m:content>&lt;{tag}/&gt;</m:content></m:mark></m:tunit-metadata>', text)
            for tag, text in (("w:tab", "a b"), ("w:br", "a b"), ("w:bookmarkStart", "ab"))
        ),
    ],
)  # fmt: skip
def test_a_code_for_white_space_separates_words(tmp_path, namespaces, code, inner, expected):
    unit = f'<trans-unit id="1"><source>a{code}b</source><target>a{code}b</target>{inner}</trans-unit>'
    (row,) = iter_rows(write_xliff(tmp_path / "a.xlf", unit, namespaces))
    assert row["src"] == row["mt"] == expected


def test_trados_defines_its_line_breaks_in_the_header(tmp_path):
    path = write_xliff(tmp_path / "a.xlf", build_trados_unit(0, 'a<x id="5"/>b<x id="6"/>c', 'conf="Draft"'))
    tags = (
        '<sdl:tag id="5"><sdl:ph>&lt;br/&gt;</sdl:ph></sdl:tag><sdl:tag id="6"><sdl:ph>&lt;img/&gt;</sdl:ph></sdl:tag>'
    )
    path.write_text(path.read_text().replace("<body>", f"<header><sdl:tag-defs>{tags}</sdl:tag-defs></header><body>"))
    assert [(row["mt"], row["position"]) for row in iter_rows(path)] == [("a bc", 0)]


def test_every_tools_marks_for_mt_and_propagation_are_read(qe):
    kept = '<sdl:prev-origin origin="automatic-translation"><sdl:value key="nmt_translation">one</sdl:value></sdl:prev-origin>'
    history = '<mq:minorversions><mq:historical-unit mq:status="MachineTranslated"><target>{}</target></mq:historical-unit></mq:minorversions>'
    units = [
        build_trados_unit(0, "T", 'conf="Translated" origin="interactive"', kept),
        build_plain_unit('mq:status="ManuallyConfirmed"', history.format("two")),
        build_plain_unit('mq:status="ManuallyConfirmed" mq:propagated="propagated"', history.format("three")),
    ]
    assert "1 propagated" in qe("label", write_xliff("a.xlf", "".join(units)), "-o", "out.jsonl")
    assert [row["mt"] for row in read_jsonl("out.jsonl")] == ["one", "two"]


@pytest.mark.parametrize("rule", ["Plural-Forms: nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;", "Language: ar"])
def test_the_singular_source_pairs_with_the_form_for_one(qe, rule):
    forms = "".join(f'msgstr[{index}] "{name}"\n' for index, name in enumerate(("zero", "one", "other")))
    Path("a.po").write_text(f'msgid ""\nmsgstr "{rule}\\n"\n\nmsgid "file"\nmsgid_plural "files"\n{forms}')
    assert [row["src"] for row in iter_rows("a.po")] == ["files", "file", "files"]

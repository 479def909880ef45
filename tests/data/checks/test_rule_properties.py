import random

from qe_data.checks.checker import Checker
from qe_data.text.placeholders.registry import PARSERS

PIECES = [
    "%",
    "%s",
    "%1$d",
    "%%",
    "{0}",
    "{n}",
    "{",
    "}",
    "{{x}}",
    "'",
    "''",
    '"',
    "«",
    "»",
    "**",
    "*",
    "`",
    "```",
    "[a](b.md)",
    "]",
    "(",
    ")",
    "<b>",
    "</b>",
    "<think>",
    "</think>",
    "&amp;",
    "\\n",
    "\\ud800",
    "Ã©",
    ":",
    "：",
    ".",
    "?",
    "。",
    "$x",
    "~a",
    "#",
    ",",
    "0",
    "1,5",
    "4:45",
    "PM",
    "-3",
    "1/2",
    "½",
    "万",
    "만",
    "kg",
    "not",
    "ne",
    "pas",
    "must",
    "peut",
    "before",
    "après",
    "March",
    "mai",
    "translation",
    "Note:",
    "sorry",
    "du",
    "Sie",
    "İ",
    "ß",
    "删",
    "の",
    "я",
    "https://a.org/en",
    "a@b.org",
    "{n,plural,one{#}other{",
    "{g,select,other{",
    "{0,choice,1#a}",
    "_",
    "́",
    "\u200f",
    "٣",
]
LANGUAGE_PAIRS = [None, "en-fr", "en-de", "fr-en", "en-ja", "en-zh_tw", "en-ko", "en-tr", "en-xx"]


def generate_text(generator):
    return "".join(
        piece + generator.choice(["", " ", " ", "\n"]) for piece in generator.choices(PIECES, k=generator.randrange(9))
    )


def generate_rows(seed, row_count):
    generator, rows = random.Random(seed), []
    for _ in range(row_count):
        src = generate_text(generator)
        offset = generator.randint(0, len(src))
        mt = generator.choice([generate_text(generator), src[:offset] + generate_text(generator) + src[offset + 1 :]])
        message_format = generator.choice([None, "icu", generator.choice(list(PARSERS))])
        rows.append(
            {
                "src": src,
                "mt": mt,
                "lp": generator.choice(LANGUAGE_PAIRS),
                "message_format": message_format,
                "file": "a.po",
            }
        )
    return rows


def test_spans_and_edits_of_random_markup_are_valid():
    rows, checker = generate_rows(0, 1500), Checker()
    verdicts = checker.check_batch({name: [row[name] for row in rows] for name in rows[0]})
    findings = [(index, finding) for index, verdict in enumerate(verdicts) for finding in verdict.findings]
    assert len({finding.kind for _, finding in findings}) > 10
    for index, finding in [*findings, *checker.check_job(rows)]:
        src, mt = rows[index]["src"], rows[index]["mt"]
        for span, text in ((finding.span, mt), (finding.src_span, src)):
            assert span is None or 0 <= span[0] <= span[1] <= len(text), (finding, src, mt)
        assert finding.edit is None or finding.edit.apply(mt) != mt, (finding, src, mt)

"""Small files and memories that tests of several packages build."""

import json
from pathlib import Path

DIALECTS = 'xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0" xmlns:mq="MQXliff"'


def write_tmx(path, units, encoding="utf-8", doctype=""):
    text = f'<?xml version="1.0" encoding="{encoding}"?>{doctype}<tmx version="1.4"><header srclang="en"/><body>{units}</body></tmx>'
    Path(path).write_bytes(text.encode(encoding))
    return path


def build_tmx_unit(src, tgt, name="1", others=""):
    return f'<tu tuid="{name}"><tuv xml:lang="EN-GB"><seg>{src}</seg></tuv><tuv lang="fr"><seg>{tgt}</seg></tuv>{others}</tu>'


def write_xliff(path, units, namespaces=DIALECTS):
    Path(path).write_text(
        f"<?xml version='1.0'?>\n<xliff version='1.2' xmlns='urn:oasis:names:tc:xliff:document:1.2' {namespaces}>"
        f"<file original='a.docx' datatype='xml' source-language='en' target-language='fr-FR'><body>{units}</body></file></xliff>\n",
        encoding="utf-8",
    )
    return path


def build_trados_unit(number, target, attributes, inner=""):
    marked = '<mrk mtype="seg" mid="1">{}</mrk>'.format
    return (
        f'<trans-unit id="{number}"><source>S{number}</source><seg-source>{marked(f"S{number}")}</seg-source><target>{marked(target)}</target>'
        f'<sdl:seg-defs><sdl:seg id="1" {attributes}>{inner}</sdl:seg></sdl:seg-defs></trans-unit>'
    )


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def build_memory(*entries, **options):
    from datasets import Dataset

    from qe_data import Memory

    return Memory.build(
        Dataset.from_list([dict(zip(("src", "tgt", "doc", "lp"), entry, strict=False)) for entry in entries]), **options
    )


FINDING = {
    "kind": "negation",
    "severity": "critical",
    "span": [0, 3],
    "src_span": [0, 2],
    "message": "The source says 'not' (<twice> & more).",
    "expected": 'pas "ça"',
    "precedent": {"src": "the memory's text", "tgt": "le texte de la mémoire"},
}


def write_scored_copy(job, output, mark=None, accepts=lambda row: "good" in row["mt"]):
    """Write a job as `qe score` would, had it decided so. With `accepts=None` the rows have no results at all."""
    from qe_data import ReadOptions, iter_rows
    from qe_data.io.tables import RowTable
    from qe_data.io.writing import ScoredOutput

    rows = [{key: row[key] for key in row if not key.startswith(("qe_", "fm_"))} for row in iter_rows(job)]
    for row in rows if accepts else ():
        is_good = accepts(row)
        row.update(qe_score=0.1 if is_good else 0.6, qe_accept=is_good, qe_limit=0.3, qe_risk=0.2, fm_score=0.8)
        row.update(qe_scale="hter, from 0 to 1, lower is better", qe_higher_is_better=False)
        row.update(qe_flags=[] if is_good else ["negation"], qe_findings=[] if is_good else [FINDING])
    rows[0]["qe_summary"] = "All -- well <é>"
    writer = ScoredOutput([str(job)], Path(output), mark)
    writer.write(RowTable(rows), None, ReadOptions())
    return " ".join(writer.hand_back.format_summary())

"""Writing proposed terms as TBX or as a table, both of which `--terms` reads."""

from collections.abc import Sequence
from pathlib import Path

from lxml import etree

from qe_data.corpus.tmx_output import format_language_tag
from qe_data.io.files import get_extension, open_bytes
from qe_data.io.formats import WritableFormat, get_format
from qe_data.io.formats.cat.xml_stream import XML_LANG
from qe_data.io.tables import RowTable
from qe_data.io.writing import write
from qe_data.runtime.errors import InputError
from qe_data.storage.outputs import write_file_atomically
lazy from qe_data.corpus.terms import ProposedTerm


def check_termbase_output(path: Path) -> None:
    if path.is_dir() or not (get_extension(path) == ".tbx" or isinstance(get_format(path), WritableFormat)):
        raise InputError(f"{path}: cannot write a termbase there; name a file that ends in .tbx, .tsv, .csv or .xlsx")


def _add_term(section: etree.Element, text: str, status: str, note: str) -> None:
    term = etree.SubElement(section, "tig")
    etree.SubElement(term, "term").text = text
    etree.SubElement(term, "termNote", type="administrativeStatus").text = f"{status}Term-admn-sts"
    etree.SubElement(term, "note").text = note


def _write_tbx(terms: Sequence[ProposedTerm], path: Path) -> None:
    root = etree.Element("martif", {"type": "TBX-Basic", XML_LANG: "en"})
    description = etree.SubElement(etree.SubElement(root, "martifHeader"), "fileDesc")
    etree.SubElement(etree.SubElement(description, "sourceDesc"), "p").text = "Proposed by Precedent from a memory."
    body = etree.SubElement(etree.SubElement(root, "text"), "body")
    for number, term in enumerate(terms, 1):
        if not term.lp:
            raise InputError(f"{path}: TBX names its languages, and the memory's are unclear; write en-fr=FILE")
        entry = etree.SubElement(body, "termEntry", id=f"c{number}")
        source, target = (
            etree.SubElement(entry, "langSet", {XML_LANG: format_language_tag(code)}) for code in term.lp.split("-")
        )
        _add_term(source, term.src, "preferred", f"Occurrences: {term.src_count}")
        for text, count in (term.tgt, term.tgt_count), *term.rivals.items():
            _add_term(target, text, "preferred" if text == term.tgt else "admitted", f"Occurrences: {count}")
    with write_file_atomically(path) as temporary_path, open_bytes(temporary_path, "wb") as file:
        file.write(etree.tostring(root, encoding="utf-8", xml_declaration=True, pretty_print=True))


def write_termbase(terms: Sequence[ProposedTerm], path: Path) -> None:
    """Write `terms` to `path`. Rival wordings are admitted, so `--terms` flags them only once they are forbidden."""
    if get_extension(path) == ".tbx":
        _write_tbx(terms, path)
        return
    rows = [
        term._asdict()
        | {"rivals": "|".join(term.rivals), "rival_counts": "|".join(map(str, term.rivals.values())), "forbidden": ""}
        for term in terms
    ]
    write(RowTable(rows), path)

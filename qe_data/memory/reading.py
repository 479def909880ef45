"""Reading a file as memory entries."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, Skipped, get_extension
from qe_data.io.formats import archives
from qe_data.io.formats.cat.xml_stream import XML_LANG, get_local_name, iter_elements
from qe_data.io.rows import Input, iter_rows
from qe_data.labels.machine_text import MachineText
from qe_data.memory import entries
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import track_progress
from qe_data.text import languages


def read_entries(name: Input, options: ReadOptions | None, every_language: bool = False) -> pa.Table:
    """Return the entries of the input `name`, without machine text that nobody has reviewed.

    With `every_language`, a multilingual TMX file gives a pair from its source language into each of the others.
    """
    options, title = options or ReadOptions(), Path(name).name
    machine_text = MachineText.load([name], for_memory=True)

    def iter_reviewed_rows(options_by_pair: list[ReadOptions]) -> Iterator[Row]:
        skipped = Skipped()
        rows = (row for pair_options in options_by_pair for row in iter_rows(name, ("src", "tgt"), pair_options))
        for row in track_progress(rows, "Reading"):
            if reason := machine_text.get_exclusion_reason(row):
                skipped[reason] += 1
            else:
                yield row
        skipped.report(name)

    try:
        table = entries.from_rows(iter_reviewed_rows([options]), title)
    except InputError:  # the reader asks for a pair
        if not (every_language and not options.src_lang and (pairs := _find_tmx_pairs(Path(name)))):
            raise
        options_by_pair = [replace(options, src_lang=source, tgt_lang=target) for source, target in pairs]
        table = entries.from_rows(iter_reviewed_rows(options_by_pair), title)
    return entries.drop_empty_entries(table, title)


def _find_tmx_pairs(path: Path) -> list[tuple[str, str]]:
    """Return the language pairs of a TMX file or a collection of them, if any file has more than two languages."""
    files: list[File] = (
        [file for _, file in archives.iter_members(path)] if archives.is_collection(path) else [path] * path.is_file()
    )
    languages_by_file = [_read_tmx_languages(file) for file in files if get_extension(file) == ".tmx"]
    if len(languages_by_file) < len(files) or all(len(targets) < 2 for _, targets in languages_by_file):
        return []
    return sorted({(source, target) for source, targets in languages_by_file for target in targets})


def _read_tmx_languages(file: File) -> tuple[str, set[str]]:
    """Return the source language of the TMX `file`, and its target languages."""
    source, unit_languages = "", set()
    for element in iter_elements(file, "tmx", "header", "tu"):
        if get_local_name(element) == "header":
            source = element.get("srclang", "")
        tags = (variant.get(XML_LANG) or variant.get("lang") or "" for variant in element.iterchildren("{*}tuv"))
        unit_languages.add(frozenset(map(languages.normalise_code, tags)))
    available = set().union(*unit_languages) - {""}
    if len(available) < 2:
        return source, set()
    try:
        source = languages.select_language(source, available, "--src_lang", str(file))
    except InputError as error:
        raise InputError(
            f"{file} has {', '.join(sorted(available))}, and its header's srclang names none of them as the source; "
            "set srclang, or pick one pair with --src_lang and --tgt_lang"
        ) from error
    return source, {language for unit in unit_languages if source in unit for language in unit} - {source, ""}

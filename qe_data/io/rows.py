"""Any supported input as a stream of validated rows under the standard column names."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path

lazy from babel import localedata

from qe_data.io import cells, notes
from qe_data.io.columns import (
    LABEL_KINDS,
    POST_EDIT_NAMES,
    ROW_NAMES,
    ReadOptions,
    Row,
    add_columns,
    count_known,
    find_unused_name,
    normalize_column_name,
    resolve_columns,
)
from qe_data.io.files import DECOMPRESSION_ERRORS, File, Skipped, convert_read_errors, get_extension, open_bytes
from qe_data.io.formats import FORMATS, archives, delimited, get_format, hub, parallel
from qe_data.io.formats.resources import RESOURCE_FORMATS, get_results_path
from qe_data.io.formats.resources.pairing import (
    PairedInput,
    PairFinder,
    ResourcePair,
    find_directory_pairs,
    group_inputs,
    is_resource_file,
)
from qe_data.io.formats.table import CountKnown, Lines
from qe_data.runtime.errors import InputError
from qe_data.runtime.hub_names import is_probably_local_path
from qe_data.storage.checksums import list_files
from qe_data.text import languages
lazy from qe_data.io.formats import xlsx
lazy from qe_data.io.formats.resources.alignment import ResourceReader

log = logging.getLogger(__name__)

Input = str | Path
NumberedRows = Iterator[tuple[int, Row]]  # each row with its line number


def split_pair(name: Input) -> tuple[str | None, str]:
    """Split `ro-en=train.tsv` into the language pair, or None, and the path."""
    prefix, _, path = str(name).partition("=")
    lp = languages.parse_pair(prefix) if path and not Path(name).exists() else None
    return (lp, path) if lp else (None, str(name))


def _parse_input(name: Input, options: ReadOptions | None) -> tuple[str, ReadOptions]:
    """Return the path in `name`, and `options` with the languages that its prefix gives."""
    lp, path = split_pair(name)
    options = options or ReadOptions()
    if lp:
        source, target = lp.split("-")
        options = replace(options, src_lang=source, tgt_lang=target)
    return path, options


def list_input_files(name: Input) -> list[Path]:
    """Return the local files that reading `name` may open. Any language's version may be a resource file's source."""
    path = Path(split_pair(name)[1])
    return [
        *([] if path.is_file() else parallel.find_parallel_files(path, ReadOptions()).values()),
        *(list_files(path) if path.exists() else []),
        *(PairFinder(ReadOptions()).list_versions(path).values() if is_resource_file(path) else []),
    ]


def iter_rows(
    name: Input,
    need: Sequence[str] = ("src", "mt"),
    options: ReadOptions | None = None,
    jobs_only: bool = False,
    with_location: bool = False,
) -> Iterator[Row]:
    """Yield the rows of a file, directory, archive, parallel files or Hub dataset, each with the columns in `need`.

    If `need` has `mt`, or with `jobs_only`, a memory beside the jobs in a directory or archive is skipped.
    `with_location` adds the column `place`, the row's file and line, as in `job/a.xlf:12`.
    """
    named_source = name.source if isinstance(name, PairedInput) else None
    name, options = _parse_input(name, options)
    path = Path(name)
    if archives.is_collection(path) and not parallel.find_parallel_files(path, options):
        rows = _iter_collection_rows(path, need, options, jobs_only or "mt" in need, with_location)
    elif is_resource_file(path):
        raw_rows = _read_resource(ResourceReader(options), _find_resource_pair(path, named_source, options), need)
        rows = _validate_rows(raw_rows, name, need, _clear_column_flags(options), with_location)
    else:
        rows = _validate_rows(_read_input(name, need, options), name, need, options, with_location)
    yield from _require_rows(rows, name, need, options)


def _require_rows(rows: Iterator[Row], name: str, need: Sequence[str], options: ReadOptions) -> Iterator[Row]:
    if (first_row := next(rows, None)) is None:
        pair = f" for {options.src_lang}-{options.tgt_lang}" if options.src_lang else ""
        problem = "the memory is empty" if "tgt" in need else "no rows"
        raise InputError(f"{name}: {problem}{pair}; give a file with at least one segment")
    yield first_row
    yield from rows


def _set_file_column(row: Row, file: str) -> Row:
    """Return `row` with `file`, which replaces a reader's or an earlier scoring's value, but not a user's column."""
    return row | {"file": file} if "segment_status" in row or "qe_score" in row else add_columns(row, {"file": file})


def _are_named_by_language(paths: dict[str, Path]) -> bool:
    """Return whether the two suffixes in `paths` are language codes. Rare ones count if the names match otherwise."""
    stems = {path.name.lower().rpartition(f".{suffix}")[0] for suffix, path in paths.items()}
    return bool(languages.parse_pair(">".join(paths))) and (
        len(stems) == 1 or all(localedata.exists(languages.get_primary_language(suffix)) for suffix in paths)
    )


def _starts_with_header(path: Path, options: ReadOptions) -> bool:
    with convert_read_errors(path), open_bytes(path) as file:
        first_line = file.readline(2**12).decode("utf-8-sig", "replace")
    return count_known(re.split(r'[\t,;|"]', first_line), options) >= 2


def find_corpus_files(names: Sequence[str], options: ReadOptions) -> dict[str, Path] | None:
    """Return the source file and the target file by suffix, if `names` are two sides such as `corpus.en corpus.de`.

    A suffix is a language code or a column name. The source is named first, unless its suffix identifies it.
    """
    paths = {parallel.get_name_suffix(path): path for path in map(Path, names)}
    if len(names) != 2 or len(paths) != 2 or not all(path.is_file() for path in paths.values()):
        return None
    if any(get_extension(path) in (FORMATS | RESOURCE_FORMATS).keys() - {".txt"} for path in paths.values()):
        return None
    first, second = paths
    if count_known([first, second], ReadOptions()) < 2 and not _are_named_by_language(paths):
        return None
    if get_extension(paths[first]) == ".txt" and _starts_with_header(paths[first], options):
        return None
    source_suffixes = (*ROW_NAMES["src"], options.src_lang and languages.get_primary_language(options.src_lang))
    is_reversed = [languages.get_primary_language(suffix) in source_suffixes for suffix in paths] == [False, True]
    return dict(reversed(paths.items())) if is_reversed else paths


def _iter_corpus_rows(
    paths: dict[str, Path], need: Sequence[str], options: ReadOptions, with_location: bool
) -> Iterator[Row]:
    (source_suffix, source_path), (target_suffix, target_path) = paths.items()
    if not options.src_lang and source_suffix not in ROW_NAMES["src"]:
        options = replace(options, src_lang=source_suffix, tgt_lang=target_suffix)
    columns = {"src": source_path, "mt" if "mt" in need else "tgt": target_path}
    raw_rows = parallel.read_parallel_files(columns, options)
    rows = _validate_rows(raw_rows, str(target_path), need, _clear_column_flags(options), with_location)
    return _require_rows(rows, str(source_path), need, options)


def iter_job_rows(
    names: Sequence[str], need: Sequence[str], options: ReadOptions, with_location: bool = False
) -> Iterator[Row]:
    """Yield the rows of the inputs `names`, with the column `file` if there are several, or of `find_corpus_files`."""
    if corpus_paths := find_corpus_files(names, options):
        yield from _iter_corpus_rows(corpus_paths, need, options, with_location)
        return
    for name in group_inputs(names, options):
        path = Path(split_pair(name)[1])
        is_collection = archives.is_collection(path)
        for row in iter_rows(name, need, options, with_location=with_location):
            if len(names) > 1:
                row = (
                    row | {"file": (path / row["file"]).as_posix()}
                    if is_collection and "file" in row
                    else _set_file_column(row, path.as_posix())
                )
            yield row


def _clear_column_flags(options: ReadOptions) -> ReadOptions:
    """Return `options` without the flags that name a table's columns, which a resource file does not have."""
    return ReadOptions(src_lang=options.src_lang, tgt_lang=options.tgt_lang)


def _build_missing_source_error(path: Path, finder: PairFinder) -> InputError:
    if finder.is_source(path):
        return InputError(f"{path} is the source; name a translation too, as in `qe check en.json fr.json`")
    return InputError(
        f"{path}: its source, in {finder.source_language}, is not there; "
        "name the source's file first, or give --src_lang"
    )


def _find_resource_pair(path: Path, named_source: Path | None, options: ReadOptions) -> ResourcePair:
    finder = PairFinder(options)
    if pair := finder.build_pair(named_source, path) if named_source else finder.find_pair(path):
        return pair
    raise _build_missing_source_error(path, finder)


def _read_resource(reader: ResourceReader, pair: ResourcePair, need: Sequence[str]) -> NumberedRows:
    """Yield the rows of `pair`. For a memory, empty and malformed translations count as untranslated."""
    for line_number, row in reader.read_pair(pair):
        if "tgt" in need and (row.get("syntax_error") or not row["target"].strip()):
            row["segment_status"] = "untranslated"
        yield line_number, row


def _read_column_names(member: File, options: ReadOptions) -> list[str] | None:
    """Return the column names of a table; None for a CAT file, or an unreadable one, whose reader reports the error."""
    if FORMATS[get_extension(member)].startswith("cat."):
        return None
    try:
        return list(next(_read_file(member, (), options), (0, {}))[1])
    except (UnicodeError, *DECOMPRESSION_ERRORS):
        return None


def _is_memory(member: File, options: ReadOptions) -> bool:
    """Return whether `member` holds finished translations and no MT."""
    if get_extension(member) in (".tmx", ".sdltm"):
        return True
    names = set() if options.mt_column else set(map(normalize_column_name, _read_column_names(member, options) or ()))
    return "tgt" in names and names.isdisjoint(ROW_NAMES["mt"])


def _is_unrelated_table(member: File, options: ReadOptions) -> bool:
    """Return whether `member` is a table without a source and a translation, as a software project may hold."""
    try:
        names = _read_column_names(member, options)
    except InputError:
        return True
    return names is not None and count_known(names, options) < 2


def _skip_members(members: dict[str, File], names: Sequence[str], path: Path, reason: str) -> None:
    for name in names:
        log.info("%s: passed over %s, which %s.", path, members.pop(name).name, reason)


def _iter_collection_rows(
    path: Path, need: Sequence[str], options: ReadOptions, jobs_only: bool, with_location: bool
) -> Iterator[Row]:
    """Yield the rows of the tables and CAT files in a directory or archive, then those of its resource files."""
    pairs, unpaired_files = find_directory_pairs(archives.list_project_files(path) if path.is_dir() else (), options)
    paired_files = {file for pair in pairs for file in (pair.source, pair.target, get_results_path(pair.target))}
    members, skipped = dict(archives.iter_members(path, {*paired_files, *unpaired_files} if pairs else ())), Skipped()
    if unpaired_files and not (pairs or members):
        finder = PairFinder(options)
        raise _build_missing_source_error(min(unpaired_files, key=finder.is_source), finder)
    if pairs:
        unrelated = [name for name, member in members.items() if _is_unrelated_table(member, options)]
        _skip_members(members, unrelated, path, "has no header of a source and a translation")
    if jobs_only:
        memories = [name for name, member in members.items() if _is_memory(member, options)]
        if len(memories) < len(members) + len(pairs):
            _skip_members(members, memories, path, "is a translation memory and not a job")
    inputs = [(name, member, _read_file(member, need, options), options) for name, member in members.items()]
    if pairs:
        reader, resource_options = ResourceReader(options), _clear_column_flags(options)
        inputs += [
            (
                pair.target.relative_to(path).as_posix(),
                pair.target,
                _read_resource(reader, pair, need),
                resource_options,
            )
            for pair in pairs
        ]
    for name, member, raw_rows, member_options in inputs:
        try:
            for row in _validate_rows(raw_rows, str(member), need, member_options, with_location):
                row = row if row.get("doc") else row | {"doc": member.name}
                yield _set_file_column(row, name) if jobs_only or "tgt" not in need else row
        except languages.MissingLanguageError:
            skipped["of its files, for lacking one of the two languages"] += 1
    skipped.report(path)


def _validate_rows(
    raw_rows: NumberedRows, name: str, need: Sequence[str], options: ReadOptions, with_location: bool = False
) -> Iterator[Row]:
    with convert_read_errors(name):
        for line_number, row in _standardise_rows(raw_rows, name, need, options):
            yield add_columns(row, {"place": f"{name}:{line_number}"}) if with_location else row


def _read_input(name: str, need: Sequence[str], options: ReadOptions) -> NumberedRows:
    path = Path(name)
    if path.is_file():
        return _read_file(path, need, options)
    if siblings := parallel.find_parallel_files(path, options):
        return parallel.read_parallel_files(siblings, options)
    if (
        hub.NAME.fullmatch(name)
        and get_extension(path) not in FORMATS | RESOURCE_FORMATS
        and not is_probably_local_path(name)
    ):
        return hub.read(name, options)
    raise InputError(f"{name}: no such file, and no parallel files such as {path.name}.src; check the path")


def _read_file(path: File, need: Sequence[str], options: ReadOptions) -> NumberedRows:
    if (file_format := get_format(path)) is None:
        extensions = " ".join(FORMATS | RESOURCE_FORMATS)
        raise InputError(f"{path}: unknown format; use {extensions}, or the common prefix of parallel files")
    rows = file_format.read(path, options)
    is_table = FORMATS[get_extension(path)] in ("delimited", "submission")
    yield from _read_memory_table(rows, path, options) if is_table and "tgt" in need else rows


def _read_memory_table(rows: NumberedRows, path: File, options: ReadOptions) -> NumberedRows:
    """Return `rows`, or read `path` again as `src` and `tgt` if it has two columns and no header."""
    first_rows = list(islice(rows, 1))
    if first_rows and len(first_rows[0][1]) == 2 and not count_known(list(first_rows[0][1]), options):
        log.info("%s: two columns and no header, taken as src and tgt", path)
        return delimited.read(path, replace(options, columns="src,tgt"))
    return chain(first_rows, rows)


def _flatten_translations(row: Row, name: str, options: ReadOptions) -> Row:
    """Convert a Hub corpus's `translation: {en: ..., fr: ...}` to `src` and `tgt`."""
    texts = row.pop("translation")
    if not (options.src_lang and options.tgt_lang):
        raise InputError(f"{name}: pick a pair from {', '.join(texts)} with --src_lang and --tgt_lang")
    source = languages.select_language(options.src_lang, texts, "--src_lang", name)
    target = languages.select_language(options.tgt_lang, texts, "--tgt_lang", name)
    return {"src": texts[source], "tgt": texts[target], **row}


def _rename_columns(names: Sequence[str], columns: dict[str, str]) -> list[str]:
    """Return `names` with the values of `columns` replaced by its keys, the standard names."""
    standard_names = {name: standard for standard, name in columns.items()}
    return [
        standard_names.get(name, find_unused_name(name, {*names, *columns}) if name in columns else name)
        for name in names
    ]


def _infer_label_columns(columns: dict[str, str], need: Sequence[str]) -> Row:
    """Return `label_kind` and `label_origin`, where the original names in `columns` imply them."""
    kind = LABEL_KINDS.get(normalize_column_name(columns.get("label")))
    is_post_edit = "ref" in need and normalize_column_name(columns["ref"]) in POST_EDIT_NAMES
    return ({"label_kind": kind} if kind else {}) | ({"label_origin": "post-edits"} if is_post_edit else {})


def _merge_notes_column(row: Row) -> Row:
    """Return a scored workbook's `row` with the results in its notes column, except where a cell has a value."""
    earlier = notes.Notes([str(row.pop(notes.COLUMN) or "")], row.get("mt") or row.get("tgt") or "")
    return row | {name: value for name, value in earlier.columns.items() if row.get(name) is None}


def _standardise_rows(raw_rows: NumberedRows, name: str, need: Sequence[str], options: ReadOptions) -> NumberedRows:
    expected_lp = (
        languages.format_pair(options.src_lang, options.tgt_lang) if options.src_lang and options.tgt_lang else None
    )
    layouts: dict[tuple[str, ...], tuple[list[str], Row]] = {}
    label_column, totals_detector, skipped = None, cells.TotalsDetector(), Skipped()
    for line_number, row in raw_rows:
        if isinstance(row.get("translation"), dict):
            row = _flatten_translations(row, name, options)
        names = tuple(row)
        if names not in layouts:
            if "\0" in "".join(names):
                raise InputError(f"{name}: a column's name holds a NUL character; save the file as UTF-8 text")
            columns = resolve_columns(names, need, options, f"{name}, line {line_number}" if layouts else name)
            if "label" in columns and label_column is None:
                label_column = columns["label"]
                if label_column != "label":
                    log.info("%s: labels are from the column '%s'", name, label_column)
            elif columns.get("label", label_column) != label_column:
                raise InputError(
                    f"{name}, line {line_number}: the label is under '{columns['label']}', not '{label_column}'"
                )
            layouts[names] = _rename_columns(names, columns), _infer_label_columns(columns, need)
        new_names, label_columns = layouts[names]
        row = dict(zip(new_names, row.values(), strict=True)) | label_columns
        try:
            cells.validate_row(row, need)
            totals_detector.add(row)
            if notes.COLUMN in row:
                row = _merge_notes_column(row)
        except ValueError as error:
            raise InputError(f"{name}, line {line_number}: {error}") from error
        if expected_lp and not row.get("lp"):
            row["lp"] = expected_lp
        if expected_lp and languages.get_primary_pair(row["lp"]) != languages.get_primary_pair(expected_lp):
            skipped[f"of pairs other than {expected_lp}"] += 1
        elif "tgt" in need and row.get("segment_status") in ("unconfirmed", "untranslated"):
            # Raw MT must not enter a memory as a reviewed translation.
            is_unreviewed = row.get("qe_accept") and not row.get("segment_edited")
            skipped["accepted and never reviewed" if is_unreviewed else row["segment_status"]] += 1
        else:
            yield line_number, row
    skipped.report(name)


def iter_labels(name: Input, encoding: str | None = None) -> Iterator[Row]:
    """Yield the rows of a label file: a table with a label column, or one label per line."""
    path, options = Path(name), ReadOptions(encoding=encoding)
    if not path.is_file() or (get_format(path) and get_extension(path) != ".txt"):
        return iter_rows(name, ("label",), options)
    return _validate_rows(parallel.read_parallel_files({"label": path}, options), str(name), ("label",), options)


def _strip_lines(lines: Lines) -> Lines:
    """Yield `lines` as stripped strings, without trailing empty cells and empty lines."""
    for number, values in lines:
        cells = ["" if value is None else str(value).strip() for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def read_sheets(path: Path, options: ReadOptions, count_known: CountKnown) -> Iterator[Lines]:
    """Yield the lines of each sheet of `path`, with title and header. In a record format, the keys are the header."""
    kind = FORMATS.get(get_extension(path))
    if kind == "xlsx":
        yield from (_strip_lines(lines) for _, lines in xlsx.read_worksheets(path))
    elif kind in ("delimited", "submission"):
        yield _strip_lines(delimited.read_lines(path, options, count_known))
    elif file_format := get_format(path):
        for names, rows in groupby(file_format.read(path, options), key=lambda numbered: list(numbered[1])):
            yield _strip_lines(iter([(0, names), *((number, list(row.values())) for number, row in rows)]))

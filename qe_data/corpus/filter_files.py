"""The files of `qe filter`. Where the formats allow, an output is a copy of the input without some lines or units."""

import codecs
import io
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from qe_data.io import cells
from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import convert_read_errors, get_extension, iter_lines, open_bytes, resolve_encoding
from qe_data.io.formats import FORMATS, WritableFormat, get_format, parallel
from qe_data.io.formats.resources.pairing import is_resource_file
from qe_data.io.rows import find_corpus_files, iter_job_rows, list_input_files, split_pair
from qe_data.io.tables import RowTable, iter_table_rows
from qe_data.io.writing import check_output
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.storage.outputs import write_files_atomically
from qe_data.storage.overwrite import check_replaceable, track_output
lazy from qe_data.corpus import tmx_output
lazy from qe_data.io.formats.cat import tmx

log = logging.getLogger(__name__)

LOCATION = "qe_location"  # the column of rejected rows that gives their file and line
_UNIT_NUMBER = "qe_unit_number"
Writer = Callable[[Path], None]


def _is_tmx(path: Path) -> bool:
    return get_extension(path) == ".tmx"


def _copy_lines(original: Path, options: ReadOptions, omitted_lines: Callable[[], Iterable[int]], path: Path) -> None:
    """Copy `original` to `path` in the same encoding, without the ascending line numbers from `omitted_lines`."""
    encoding = resolve_encoding(original, options).encoding or "utf-8"
    with open_bytes(original) as file:
        output_encoding = "utf-8-sig" if file.read(3) == codecs.BOM_UTF8 else encoding
    omitted_numbers = iter(omitted_lines())
    omitted_number = next(omitted_numbers, None)
    with open_bytes(path, "wb") as file, io.TextIOWrapper(file, output_encoding, newline="") as output:
        for number, line in enumerate(iter_lines(original, encoding), 1):
            if number == omitted_number:
                omitted_number = next(omitted_numbers, None)
            else:
                output.write(line)


class FilterFiles:
    """Reads the corpus `names`, and writes its rows to `kept_path` and `rejected_path`.

    The constructor raises `InputError` for an output of the wrong kind.
    """

    def __init__(self, names: Sequence[str], kept_path: Path, rejected_path: Path | None, options: ReadOptions) -> None:
        self.names, self.kept_path, self.rejected_path, self.options = names, kept_path, rejected_path, options
        lp, first_name = split_pair(names[0])
        if lp and len(names) == 1:
            source, target = lp.split("-")
            self.options = replace(options, src_lang=source, tgt_lang=target)
        self.original = Path(first_name) if len(names) == 1 and Path(first_name).is_file() else None
        self.line_copies = self._plan_line_copies(Path(first_name))  # by output: the input that it is a copy of
        other_outputs = [*([] if self.line_copies else [kept_path]), *filter(None, [rejected_path])]
        self.output_paths = [*self.line_copies, *other_outputs]
        for path in other_outputs:
            self._check_output(path)
        if len({path.resolve() for path in self.output_paths}) < len(self.output_paths):
            raise InputError(f"{rejected_path} is the output of both the kept and the rejected rows; name two files")
        self.copies_units = bool(self.original and _is_tmx(self.original) and any(map(_is_tmx, other_outputs)))

    def _plan_line_copies(self, first_path: Path) -> dict[Path, Path]:
        if self.original:
            is_copy = get_extension(self.original) == get_extension(self.kept_path) and self._has_row_lines(first_path)
            return {self.kept_path: self.original} if is_copy else {}
        sides = find_corpus_files(self.names, self.options)
        if len(self.names) == 1:
            sides = parallel.find_parallel_files(first_path, self.options)
        if not sides or (get_format(self.kept_path) and get_extension(self.kept_path) != ".txt"):
            return {}
        suffixes = {parallel.get_name_suffix(path): path for path in sides.values()}
        prefix, compression = self.kept_path.name.removesuffix(".gz"), ".gz" * self.kept_path.name.endswith(".gz")
        if (suffix := parallel.get_name_suffix(self.kept_path)) in suffixes:  # `clean.en` stands for both files
            prefix = prefix[: prefix.lower().rindex(f".{suffix}")]
        return {self.kept_path.with_name(f"{prefix}.{suffix}{compression}"): path for suffix, path in suffixes.items()}

    def _has_row_lines(self, path: Path) -> bool:
        """Return whether each row of `path` has whole lines of its own."""
        if (kind := FORMATS.get(get_extension(path))) != "json_lines":
            return kind in ("delimited", "submission")
        with convert_read_errors(path), open_bytes(path) as file:
            return not is_resource_file(path) and b"[" not in file.read(2**10).partition(b"{")[0]

    def _check_output(self, path: Path) -> None:
        if not _is_tmx(path):
            if not isinstance(get_format(path), WritableFormat):
                raise InputError(f"{path}: cannot write that format; end the name in .tmx, .tsv, .jsonl or .parquet")
            check_output(path)
        elif not (self.original and _is_tmx(self.original)):
            inputs = (file for name in self.names for file in list_input_files(name))
            if any(get_extension(file) in (".tmx", ".zip") for file in inputs):
                raise InputError(f"{path} would lose the units' metadata; filter one TMX file at a time, or write .tsv")

    def check_replaceable(self, overwrite: bool) -> None:
        """Raise `InputError` if an output exists that Precedent did not write, or that has been changed since."""
        for path in self.output_paths:
            if path.is_dir():
                raise InputError(f"{path} is a folder; name a file")
            if not overwrite:
                check_replaceable(path, is_plain_result=False)

    def _iter_unit_rows(self, path: Path) -> Iterator[Row]:
        with convert_read_errors(path):
            for unit_number, line_number, row in tmx.read_units(path, self.options):
                try:
                    cells.validate_row(row, ())
                except ValueError as error:
                    raise InputError(f"{path}, line {line_number}: {error}") from error
                yield row | {"place": f"{path}:{line_number}", _UNIT_NUMBER: unit_number}

    def iter_rows(self) -> Iterator[Row]:
        """Return the rows with `src`, `place`, and `tgt` or, if they have no human translation, `mt`."""
        if self.original and self.copies_units:
            return self._iter_unit_rows(self.original)

        def start_reading(target: str) -> Iterator[Row]:
            rows = iter_job_rows(self.names, ("src", target), self.options, with_location=True)
            return chain([next(rows)], rows)

        try:
            return start_reading("mt" if self.options.mt_column else "tgt")
        except InputError:
            with suppress(InputError):
                if not self.options.tgt_column:
                    return start_reading("mt")
            raise

    def check_rows(self, rows: RowTable) -> None:
        """Raise `InputError` if there are no `rows`, or they lack what an output needs."""
        if not len(rows):
            raise InputError(f"{self.names[0]}: the memory is empty; give a file with at least one segment")
        if (path := next(filter(_is_tmx, self.output_paths), None)) and not all(rows.iter_column("lp")):
            raise InputError(f"{path}: TMX names each row's languages; give them with --src_lang and --tgt_lang")

    def _iter_rejected_lines(self, rejected: RowTable) -> Iterator[int]:
        is_delimited = self.original and FORMATS.get(get_extension(self.original)) != "json_lines"
        for row in iter_table_rows(rejected if is_delimited else rejected.select_columns([LOCATION])):
            first_line = int(row[LOCATION].rpartition(":")[2])
            # Only a quoted cell holds a line break.
            break_count = sum(cell.count("\n") for cell in row.values() if isinstance(cell, str)) if is_delimited else 0
            yield from range(first_line, first_line + break_count + 1)

    def _build_writer(self, path: Path, rows: RowTable, rejected: RowTable) -> Writer:
        if path in self.line_copies:
            return partial(
                _copy_lines, self.line_copies[path], self.options, partial(self._iter_rejected_lines, rejected)
            )
        if not _is_tmx(path):
            return partial(check_output(path).write, rows.drop_columns([_UNIT_NUMBER]))
        if self.original and self.copies_units:
            rejections = ((row[_UNIT_NUMBER], row) for row in iter_table_rows(rejected))
            return partial(tmx_output.copy_units, self.original, rejections=rejections, is_rejected=rows is rejected)
        if code_count := sum(map(bool, rows.iter_column("mt_codes"))):
            log.warning(
                "%s: left out the inline codes of %s; a table keeps them", path, format_count(code_count, "row")
            )
        if "tgt" not in rows.column_names:
            rows = rows.drop_columns(["mt"]).with_columns({"tgt": rows.columns["mt"]})
        source_language = next(chain(rows.iter_column("lp"), ["en"])).partition("-")[0]
        return partial(tmx_output.write_units, iter_table_rows(rows), source_language)

    def write(self, rows: RowTable, verdicts: RowTable) -> None:
        """Write the `rows` from `iter_rows`, of which those with `qe_flags` among `verdicts` are rejected."""
        columns = {
            "place" if name == "place_original" else name: column
            for name, column in rows.drop_columns(["place"]).columns.items()
        }
        unlocated = RowTable.from_columns(columns, len(rows))
        kept = unlocated.filter_rows(not flags for flags in verdicts.iter_column("qe_flags"))
        rejected = unlocated.with_columns({LOCATION: rows.columns["place"], **verdicts.columns})
        rejected = rejected.filter_rows(verdicts.iter_column("qe_flags"))
        with write_files_atomically(self.output_paths) as temporary_paths:
            for path, temporary_path in zip(self.output_paths, temporary_paths, strict=True):
                self._build_writer(path, rejected if path == self.rejected_path else kept, rejected)(temporary_path)
        for path in self.output_paths:
            track_output(path)

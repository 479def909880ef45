"""JSON Lines, with one object per line. A JSON array of objects is read too."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from qe_data.io.cells import parse_json
from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, check_size, create_text, iter_lines, open_text, resolve_encoding
from qe_data.io.tables import RowTable, split_batch
from qe_data.runtime.errors import InputError

MAX_ARRAY_MEBIBYTES = 500
_FIRST_ITEM = re.compile(r"\s*\[\s*(?:(?=(?P<item>\{))|\]\s*\Z)")
_NEXT_ITEM = re.compile(r"\s*(?:,\s*(?=(?P<item>\{))|\]\s*\Z)")


def _read_array(path: File, encoding: str) -> Iterator[tuple[int, Row]]:
    """Yield the objects of the JSON array in `path`, each with the line on which it starts."""
    check_size(path, MAX_ARRAY_MEBIBYTES, "a JSON array", "write one object a line")
    with open_text(path, encoding) as file:
        text = file.read()
    decoder, line_number, start, end = json.JSONDecoder(), 1, 0, 0
    while (separator := (_NEXT_ITEM if end else _FIRST_ITEM).match(text, end)) and separator["item"]:
        line_number, start = line_number + text.count("\n", start, separator.end()), separator.end()
        try:
            _, end = decoder.raw_decode(text, start)
            yield line_number, parse_json(text[start:end])
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", error)
            raise InputError(
                f"{path}, line {getattr(error, 'lineno', line_number)}: not JSON ({problem}); correct it"
            ) from error
    if not separator:
        raise InputError(
            f"{path}, line {line_number}: not a JSON object; write one whole object a line, or one array of objects"
        )


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    encoding = resolve_encoding(path, options).encoding or "utf-8"
    with open_text(path, encoding) as file:
        is_array = file.read(2**10).lstrip().startswith("[")
    if is_array:
        yield from _read_array(path, encoding)
        return
    for number, line in enumerate(iter_lines(path, encoding), 1):
        if line.strip():
            try:
                if not isinstance(row := parse_json(line), dict):
                    raise ValueError("not a JSON object; write one whole object a line")
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {error}") from error
            yield number, row


def write(rows: RowTable, path: Path) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    # Escaped, so that a reader which ends lines at these characters still finds one row a line.
    separators = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    with create_text(path) as file:
        for batch in rows.iter(1000):
            text = "".join(f"{encode(row)}\n" for row in split_batch(batch))
            for code, escape in separators.items():
                text = text.replace(chr(code), escape)
            file.write(text)

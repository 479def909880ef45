"""Opening plain, gzipped and zipped files as bytes or as lines of text."""

import codecs
import gzip
import io
import logging
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from qe_data.io.code_pages import detect_code_page
from qe_data.io.columns import ReadOptions
from qe_data.runtime.errors import InputError

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 2**24
MAX_EXPANSION = 200
DECOMPRESSION_ERRORS = (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error)
_MIN_CHECKED_BYTES = 50 * 2**20
_CHUNK_SIZE = 2**18

File = Path | zipfile.Path


def get_extension(path: File) -> str:
    """Return the lower-case extension that selects the format: `.tsv` for `dev.TSV.gz`."""
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def check_expansion(packed_bytes: int, unpacked_bytes: int, name: object) -> None:
    if unpacked_bytes > max(_MIN_CHECKED_BYTES, MAX_EXPANSION * packed_bytes):
        raise InputError(f"{name} expands more than {MAX_EXPANSION} times, which is the limit; unpack it first")


@contextmanager
def open_bytes(path: File, mode: Any = "rb") -> Iterator[Any]:
    """Open `path` in a binary `mode`, through gzip if its name ends in `.gz`."""
    with path.open(mode) as file:
        if path.name.lower().endswith(".gz"):
            with gzip.GzipFile(fileobj=file, mode=mode, compresslevel=6) as unzipped:
                if mode == "rb":  # gzip's size field is unreliable, and decompressing costs less than parsing
                    packed = path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).compress_size
                    while unzipped.read(2**20):
                        check_expansion(packed, unzipped.tell(), path)
                    unzipped.seek(0)
                yield unzipped
        else:
            yield file


def check_size(path: File, max_mebibytes: int, description: str, remedy: str) -> None:
    """Raise `InputError` if the decompressed size of `path` exceeds `max_mebibytes`."""
    with open_bytes(path) as file:
        if file.seek(0, io.SEEK_END) > max_mebibytes * 2**20:
            raise InputError(f"{path} is over the limit of {max_mebibytes:,} MiB for {description}; {remedy}")


@contextmanager
def convert_read_errors(
    name: object, encoding_remedy: str = "name it with --encoding, or save it as UTF-8"
) -> Iterator[None]:
    """Convert decompression and decoding errors into an `InputError` that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{name}: the text's encoding is unclear; {encoding_remedy}") from error
    except DECOMPRESSION_ERRORS as error:
        raise InputError(f"{name}: the compressed data is damaged ({error}); copy or compress it again") from error
    except NotImplementedError as error:  # from zipfile
        raise InputError(f"{name}: {error}; unpack it, or save it again") from error


def _read_non_ascii_sample(file: IO[bytes]) -> bytes:
    """Return the first chunk of `file` that is not pure ASCII, extended to a character boundary."""
    while (chunk := file.read(_CHUNK_SIZE)) and chunk.isascii():
        pass
    while chunk[-1:] > b"\x7f" and len(chunk) < MAX_LINE_CHARACTERS and (next_bytes := file.read(2)):
        chunk += next_bytes
    return chunk


def detect_encoding(path: File, job_languages: Iterable[str | None] = (), declared_encoding: str | None = None) -> str:
    """Return the encoding of `path`, and log it unless it is UTF-8 or `declared_encoding`.

    Valid non-ASCII UTF-8 overrides `declared_encoding`, which editors do not update when they convert a file.
    """
    with open_bytes(path) as file:
        sample = _read_non_ascii_sample(file)
    for encoding in ("utf-8", declared_encoding):
        with suppress(UnicodeError, LookupError):
            if encoding and not sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                sample.decode(encoding)
                return encoding if sample else declared_encoding or encoding
    encoding = detect_code_page(sample, job_languages)
    display_name = "UTF-16" if encoding == "utf_16" else encoding.replace("cp125", "Windows-125")
    log.info("%s: read as %s. If letters look wrong, name another with --encoding.", path, display_name)
    return encoding


def resolve_encoding(path: File, options: ReadOptions) -> ReadOptions:
    """Return `options` with `encoding` detected from `path` if it is unset."""
    if options.encoding:
        return options
    return replace(options, encoding=detect_encoding(path, (options.src_lang, options.tgt_lang)))


@contextmanager
def open_text(path: File, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Open `path` as text without its byte order mark and without newline translation."""
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding, newline="") as text:
        yield text


def iter_lines(path: File, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of `path` with their endings. A lone CR ends a line only in a file that has no LF."""
    with open_text(path, encoding or detect_encoding(path)) as text:
        has_line_feed = any("\n" in chunk for chunk in iter(partial(text.read, 2**13), ""))
        text.seek(0)
        text.reconfigure(newline="\n" if has_line_feed else "\r")
        while line := text.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{path}: a line is over the limit of {MAX_LINE_CHARACTERS:,} characters; write one row a line"
                )
            yield line


def encode_like(original: File, text: str, encoding: str, errors: str = "strict") -> bytes:
    """Encode `text` in `encoding`, with the byte order mark and the byte order of `original`."""
    with open_bytes(original) as file:
        start = file.read(3)
    for name in ("utf-8", "utf-16-le", "utf-16-be"):
        if start.startswith("\ufeff".encode(name)):
            return ("\ufeff" + text.removeprefix("\ufeff")).encode(name, errors)
    return text.encode(encoding, errors)


@contextmanager
def create_text(path: Path) -> Iterator[IO[str]]:
    with open_bytes(path, "wb") as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        yield text


def strip_line_ending(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")


class Skipped(Counter[str]):
    def report(self, location: object) -> None:
        if self:
            log.info("%s: skipped %s", location, self)

    def __str__(self) -> str:
        return ", ".join(f"{count} {reason}" for reason, count in self.most_common())

    def add_control_character(self, location: object, unit: object) -> None:
        self["with a control character"] += 1
        log.warning("%s: unit %s holds a control character, which XML forbids, and is skipped", location, unit)

"""Software resource files. A new format is a module that implements `ResourceFormat`, and a line in this table."""

import importlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from qe_data.io.files import check_size, convert_read_errors, detect_encoding, get_extension, open_text
from qe_data.io.formats.resources.messages import Catalog, Edit, Message, ResourceSyntaxError, ResourceText
from qe_data.runtime.errors import InputError

MAX_MEBIBYTES = 50
RESOURCE_FORMATS = {
    **dict.fromkeys([".json", ".arb"], "key_value"),
    **dict.fromkeys([".yml", ".yaml"], "rails"),
    **dict.fromkeys([".resx", ".resw"], "resx"),
    ".xml": "android",
    ".strings": "apple_strings",
    ".stringsdict": "stringsdict",
    ".xcstrings": "string_catalog",
    ".properties": "properties",
    ".ts": "qt",
    ".ftl": "fluent",
}
MULTILINGUAL_EXTENSIONS = (".xcstrings", ".ts")  # one file holds the source and its translations
XML_EXTENSIONS = (".xml", ".resx", ".resw", ".ts", ".stringsdict")
_XML_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")


class ResourceFormat(Protocol):
    COMMENT: re.Pattern[str] | None  # matches a comment in the text between two values

    def parse(self, resource: ResourceText) -> list[Catalog]:
        """Return the file's catalog, or in a multilingual format the source's and then each translation's."""

    def build_edits(self, resource: ResourceText, message: Message, new_text: str) -> Iterable[Edit]:
        """Return the edits of `resource.text` that set `message` to `new_text`, as a draft if there are states."""


class ParsedResource(NamedTuple):
    resource: ResourceText
    catalogs: list[Catalog]


def get_resource_format(path: Path) -> ResourceFormat:
    if (name := RESOURCE_FORMATS.get(get_extension(path))) is None:
        raise InputError(f"{path}: not a resource file; use one of {' '.join(RESOURCE_FORMATS)}")
    return cast("ResourceFormat", importlib.import_module(f"{__name__}.{name}"))


def get_results_path(path: Path) -> Path:
    """Return the table that holds the results of the resource file `path` in a scored directory."""
    return path.with_name(f"{path.name}.qe.jsonl")


def _get_declared_encoding(path: Path) -> str | None:
    """Return the encoding that applies if `path` is not UTF-8: its XML declaration's, or Java's fallback."""
    if get_extension(path) == ".properties":
        return "iso-8859-1"
    with path.open("rb") as file:
        declaration = _XML_ENCODING.match(file.read(200))
    return declaration[1].decode() if declaration else None


def parse_resource(resource: ResourceText) -> ParsedResource:
    """Parse `resource`, and attach its comments' `qe-ignore` directives to the messages."""
    resource_format = get_resource_format(resource.path)
    try:
        catalogs = resource_format.parse(resource)
    except ResourceSyntaxError as error:
        raise InputError(f"{resource.path}, line {error.line_number}: {error}") from error
    except RecursionError as error:
        raise InputError(f"{resource.path}: values are nested too deep; flatten them") from error
    if resource_format.COMMENT and "qe-ignore" in resource.text.lower():
        catalogs[-1].attach_comments(resource, resource_format.COMMENT)
    return ParsedResource(resource, catalogs)


def load_resource(path: Path, language: str | None, encoding: str | None) -> ParsedResource:
    """Read and parse `path`. `language` is the one in its name, and `encoding` the user's, if any."""
    with convert_read_errors(path):
        check_size(path, MAX_MEBIBYTES, "a resource file", "split it")
        encoding = encoding or detect_encoding(path, [language], _get_declared_encoding(path))
        with open_text(path, encoding) as file:
            return parse_resource(ResourceText(path, file.read(), encoding, language))

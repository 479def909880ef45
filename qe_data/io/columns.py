"""The standard column names and their aliases."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option

Row = dict[str, Any]
Batch = dict[str, list[Any]]

# In order of preference: a standardised score before a raw one.
LABEL_KINDS = {
    "label": None,
    "z_mean": "da",
    "mqm_z_score": "mqm",
    "da_z_score": "da",
    "z_score": "zscore",
    "zscore": "zscore",
    "hter": "hter",
    "ter": "ter",
    "da_score": "da",
    "da": "da",
    "mean": "da",
    "mqm_score": "mqm",
    "mqm": "mqm",
    "labels": None,
    "score": None,
}
_SOURCE_NAMES = ("src", "source", "original", "source_text", "source_segment", "text_a")
POST_EDIT_NAMES = ("pe", "post_edit", "postedit", "post_edited")
_REFERENCE_NAMES = ("ref", *POST_EDIT_NAMES, "reference")
_TARGET_NAMES = ("target", "translation", "target_text", "target_segment")
_CONTEXT_NAMES = {"lp": ("lp", "language_pair", "lang_pair", "langpair"), "doc": ("doc", "document", "job", "doc_id")}
ROW_NAMES = {
    "src": _SOURCE_NAMES,
    "mt": ("mt", "machine_translation", "mt_output", "hyp", "hypothesis", *_TARGET_NAMES, "text_b"),
    "ref": _REFERENCE_NAMES,
    "label": tuple(LABEL_KINDS),
    "tags": ("tags",),
    "qe_score": ("qe_score",),
    **_CONTEXT_NAMES,
}
MEMORY_NAMES = {"src": _SOURCE_NAMES, "tgt": ("tgt", *_REFERENCE_NAMES, *_TARGET_NAMES), **_CONTEXT_NAMES}
ID_COLUMNS = ("id", "sid", "segid", "seg_id", "segment_id", "index", "key", "unit", "segment")
_KNOWN_NAMES = {name for names in (*ROW_NAMES.values(), *MEMORY_NAMES.values()) for name in names} | {"sid"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read files whose own headers do not say enough."""

    src_lang: str | None = option(None, "Source language: picks the pair in a file that has several, else names it.")
    tgt_lang: str | None = option(None, "Target language.")
    src_column: str | None = option(None, "The column that holds the source.")
    mt_column: str | None = option(None, "The column that holds the machine translation.")
    ref_column: str | None = option(None, "The column that holds the reference or post-edit.")
    tgt_column: str | None = option(None, "The column that holds a memory's translation.")
    label_column: str | None = option(None, "The column that holds the label; none, if no column does.")
    columns: str | None = option(None, "Names for the columns of a table with no header, such as src,mt,label.")
    quoting: bool | None = option(None, "Whether a TSV file is quoted as CSV is. Unset, the whole file decides.")
    encoding: str | None = option(None, "The encoding of text files, such as cp1250. Unset, it is detected.")

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(f"unknown --encoding '{self.encoding}'; name one such as utf-8 or cp1250") from error
        if bool(self.src_lang) != bool(self.tgt_lang):
            raise InputError("give --src_lang and --tgt_lang together")

    def get_column_flag(self, standard: str) -> str | None:
        """Return the column that the user's flag names for the column `standard`."""
        return getattr(self, f"{standard}_column", None)


def normalize_column_name(name: object) -> str:
    """Return the column name `name` in lower case, with underscores for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def find_unused_name(name: str, used_names: Collection[str]) -> str:
    """Return `name` with `_original` appended until it is not in `used_names`."""
    while name in used_names:
        name += "_original"
    return name


def add_columns(row: Row, added: Row) -> Row:
    """Return `row` with the columns `added`. An existing column of the same name gets the suffix `_original`."""
    if row.keys().isdisjoint(added):
        return row | added
    return {find_unused_name(name, row) if name in added else name: value for name, value in row.items()} | added


def count_known(names: Sequence[object], options: ReadOptions) -> int:
    """Return how many of `names` are standard names, aliases, or names that `options` gives."""
    flag_names = [
        options.src_lang,
        options.tgt_lang,
        *map(options.get_column_flag, ("src", "mt", "ref", "tgt", "label")),
    ]
    return len(
        set(map(normalize_column_name, names))
        & (_KNOWN_NAMES | {normalize_column_name(name) for name in flag_names if name})
    )


def resolve_columns(names: Sequence[str], need: Sequence[str], options: ReadOptions, location: str) -> dict[str, str]:
    """Map each standard column to the one among `names` that holds it. `tgt` in `need` selects a memory's aliases."""
    by_normalized_name = {normalize_column_name(name): name for name in reversed(names)}
    is_memory = "tgt" in need
    aliases_by_column = MEMORY_NAMES if is_memory else ROW_NAMES
    if options.label_column == "none":
        aliases_by_column = {
            standard: aliases for standard, aliases in aliases_by_column.items() if standard != "label"
        }
    by_language = {"src": options.src_lang, "tgt" if is_memory else "mt": options.tgt_lang}
    columns = {
        standard: by_normalized_name[normalize_column_name(name)]
        for standard in aliases_by_column
        if (name := options.get_column_flag(standard)) and normalize_column_name(name) in by_normalized_name
    }
    for standard, aliases in aliases_by_column.items():
        # A memory is often read beside other files, whose flags need not fit it.
        if (
            (name := options.get_column_flag(standard))
            and standard not in columns
            and not (is_memory and standard == "src")
        ):
            raise InputError(f"{location}: no column '{name}'; give --{standard}_column one of {', '.join(names)}")
        fallbacks = [
            normalize_column_name(by_language.get(standard) or "src"),
            *(["tgt"] if standard == "mt" and "mt" in need else []),
        ]
        for alias in (*aliases, *(fallbacks if standard in by_language else ())):
            if (
                standard not in columns
                and alias in by_normalized_name
                and by_normalized_name[alias] not in columns.values()
            ):
                columns[standard] = by_normalized_name[alias]
    if not need and "qe_score" not in columns and not ("label" in columns and "src" not in columns):
        # Even a plain conversion wants a source and a translation, unless the file is one of scores or labels.
        need = ["src", *([] if "ref" in columns or "tgt" in by_normalized_name else ["mt"])]
    for standard in need:
        if standard not in columns:
            remedy = f"name it with --{standard}_column, or all columns with --columns if there is no header"
            listed_names = ", ".join(name[:30] for name in names[:15])
            raise InputError(f"{location}: no '{standard}' column among [{listed_names}]; {remedy}")
    return columns

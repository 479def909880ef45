"""gettext PO files: one row per plural form of each message."""

import codecs
import gettext
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import polib

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, Skipped, detect_encoding, encode_like, iter_lines, open_bytes, strip_line_ending
from qe_data.io.formats.message_metadata import (
    MAX_COUNTS_WITHOUT_NUMBER,
    SAMPLED_COUNTS,
    list_categories_by_count,
    parse_ignored_checks,
)
from qe_data.io.notes import Marks, Notes, format_summary_comment, is_precedent_comment, parse_summary_comment
from qe_data.io.states import ALL_MARKS, HandBack, build_state_columns, get_active_marks, get_marks, group_by_position
from qe_data.io.tables import RowTable
from qe_data.runtime.errors import InputError
from qe_data.text import languages

_LOCK_FLAG = "read-only"  # gettext has no lock; this flag is Weblate's
_HEADER_BYTES = 2**18
_CHARSET_FIELD = re.compile(r'"Content-Type:[^\n]*?charset=([\w.:-]+)', re.IGNORECASE)
_LANGUAGE_FIELD = re.compile(r'"Language: *([a-z]{2,3}(?:[-_]\w+)?)')
# polib requires a space after a comment's marker; gettext does not.
_UNSPACED_COMMENT = re.compile(r"^(#~\||#[.:,|~]|#)(?=[^\s.:,|~])|^(#[.:,])(?=\S)")


class _CatalogText(str):
    """polib calls `splitlines`, which on a plain `str` would also split at U+2028 and other separators."""

    def splitlines(self, keepends: Any = False) -> list[str]:
        return self.split("\n")


def _detect_catalog_encoding(path: File, options: ReadOptions) -> str:
    """Return `options.encoding`, else the encoding detected from the header's charset and language."""
    if options.encoding:
        return options.encoding
    with open_bytes(path) as file:
        header = file.read(_HEADER_BYTES).decode("latin-1")
    language = match[1] if (match := _LANGUAGE_FIELD.search(header)) else options.tgt_lang
    declared_encoding = None
    if charset := _CHARSET_FIELD.search(header):
        with suppress(LookupError):  # a template has the literal CHARSET
            declared_encoding = codecs.lookup(charset[1]).name
    return detect_encoding(path, (options.src_lang, language), declared_encoding)


def _get_target_language(catalog: Any) -> str:
    return str(catalog.metadata.get("Language", "")).partition("@")[0].partition(".")[0]


def _get_language_pair(catalog: Any, options: ReadOptions) -> str | None:
    """The source language defaults to English, by gettext's convention."""
    source = catalog.metadata.get("X-Source-Language", "C")
    source = options.src_lang or ("en" if source == "C" else source)
    return languages.parse_pair(languages.format_pair(source, _get_target_language(catalog)))


def _list_forms_by_count(catalog: Any) -> list[int]:
    """Return the form index of every count in `SAMPLED_COUNTS`, by the header's `Plural-Forms` if it is valid."""
    expression = catalog.metadata.get("Plural-Forms", "").partition("plural=")[2].strip("; ")
    with suppress(ValueError, ZeroDivisionError):
        return list(map(gettext.c2py(expression), SAMPLED_COUNTS))
    is_arabic = languages.get_primary_language(_get_target_language(catalog)) == "ar"  # its form 0 is for zero
    return [min(count, 5) if is_arabic else int(count != 1) for count in SAMPLED_COUNTS]


def _map_forms_to_categories(forms_by_count: list[int], language: str) -> dict[int | None, str]:
    """Return, for each form index, the CLDR category of most of the counts that it serves."""
    frequencies = Counter(
        zip(forms_by_count, list_categories_by_count(languages.normalise_code(language)), strict=False)
    )
    return {form: category for (form, category), _ in reversed(frequencies.most_common())}


def _get_comment_lines(lines: list[str], line_number: int) -> list[str]:
    """Return the comment and blank lines that start at `line_number`, which counts from 1."""
    following_lines = (lines[index] for index in range(line_number - 1, len(lines)))
    return list(takewhile(lambda line: line.lstrip()[:1] in ("#", ""), following_lines))


def _parse_notes(comments: list[str], target: str, form: str | None) -> Notes:
    return Notes((line[2:] for line in comments if line.startswith("# ")), target, form)


def _is_precedent_comment(line: str) -> bool:
    return line.startswith("# ") and is_precedent_comment(line[2:])


def _parse_catalog(lines: list[str], path: File) -> Any:
    spaced_lines = (_UNSPACED_COMMENT.sub(r"\g<0> ", line) if line[:1] == "#" else line for line in lines)
    try:
        # The empty first line keeps polib from taking the text for a file name.
        return polib.pofile(_CatalogText("\n".join(["", *spaced_lines])), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: not a PO file ({error}, counting from 2); check it with msgfmt") from error


def _build_message_columns(entry: Any, comments: list[str]) -> Row:
    user_comments = (line for line in comments if not (_is_precedent_comment(line) or line.startswith(("#|", "#~"))))
    return {
        "key": entry.msgctxt or None,
        "message_format": ",".join(flag for flag in entry.flags if flag.endswith("-format")) or None,
        "ignored_checks": parse_ignored_checks(user_comments),
    }


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    lines = list(map(strip_line_ending, iter_lines(path, _detect_catalog_encoding(path, options))))
    catalog, skipped = _parse_catalog(lines, path), Skipped()
    lp, forms_by_count = _get_language_pair(catalog, options), _list_forms_by_count(catalog)
    form_sizes, summary = Counter(forms_by_count), parse_summary_comment(lines[0] if lines else "")
    has_plurals = any(entry.msgid_plural for entry in catalog)
    language = _get_target_language(catalog) or options.tgt_lang or ""
    categories = _map_forms_to_categories(forms_by_count, language) if has_plurals else {}
    for entry in catalog:
        if entry.obsolete or not entry.msgid:
            skipped["obsolete" if entry.obsolete else "with no source text"] += 1
            continue
        line_number = max(entry.linenum - 1, 1)
        comments, is_locked = _get_comment_lines(lines, line_number), _LOCK_FLAG in entry.flags
        message_columns, has_several_forms = _build_message_columns(entry, comments), len(entry.msgstr_plural) > 1
        for form, target in (entry.msgstr_plural or {None: entry.msgstr}).items():
            is_singular = form is None or (form == forms_by_count[1] and has_several_forms)
            segment = None if form is None else str(form)
            status = "untranslated" if not target else "unconfirmed" if entry.fuzzy else "confirmed"
            earlier = _parse_notes(comments, target, segment)
            marks = get_active_marks(earlier, ["confirm"] * (not entry.fuzzy) + ["lock"] * is_locked)
            yield line_number, {
                "src": entry.msgid if is_singular else entry.msgid_plural,
                "target": target,
                "lp": lp,
                "doc": path.name,
                "file": path.name,
                **message_columns,
                "src_plural": entry.msgid_plural,
                "plural_category": categories.get(form),
                "may_omit_count": has_several_forms and 0 < form_sizes[form] <= MAX_COUNTS_WITHOUT_NUMBER,
                "unit": entry.msgctxt or "",
                "segment": segment,
                "position": line_number,
                **build_state_columns(status, earlier, marks),
                "segment_locked": is_locked,
                **summary,
            }  # fmt: skip
            summary = {}
    skipped.report(path)


def _set_flag(comments: list[str], flag: str, is_set: bool, line_ending: str) -> list[str]:
    """Return `comments` with `flag` set or cleared. A new flag line goes last, but before any `#|` line."""
    updated_lines = []
    for line in comments:
        flags = [name.strip() for name in line[2:].split(",")] if line.startswith("#,") else []
        if flag in flags or (flags and is_set):
            other_flags = [name for name in flags if name != flag]
            flags = other_flags if not is_set else [flag, *other_flags] if flag == "fuzzy" else [*other_flags, flag]
            line, is_set = f"#, {', '.join(flags)}{line_ending}" if flags else "", False
        updated_lines.append(line)
    if is_set:
        previous_source_indices = (index for index, line in enumerate(updated_lines) if line.startswith("#|"))
        updated_lines.insert(next(previous_source_indices, len(updated_lines)), f"#, {flag}{line_ending}")
    return updated_lines


def _update_comments(comments: list[str], rows: list[Row], handing: HandBack, line_ending: str) -> list[str]:
    """Return one message's `comments` with the results and states of its `rows` in place of an earlier run's."""
    marks_by_row = handing.choose_marks(rows, ALL_MARKS)
    user_lines = [line for line in comments if not _is_precedent_comment(line)]
    before, after = frozenset[str]().union(*map(get_marks, rows)), frozenset[str]().union(*marks_by_row)
    if "lock" in before ^ after:
        user_lines = _set_flag(user_lines, _LOCK_FLAG, "lock" in after, line_ending)
    if "confirm" in before ^ after:
        user_lines = _set_flag(user_lines, "fuzzy", "confirm" not in after, line_ending)
    result_lines = [
        f"# {text}{line_ending}"
        for row, kinds in zip(rows, marks_by_row, strict=True)
        for text in handing.build_comments(row, Marks(kinds), _parse_notes(comments, row["mt"], row["segment"]))
    ]
    return result_lines + user_lines


def _can_encode(text: str, encoding: str) -> bool:
    return text.encode(encoding, "ignore").decode(encoding) == text


def _replace_msgstr(lines: list[str], start: int, row: Row) -> None:
    """Set the `msgstr` of `row`, in the message that starts at index `start`. No other line changes its index."""
    keyword = "msgstr" if row["segment"] is None else f"msgstr[{row['segment']}]"
    first = next(index for index in range(start, len(lines)) if "".join(lines[index].split()).startswith(keyword))
    last = first
    while last + 1 < len(lines) and lines[last + 1].lstrip().startswith('"'):
        last += 1
    line_ending = lines[last].removeprefix(strip_line_ending(lines[last]))
    lines[first : last + 1] = [f'{keyword} "{polib.escape(row["mt"])}"{line_ending}', *[""] * (last - first)]


def annotate(original: File, scored: RowTable, path: Path, options: ReadOptions, handing: HandBack) -> None:
    """Copy `original` to `path` with results as translator comments. Confirming a message clears its fuzzy flag."""
    encoding, messages = _detect_catalog_encoding(original, options), dict(group_by_position(scored))
    lines = list(iter_lines(original, encoding))
    line_ending = lines[0].removeprefix(strip_line_ending(lines[0])) or "\n"
    output_lines, copied_count = [], int(bool(parse_summary_comment(lines[0])))
    if summary := format_summary_comment(row for rows in messages.values() for row in rows):
        output_lines.append(f"# {summary}{line_ending}")
    for line_number, rows in messages.items():
        comments = _get_comment_lines(lines, line_number)
        for index, row in enumerate(rows):  # only a fuzzy message has a suggestion, so it is a draft already
            if handing.is_applied(row) and _can_encode(row["mt"], encoding):
                _replace_msgstr(lines, line_number - 1, row)
            elif handing.is_applied(row):
                rows[index] = handing.revert_row(row)
        output_lines += lines[copied_count : line_number - 1] + _update_comments(comments, rows, handing, line_ending)
        copied_count = line_number - 1 + len(comments)
    data = encode_like(original, "".join(output_lines + lines[copied_count:]), encoding, "backslashreplace")
    with open_bytes(path, "wb") as file:
        file.write(data)

"""Findings that depend on other rows: a file's language, shifted rows, and the form of address."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from weakref import WeakKeyDictionary

from qe_data.checks.detection import identify_other_language, is_likelier_language
from qe_data.checks.findings import Finding
from qe_data.checks.interface import Check, Kind
from qe_data.checks.rules.base import is_metadata_message
from qe_data.checks.rules.completeness import measure_length
from qe_data.checks.rules.formality import AddressForm, find_address_forms, has_address_forms
from qe_data.checks.rules.language import WRONG_LANGUAGE, describe_language, list_new_words
from qe_data.checks.rules.shifts import find_shifted_runs
from qe_data.checks.segment import quote_text
from qe_data.io.columns import Row
from qe_data.runtime.iteration import sample_evenly
from qe_data.text.codes import blank_codes
from qe_data.text.languages import get_primary_language, parse_pair
from qe_data.text.words import split_words
lazy from qe_data.memory.memory import Memory

_MIN_FILE_ROWS = 3
_LANGUAGE_SAMPLE_ROWS, _POOL_WORDS, _MIN_POOL_WORDS = 60, 45, 12
_MEMORY_SAMPLE_ROWS = 500
_MIN_ADDRESS_ROWS, _MIN_MEMORY_ADDRESS_ROWS = 3, 5
_MIN_ADDRESS_SHARE = 0.75
_MIXED_ADDRESS_LANGUAGES = ("zh",)  # human translations mix both forms, so a departure is minor

Languages = tuple[str, str]
RowFindings = Iterator[tuple[int, Finding]]
_memory_forms: WeakKeyDictionary[Memory, dict[Languages, AddressForm | None]] = WeakKeyDictionary()


def _list_translated_words(row: Row) -> list[str]:
    return list_new_words(split_words(row["src"]), split_words(blank_codes(row["mt"])))


def _check_file_language(rows: Sequence[Row], languages: Languages) -> RowFindings:
    """Identify the language of words pooled from many rows, which works for short rows and for close languages."""
    tokens = [word for row in sample_evenly(rows, _LANGUAGE_SAMPLE_ROWS) for word in _list_translated_words(row)[:15]]
    pools = [tokens[start : start + _POOL_WORDS] for start in range(0, len(tokens) - _MIN_POOL_WORDS + 1, _POOL_WORDS)]
    votes = Counter(identify_other_language(pool, languages[1], languages[0], is_pooled=True) for pool in pools)
    language, count = votes.most_common(1)[0] if votes else (None, 0)
    if not language or count < 0.8 * len(pools):
        return
    message = (
        f"The file as a whole seems to be in {describe_language(language)}, not {describe_language(languages[1])}."
    )
    for index, row in enumerate(rows):
        tokens = _list_translated_words(row)
        if tokens and not is_likelier_language(tokens, languages[1], language):
            yield index, Finding("wrong_language", message, (0, len(row["mt"])))


def _check_shifts(rows: Sequence[Row]) -> RowFindings:
    for run, offset, is_open_ended in find_shifted_runs([row["src"] for row in rows], [row["mt"] for row in rows]):
        for index in run:
            neighbour = "next" if offset > 0 else "previous"
            message = (
                f"The translation seems to belong to the {neighbour} row, {quote_text(rows[index + offset]['src'])}."
            )
            yield index, Finding("shifted", message, (0, len(rows[index]["mt"])))
        # The source at one end of the run was translated in another row, and the one at the other end nowhere.
        taken, skipped = (run[-1] + 1, run[0] - 1) if offset > 0 else (run[0] - 1, run[-1] + 1)
        message = "A neighbouring row has the translation of this source, so this one seems to be out of place."
        finding = Finding("shifted", message, (0, len(rows[taken]["mt"])))
        yield taken, finding if is_open_ended else finding._replace(severity="minor")
        if (
            offset > 0
            and skipped >= 0
            and measure_length(rows[skipped]["mt"]) > 1.4 * measure_length(rows[skipped]["src"])
        ):
            message = "The translation seems to include that of the next row, after which the rows are shifted."
            yield skipped, Finding("shifted", message, (0, len(rows[skipped]["mt"])))


def _find_dominant_form(forms_by_row: Sequence[Collection[AddressForm]], min_row_count: int) -> AddressForm | None:
    counts = Counter(form for forms in forms_by_row if len(forms) == 1 for form in forms)
    for form, count in counts.items():
        if count >= max(min_row_count, _MIN_ADDRESS_SHARE * counts.total()):
            return form
    return None


def _find_memory_form(memory: Memory, languages: Languages) -> AddressForm | None:
    """Return the form of address of most entries. It is cached, as each request to the service is a job."""
    forms = _memory_forms.setdefault(memory, {})
    if languages not in forms:
        forms[languages] = _measure_memory_form(memory, languages)
    return forms[languages]


def _measure_memory_form(memory: Memory, languages: Languages) -> AddressForm | None:
    forms_by_entry = []
    for lp, pair_index in memory.pairs.items():
        if not parse_pair(lp or "") or get_primary_language(lp.partition("-")[2]) == get_primary_language(languages[1]):
            indices = list(sample_evenly(range(len(pair_index.texts)), _MEMORY_SAMPLE_ROWS))
            entries = pair_index.texts.select(["src", "tgt"]).take(indices).to_pylist()
            forms_by_entry += [find_address_forms(entry["src"], entry["tgt"], languages[1]) for entry in entries]
    return _find_dominant_form(forms_by_entry, _MIN_MEMORY_ADDRESS_ROWS)


def _check_formality(rows: Sequence[Row], languages: Languages, memory: Memory | None) -> RowFindings:
    """Compare each row's form of address with the memory's, or else with that of most rows."""
    forms_by_row = [find_address_forms(row["src"], row["mt"], languages[1]) for row in rows]
    if not any(forms_by_row):
        return
    memory_form = _find_memory_form(memory, languages) if memory else None
    expected = memory_form or _find_dominant_form(forms_by_row, _MIN_ADDRESS_ROWS)
    actual: AddressForm = "formal" if expected == "informal" else "informal"
    for index, forms in enumerate(forms_by_row if expected else ()):
        if span := forms.get(actual):
            pronoun, norm = (
                quote_text(rows[index]["mt"][slice(*span)]),
                "the memory" if memory_form else "the rest of the job",
            )
            finding = Finding(
                "formality", f"{pronoun} is the {actual} form of address, and {norm} uses the {expected} one.", span
            )
            yield (
                index,
                finding._replace(severity="minor")
                if get_primary_language(languages[1]) in _MIXED_ADDRESS_LANGUAGES
                else finding,
            )


def _group_rows(
    rows: Sequence[Row], default_languages: Languages, by_file: bool
) -> Iterator[tuple[Languages, list[int]]]:
    """Yield the languages and the indices of the translated rows of each language pair or, with `by_file`, file."""
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        if row["mt"].strip() and not is_metadata_message(row["src"]):
            groups[row.get("lp"), (row.get("file") or row.get("doc")) if by_file else None].append(index)
    for (lp, _), indices in groups.items():
        source, target = pair.split("-") if (pair := parse_pair(lp or "")) else default_languages
        yield (source, target), indices


class FileLanguageCheck(Check):
    kinds = {"wrong_language": WRONG_LANGUAGE}
    scope = "job"

    def check_job(self, rows: Sequence[Row], languages: Languages) -> RowFindings:
        for pair, indices in _group_rows(rows, languages, by_file=True):
            if pair[1] and len(indices) >= _MIN_FILE_ROWS:
                findings = _check_file_language([rows[index] for index in indices], pair)
                yield from ((indices[position], finding) for position, finding in findings)


class ShiftCheck(Check):
    kinds = {"shifted": Kind("major", 0.9)}
    scope = "job"

    def check_job(self, rows: Sequence[Row], languages: Languages) -> RowFindings:
        for _, indices in _group_rows(rows, languages, by_file=True):
            indices = [index for index in indices if not rows[index].get("src_plural")]
            findings = _check_shifts([rows[index] for index in indices])
            yield from ((indices[position], finding) for position, finding in findings)


class FormalityCheck(Check):
    kinds = {"formality": Kind("major", 0.05)}
    scope = "job"

    def check_job(self, rows: Sequence[Row], languages: Languages) -> RowFindings:
        for pair, indices in _group_rows(rows, languages, by_file=False):
            if has_address_forms(pair[1]):
                findings = _check_formality([rows[index] for index in indices], pair, self.context.memory)
                yield from ((indices[position], finding) for position, finding in findings)

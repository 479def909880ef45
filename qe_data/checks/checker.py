"""Running the checks over a batch of rows, cheapest first, and building the result columns."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from qe_data.checks.branches import Branch, has_branches, split_branches
from qe_data.checks.check_options import CheckOptions
from qe_data.checks.detection import detect_job_language
from qe_data.checks.error_probability import LENGTH_FEATURE, estimate_error_probability
from qe_data.checks.findings import SEVERITIES, Finding, Severity
from qe_data.checks.interface import NO_FINDINGS, Check, CheckContext, CheckResult, Cost, Review, SegmentBatch
from qe_data.checks.registry import (
    BUILT_IN_CHECKS,
    MODEL_CHECK_PATHS,
    NOT_JUDGED,
    PIPELINE_KINDS,
    import_check,
    import_check_classes,
    parse_severities,
)
from qe_data.checks.segment import Segment, Side, is_ignored
from qe_data.io.columns import Batch, Row
from qe_data.io.tables import split_batch
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import sample_evenly
from qe_data.runtime.threads import get_thread_count
from qe_data.text.languages import parse_pair
lazy from qe_data.checks.habits import Habits
lazy from qe_data.checks.style import Style, read_style
lazy from qe_data.checks.terms.reading import Entry
lazy from qe_data.checks.terms.termbase import Termbase
lazy from qe_data.memory.matches import Hide, Retrieval
lazy from qe_data.memory.memory import Memory
lazy from qe_data.memory.retrievers import RETRIEVERS

_MESSAGE_COLUMNS = ("message_format", "plural_category", "key", "file", "ignored_checks", "syntax_error")
CHECK_COLUMNS = ("src", "mt", "lp", "src_codes", "mt_codes", "src_plural", "may_omit_count", *_MESSAGE_COLUMNS)
HIDING_COLUMNS = ("doc", "parent_src")  # they select the memory entries that training hides from a row
JOB_COLUMNS = ("doc", "segment_rejected")  # only `finalize_job` reads these
REVIEW_EDITS = "review_edits"  # an internal column: the unverified `TextEdit`s that a review proposes
_DETECTION_ROWS = 300
_MINOR_WEIGHT = 0.25  # scales the probability of a kind when a check lowers a finding to minor

Languages = tuple[str, str]


class RowVerdict(NamedTuple):
    """What all checks report about one row."""

    findings: list[Finding]
    features: dict[str, float]
    ignored_findings: Sequence[Finding] = ()  # suppressed by the row's `ignored_checks`

    @property
    def has_ignored_flag(self) -> bool:
        return any(finding.is_blocking for finding in self.ignored_findings)


def _to_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def select_check_columns(batch: Batch, hide: Hide = "nothing") -> Batch:
    """Return the columns of `batch` that the checks read. A user's table may hold any type under a name like `key`."""
    names = CHECK_COLUMNS if hide == "nothing" else (*CHECK_COLUMNS, *HIDING_COLUMNS)
    return {
        name: list(map(_to_text, batch[name])) if name in _MESSAGE_COLUMNS else batch[name]
        for name in names
        if name in batch
    }


def build_columns(verdicts: Iterable[RowVerdict]) -> Batch:
    """Return the columns `qe_findings`, `qe_flags` and `qe_error`."""
    columns: Batch = {"qe_findings": [], "qe_flags": [], "qe_error": []}
    for findings, features, _ in verdicts:
        findings = sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity or "major"))
        columns["qe_findings"].append([finding.to_record() for finding in findings])
        columns["qe_flags"].append(list(dict.fromkeys(finding.kind for finding in findings if finding.is_blocking)))
        columns["qe_error"].append(estimate_error_probability(findings, features))
    return columns


def add_finding(columns: Batch, index: int, finding: Finding) -> None:
    """Add `finding` to row `index` of the `columns` from `build_columns`. Rows may share cells, so it replaces them."""
    records = [*columns["qe_findings"][index], finding.to_record()]
    columns["qe_findings"][index] = sorted(records, key=lambda record: SEVERITIES.index(record["severity"]))
    if finding.is_blocking:
        columns["qe_flags"][index] = list(dict.fromkeys([*columns["qe_flags"][index], finding.kind]))
    if finding.probability:
        columns["qe_error"][index] += (1 - columns["qe_error"][index]) * finding.probability


def build_feature_columns(verdicts: Sequence[RowVerdict]) -> Batch:
    """Return a column for each feature that any of `verdicts` has, with NaN in the rows that lack it."""
    names = dict.fromkeys(name for verdict in verdicts for name in verdict.features)
    return {name: [verdict.features.get(name, math.nan) for verdict in verdicts] for name in names}


def _fill_defaults(finding: Finding, check: Check) -> Finding:
    """Return `finding` with the severity and probability that `check` declares for its kind, where it sets none."""
    if (kind := check.kinds.get(finding.kind)) is None:
        raise InputError(f"{type(check).__name__} reported the kind {finding.kind!r}; declare it in `kinds`")
    severity, probability = finding.severity or kind.severity, finding.probability
    if probability is None:
        probability = kind.probability * (_MINOR_WEIGHT if severity == "minor" != kind.severity else 1)
    return finding._replace(severity=severity, probability=probability)


def _detect_languages(known: Languages, sample: Batch) -> Languages:
    source, target = (
        language or detect_job_language(sample_evenly(sample[side], _DETECTION_ROWS))
        for language, side in zip(known, ("src", "mt"), strict=True)
    )
    return source, target


def _split_pair(lp: str | None) -> Languages:
    source, target = (parse_pair(lp or "") or "-").split("-")
    return source, target


def _detect_memory_languages(memory: Memory) -> Languages:
    if memory.named_pairs:
        return _split_pair(memory.named_pairs[0])
    texts = memory.texts.take(list(sample_evenly(range(len(memory)), _DETECTION_ROWS)))
    return _detect_languages(("", ""), {"src": texts["src"].to_pylist(), "mt": texts["tgt"].to_pylist()})


def _construct_checks(context: CheckContext, loaded_checks: Sequence[Check] = ()) -> list[Check]:
    """Return the checks that have their resources and an enabled kind, cheapest first. `loaded_checks` are reused."""
    options, instances = context.options, {type(check): check for check in loaded_checks}
    model_checks = [import_check(path) for name, path in MODEL_CHECK_PATHS.items() if getattr(options, name)]
    return [
        instances.get(check_class) or check_class(context)
        for check_class in sorted([*import_check_classes(options), *model_checks], key=lambda check: check.cost)
        if all(getattr(context, resource) for resource in check_class.requires)
        and not context.disabled_kinds.issuperset(check_class.kinds or check_class.revises)
    ]


class Checker:
    """A batched `map` function over rows with `src` and `mt`. It adds `qe_findings`, `qe_flags` and `qe_error`.

    A row with no `lp` is checked in the pair `lp`, or else in the memory's, unless it is clearly in other languages.
    A checker is never modified after construction, and can be pickled.
    """

    def __init__(
        self,
        options: CheckOptions | None = None,
        memory: Memory | None = None,
        lp: str | None = None,
        habits: Habits | None = None,
    ) -> None:
        options = options or CheckOptions()
        self.severities = parse_severities(options)
        disabled_kinds = frozenset(kind for kind, severity in self.severities.items() if severity is None)
        termbase = Termbase(options.terms) if options.terms else None
        style = read_style(Path(options.style)) if options.style else None
        self.context = CheckContext(options, memory, termbase, habits, disabled_kinds, style)
        self.checks = _construct_checks(self.context)
        self.extensions: tuple[tuple[Sequence[Entry], Style | None], ...] = ()  # the arguments of `extend`
        is_memory_pair = memory and not lp and len(memory.pairs) == 1
        self.languages = _detect_memory_languages(memory) if memory and is_memory_pair else _split_pair(lp)

    def __getstate__(self) -> tuple[Any, ...]:
        """Checks may hold models and caches, so they are constructed again after unpickling."""
        return self.context.options, self.context.memory, self.context.habits, self.languages, self.extensions

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        options, memory, habits, languages, extensions = state
        checker = Checker(options, memory, habits=habits)
        for extension in extensions:
            checker = checker.extend(*extension)
        vars(self).update(vars(checker), languages=languages)

    def _replace(self, **attributes: object) -> Checker:
        checker = object.__new__(Checker)
        vars(checker).update(vars(self) | attributes)
        return checker

    def bind_to_job(self, sample: Batch) -> Checker:
        """Return a checker that takes the languages of `sample` where this one knows none."""
        return self._replace(languages=_detect_languages(self.languages, sample))

    def extend(self, term_entries: Sequence[Entry], style: Style | None) -> Checker:
        """Return a checker that also applies `term_entries` and `style`. It shares this one's models."""
        extensions, context = (*self.extensions, (term_entries, style)), self.context
        if term_entries:
            all_entries = [entry for entries, _ in extensions for entry in entries]
            context = replace(context, termbase=Termbase(context.options.terms, all_entries))
        if style:
            context = replace(context, style=Style(context.style.sections + style.sections) if context.style else style)
        model_checks = [check for check in self.checks if check.cost >= Cost.MODEL]
        return self._replace(context=context, checks=_construct_checks(context, model_checks), extensions=extensions)

    def select_kinds(self, kinds: Iterable[str]) -> Checker:
        """Return a checker with only the built-in rules that report `kinds`, whether or not the user left them on."""
        kinds, context = set(kinds), replace(self.context, disabled_kinds=frozenset())
        checks = [check(context) for check in BUILT_IN_CHECKS if check.kinds.keys() & kinds and not check.requires]
        return self._replace(checks=checks, context=context, severities={})

    def select_model_checks(self) -> Checker:
        """Return a checker with only the checks that run a local model, whose features a predictor may read."""
        return self._replace(checks=[check for check in self.checks if check.cost == Cost.MODEL])

    @property
    def review_checks(self) -> list[Check]:
        """The checks of scope `review`, such as the judge. With one, the results have the column `qe_judged`."""
        return [check for check in self.checks if check.scope == "review"]

    def drop_review_checks(self) -> Checker:
        """Return a checker without the checks of scope `review`."""
        return self._replace(checks=[check for check in self.checks if check.scope != "review"])

    def keeps_findings(self, kinds: Iterable[str]) -> bool:
        """Return whether all of `kinds` are on, and no check may clear their findings."""
        revised_kinds = {kind for check in self.checks for kind in check.revises}
        return (revised_kinds | self.context.disabled_kinds).isdisjoint(kinds)

    @property
    def max_workers(self) -> int:
        """Only the memory's compiled code releases the GIL, and a model has threads of its own."""
        is_memory_bound = max((check.cost for check in self.checks), default=Cost.RULE) == Cost.MEMORY
        return min(2, get_thread_count()) if is_memory_bound else 1

    @property
    def is_fork_safe(self) -> bool:
        """Whether its checks and retriever are built in, and so hold no connection or thread pool."""
        memory = self.context.memory
        is_built_in = all(type(check) in BUILT_IN_CHECKS for check in self.checks if check.scope != "review")
        return is_built_in and not (memory and memory.retriever.name not in RETRIEVERS)

    def get_enabled_kinds(self) -> dict[str, Severity]:
        """Return the severity of each kind that can be reported for a single row. A calibration records it."""
        row_checks = [check for check in self.checks if check.scope != "job"]
        defaults = {name: kind for check in reversed(row_checks) for name, kind in check.kinds.items()}
        return {
            name: severity
            for name, kind in sorted((defaults | PIPELINE_KINDS).items())
            if (severity := self.severities.get(name, kind.severity))
        }

    def get_notes(self, language_pairs: Sequence[str]) -> list[str]:
        """Return sentences for a summary: the languages that were assumed, and the checks that could not run."""
        notes = []
        if not language_pairs and all(self.languages):
            notes.append(f"The job names no languages, and was checked as {'-'.join(self.languages)}.")
        elif not language_pairs:
            notes.append(
                "The job's languages are unclear, so negation, must and may, opposites, months and numbers in "
                "words were checked only in rows that showed theirs. Name them, as in en-fr=FILE."
            )
        for check in self.checks:
            notes += check.get_notes(language_pairs or ["-".join(self.languages)])
        if not self.context.memory:
            notes.append(
                "With no memory, terms, names and omissions were not checked against your earlier translations."
            )
        return list(dict.fromkeys(notes))

    def build_segments(self, batch: Batch) -> list[Segment]:
        rows = split_batch(select_check_columns(batch, "document"))
        return [self._build_segment(row, index) for index, row in enumerate(rows)]

    def _build_segment(self, row: Row, index: int) -> Segment:
        lp = row.get("lp") and parse_pair(row["lp"])
        source, target = lp.split("-") if lp else self.languages
        src = Side(row["src"], source, bool(lp), row.get("src_codes"))
        mt = Side(row["mt"], target, bool(lp), row.get("mt_codes"))
        return Segment(src, mt, row, (source, target), index)

    def check_batch(self, batch: Batch, hide: Hide = "nothing", retrieval: Retrieval | None = None) -> list[RowVerdict]:
        """Return the verdict on each row of `batch`. `retrieval` holds its matches, if they were searched already."""
        if not self.checks:
            return [RowVerdict([], {}) for _ in batch["src"]]
        segments = self.build_segments(batch)
        messages = [segment for segment in segments if segment.mt.text.strip()]
        branched = {segment.index for segment in messages if has_branches(segment.src.text, segment.mt.text)}
        prose = [segment for segment in messages if segment.index not in branched]
        self._run_checks({"row": segments, "message": messages, "prose": prose}, batch, hide, retrieval)
        if branched:
            self._check_branches([segments[index] for index in sorted(branched)], hide)
        return [self._build_verdict(segment) for segment in segments]

    def _run_checks(
        self, scopes: Mapping[str, list[Segment]], batch: Batch, hide: Hide, retrieval: Retrieval | None
    ) -> None:
        for check in self.checks:
            if not (segments := scopes.get(check.scope)):
                continue
            if "memory" in check.requires and retrieval is None and self.context.memory:
                retrieval = Retrieval.from_batch(batch, self.context.memory, hide)
            results = list(check.check_batch(SegmentBatch(segments, retrieval, hide)))
            if len(results) != len(segments):
                raise InputError(
                    f"{type(check).__name__}.check_batch returned {len(results)} results for {len(segments)} "
                    "segments; return one CheckResult for each"
                )
            for segment, result in zip(segments, results, strict=True):
                if result is not NO_FINDINGS:
                    self._record_result(check, segment, result)

    def _record_result(self, check: Check, segment: Segment, result: CheckResult) -> None:
        if result.revised_findings is not None:
            unjudged = [finding for finding in segment.findings if finding.kind == NOT_JUDGED]
            segment.findings = unjudged + [finding for finding in result.revised_findings if finding.kind != NOT_JUDGED]
        findings = (_fill_defaults(finding, check) for finding in result.findings)
        segment.findings += [finding for finding in findings if finding.kind not in self.context.disabled_kinds]
        if result.not_judged is not None:
            segment.findings.append(Finding(NOT_JUDGED, result.not_judged, severity="major"))
        segment.features.update(result.features or {})

    def _check_branches(self, parents: list[Segment], hide: Hide) -> None:
        """Run the prose checks on each ICU branch of `parents`, and add the results to its parent."""
        branches: list[tuple[Segment, Branch]] = []
        for parent in parents:
            try:
                branches += [(parent, branch) for branch in split_branches(parent.src.text, parent.mt.text)]
            except ValueError as error:
                if not any(finding.is_blocking for finding in parent.findings):
                    message = f"The wording was not checked, as the ICU message could not be split: {error}."
                    parent.findings.append(Finding(NOT_JUDGED, message, severity="major"))
        if not branches:
            return
        names = [name for name in ("lp", "key", "file", *HIDING_COLUMNS) if name in parents[0].row]
        batch = {name: [parent.row[name] for parent, _ in branches] for name in names}
        batch["src"] = [branch.src.text for _, branch in branches]
        batch["mt"] = [branch.mt.text for _, branch in branches]
        segments = self.build_segments(batch)
        self._run_checks({"prose": [segment for segment in segments if segment.mt.text.strip()]}, batch, hide, None)
        for (parent, branch), segment in zip(branches, segments, strict=True):
            known = {(finding.kind, finding.span, finding.src_span) for finding in parent.findings}
            findings = map(branch.map_finding, segment.findings)
            parent.findings += [new for new in findings if (new.kind, new.span, new.src_span) not in known]
            for name, value in segment.features.items():
                parent.features[name] = max(value, parent.features.get(name, value))

    def check_job(self, rows: Sequence[Row]) -> Iterator[tuple[int, Finding]]:
        """Yield the findings of the checks of scope `job`, each with its index in `rows`."""
        for check in self.checks:
            for index, finding in check.check_job(rows, self.languages) if check.scope == "job" else ():
                yield from ((index, enabled) for enabled in self.apply_severities([_fill_defaults(finding, check)]))

    def apply_reviews(
        self, scored_batches: Iterable[tuple[Batch, Batch]], keep_edits: bool = False
    ) -> Iterable[tuple[Batch, Batch]]:
        """Return the rows and results of one job's `scored_batches`, after the checks of scope `review`.

        If there is such a check, the job is held in memory. `keep_edits` then adds the column `REVIEW_EDITS`.
        """
        if not self.review_checks:
            return scored_batches
        batches, rows = [], []
        for batch, columns in scored_batches:
            row_count = len(batch["src"])
            added: Batch = {"qe_judged": [False] * row_count} | ({REVIEW_EDITS: [[]] * row_count} if keep_edits else {})
            batches.append((batch, {name: list(values) for name, values in columns.items()} | added))
            rows += split_batch(batch | select_check_columns(batch) | columns)
        starts = list(accumulate((len(batch["src"]) for batch, _ in batches), initial=0))
        for check in self.review_checks:
            for index, review in check.review_job(rows, self.languages, self.context):
                batch_index = bisect_right(starts, index) - 1
                self._record_review(check, review, rows[index], batches[batch_index][1], index - starts[batch_index])
        return batches

    def _record_review(self, check: Check, review: Review, row: Row, columns: Batch, index: int) -> None:
        """Add `review` of `row` to `columns` at `index`. It can withdraw an acceptance, and never grants one."""
        findings = [_fill_defaults(finding, check) for finding in review.findings]
        findings += [Finding(NOT_JUDGED, review.not_judged, severity="major")] if review.not_judged else []
        for finding in self.apply_severities(findings):
            if finding.is_blocking and "qe_accept" in columns:
                columns["qe_accept"][index] = False
            if not is_ignored(finding.kind, row):
                add_finding(columns, index, finding)
                if finding.edit and REVIEW_EDITS in columns:
                    columns[REVIEW_EDITS][index] = [*columns[REVIEW_EDITS][index], finding.edit]
        columns["qe_error"][index], columns["qe_judged"][index] = review.error_probability, not review.not_judged

    def apply_severities(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return `findings` with the user's severities, and without the kinds that are off."""
        return [
            finding._replace(severity=severity) if (severity := self.severities.get(finding.kind)) else finding
            for finding in findings
            if finding.kind not in self.context.disabled_kinds
        ]

    def _build_verdict(self, segment: Segment) -> RowVerdict:
        findings = self.apply_severities(segment.findings)
        segment.features[LENGTH_FEATURE] = len(segment.mt.words)
        if not (findings and segment.row.get("ignored_checks")):
            return RowVerdict(findings, segment.features)
        ignored = [finding for finding in findings if is_ignored(finding.kind, segment.row)]
        return RowVerdict([finding for finding in findings if finding not in ignored], segment.features, ignored)

    def __call__(self, batch: Batch) -> Batch:
        ((_, columns),) = self.apply_reviews([(batch, build_columns(self.check_batch(batch)))])
        return columns

"""The correction stage of the pipeline: proposing candidates for each row in turn, and keeping the verified ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from qe_data.checks.branches import has_branches
from qe_data.checks.checker import Checker, RowVerdict
from qe_data.checks.findings import Finding, TextEdit
from qe_data.checks.memory import ERROR_FEATURE, MemoryCheck
from qe_data.io.columns import Batch, Row
from qe_data.io.suggestions import ORIGIN, SUGGESTION
from qe_data.io.tables import split_batch
from qe_data.memory.matches import Hide, Retrieval
from qe_data.memory.memory import Memory
from qe_data.text.words import is_same_text
from qe_models.corrections import verification
from qe_models.corrections.hunks import apply_edits
from qe_models.corrections.repair import propose_repairs

Origin = Literal["exact_match", "match_repair", "finding", "past_edit", "judge"]
_MAX_REPAIR_ATTEMPTS, _MAX_EDIT_ATTEMPTS = 2, 5
# The memory's findings are statistical, so an edit for one must lower its error probability by this much.
MIN_PROBABILITY_DROP = 0.25
_STATISTICAL_KINDS = MemoryCheck.kinds.keys() - {"spelling", "left_untranslated"}


class _Candidate(NamedTuple):
    text: str
    origins: Sequence[Origin]
    corrected_findings: Sequence[Finding] = ()


@dataclass
class _Draft:
    """The best verified translation of `row` so far."""

    row: Row
    text: str
    verdict: RowVerdict
    origins: list[Origin] = field(default_factory=list)
    tried_texts: set[str] = field(default_factory=set)

    def take_candidate(self, candidates: Iterator[_Candidate]) -> tuple[_Candidate, Row] | None:
        """Return the first untried one of `candidates` that keeps the codes, and its row for the checks."""
        for candidate in candidates:
            if candidate.text in (self.text, self.row["mt"], *self.tried_texts) or not candidate.text.strip():
                continue
            self.tried_texts.add(candidate.text)
            if "match_repair" in candidate.origins and not verification.keeps_designators(
                self.row["src"], self.text, candidate.text
            ):
                continue
            is_by_rule = bool(candidate.corrected_findings)
            if verification.keeps_text_codes(self.row["src"], self.text, candidate.text, is_by_rule) and (
                row := verification.replace_translation(self.row, candidate.text)
            ):
                return candidate, row
        return None

    def is_improved_by(self, candidate: _Candidate, verdict: RowVerdict) -> bool:
        if verification.raises_new_flag(self.verdict, verdict):
            return False
        kinds = {finding.kind for finding in candidate.corrected_findings}
        if kinds & _STATISTICAL_KINDS:
            drop = self.verdict.features.get(ERROR_FEATURE, 0) - verdict.features.get(ERROR_FEATURE, 0)
            if drop < MIN_PROBABILITY_DROP:
                return False
        before, after = ([finding.kind for finding in side.findings] for side in (self.verdict, verdict))
        return all(after.count(kind) < before.count(kind) for kind in kinds)


def _iter_edit_sets[T](items: Sequence[T], get_edit: Callable[[T], TextEdit]) -> Iterator[list[T]]:
    """Yield as many of `items` as have compatible edits, and then each one alone."""
    compatible: list[T] = []
    for item in sorted(items, key=get_edit):
        if not compatible or get_edit(compatible[-1]).span[1] < get_edit(item).span[0]:
            compatible.append(item)
    if len(compatible) > 1:
        yield compatible
    yield from ([item] for item in items[:_MAX_EDIT_ATTEMPTS])


def _get_edit(finding: Finding) -> TextEdit:
    assert finding.edit
    return finding.edit


def _iter_finding_candidates(draft: _Draft, memory: Memory | None) -> Iterator[_Candidate]:
    """Yield the corrections of the findings of `draft`. A doubtful finding gives none."""
    findings = [finding for finding in draft.verdict.findings if finding.edit]
    certain = [
        finding
        for finding in findings
        if finding.kind not in _STATISTICAL_KINDS and (finding.is_blocking or not finding.needs_confirmation)
    ]
    statistical = [
        [finding]
        for finding in findings
        if memory and finding.kind in _STATISTICAL_KINDS and finding.is_blocking
        if verification.fits_context(draft.text, _get_edit(finding).apply(draft.text), memory, draft.row.get("lp"))
    ]
    for corrected in (*_iter_edit_sets(certain, _get_edit), *statistical):
        origins: list[Origin] = [
            "past_edit" if finding.kind == "usually_edited" else "finding" for finding in corrected
        ]
        yield _Candidate(apply_edits(draft.text, map(_get_edit, corrected)), origins, corrected)


def _find_exact_matches(retrieval: Retrieval) -> dict[int, list[Row]]:
    """Return, by row index, the entries with the row's own source, the highest priority first."""
    entries_by_row: dict[int, list[Row]] = {}
    for pair_index, rows, sources, _, hits in retrieval.searches:
        positions, ranks = (
            (hits.entries >= 0) & (pair_index.entries.keys[hits.entries] == sources.keys[:, None])
        ).nonzero()
        entries = pair_index.texts.select(["src", "tgt", "priority"]).take(hits.entries[positions, ranks]).to_pylist()
        for position, entry in zip(positions.tolist(), entries, strict=True):
            if is_same_text(entry["src"], sources.texts[position]):
                entries_by_row.setdefault(int(rows[position]), []).append(entry)
    return {index: sorted(entries, key=lambda entry: -entry["priority"]) for index, entries in entries_by_row.items()}


def _is_plural(row: Row) -> bool:
    """A match for a plural message may be another of its forms."""
    return bool(row.get("src_plural") or row.get("plural_category")) or has_branches(row["src"], row["mt"])


def _propose_from_memory(drafts: list[_Draft], memory: Memory, retrieval: Retrieval) -> dict[int, Iterator[_Candidate]]:
    """Return the candidates of each row that has some: its exact match, or else its repaired matches."""
    candidates: dict[int, Iterator[_Candidate]] = {}
    mts = [None if _is_plural(draft.row) else draft.text for draft in drafts]
    for index, (best, *others) in _find_exact_matches(retrieval).items():
        mt, mts[index] = mts[index], None
        approved = (entry["tgt"] for entry in (best, *others) if entry["priority"] == best["priority"])
        if mt is not None and not any(is_same_text(mt, tgt) for tgt in approved):
            text = mt.replace(mt.strip(), best["tgt"].strip()) if mt.strip() else best["tgt"]
            candidates[index] = iter([_Candidate(text, ["exact_match"])])
    for search in retrieval.searches:
        for index, repairs in propose_repairs(memory, search, mts).items():
            candidates[index] = (_Candidate(repair.build_text(), ["match_repair"]) for repair in repairs)
    return candidates


@dataclass(frozen=True)
class Corrector:
    """Implements `qe_data.pipeline.CorrectionStage`. It holds no state: the chooser ships with the package."""

    def correct_rows(
        self,
        checker: Checker,
        rows: Batch,
        verdicts: list[RowVerdict],
        retrieval: Retrieval | None,
        hide: Hide = "nothing",
        review_edits: Sequence[Sequence[TextEdit]] = (),
    ) -> Batch:
        drafts = [_Draft(row, row["mt"], verdict) for row, verdict in zip(split_batch(rows), verdicts, strict=True)]

        def run_round(candidates: dict[int, Iterator[_Candidate]]) -> dict[int, bool]:
            """Verify one more of each row's `candidates`, and return whether it was kept, for the rows with one."""
            taken = {index: pair for index in candidates if (pair := drafts[index].take_candidate(candidates[index]))}
            candidate_rows = {index: row for index, (_, row) in taken.items()}
            new_verdicts = verification.check_candidates(checker, candidate_rows, retrieval, hide) if taken else []
            outcomes = {}
            for (index, (candidate, _)), verdict in zip(taken.items(), new_verdicts, strict=True):
                draft = drafts[index]
                outcomes[index] = draft.is_improved_by(candidate, verdict)
                if outcomes[index]:
                    draft.text, draft.verdict = candidate.text, verdict
                    draft.origins += candidate.origins
            return outcomes

        def keep_first_verified(candidates: dict[int, Iterator[_Candidate]], max_attempts: int) -> None:
            for _ in range(max_attempts):
                candidates = {
                    index: candidates[index] for index, is_kept in run_round(candidates).items() if not is_kept
                }

        keep_first_verified(
            {index: _iter_review_candidates(drafts[index].text, edits) for index, edits in enumerate(review_edits)},
            _MAX_EDIT_ATTEMPTS,
        )
        memory = checker.context.memory
        if retrieval and memory:
            keep_first_verified(_propose_from_memory(drafts, memory, retrieval), _MAX_REPAIR_ATTEMPTS)
        pending = list(range(len(drafts)))
        for _ in range(_MAX_EDIT_ATTEMPTS):  # each kept edit brings new findings, with spans in the new text
            pending = list(run_round({index: _iter_finding_candidates(drafts[index], memory) for index in pending}))
        return {
            SUGGESTION: [draft.text if draft.origins else None for draft in drafts],
            ORIGIN: [",".join(dict.fromkeys(draft.origins)) or None for draft in drafts],
        }


def _iter_review_candidates(mt: str, edits: Sequence[TextEdit]) -> Iterator[_Candidate]:
    for edit_set in _iter_edit_sets(edits, lambda edit: edit):
        yield _Candidate(apply_edits(mt, edit_set), ["judge"])

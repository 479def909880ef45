"""The paired comparison of systems: wins, ties and losses with an interval, and each system's findings."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TypedDict

lazy from scipy.special import betaincinv

from qe_data.runtime.formatting import format_count
from qe_data.text.words import is_same_text
from qe_models.corrections.selection_alignment import Candidate
from qe_models.corrections.selection_ranking import Quality, Ranking
from qe_models.evaluation.tables import format_table

_SIGNIFICANCE_LEVEL = 0.05
_MAX_SYSTEMS_FOR_ALL_PAIRS = 5  # with more, only the leading system is compared with the others


class SystemSummary(TypedDict):
    """Counts of one system's segments, and of its findings by kind."""

    system: str
    translated: int
    selected: int
    flagged: int
    findings: dict[str, int]


class PairedResult(TypedDict):
    """How `system` fares against `other`, on the segments that both translate."""

    system: str
    other: str
    wins: int
    ties: int
    losses: int
    win_share: float | None  # among the distinct segments that are not ties
    interval: list[float]  # of `win_share`; the intervals of all pairs hold together with 95% confidence
    within_noise: bool


class Verdict(TypedDict):
    """The comparison of all systems."""

    segments: int
    systems: list[SystemSummary]
    pairs: list[PairedResult]


def compute_share_interval(success_count: int, failure_count: int, significance_level: float) -> list[float]:
    """Return the Clopper-Pearson interval of the share of successes, which is valid for any number of trials."""
    tail = significance_level / 2
    low = betaincinv(success_count, failure_count + 1, tail) if success_count else 0
    high = betaincinv(success_count + 1, failure_count, 1 - tail) if failure_count else 1
    return [float(low), float(high)]


class _PairedComparison:
    """Compares the systems of checked `segments`."""

    def __init__(self, segments: Sequence[Sequence[Candidate]], ranking: Ranking) -> None:
        self.ranking = ranking
        self.candidates: dict[str, dict[int, Candidate]] = defaultdict(dict)  # by system and segment index
        self.qualities: dict[Candidate, Quality] = {}
        for index, segment in enumerate(segments):
            for candidate in segment:
                self.candidates[candidate.system][index] = candidate
                self.qualities[candidate] = ranking.measure_quality(candidate.row | candidate.result)

    def compare_candidates(self, first: Candidate, second: Candidate) -> int:
        if is_same_text(first.row["mt"], second.row["mt"]):
            return 0
        return self.ranking.compare(self.qualities[first], self.qualities[second])

    def list_pairs(self, winners: Sequence[Candidate]) -> list[tuple[str, str]]:
        """Return the pairs to compare. The leading system is the one that most often equals the winner."""
        if len(self.candidates) <= _MAX_SYSTEMS_FOR_ALL_PAIRS:
            return list(combinations(self.candidates, 2))
        unbeaten_counts = {
            system: sum(self.compare_candidates(candidate, winners[index]) >= 0 for index, candidate in indexed.items())
            for system, indexed in self.candidates.items()
        }
        leader = max(unbeaten_counts, key=unbeaten_counts.__getitem__)
        return [(leader, system) for system in self.candidates if system != leader]

    def compare_systems(self, system: str, other: str) -> PairedResult:
        """Return the result of the two systems, with the one that wins more often first."""
        counts, distinct_outcomes = Counter[int](), {}
        for index, first in self.candidates[system].items():
            if second := self.candidates[other].get(index):
                counts[outcome := self.compare_candidates(first, second)] += 1
                distinct_outcomes[first.row["src"], first.row["mt"], second.row["mt"]] = outcome
        distinct_counts = Counter(distinct_outcomes.values())  # a repeated segment is no new evidence
        sign = 1 if distinct_counts[1] >= distinct_counts[-1] else -1
        win_count, loss_count = distinct_counts[sign], distinct_counts[-sign]
        # Bonferroni's correction counts all pairs, as the leading system is chosen from the same data.
        pair_count = len(self.candidates) * (len(self.candidates) - 1) / 2
        interval = compute_share_interval(win_count, loss_count, _SIGNIFICANCE_LEVEL / pair_count)
        return PairedResult(
            system=system if sign == 1 else other,
            other=other if sign == 1 else system,
            wins=counts[sign],
            ties=counts[0],
            losses=counts[-sign],
            win_share=win_count / (win_count + loss_count) if win_count else None,
            interval=interval,
            within_noise=interval[0] <= 0.5,
        )


def _summarise_system(system: str, candidates: Mapping[int, Candidate], winners: Sequence[Candidate]) -> SystemSummary:
    results = [candidate.result for candidate in candidates.values()]
    return SystemSummary(
        system=system,
        translated=len(candidates),
        selected=sum(winners[index] is candidate for index, candidate in candidates.items()),
        flagged=sum(bool(result["qe_flags"]) for result in results),
        findings=dict(
            Counter(finding["kind"] for result in results for finding in result["qe_findings"]).most_common()
        ),
    )


def build_verdict(segments: Sequence[Sequence[Candidate]], winners: Sequence[Candidate], ranking: Ranking) -> Verdict:
    """Return the verdict on the systems of the checked `segments`, whose selected candidates are `winners`."""
    comparison = _PairedComparison(segments, ranking)
    return Verdict(
        segments=len(segments),
        systems=[_summarise_system(*item, winners) for item in comparison.candidates.items()],
        pairs=[comparison.compare_systems(*pair) for pair in comparison.list_pairs(winners)],
    )


def _format_pair(pair: PairedResult) -> str:
    names = f"{pair['system']} against {pair['other']}"
    if not pair["wins"] + pair["ties"] + pair["losses"]:
        return f"{names}: no segment in common."
    counts = f"{format_count(pair['wins'], 'win')}, {format_count(pair['ties'], 'tie')}, "
    counts += format_count(pair["losses"], "loss")
    conclusion = "The difference is within noise." if pair["within_noise"] else f"{pair['system']} is better."
    if pair["win_share"] is None:
        return f"{names}: {counts}. {conclusion}"
    low, high = pair["interval"]
    share = (
        f"It wins {pair['win_share']:.0%} of the distinct segments that differ (95% interval {low:.0%} to {high:.0%})"
    )
    return f"{names}: {counts}. {share}. {conclusion}"


def format_verdict(verdict: Verdict) -> str:
    """Return a table of the systems, and a line for each paired result."""
    rows = [
        [
            *(system["system"], system["translated"], system["selected"], system["flagged"]),
            ", ".join(f"{count} {kind}" for kind, count in system["findings"].items()) or "none",
        ]
        for system in verdict["systems"]
    ]
    lines = [format_table(["system", "translated", "selected", "flagged", "findings"], rows)]
    lines += map(_format_pair, verdict["pairs"])
    if len(verdict["pairs"]) > 1:
        lines.append("The intervals are widened so that all of them hold together.")
    return "\n".join([*lines, "Wins are Precedent's estimates, and no person's judgement."])

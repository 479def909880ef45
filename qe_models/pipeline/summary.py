"""The summary of a scored job, in sentences for a project manager."""

import math
from collections import Counter
from itertools import chain, groupby
from operator import countOf

from qe_data.io.tables import RowTable
from qe_data.labels.scale import list_distinct_values
from qe_data.memory import matches
from qe_data.pipeline import JobPlan
from qe_data.runtime.formatting import format_count
from qe_data.text.languages import get_primary_pair
from qe_data.text.words import count_words
from qe_models.pipeline.acceptance import AcceptancePolicy, describe_failure
from qe_models.pipeline.resources import is_unseen_pair
from qe_models.pipeline.scorer import Scorer

_STARTER_REMEDY = (
    " To fit the scale and use --accept, give a few hundred labelled rows with --calibration, or run `qe update`."
)


def summarise_job(scorer: Scorer, plan: JobPlan, scored: RowTable) -> str:
    """Return the summary of the `scored` rows, one sentence or two to a line."""
    metadata, memory = scorer.estimator.metadata, scorer.estimator.memory
    language_pairs, model_pairs = list_distinct_values(scored, "lp"), ", ".join(metadata.language_pairs)
    lines = [f"The average score is {math.fsum(scored.iter_column('qe_score')) / len(scored):.3f} ({metadata.label})."]
    if not metadata.knows_scale:
        lines.append(
            "The starter ranks segments, but does not know your scale: its scores are not your editors' edit rates."
            + ("" if scorer.policy and scorer.policy.promises_no_error else _STARTER_REMEDY)
        )
    lines += [f"The memory is {memory}.", matches.summarise_matches(scored)] if memory else ["No memory was used."]
    if metadata.encoder:
        lines.append(f"The score includes the judgement of the meaning model {metadata.encoder}.")
    if count := countOf(scored.iter_column("segment_status"), "untranslated"):
        lines.append(f"There is no translation yet for {format_count(count, 'segment')}.")
    if unseen_pairs := [lp for lp in language_pairs if is_unseen_pair(lp, metadata)]:
        lines.append(f"Warning: the model was trained on {model_pairs}, not on {', '.join(unseen_pairs)}.")
    if variants := _find_other_variants(language_pairs, metadata.language_pairs):
        lines.append(f"The job is {', '.join(variants)}, and the model was trained on {model_pairs}.")
    if memory and (variants := _find_other_variants(language_pairs, memory.named_pairs)):
        lines.append(f"The job is {', '.join(variants)}, and the memory is {', '.join(memory.named_pairs)}.")
    flag_counts = Counter(chain.from_iterable(scored.iter_column("qe_flags")))
    lines.append(f"Flags: {', '.join(f'{count} {name}' for name, count in flag_counts.most_common()) or 'none'}.")
    if scorer.policy:
        lines += [describe_promise(scorer.policy), *_describe_acceptance(scorer.policy, scored)]
    return "\n".join([*lines, *plan.checker.get_notes(language_pairs)])


def _find_other_variants(language_pairs: list[str], known_pairs: list[str]) -> list[str]:
    """Return the `language_pairs` that are among `known_pairs` only in another variant, such as de-AT for de-DE."""

    def has_other_region(lp: str, known_pair: str) -> bool:
        sides = zip(lp.split("-"), known_pair.split("-"), strict=True)
        return any("_" in language and "_" in known and language != known for language, known in sides)

    def is_other_variant(lp: str) -> bool:
        related_pairs = [pair for pair in known_pairs if get_primary_pair(pair) == get_primary_pair(lp)]
        return bool(related_pairs) and all(has_other_region(lp, pair) for pair in related_pairs)

    return list(filter(is_other_variant, language_pairs))


def describe_promise(policy: AcceptancePolicy) -> str:
    """Return what `policy` promises, or why it accepts nothing."""
    if not policy.has_threshold:
        return f"Nothing is accepted: {policy.reason}."
    return (
        f"With 95% confidence, at most {100 * policy.risk:g}% of accepted segments "
        f"{describe_failure(policy.scale, policy.accept)} in the long run, "
        f"by labels from {' and '.join(policy.origins)} ({policy.calibration_row_count} calibration rows)."
    )


def _describe_thresholds(policy: AcceptancePolicy) -> str:
    """Return a phrase such as "at a threshold of 0.150 for matches from 70% and 0.200 for matches from 85%"."""
    bands = zip((0, *policy.band_edges), policy.thresholds, strict=True)
    phrases: list[str] = []
    for threshold, equal_bands in groupby(bands, key=lambda band: band[1]):
        min_match_score, _ = next(equal_bands)
        if threshold is not None or phrases:
            value = "none" if threshold is None else f"{threshold:.3f}"
            phrases.append(f"{value} for matches from {min_match_score:.0%}" if policy.band_edges else value)
    return f"at a threshold{'' if policy.column == 'qe_score' else f' on {policy.column}'} of {', '.join(phrases)}"


def _describe_acceptance(policy: AcceptancePolicy, scored: RowTable) -> list[str]:
    if not policy.has_threshold:
        return []
    row_counts, word_counts = Counter[bool](), Counter[bool]()
    for src, is_accepted in zip(scored.iter_column("src"), scored.iter_column("qe_accept"), strict=True):
        row_counts[is_accepted] += 1
        word_counts[is_accepted] += count_words(src)
    lines = [
        f"Accepted {format_count(row_counts[True], 'segment')}: {row_counts[True] / len(scored):.1%} of segments and "
        f"{word_counts[True] / max(word_counts.total(), 1):.1%} of source words, "
        f"{_describe_thresholds(policy)}."
    ]
    if policy.thresholds[0] is None:
        edges = zip(policy.band_edges, policy.thresholds[1:], strict=True)
        min_match_score = next(edge for edge, threshold in edges if threshold is not None)
        lines.append(
            f"Segments with no match of {min_match_score:.0%} or more are not accepted, because the calibration "
            "rows with such matches do not back the promise."
        )
    if (unedited_share := policy.unedited_share) is not None:
        has_references = any("reference" in origin for origin in policy.origins)
        caveat = " (or more: a reference may differ from a sound translation)" if has_references else ""
        lines.append(f"Editors would leave about {unedited_share:.0%} of accepted segments untouched{caveat}.")
    if not policy.accepts_exact and any(scored.iter_column("fm_exact")):
        lines.append("Segments with an exact match are not accepted, because the calibration had none.")
    if (base_risk := policy.base_risk) is not None and base_risk <= policy.risk:
        risk = policy.find_stricter_risk()
        remedies = [f"--risk {risk:g}"] if risk else []
        remedies += [] if policy.promises_no_error else ["a stricter --accept"]
        lines.append(
            f"Accepting everything would also meet this promise: only {base_risk:.0%} of all calibration rows "
            f"{describe_failure(policy.scale, policy.accept)}. For one that says more, try "
            f"{' or '.join(remedies) or 'a lower --risk with more labelled rows'}."
        )
    return lines

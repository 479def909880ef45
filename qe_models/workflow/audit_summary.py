"""The text summary of an audit."""

from collections.abc import Mapping
from typing import Any

from qe_data.runtime.formatting import format_count
from qe_models.evaluation import tables

_EXCLUSION_REASONS = {
    "locked_unreviewed": "locked and never reviewed",
    "unreviewed": "with no sign of a review",
    "not_delivered": "missing from the delivered files",
}


def _format_verdict(audit: Mapping[str, Any]) -> str:
    (low, high), promised = audit["interval"], audit["promised_risk"]
    if not audit["sampled"] and audit["reviewed"] < 0.9 * audit["accepted"]:
        return "Those reviewed were not drawn at random, so this may not hold for the rest. Draw a sample with -o."
    if promised is None:
        return "The scored job does not say what was promised; give --risk."
    if low > promised:
        return "The promise was broken. Recalibrate on recent work before accepting more."
    if audit["assumed_reviewed"]:
        return "If they were not all read, the true risk is higher. A sample with its rows ticked would tell."
    return (
        "The promise held."
        if high <= promised
        else "The promised risk lies inside the interval, so this neither confirms nor refutes it."
    )


def _format_risk(audit: Mapping[str, Any]) -> list[str]:
    if not audit["reviewed"]:
        return ["The actual risk is unknown, as no accepted segment shows a review. Draw a sample with -o."]
    (low, high), promised = audit["interval"], audit["promised_risk"]
    promise = "an unknown share" if promised is None else f"at most {100 * promised:g}%"
    assumed_count = format_count(audit["assumed_reviewed"], "unchanged segment")
    assumed = f"Taken as read: {assumed_count} that nobody ticked or confirmed."
    return [
        f"Promised: {promise} worse than {audit['limit']:g}.",
        f"Actual: {audit['actual_risk']:.1%} ({audit['worse']:,} of {audit['reviewed']:,}), "
        f"with a 95% interval of {low:.1%} to {high:.1%}.",
        f"Edited at all: {audit['edited_share']:.1%} ({audit['edited']:,}).",
        *([assumed] if audit["assumed_reviewed"] else []),
        _format_verdict(audit),
    ]


def _format_miss(miss: Mapping[str, Any]) -> str:
    location = " ".join(str(miss[name]) for name in ("file", "unit", "segment") if miss[name]) or f"row {miss['row']}"
    texts = (
        f"  {title:<10}{' '.join(miss[name].split())}"
        for title, name in (("source", "src"), ("MT", "mt"), ("delivered", "delivered"))
    )
    return "\n".join([f"{location}: predicted {miss['qe_score']:.2f}, edited {miss['edit_rate']:.2f}", *texts])


def _format_suggestions(counts: Mapping[str, Any]) -> str:
    text = f"Suggestions: {counts['offered']:,}. Reviewed: {counts['reviewed']:,}."
    if not counts["reviewed"]:
        return text
    rows = (
        [origin, part["reviewed"], part["kept"], f"{part['share']:.0%}"] for origin, part in counts["by_origin"].items()
    )
    table = tables.format_table(["origin", "reviewed", "kept", "share"], rows)
    return f"{text} Kept word for word: {counts['kept']:,} ({counts['share']:.0%}).\n{table}"


def format_audit(audit: Mapping[str, Any]) -> str:
    """Return the text of `audit`, a result of `compute_audit`."""
    sampled = f", of a sample of {audit['sampled']:,}" if audit["sampled"] else ""
    lines = [f"Accepted: {format_count(audit['accepted'], 'segment')}. Reviewed: {audit['reviewed']:,}{sampled}."]
    if exclusions := [f"{audit[name]:,} {reason}" for name, reason in _EXCLUSION_REASONS.items() if audit[name]]:
        lines.append(f"Counted as neither good nor bad: {', '.join(exclusions)}.")
    parts = ["\n".join(lines + (_format_risk(audit) if audit["accepted"] else []))]
    if audit["findings"]:
        rows = (
            [kind, counts["findings"], counts["acted_on"], f"{counts['share']:.0%}"]
            for kind, counts in audit["findings"].items()
        )
        parts.append(tables.format_table(["kind", "findings", "acted on", "share"], rows))
    if audit["suggestions"]["offered"]:
        parts.append(_format_suggestions(audit["suggestions"]))
    if audit["worst_misses"]:
        parts.append("\n".join(["The worst misses:", *map(_format_miss, audit["worst_misses"])]))
    return "\n\n".join(parts)

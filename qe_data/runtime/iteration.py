"""Iterating over a job's items: progress bars and evenly spaced samples."""

import sys
from collections.abc import Iterable, Sequence

lazy from tqdm import tqdm

_PROGRESS_DELAY_SECONDS = 2


def track_progress[Item](
    items: Iterable[Item], title: str, total: int | None = None, unit: str = "rows"
) -> Iterable[Item]:
    """Wrap `items` in a progress bar on standard error. It appears only on a terminal, and after a delay."""
    if not (sys.stderr and sys.stderr.isatty()):
        return items
    bar_class = type("ProgressBar", (tqdm,), {"monitor_interval": 0})  # a monitor thread would make forking unsafe
    return bar_class(items, title, total, leave=False, delay=_PROGRESS_DELAY_SECONDS, unit=f" {unit}")


def sample_evenly[Item](items: Sequence[Item], max_count: int) -> Sequence[Item]:
    """Return at most `max_count` evenly spaced `items`."""
    return items[:: max(1, -(-len(items) // max_count))]

"""Formatting values for summaries and messages."""


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the matching number: `1 row`, `2,500 rows`, `3 entries`."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}es" if noun.endswith(("s", "ch")) else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"

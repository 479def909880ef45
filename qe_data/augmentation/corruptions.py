"""Error injectors: functions that put one error into the `mt` of a row."""

import random
import re
from collections.abc import Callable, Sequence

import regex

from qe_data.io.columns import Row
from qe_data.text.words import compute_source_key, find_word_spans

# It takes a row, the rows that it may borrow text from, and a generator. It returns `mt` unchanged if it cannot apply.
Injector = Callable[[Row, Sequence[Row], random.Random], str]

_NEGATION = regex.compile(
    r"(?<![\w'’])(?:not|never|no|nicht|kein\w*|nie|niet|geen|ne|pas|jamais|aucun\w*|non|não|nunca|nu|ei|inte|ikke|не"
    r"|नहीं|नाही|નથી|નહીં)(?![\w'’]) ?|(?<!\w)n['’](?=\w)|[不没]",
    regex.IGNORECASE,
)


def inject_error(injector: Injector, row: Row, rows: Sequence[Row], generator: random.Random) -> Row | None:
    """Return `row` with the error of `injector` in its `mt`, or None if `injector` does not apply to it."""
    mt = injector(row, rows, generator)
    return row | {"mt": mt} if mt != row["mt"] else None


def _substitute_unrelated(row: Row, rows: Sequence[Row], generator: random.Random) -> str:
    """Return the MT of another source in the same language pair, of similar length."""
    key = compute_source_key(row["src"])
    donors = (
        donor
        for donor in generator.choices(rows, k=20)
        if donor.get("lp") == row.get("lp") and compute_source_key(donor["src"]) != key
    )
    return min(donors, key=lambda donor: abs(len(donor["mt"]) - len(row["mt"])), default=row)["mt"]


def _truncate(row: Row, rows: Sequence[Row], generator: random.Random) -> str:
    spans = find_word_spans(row["mt"])
    if len(spans) < 4:
        return row["mt"]
    return row["mt"][: spans[int(len(spans) * generator.uniform(0.25, 0.6))][0]].rstrip()


def _repeat_words(row: Row, rows: Sequence[Row], generator: random.Random) -> str:
    """Imitate a looping decoder: return the start of the MT, followed by repeats of its last few words."""
    tokens = row["mt"].split()
    if not tokens:
        return row["mt"]
    prefix = tokens[: generator.randint(-(-len(tokens) // 3), len(tokens))]
    loop = prefix[-generator.randint(1, 4) :]
    return " ".join(prefix + loop * max(3, len(tokens) // len(loop)))


def _change_digit(row: Row, rows: Sequence[Row], generator: random.Random) -> str:
    mt = row["mt"]
    if not (offsets := [match.start() for match in re.finditer(r"[0-9]", mt)]):
        return mt
    offset = generator.choice(offsets)
    return f"{mt[:offset]}{(int(mt[offset]) + generator.randint(1, 9)) % 10}{mt[offset + 1 :]}"


BREAKAGES: dict[str, Injector] = {
    "empty": lambda row, rows, generator: "",
    "copied": lambda row, rows, generator: row["src"],
    "unrelated": _substitute_unrelated,
    "cut": _truncate,
    "repeated": _repeat_words,
    "number": _change_digit,
    "negation": lambda row, rows, generator: _NEGATION.sub("", row["mt"]),
}

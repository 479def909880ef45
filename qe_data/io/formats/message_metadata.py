"""Per-message metadata that localisation formats share: plural categories and inline ignore directives."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

from qe_data.io.columns import Row
lazy from qe_data.text import cldr

PLURAL_CATEGORIES = ("zero", "one", "two", "few", "many", "other")
SAMPLED_COUNTS = range(1001)  # the range over which msgfmt evaluates a plural expression
MAX_COUNTS_WITHOUT_NUMBER = 5  # msgfmt lets a form that serves so few counts omit the number

_IGNORE_DIRECTIVE = re.compile(
    r"(?<!\w)(?:qe-ignore|ignore-all-checks)(?!-?\w)(?:[ \t]*[:=][ \t]*(\w+(?:(?:-|[ \t]*,[ \t]*)\w+)*))?",
    re.IGNORECASE,
)
_GETTEXT_FLAG = re.compile(r"fuzzy|read-only|no-wrap|[\w-]+-format")  # may follow a directive in a line of flags


def parse_ignored_checks(comments: Iterable[str | None]) -> str | None:
    """Return the comma-separated kinds that `qe-ignore` directives in `comments` name, or `all` for a bare one."""
    kinds = [
        kind.strip()
        for comment in filter(None, comments)
        for directive in _IGNORE_DIRECTIVE.finditer(comment)
        for kind in (directive[1] or "all").lower().split(",")
    ]
    kinds = [kind for kind in dict.fromkeys(kinds) if not _GETTEXT_FLAG.fullmatch(kind)]
    return "all" if "all" in kinds else ",".join(kinds) or None


@cache
def list_categories_by_count(language: str) -> tuple[str, ...]:
    """Return the CLDR category of every count in `SAMPLED_COUNTS`; empty if CLDR lacks `language`."""
    locale = cldr.get_locale(language) if language else None
    return tuple(map(locale.plural_form, SAMPLED_COUNTS)) if locale else ()


@cache
def count_category_sizes(language: str) -> Counter[str]:
    """Return how many of `SAMPLED_COUNTS` select each CLDR category of `language`."""
    return Counter(list_categories_by_count(language))


def list_required_categories(language: str) -> list[str]:
    """Return the categories that an integer in `SAMPLED_COUNTS` selects in `language`, in CLDR order."""
    return [category for category in PLURAL_CATEGORIES if count_category_sizes(language)[category]]


def build_plural_columns(category: str, language: str) -> Row:
    """Return `plural_category` and `may_omit_count`. Russian `one` also serves 21, so it needs the number."""
    if category_sizes := count_category_sizes(language):
        may_omit_count = category != "other" and category_sizes[category] <= MAX_COUNTS_WITHOUT_NUMBER
    else:
        may_omit_count = category in ("zero", "one", "two")
    return {"plural_category": category, "may_omit_count": may_omit_count}

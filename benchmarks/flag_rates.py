"""The share of human translations that the rules flag: `flag_rates.py [--list N] [--kind KIND] INPUT [INPUT ...]`.

An input is anything that `qe check` reads, as PAIR=PATH where it names no languages, or a compiled gettext catalog
(LOCALE/LC_MESSAGES/DOMAIN.mo). Untranslated rows are left out. `--list` prints a seeded sample of the flags to label.
"""

import argparse
import random
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import polib

from qe_data import CheckOptions, iter_rows
from qe_data.checks.job import check_rows, plan_checks
from qe_data.text.languages import normalise_code


def read_catalog(path: Path) -> list[dict]:
    """Return the singular messages of a .mo file. Compiling has removed their format flags."""
    lp = f"en-{normalise_code(path.parents[1].name)}"
    entries = (entry for entry in polib.mofile(str(path)) if not entry.msgid_plural)
    return [{"src": entry.msgid, "mt": entry.msgstr, "lp": lp, "file": f"{path.stem}.po"} for entry in entries]


def read_translations(name: str, max_rows: int) -> list[dict]:
    """Return up to `max_rows` consecutive translated rows, from a seeded offset."""
    if name.endswith(".mo"):
        rows = read_catalog(Path(name))
    else:
        rows = [row | {"mt": row["tgt"]} for row in iter_rows(name, ("src", "tgt"))]
    rows = [row for row in rows if row["src"] and (row["mt"] or "").strip()]
    start = random.Random(name.rpartition("/share/")[2]).randrange(max(1, len(rows) - max_rows))
    return rows[start : start + max_rows]


def find_flags(rows: list[dict]) -> list[list[dict]]:
    results = check_rows(plan_checks(rows, CheckOptions(), None), rows)
    return [[finding for finding in result["qe_findings"] if finding["severity"] != "minor"] for result in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--max_rows", type=int, default=2000, help="of each input")
    parser.add_argument("--list", type=int, default=0, dest="list_count")
    parser.add_argument("--kind")
    arguments = parser.parse_args()
    row_counts, kind_counts, flagged = Counter(), defaultdict(Counter), []
    for name in arguments.inputs:
        rows = read_translations(name, arguments.max_rows)
        for row, flags in zip(rows, find_flags(rows) if rows else (), strict=True):
            row_counts[row.get("lp")] += 1
            kind_counts[row.get("lp")].update({flag["kind"] for flag in flags} | ({"any"} if flags else set()))
            flagged += [(row, flag) for flag in flags if arguments.kind in (None, flag["kind"])][:1]
    for row, flag in random.Random(0).sample(flagged, min(arguments.list_count, len(flagged))):
        print(f"{row.get('lp')} {flag['kind']}: {flag['message']}\n  {row['src']!r}\n  {row['mt']!r}")
    rates = {lp: kind_counts[lp].pop("any", 0) / count for lp, count in row_counts.items()}
    for lp, rate in rates.items():
        kinds = ", ".join(f"{kind} {count}" for kind, count in kind_counts[lp].most_common())
        print(f"{lp}: {rate:.2%} of {row_counts[lp]:,} rows; {kinds}")
    print(f"Mean over {len(rates)} language pairs: {mean(rates.values()):.2%}")


if __name__ == "__main__":
    main()

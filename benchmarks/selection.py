"""How often `qe select` takes the translation with no major error: `selection.py CHECKED`.

CHECKED is what `qe check --encoder base` wrote for WMT23's MQM data, with its `bad` and `scores` columns. The pairs are
two translations of one source, of which one is `bad`. A tie counts half, and the intervals resample documents.
"""

import sys
from collections import defaultdict
from itertools import product

import numpy as np

from qe_data import iter_rows
from qe_data.io.columns import Row
from qe_models.corrections.selection_ranking import Ranking
from qe_models.evaluation.metrics import compute_interval, iter_bootstrap_indices
from qe_models.evaluation.tables import format_interval, format_table

segments: dict[tuple[str, ...], list[Row]] = defaultdict(list)
for row in iter_rows(sys.argv[1]):
    segments[row["lp"], row["doc"], row["src"]].append(row)
pairs = [pair for rows in segments.values() for pair in product(rows, rows) if pair[1]["bad"] and not pair[0]["bad"]]
ranking = Ranking()
qualities = [list(map(ranking.measure_quality, pair)) for pair in pairs]
# Both orders are tried, as a tie goes to the first translation.
outcomes = {
    "qe select": np.array([(1 - ranking.find_best(pair) + ranking.find_best(pair[::-1])) / 2 for pair in qualities])
}
outcomes["qe_error alone"] = (np.sign([bad["qe_error"] - good["qe_error"] for good, bad in pairs]) + 1) / 2
for peer in pairs[0][0]["scores"]:
    outcomes[peer] = (np.sign([good["scores"][peer] - bad["scores"][peer] for good, bad in pairs]) + 1) / 2

documents, language_pairs = (np.array([good[name] for good, _ in pairs]) for name in ("doc", "lp"))
samples, pair_names = list(iter_bootstrap_indices(documents, 1000)), np.unique(language_pairs).tolist()
table = []
for name, outcome in outcomes.items():
    cells = [name, *(float(outcome[language_pairs == lp].mean()) for lp in pair_names)]
    for values in (outcome, outcome - outcomes["CometKiwi"]):
        cells += [float(values.mean()), format_interval(compute_interval([values[draw].mean() for draw in samples]))]
    table.append(cells)
print(
    f"{len(pairs):,} pairs, from {len({good['src'] for good, _ in pairs}):,} sources in {len(set(documents))} documents"
)
print(format_table(["ranked by", *pair_names, "all", "95% interval", "less CometKiwi", "95% interval"], table))

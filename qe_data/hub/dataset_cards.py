"""Publishing rows as a Hub dataset, with its card."""

import html
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from datasets import Dataset
from huggingface_hub import DatasetCardData

from qe_data.augmentation import METHODS, ORIGINAL
from qe_data.augmentation.corruptions import BREAKAGES
from qe_data.hub import uploading
from qe_data.io.reading import concatenate
from qe_data.io.results import MEMORY_TEXT
from qe_data.io.writing import write
from qe_data.labels.scale import LabelScale, list_distinct_values
from qe_data.memory import matches
from qe_data.text import languages

TAGS = ["quality-estimation", "machine-translation", "precedent"]


def format_values(values: Iterable[object], default: str) -> str:
    """Return `values` joined by commas and escaped for Markdown and HTML, or `default` if there are none."""
    texts = (" ".join(str(value).split()) for value in values)
    return (
        ", ".join(html.escape(text).translate({ord(mark): f"&#{ord(mark)};" for mark in "[]`*|"}) for text in texts)
        or default
    )


def list_languages(lps: Iterable[str]) -> list[str] | None:
    return sorted({language for lp in lps for language in languages.get_primary_pair(lp).split("-")}) or None


def count_known_methods(counts: Mapping[str, int]) -> dict[str, int]:
    """Return `counts` by augmentation method, with unknown names, which may be users' text, summed as `other`."""
    known: Counter[str] = Counter()
    for name, count in counts.items():
        steps = (name or ORIGINAL).lower().split("+")
        is_known = all(step in (*METHODS, *BREAKAGES, ORIGINAL) or step.startswith("nlpaug.") for step in steps)
        known[name or ORIGINAL if is_known else "other"] += count
    return dict(known)


def _build_card(repo_id: str, rows: Dataset, sizes: Mapping[str, int]) -> str:
    """Return a dataset card that describes `rows`, without any of their text. `sizes` has each split's row count."""
    lps = list_distinct_values(rows, "lp")
    files = [{"split": split, "path": f"data/{split}.parquet"} for split in sizes]
    metadata = DatasetCardData(
        language=list_languages(lps), task_categories=["translation"], tags=TAGS,
        configs=[{"config_name": "default", "data_files": files}],
    )  # fmt: skip
    labels = np.asarray(rows.with_format("arrow")["label"], float) if "label" in rows.column_names else np.empty(0)
    known = np.flatnonzero(~np.isnan(labels))
    scale = [LabelScale.from_rows(rows.select(known))] if len(np.unique(labels[known])) > 1 else []
    methods = count_known_methods(
        Counter(rows["method"][:]) if {"method", "parent_src"} <= {*rows.column_names} else {}
    )
    facts = {
        "Rows": format_values((f"{count:,} {split}" for split, count in sizes.items()), ""),
        "Columns": format_values(rows.column_names, ""),
        "Language pairs": format_values(lps, "not recorded"),
        "Labels": format_values(scale, "none"),
        "Labels come from": format_values(list_distinct_values(rows, "label_origin"), "not recorded"),
        "Augmentation": format_values((f"{count:,} {name}" for name, count in methods.items()), "none"),
    }
    coverage = matches.summarise_matches(rows) if {"fm_score", "fm_exact"} <= {*rows.column_names} else ""
    return f"""---
{metadata.to_yaml()}
---

# {repo_id}

Data for machine translation quality estimation, prepared with Precedent.

{"\n".join(f"- **{name}:** {value}" for name, value in facts.items())}

{coverage}

## Use

```python
from datasets import load_dataset

splits = load_dataset("{repo_id}")
print(splits)
```

## Limits

TER against a reference counts every difference as an error, so it overstates the editing that the MT needs.
An augmented row keeps its parent's label, though its source was altered.
"""


def push_dataset(
    splits: Mapping[str, Dataset], repo_id: str, private: bool, include_memory: bool, scratch: Path
) -> str:
    """Upload `splits` with the same columns in each, and return the revision. Match text needs `include_memory`."""
    rows = concatenate(list(splits.values()))
    if not include_memory:
        rows = rows.remove_columns([name for name in MEMORY_TEXT if name in rows.column_names])
    repo_id = uploading.open_repository(repo_id, "dataset", private)
    files: dict[str, Path | bytes] = {
        "README.md": _build_card(repo_id, rows, {name: len(part) for name, part in splits.items()}).encode()
    }
    start = 0
    for name, part in splits.items():
        files[f"data/{name}.parquet"] = path = scratch / f"{name}.parquet"
        write(rows.select(range(start, start := start + len(part))), path)
    return uploading.upload_files(
        repo_id, "dataset", files, replaces=[f"data/{name}.parquet" for name in ("train", "validation", "test")]
    )

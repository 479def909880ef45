"""Splits that share no source."""

import numpy as np
lazy from datasets import Dataset

from qe_data.runtime.errors import InputError
from qe_data.text.words import compute_source_key

FOLDS = 4  # even, so that they also make two halves
_MIN_DOCUMENTS = 10


def assign_groups(rows: Dataset, by_document: bool = True) -> np.ndarray:
    """Return a group id for each row: by document or, with too few documents, by source."""
    if by_document and "doc" in rows.column_names:
        docs = rows["doc"][:]
        if all(docs) and len(set(docs)) >= _MIN_DOCUMENTS:
            return np.unique(docs, return_inverse=True)[1]
    return np.unique(compute_origin_keys(rows), return_inverse=True)[1]


def assign_folds(rows: Dataset, seed: int) -> dict[int, int]:
    """Return the fold of each source key. Folds have similar sizes, and no group is split between them."""
    group = assign_groups(rows)
    sizes, group_folds, fold_sizes = np.bincount(group), np.empty(group.max() + 1, int), np.zeros(FOLDS)
    order = np.random.default_rng(seed).permutation(len(sizes))
    for group_id in order[np.argsort(-sizes[order], kind="stable")]:
        group_folds[group_id] = fold_sizes.argmin()
        fold_sizes[group_folds[group_id]] += sizes[group_id]
    return dict(zip(compute_origin_keys(rows).tolist(), group_folds[group].tolist(), strict=True))


def compute_origin_keys(rows: Dataset) -> np.ndarray:
    """Return the key of each row's source or, for an augmented row, of its parent's."""
    sources = rows["src"][:]
    parents = rows["parent_src"][:] if "parent_src" in rows.column_names else sources
    return np.array(
        [compute_source_key(parent or src) for parent, src in zip(parents, sources, strict=True)], np.uint64
    )


def split_off(rows: Dataset, size: int, seed: int, by_document: bool = True) -> tuple[Dataset, Dataset]:
    """Partition `rows` into the remainder and about `size` rows that share no source with it."""
    group, keys = assign_groups(rows, by_document), compute_origin_keys(rows)
    order = np.random.default_rng(seed).permutation(group.max() + 1)
    sizes = np.bincount(group)[order]
    is_small = sizes <= max(size, sizes.min())  # one huge document would be most of the data
    order, sizes = order[is_small], sizes[is_small]
    is_held_out = np.isin(group, order[: np.searchsorted(np.cumsum(sizes), size) + 1])
    is_held_out = np.isin(keys, keys[is_held_out])
    if is_held_out.all():
        raise InputError(f"{len(rows)} rows have too few different sources to set {size} aside; give more rows")
    return rows.select(np.flatnonzero(~is_held_out)), rows.select(np.flatnonzero(is_held_out))

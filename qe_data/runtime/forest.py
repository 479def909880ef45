"""Predicting with LightGBM's trees without LightGBM, whose import takes longer than scoring a small job."""

from typing import NamedTuple

import numpy as np

from qe_data.runtime.compiling import compile_kernel

END_MARKER = "\nend of trees\n"
_NAN_GOES_LEFT, _MAY_BE_NAN = 2, 8  # bits of a split's `decision_type`
_ROW_BLOCK_SIZE = 16


class _Nodes(NamedTuple):
    """The nodes of all trees. Both children of a leaf are the leaf itself, so a row that reaches one stays there."""

    features: np.ndarray
    thresholds: np.ndarray  # a larger value goes right
    nan_sides: np.ndarray  # 0 for left, 1 for right
    children: np.ndarray  # [nodes, 2]
    values: np.ndarray


def _parse_fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)


def _build_nodes(trees: list[dict[str, str]]) -> tuple[_Nodes, np.ndarray]:
    """Return the splits of all `trees` followed by all their leaves, and the index of each tree's root."""

    def concatenate_field(name: str, dtype: type) -> np.ndarray:
        return np.array(" ".join(tree.get(name, "") for tree in trees).split(), dtype)

    leaf_counts = concatenate_field("num_leaves", int)
    split_counts = leaf_counts - 1
    values, decision_types = concatenate_field("leaf_value", float), concatenate_field("decision_type", int)
    first_splits = split_counts.cumsum() - split_counts
    first_leaves = split_counts.sum() + leaf_counts.cumsum() - leaf_counts
    children = np.stack([concatenate_field("left_child", int), concatenate_field("right_child", int)], axis=1)
    tree_indices = np.repeat(np.arange(len(trees)), split_counts)[:, None]
    children = np.where(children < 0, first_leaves[tree_indices] + ~children, first_splits[tree_indices] + children)
    thresholds, leaves = concatenate_field("threshold", float), split_counts.sum() + np.arange(len(values))
    # A split that saw no NaN in training treats it as 0.
    nan_sides = np.where(decision_types & _MAY_BE_NAN, decision_types & _NAN_GOES_LEFT == 0, thresholds < 0)
    nodes = _Nodes(
        np.pad(concatenate_field("split_feature", np.uint32), (0, len(values))),
        np.pad(thresholds, (0, len(values))),
        np.pad(nan_sides, (0, len(values))),
        np.vstack([children, np.stack([leaves, leaves], axis=1)]).astype(np.uint32),
        np.pad(values, (split_counts.sum(), 0)),
    )
    return nodes, np.where(split_counts > 0, first_splits, first_leaves).astype(np.uint32)


def _validate_nodes(nodes: _Nodes, feature_count: int) -> None:
    """Raise ValueError for `nodes` on which compiled code would read out of bounds or never terminate."""
    node_count = len(nodes.values)
    if set(map(len, nodes)) != {node_count}:
        raise ValueError(f"invalid LightGBM model: the node fields have lengths {list(map(len, nodes))}")
    is_invalid = (nodes.children < np.arange(node_count)[:, None]) | (nodes.children >= node_count)
    if is_invalid.any():
        parent, side = np.argwhere(is_invalid)[0]
        child = nodes.children[parent, side]
        raise ValueError(f"invalid LightGBM model: child index {child} is outside {parent}..{node_count - 1}")
    if (feature := nodes.features.max()) >= feature_count:
        raise ValueError(f"invalid LightGBM model: feature index {feature} is outside 0..{feature_count - 1}")


@compile_kernel
def _sum_leaf_values(inputs: np.ndarray, nodes: _Nodes, roots: np.ndarray) -> np.ndarray:
    """A block of rows descends each tree in lockstep, which hides memory latency and avoids branch mispredictions."""
    features, thresholds, nan_sides, children, values = nodes
    sums, current_nodes = np.zeros(len(inputs)), np.empty(_ROW_BLOCK_SIZE, np.uint32)
    for start in range(0, len(inputs), _ROW_BLOCK_SIZE):
        rows = inputs[start : start + _ROW_BLOCK_SIZE]
        for root in roots:
            for row in range(len(rows)):
                current_nodes[row] = root
            has_moved = True
            while has_moved:
                has_moved = False
                for row in range(len(rows)):
                    node = current_nodes[row]
                    value = rows[row, features[node]]
                    side = (value > thresholds[node]) | ((value != value) & nan_sides[node])
                    current_nodes[row] = children[node, np.uint32(side)]
                    has_moved |= current_nodes[row] != node
            for row in range(len(rows)):
                sums[start + row] += values[current_nodes[row]]
    return sums


class Forest:
    """A model in LightGBM's `text` format, with numerical splits. It reads the first `width` columns of its input."""

    def __init__(self, text: str) -> None:
        header, *blocks = text.partition(END_MARKER)[0].split("\nTree=")
        settings = _parse_fields(header)
        self.text, self.width, self.tree_count = text, int(settings["max_feature_idx"]) + 1, len(blocks)
        self.feature_names = tuple(settings["feature_names"].split())
        self._predicts_probabilities = settings.get("objective", "").startswith(("binary", "cross_entropy"))
        self._nodes, self._roots = _build_nodes(list(map(_parse_fields, blocks)))
        _validate_nodes(self._nodes, self.width)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if inputs.shape[1] < self.width:
            raise ValueError(f"the trees read {self.width} features, but inputs has {inputs.shape[1]} columns")
        sums = _sum_leaf_values(np.ascontiguousarray(inputs, np.float64), self._nodes, self._roots)
        return 0.5 + 0.5 * np.tanh(sums / 2) if self._predicts_probabilities else sums

"""Gradient-boosted trees on memory evidence. A word forest judges each MT word, and a row forest gives the score."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qe_data.evidence import edits as edit_evidence
from qe_data.evidence.names import append_mean_features
from qe_data.io.columns import Batch
from qe_data.runtime.errors import InputError
from qe_data.runtime.forest import END_MARKER, Forest
from qe_models.artifacts import past_edits
from qe_models.artifacts.metadata import ROW_TREES, WORD_TREES, ModelMetadata
from qe_models.predictors.evidence_windows import predict_in_windows
from qe_models.predictors.interface import Predictions, Predictor

# The word forest also reads these features of a word's two neighbours and of its row. Stored trees depend on the order.
NEIGHBOUR_FEATURES = (
    *("sharp_word", "broad_word", "aligned_word", "association_word"),
    *("best_chance_word", "local_chance_word", "context_broad_word"),
)
SHARED_ROW_FEATURES = append_mean_features(
    (
        *("mt_length", "src_match_first", "src_match_sharp_mean", "mt_match_first", "mt_match_sharp_mean"),
        *("match_gap_sharp_mean", "match_gap_broad_mean", "surplus_sharp_mean", "surplus_broad_mean"),
        *("match_agreement", "match_freedom"),
    ),
    NEIGHBOUR_FEATURES,
)
NEIGHBOUR_SHIFTS = {"previous": 1, "next": -1}
WORD_SUMMARY_FEATURES = ("bad_mean", "bad_mean_square", "bad_share", "bad_most", "bad_least")


@dataclass
class TreeInputs:
    row_features: np.ndarray  # [rows, features]
    word_features: np.ndarray  # [MT words of all rows, features]
    row_indices: np.ndarray  # [MT words]: the row of each
    is_mt: np.ndarray  # [source and MT words]
    row_edit_features: np.ndarray  # [rows, features], with no columns for trees that read no past edits
    encoder_features: np.ndarray  # [rows, features], with no columns for trees that read no encoder

    @classmethod
    def from_batch(cls, batch: Batch, metadata: ModelMetadata) -> TreeInputs:
        names, row_features = metadata.word_features, np.array(batch["row_evidence"])
        words = np.concatenate(batch["word_evidence"]).reshape(-1, len(names))
        is_mt = words[:, names.index("is_mt")] == 1
        word_counts = [len(values) // len(names) for values in batch["word_evidence"]]
        row_indices = np.repeat(np.arange(len(row_features)), word_counts)[is_mt]
        blocks = [words[is_mt]]
        for shift in NEIGHBOUR_SHIFTS.values():
            neighbours = np.roll(blocks[0][:, [*map(names.index, NEIGHBOUR_FEATURES)]], shift, 0)
            has_no_neighbour = np.diff(row_indices, **{"prepend" if shift == 1 else "append": -1}) != 0
            neighbours[has_no_neighbour] = -1
            blocks.append(neighbours)
        blocks.append(row_features[:, [*map(metadata.row_features.index, SHARED_ROW_FEATURES)]][row_indices])
        row_edit_features = row_features[:, :0]
        if metadata.uses_edits:  # these columns come last, so that boosting can continue from trees without them
            blocks.append(np.concatenate(batch["word_edits"]).reshape(-1, len(edit_evidence.WORD_FEATURES)))
            row_edit_features = np.array(batch["row_edits"])
        elif metadata.encoder:  # constant columns keep the encoder's indices, in case later trees read past edits
            row_edit_features = np.zeros((len(row_features), len(edit_evidence.ROW_FEATURES)))
        encoder_features = np.full((len(row_features), len(metadata.encoder_features)), np.nan, np.float32)
        for index, name in enumerate(metadata.encoder_features):
            encoder_features[:, index] = batch.get(name, np.nan)  # the encoder does not judge a row with no words
        return cls(row_features, np.hstack(blocks), row_indices, is_mt, row_edit_features, encoder_features)

    @property
    def mt_lengths(self) -> np.ndarray:
        return np.bincount(self.row_indices, minlength=len(self.row_features))

    def build_row_inputs(self, word_probabilities: np.ndarray | None) -> np.ndarray:
        """Return the row forest's input: evidence, a summary of any `word_probabilities`, edits and encoder outputs."""
        summary = [] if word_probabilities is None else [self._summarise_words(word_probabilities)]
        return np.hstack([self.row_features, *summary, self.row_edit_features, self.encoder_features])

    def _summarise_words(self, probabilities: np.ndarray) -> np.ndarray:
        """Return [rows, WORD_SUMMARY_FEATURES]. An empty MT gets 1 in every column."""
        lengths = self.mt_lengths
        has_words = lengths > 0
        starts = (lengths.cumsum() - lengths)[has_words]
        means = [
            np.add.reduceat(values, starts) / lengths[has_words]
            for values in (probabilities, probabilities**2, (probabilities > 0.5) * 1.0)
        ]
        extremes = np.maximum.reduceat(probabilities, starts), np.minimum.reduceat(probabilities, starts)
        summary = np.ones((len(lengths), len(WORD_SUMMARY_FEATURES)))
        summary[has_words] = np.stack([*means, *extremes], 1)
        return summary


def _read_forest(path: Path) -> Forest:
    try:
        text = path.read_text(encoding="utf-8")
        forest = Forest(text) if END_MARKER in text else None
    except (KeyError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{path} is damaged; restore it from a copy, or train again") from error
    if forest is None:
        raise InputError(f"{path} is cut short; restore it from a copy, or train again")
    return forest


def fit_line(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return the least-squares slope and intercept from `scores` to `labels`. The slope is never 0."""
    slope = float(np.mean((scores - scores.mean()) * (labels - labels.mean())) / max(scores.var(), 1e-12))
    slope = slope if abs(slope) > 1e-6 else 1e-6
    return slope, float(labels.mean() - slope * scores.mean())


def compute_encoder_term(row_inputs: np.ndarray, term: list[list[float]] | None) -> np.ndarray:
    """Return the linear term over the last columns of `row_inputs`, whose means and weights `term` holds."""
    if not term:
        return np.zeros(len(row_inputs))
    means, weights = term
    return np.nan_to_num(row_inputs[:, -len(means) :] - means) @ weights


@dataclass(eq=False)
class TreePredictor(Predictor):
    metadata: ModelMetadata
    row_forest: Forest
    word_forest: Forest | None
    rescale: tuple[float, float]  # slope and intercept, from the row forest's output to the label scale
    edits: edit_evidence.Edits | None = None
    encoder_term: list[list[float]] | None = None  # see `compute_encoder_term`

    def __post_init__(self) -> None:
        self.predicts_word_errors = self.word_forest is not None

    @classmethod
    def load(cls, directory: Path, metadata: ModelMetadata) -> TreePredictor:
        word_forest = _read_forest(directory / WORD_TREES) if (directory / WORD_TREES).exists() else None
        row_forest = _read_forest(directory / ROW_TREES)
        edits = past_edits.load_edits(directory)
        return cls(metadata, row_forest, word_forest, metadata.rescale, edits, metadata.encoder_term)

    def save(self, directory: Path) -> None:
        """Write both forests to `directory`. The caller stores `rescale` and `encoder_term` in the metadata."""
        for name, forest in ((ROW_TREES, self.row_forest), (WORD_TREES, self.word_forest)):
            if forest:
                (directory / name).write_bytes(forest.text.encode())

    @property
    def tree_counts(self) -> tuple[int, int]:
        """The number of trees in the word forest and in the row forest."""
        return self.word_forest.tree_count if self.word_forest else 0, self.row_forest.tree_count

    def __call__(self, rows: Batch, by_word: bool = True) -> Predictions:
        return predict_in_windows(self._predict_rows, rows, self.metadata.label, self.metadata.encoder_features)

    def _predict_rows(self, rows: Batch) -> Predictions:
        if self.metadata.uses_edits:
            rows = {**rows, **(self.edits or edit_evidence.build_unknown_edits)(rows)}
        inputs, (slope, intercept) = TreeInputs.from_batch(rows, self.metadata), self.rescale
        probabilities, probabilities_by_row = None, None
        if self.word_forest:
            probabilities = self.word_forest(inputs.word_features)
            probabilities_by_row = np.split(probabilities, inputs.mt_lengths.cumsum()[:-1])
        row_inputs = inputs.build_row_inputs(probabilities)
        scores = slope * self.row_forest(row_inputs) + intercept + compute_encoder_term(row_inputs, self.encoder_term)
        return Predictions(scores, probabilities_by_row, np.array(rows["evidence_cut"]))

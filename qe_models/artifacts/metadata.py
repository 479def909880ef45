"""The layout of a model directory, and its metadata in `precedent.json`."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from qe_data.evidence import names
from qe_data.evidence.budget import FAST_BUDGET, FULL_BUDGET, EvidenceBudget
from qe_data.evidence.names import ROW_FEATURES, WORD_FEATURES
from qe_data.labels.scale import LabelScale
from qe_data.runtime.errors import InputError
from qe_data.storage.checksums import Checksum, DamagedFileError, compute_checksums
from qe_data.storage.outputs import read_versioned_json, write_json
from qe_models.artifacts.layouts import has_encoder, reads_match
lazy from qe_data.memory.memory import Memory

FORMAT_VERSION = 3
METADATA = "precedent.json"
MEMORY = "memory"
SCORES = "scores"
CALIBRATION = f"{SCORES}/calibration.jsonl"
OUT_OF_FOLD = f"{SCORES}/out_of_fold.jsonl"  # the trees' scores; if it exists, it is used instead of CALIBRATION
SEEN_ROWS = f"{SCORES}/seen.npy"
LABELLED = "labelled"  # the rows that it learnt from, for `qe update`. They are never published
LABELLED_ROWS = f"{LABELLED}/rows.parquet"
TAKEN_SEGMENTS = f"{LABELLED}/taken.npy"  # hashes of the delivered segments. Only `qe update` writes it
ENCODER_OUTPUTS = f"{LABELLED}/encoder_outputs.npz"  # for those rows, so that an update need not encode them again
EDITS = "edits"  # what editors changed. It is published only with the memory
EDIT_COUNTS, HABITS = f"{EDITS}/counts.npz", f"{EDITS}/habits.json"
SHARED_SCORES = (CALIBRATION, OUT_OF_FOLD, SEEN_ROWS)  # numbers that go with a published model
UNPUBLISHED = "a local folder"  # replaces a local path in published metadata
WORD_TREES, ROW_TREES = "word_trees.txt", "row_trees.txt"
WEIGHTS = "model.safetensors"
ADAPTER_WEIGHTS, ADAPTER_CONFIG = "adapter.safetensors", "adapter.json"  # replace WEIGHTS in the shipped meaning models
_NETWORK_FILES = ("config.json", WEIGHTS, "modeling_qe.py", "tokenizer.json", "tokenizer_config.json")
# With the memory, the scores and the metadata, these make up a model. Nothing else in its directory is ever published.
MODEL_FILES = (*_NETWORK_FILES, ADAPTER_WEIGHTS, ADAPTER_CONFIG, WORD_TREES, ROW_TREES)
OWN_FILES = (*MODEL_FILES, MEMORY, SCORES, LABELLED, EDITS)
REMEDY = "train again"  # for a damaged file
# Format 1 does not store its features.
_FORMAT_1_WORD_FEATURES = names.WORD_FEATURES[: names.WORD_FEATURES.index("context_nearness") + 1]
_FORMAT_1_ROW_FEATURES = names.append_mean_features(
    names.OWN_ROW_FEATURES[: names.OWN_ROW_FEATURES.index("mt_present") + 1], _FORMAT_1_WORD_FEATURES
)
_LOCAL_CHANCE_INDEX = _FORMAT_1_ROW_FEATURES.index("mt_mean_local_chance_word")


def _detect_averaged_local_chance(row_trees: Path, weights: Path) -> bool:
    """Return whether the model learnt `local_chance` as a mean, which is at most 1, and not as a sum.

    The first release gave a sum on Python 3.11, where numba left out the division, and a mean on later versions.
    A damaged file is reported when the model is loaded.
    """
    try:
        if row_trees.is_file():
            (ranges,) = re.findall(r"^feature_infos=(.*)", row_trees.read_text(encoding="utf-8"), re.MULTILINE)
            _, highest = ranges.split()[_LOCAL_CHANCE_INDEX].strip("[]").split(":")
            return float(highest) <= 1
        with safe_open(weights, "numpy") as tensors:
            return bool(tensors.get_tensor("row_scale.mean")[_LOCAL_CHANCE_INDEX] <= 1)
    except OSError, ValueError, IndexError, SafetensorError:
        return False


@dataclass(frozen=True)
class ModelMetadata:
    architecture: str = "cross"
    layout: str = "src-mt"
    max_length: int = 512
    evidence: bool = False
    word_features: tuple[str, ...] = names.FAST_WORD_FEATURES
    row_features: tuple[str, ...] = names.FAST_ROW_FEATURES
    averages_local_chance: bool = False  # only some models of format 1 do
    evidence_budget: EvidenceBudget = FAST_BUDGET
    always_searches_by_vectors: bool = False  # models of formats 1 and 2 do
    retriever: str | None = None
    min_score: float | None = None
    model_class: str | None = None
    label: LabelScale = field(default_factory=LabelScale)
    label_origin: list[str] = field(default_factory=list)
    language_pairs: list[str] = field(default_factory=list)
    line: tuple[float, float] | None = None  # slope and intercept, for `linear`
    trees_weight: float = 0.0
    uses_edits: bool = False  # whether the trees read past edits
    encoder: str | None = None  # the `--encoder` whose outputs the trees read
    encoder_checksum: str | None = None
    encoder_features: list[str] = field(default_factory=list)
    encoder_term: list[list[float]] | None = None  # the mean and the weight of each, in a linear term of the score
    rescale: tuple[float, float] = (1.0, 0.0)  # slope and intercept, from the trees' own scale to the labels'
    base_rounds: tuple[int, int] | None = None  # how many word and row trees come from the model it started from
    knows_scale: bool = True  # the starter ranks segments, and has seen none of the user's labels
    keeps_rows: bool = False  # whether its directory has all the rows that its own trees learnt from
    calibrated_with: dict[str, Any] | None = None  # a `Sketch` of the memory that the stored calibration is for
    # Below this, an encoder scores a row without the memory: with the one that it was trained on, and with another.
    least_familiarity: tuple[float, float] = (0.0, 0.0)
    calibration_checks: dict[str, str] = field(default_factory=dict)  # severity by kind; empty in formats 1 and 2
    calibration_error_weights: str | None = None  # the checksum of the weights behind the calibration's `qe_error`
    bad_word_threshold: float = 0.5
    # For error heads: the weights of their logit, the score and a constant, and the probability that flags a row.
    error_calibration: tuple[float, float, float] = (1.0, 0.0, 0.0)
    error_threshold: float = 0.5
    training: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    signature: dict[str, Any] = field(default_factory=dict)

    @property
    def needs_memory(self) -> bool:
        return self.evidence or reads_match(self.layout) or not has_encoder(self.architecture)

    def copy_features_from(self, other: ModelMetadata) -> ModelMetadata:
        return replace(
            self,
            word_features=other.word_features,
            row_features=other.row_features,
            averages_local_chance=other.averages_local_chance,
            evidence_budget=other.evidence_budget,
            always_searches_by_vectors=other.always_searches_by_vectors,
        )

    def was_trained_with(self, memory: Memory | None) -> bool:
        return memory is not None and memory.fingerprint == self.signature.get("data", {}).get("memory")

    @classmethod
    def read(cls, directory: Path) -> ModelMetadata:
        """Read `precedent.json` in `directory`. It does not verify the other files."""
        stored = read_versioned_json(directory / METADATA, FORMAT_VERSION)
        stored.pop("checksums", None)
        if "word_features" not in stored:
            averages = _detect_averaged_local_chance(directory / ROW_TREES, directory / WEIGHTS)
            stored |= {"word_features": _FORMAT_1_WORD_FEATURES, "row_features": _FORMAT_1_ROW_FEATURES}
            stored["averages_local_chance"] = averages
        stored.setdefault("always_searches_by_vectors", True)
        try:
            stored["evidence_budget"] = EvidenceBudget(*stored.get("evidence_budget", FULL_BUDGET))
            features: dict[str, Any] = {name: tuple(stored.pop(name)) for name in ("word_features", "row_features")}
            unknown_features = set(chain(*features.values())) - {*WORD_FEATURES, *ROW_FEATURES}
            metadata = cls(label=LabelScale(**stored.pop("label")), **features, **stored)
        except (KeyError, TypeError) as error:
            raise DamagedFileError(directory / METADATA, f"{type(error).__name__}: {error}", REMEDY) from error
        if unknown_features:
            raise InputError(
                f"{directory} uses the feature {min(unknown_features)}, which this release lacks; upgrade Precedent"
            )
        return metadata

    def to_json(self, directory: Path, paths: Iterable[Path]) -> dict[str, Any]:
        """Return the content of `precedent.json`, with the checksums of `paths` in the model `directory`."""
        return {"format_version": FORMAT_VERSION, **asdict(self), "checksums": compute_checksums(directory, paths)}

    def write(self, directory: Path) -> None:
        """Write `precedent.json` with the checksums of the model's files, which must all be in `directory` by now."""
        write_json(self.to_json(directory, list_checksummed_files(directory)), directory / METADATA)


def list_checksummed_files(directory: Path) -> list[Path]:
    """Return the files in `directory` that loading or updating the model reads. The memory has its own checksums."""
    file_names = (*MODEL_FILES, *SHARED_SCORES, LABELLED_ROWS, TAKEN_SEGMENTS, ENCODER_OUTPUTS, EDIT_COUNTS, HABITS)
    return [directory / name for name in file_names if not name.endswith(".py") and (directory / name).is_file()]


def read_checksums(directory: Path) -> dict[str, Checksum] | None:
    """Return the checksums of the model in `directory`, or None for formats 1 and 2."""
    return read_versioned_json(directory / METADATA, FORMAT_VERSION).get("checksums")

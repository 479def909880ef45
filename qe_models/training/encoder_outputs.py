"""The outputs of `--encoder` for training rows. Each distinct pair of source and MT is encoded once."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import xxhash
from datasets import Dataset

from qe_data.checks.check_options import CheckOptions
from qe_data.checks.checker import Checker, build_feature_columns, select_check_columns
from qe_data.checks.error_probability import MEANING_FEATURE
from qe_data.checks.findings import Finding
from qe_data.checks.interface import NO_FINDINGS, CheckContext, CheckResult, SegmentBatch
from qe_data.checks.segment import Segment
from qe_data.io.columns import Batch
from qe_data.runtime.errors import InputError
from qe_models.artifacts.labelled_rows import are_seen
from qe_models.artifacts.metadata import ENCODER_OUTPUTS, ModelMetadata
from qe_models.checks.meaning import FEATURES, KIND, TRUNCATION_MESSAGE, MeaningCheck, revise_finding

_MAX_SEEN_SHARE = 0.2  # of the training rows, that the encoder may have been trained on


def _hash_segment(segment: Segment) -> int:
    return xxhash.xxh3_64_intdigest(repr((segment.src.text, segment.mt.text)).encode())


class CachedMeaningCheck(MeaningCheck):
    """Gives the features and flags of `MeaningCheck` from a cache. Its findings mark no words."""

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__(CheckContext(CheckOptions(encoder=metadata.encoder)))
        self.checksum = metadata.encoder_checksum
        # By the hash of a segment: FEATURES, NaN where absent, then whether it is flagged, and whether not judged.
        self._outputs: dict[int, list[float]] = {}
        self._used_keys: set[int] = set()
        self._cache_lock = threading.Lock()

    def record_features(self, metadata: ModelMetadata) -> ModelMetadata:
        """Return `metadata` with the names of the features that the trees are to read."""
        return replace(metadata, encoder_features=list(FEATURES))

    def check_batch(self, batch: SegmentBatch) -> Iterable[CheckResult]:
        keys = list(map(_hash_segment, batch.segments))
        with self._cache_lock:
            self._used_keys.update(keys)
            pairs = zip(keys, batch.segments, strict=True)
            if missing := {key: segment for key, segment in pairs if key not in self._outputs}:
                results = super().check_batch(batch._replace(segments=list(missing.values())))
                for key, result in zip(missing, results, strict=True):
                    values = [(result.features or {}).get(name, np.nan) for name in FEATURES]
                    self._outputs[key] = [*values, bool(result.findings), result.not_judged is not None]
        return [
            self._build_result(segment, self._outputs[key]) for segment, key in zip(batch.segments, keys, strict=True)
        ]

    def _build_result(self, segment: Segment, outputs: list[float]) -> CheckResult:
        *values, is_flagged, is_unjudged = outputs
        if not (features := {name: value for name, value in zip(FEATURES, values, strict=True) if not np.isnan(value)}):
            return NO_FINDINGS
        revised_findings = [revise_finding(finding, features[MEANING_FEATURE]) for finding in segment.findings]
        return CheckResult(
            [Finding(KIND, "The meaning model suspects an error.")] if is_flagged else (),
            features,
            None if self.score_anchors else revised_findings,
            TRUNCATION_MESSAGE if is_unjudged else None,
        )

    def compute_features(self, rows: Batch) -> Batch:
        """Return the feature columns that the pipeline would give the predictor for `rows`."""
        checker = Checker()
        checker.checks = [self]
        return build_feature_columns(checker.check_batch(select_check_columns(rows)))

    def mark_seen_rows(self, rows: Dataset) -> np.ndarray:
        """Return, for each of `rows`, whether the encoder was trained on its source."""
        return are_seen(rows, self.estimator.directory)

    def require_unseen_rows(self, rows: Dataset) -> None:
        """Raise `InputError` if the encoder was trained on many of `rows`."""
        if (seen_count := self.mark_seen_rows(rows).sum()) > _MAX_SEEN_SHARE * len(rows):
            raise InputError(
                f"--encoder was trained on {seen_count:,} of these {len(rows):,} rows, so the trees would overrate "
                "it; fine-tune it on other rows than theirs, or give base"
            )

    def load_outputs(self, model_directory: Path) -> None:
        """Fill the cache with the outputs in `model_directory`, if they are this encoder's."""
        if (path := model_directory / ENCODER_OUTPUTS).is_file():
            with np.load(path) as stored:
                if stored["checksum"] == self.checksum and stored["features"].tolist() == list(FEATURES):
                    self._outputs |= zip(stored["keys"].tolist(), stored["outputs"].tolist(), strict=True)

    def save_outputs(self, model_directory: Path, only_used: bool = True) -> None:
        """Write the cache to `model_directory`; with `only_used`, only the segments that were checked since loading."""
        keys = sorted(self._used_keys if only_used else self._outputs)
        (path := model_directory / ENCODER_OUTPUTS).parent.mkdir(exist_ok=True)
        outputs = np.array([self._outputs[key] for key in keys], float)
        np.savez(path, checksum=str(self.checksum), features=FEATURES, keys=np.array(keys, np.uint64), outputs=outputs)

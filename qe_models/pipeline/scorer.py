"""What `qe score` and `qe serve` load from their options, and scoring a table of rows with it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from qe_data.execution.executor import Executor
from qe_data.io import notes, results
from qe_data.io.chunks import ChunkedColumn, build_constant_chunks
from qe_data.io.columns import Batch, ReadOptions, Row
from qe_data.io.formats.submission import System
from qe_data.io.tables import RowTable
from qe_data.pipeline import MAX_SAMPLE_ROWS, JobPlan, plan_job, score_batch, score_table
from qe_data.runtime.errors import InputError
from qe_models.artifacts.locating import COMET_WEIGHTS, locate_model
from qe_models.artifacts.metadata import MODEL_FILES
from qe_models.pipeline import sharding
from qe_models.pipeline.acceptance import AcceptancePolicy
from qe_models.pipeline.calibration import calibrate_policy
from qe_models.pipeline.estimator import Estimator
from qe_models.pipeline.score_options import NO_MAJOR_ERROR, ScoreOptions
from qe_models.predictors.interface import Predictor, get_capabilities
from qe_models.predictors.loading import load_predictor

_EARLIER_RESULTS = (*results.RESULT_TYPES, *notes.PROMISE, notes.SUMMARY, "segment_edited")


def _load_worker_predictor(directory: Path, has_own_memory: bool, precision: str) -> Predictor:
    return load_predictor(locate_model(directory), has_own_memory, precision, None)


class _PredictorProxy:
    """Acts as `predictor`, but is unpickled by loading its model, so that each worker uses its own device."""

    def __init__(self, estimator: Estimator, precision: str) -> None:
        self.predictor = estimator.predictor
        self.arguments = estimator.directory, estimator.metadata.was_trained_with(estimator.memory), precision

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.predictor(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.predictor, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_worker_predictor, self.arguments


@dataclass(frozen=True)
class Scorer:
    """An estimator and, with `--accept`, its acceptance policy. Any number of jobs can be planned from it."""

    options: ScoreOptions
    estimator: Estimator
    policy: AcceptancePolicy | None

    @classmethod
    def load(cls, options: ScoreOptions, read_options: ReadOptions | None = None, device: str | None = None) -> Scorer:
        estimator = Estimator.from_pretrained(
            options.model,
            options.tm,
            revision=options.revision,
            precision=options.precision,
            device=device,
            reading=read_options,
            checking=options,
            calibration=None if options.accept == NO_MAJOR_ERROR else options.calibration,
            allow_unfamiliar=options.allow_unfamiliar,
        )
        if options.higher_is_better is not None:
            if estimator.metadata.label.higher_is_better not in (None, options.higher_is_better):
                raise InputError(f"{options.model} scores {estimator.metadata.label}; leave --higher_is_better out")
            label = replace(estimator.metadata.label, higher_is_better=options.higher_is_better)
            estimator = replace(estimator, metadata=replace(estimator.metadata, label=label))
        policy = None if options.accept is None else calibrate_policy(estimator, options, read_options)
        return cls(options, estimator, policy)

    def plan_job(self, sample: Batch) -> JobPlan:
        """Return the plan for the job that `sample` was drawn from."""
        return plan_job(sample, self.estimator.checker, self.estimator, policy=self.policy, k=self.options.k)

    @property
    def scale_name(self) -> str:
        """The value of `qe_scale`."""
        metadata = self.estimator.metadata
        suffix = "" if metadata.knows_scale else notes.UNCALIBRATED
        return str(replace(metadata.label, kind=metadata.label.kind + suffix))

    def score_job(
        self, rows: RowTable, cache_dir: Path | None = None, executor: Executor | None = None
    ) -> tuple[JobPlan, RowTable]:
        """Return the plan for `rows`, and `rows` with their results in place of those of any earlier scoring.

        All processes of `accelerate launch` must call it. Without `executor`, results are computed in this process,
        and are kept in `cache_dir` if that is given.
        """
        sample_names = [name for name in ("src", "mt", "lp") if name in rows.column_names]
        executed_plan = plan = self.plan_job(rows.sample_rows(sample_names, MAX_SAMPLE_ROWS))
        if "encoder" in get_capabilities(self.estimator.metadata).components:
            proxy: Any = _PredictorProxy(self.estimator, self.options.precision)
            executed_plan = replace(plan, model=replace(self.estimator, predictor=proxy))
        if not sharding.is_main_process():  # every process finalizes the job, but only one may send it to the judge
            executed_plan = replace(executed_plan, checker=plan.checker.drop_review_checks())
        score = sharding.score_batch_in_all_processes if sharding.get_process_count() > 1 else score_batch
        executor = executor or Executor(cache_dir)
        # `--calibration` may name a Hub dataset, which has no file to hash.
        executor.dependencies.append(repr((self.estimator.metadata.rescale, self.policy and self.policy.thresholds)))
        scored = score_table(executed_plan, rows, executor, "Scoring", score)

        columns = dict(scored.columns) | self._build_constant_columns(len(rows))
        for name in ("qe_accept", *notes.PROMISE, "qe_judged"):  # these come last
            if name in columns:
                columns[name] = columns.pop(name)
        return plan, rows.drop_columns(_EARLIER_RESULTS).with_columns(columns)

    def _build_constant_columns(self, row_count: int) -> dict[str, ChunkedColumn]:
        """Return the columns that state the scale, and the promise of the policy."""
        values: Row = {
            "qe_scale": self.scale_name,
            "qe_higher_is_better": self.estimator.metadata.label.higher_is_better,
        }
        types = results.get_arrow_types(values) | dict.fromkeys(notes.PROMISE, pa.float64())
        if self.policy:
            limit = None if self.policy.promises_no_error else float(self.policy.accept)
            values |= {"qe_limit": limit, "qe_risk": self.policy.risk}
        return {
            name: ChunkedColumn(build_constant_chunks(value, row_count), types[name]) for name, value in values.items()
        }

    def describe_system(self) -> System:
        """Return the header fields of a WMT submission."""
        estimator = self.estimator
        paths = [estimator.directory / name for name in (*MODEL_FILES, "pytorch_model.bin", COMET_WEIGHTS)]
        name = "_".join(Path(self.options.model).resolve().name.split())
        byte_count = sum(path.stat().st_size for path in paths if path.exists())
        component_count = len(get_capabilities(estimator.metadata).components)
        return System(name, byte_count, estimator.predictor.parameter_count, component_count)

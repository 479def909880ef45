"""Fixing a job: the work of `qe fix` and of `qe_models.fix`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from qe_data.checks.check_options import CheckOptions
from qe_data.checks.job import build_rows
from qe_data.io.columns import Batch, Row
from qe_data.io.rows import Input
from qe_data.io.spooling import BATCH_SIZE, store_tables
from qe_data.io.states import is_closed
from qe_data.io.suggestions import ORIGIN, ORIGINAL_MT, SUGGESTION
from qe_data.io.tables import RowTable, iter_table_rows, split_batch
from qe_data.labels.machine_text import record_machine_text
from qe_data.memory.memory import Memory
from qe_data.pipeline import JobPlan, score_batch
from qe_data.runtime.formatting import format_count
from qe_models.artifacts.locating import get_record_directory
from qe_models.corrections.corrector import Corrector
from qe_models.corrections.verification import replace_translation
from qe_models.pipeline.estimator import Estimator
from qe_models.pipeline.score_options import ScoreOptions
from qe_models.pipeline.scorer import Scorer

_STATE_COLUMNS = ("segment_status", "segment_locked", "segment_marked")
_WORD_LABEL_COLUMNS = ("tags", "word_tags")  # they would no longer fit the words of a replaced translation


@dataclass(frozen=True)
class Fixer(Scorer):
    """A scorer whose plans also suggest corrections."""

    @classmethod
    def from_scorer(cls, scorer: Scorer) -> Fixer:
        return cls(**vars(scorer))

    def plan_job(self, sample: Batch) -> JobPlan:
        return replace(super().plan_job(sample), corrector=Corrector())

    def fix_job(self, rows: RowTable, apply: bool = False, cache_dir: Path | None = None) -> tuple[JobPlan, RowTable]:
        """Return `score_job`, with no suggestion for a closed segment. With `apply`, the others replace their `mt`."""
        plan, scored = self.score_job(rows, cache_dir)
        table = scored.table.append_column(ORIGINAL_MT, pa.nulls(len(scored), pa.string())) if apply else scored.table

        def iter_parts() -> Iterator[pa.Table]:
            for start in range(0, len(table), BATCH_SIZE):
                part = _withhold_suggestions(table.slice(start, BATCH_SIZE))
                yield _apply_suggestions(plan, part) if apply else part

        return plan, RowTable(store_tables(iter_parts(), table.schema, cache_dir).table)


def _update_cells(table: pa.Table, changes: dict[int, Row]) -> pa.Table:
    """Return `table` with the `changes` of some rows, by index. A column that it lacks is not added."""
    for name in {name for change in changes.values() for name in change}.intersection(table.column_names):
        values = [changes.get(index, {}).get(name, value) for index, value in enumerate(table[name].to_pylist())]
        table = table.set_column(table.column_names.index(name), table.field(name), pa.array(values, table[name].type))
    return table


def _withhold_suggestions(table: pa.Table) -> pa.Table:
    states = table.select([name for name in _STATE_COLUMNS if name in table.column_names]).to_pylist()
    return _update_cells(
        table, {index: dict.fromkeys((SUGGESTION, ORIGIN)) for index, state in enumerate(states) if is_closed(state)}
    )


def _apply_suggestions(plan: JobPlan, table: pa.Table) -> pa.Table:
    """Return `table` with each suggestion as its `mt`, and the results of that text. None of those is accepted."""
    indices = [index for index, suggestion in enumerate(table[SUGGESTION].to_pylist()) if suggestion]
    if not indices:
        return table
    old_rows = table.take(indices).to_pylist()
    rows = [replace_translation(row, row[SUGGESTION]) or row for row in old_rows]
    draft_plan = replace(plan, checker=plan.checker.drop_review_checks(), policy=None, corrector=None)
    results = split_batch(score_batch(draft_plan, {name: [row[name] for row in rows] for name in rows[0]}))
    cleared = {"qe_accept": False, "qe_judged": False, "syntax_error": None, **dict.fromkeys(_WORD_LABEL_COLUMNS)}
    changes = (
        result | cleared | {"mt": row["mt"], "mt_codes": row.get("mt_codes"), ORIGINAL_MT: old_row["mt"]}
        for old_row, row, result in zip(old_rows, rows, results, strict=True)
    )
    return _update_cells(table, dict(zip(indices, changes, strict=True)))


def record_suggestions(rows: Iterable[Row], scorer: Scorer, output: Path | None) -> None:
    """Record the suggestions among `rows` as machine text, beside `output` and with the model of `scorer`."""
    pairs = [(row["src"], row[SUGGESTION]) for row in rows if row[SUGGESTION]]
    record_machine_text(pairs, "suggested", output, get_record_directory(scorer.options.model), scorer.estimator.memory)


def summarise_suggestions(fixed: RowTable, is_applied: bool) -> list[str]:
    """Return sentences on the number of suggestions by origin, and on the segments that were left alone."""
    names = [name for name in (ORIGIN, *_STATE_COLUMNS) if name in fixed.column_names]
    origin_counts, suggestion_count, closed_count = Counter[str](), 0, 0
    for row in iter_table_rows(RowTable(fixed.table.select(names))):
        origin_counts.update(row[ORIGIN].split(",") if row[ORIGIN] else ())
        suggestion_count += bool(row[ORIGIN])
        closed_count += is_closed(row) and row.get("segment_status") != "untranslated"
    origins = ", ".join(f"{count:,} {origin}" for origin, count in origin_counts.most_common())
    return [
        f"Suggested a correction for {suggestion_count:,} of {format_count(len(fixed), 'segment')}"
        + (f" (origins: {origins})." if origins else "."),
        *["They replace the translations, as drafts that need review."] * bool(is_applied and suggestion_count),
        *[f"No suggestion is made for {format_count(closed_count, 'confirmed or locked segment')}."]
        * bool(closed_count),
    ]


def fix(
    src: Iterable[str],
    mt: Iterable[str],
    lp: str | None = None,
    tm: Input | Sequence[Input] | Memory | None = None,
    *,
    model: str | Path | Estimator = "starter",
    checking: CheckOptions | None = None,
) -> list[Row]:
    """Return each pair with the results of `qe fix`, among them `qe_suggestion` and `qe_suggestion_origin`.

    `tm` and `checking` are the arguments of `Estimator.from_pretrained`. A loaded `model` keeps its own.
    """
    if not (rows := build_rows(src, mt, lp)):
        return []
    estimator = model if isinstance(model, Estimator) else Estimator.from_pretrained(model, tm, checking=checking)
    fixer = Fixer(ScoreOptions(str(estimator.directory if isinstance(model, Estimator) else model)), estimator, None)
    return fixer.fix_job(RowTable(rows))[1].table.to_pylist()

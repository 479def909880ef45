"""With -o, draw a blind sample of accepted segments. With delivered files, set the promised risk beside the actual."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from qe_data.io.columns import ReadOptions, Row
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions, check_replaceable, track_output
from qe_recipes import configuration
from qe_recipes.console import command, configure_logging, log
from qe_recipes.protection import protect_inputs
lazy from qe_data.io.formats.resources.pairing import group_inputs
lazy from qe_data.io.rows import iter_rows
lazy from qe_data.io.tables import RowTable
lazy from qe_data.io.writing import write
lazy from qe_models.workflow import audit, audit_summary, workload


@dataclass(frozen=True)
class AuditOptions(OverwriteOptions):
    """The audit."""

    files: list[str] = option(
        [],
        "What `qe score --accept` or `qe fix` wrote, and then any delivered files or reviewed sample.",
        positional=True,
        required=True,
        reads=True,
    )
    output: Path | None = option(None, "The sample to write, such as sample.xlsx.", short="-o", writes=True)
    sample: int = option(100, "How many accepted segments it has.", least=1)
    seed: int = option(42, "Random seed.", least=0)
    accept: float | None = option(
        None, "The highest edit rate that counts as good. Unset, the job's --accept.", least=0, most=1
    )
    risk: float | None = option(None, "The risk that was promised. Unset, the job's --risk.", least=0, most=1)
    json: bool = option(False, "Print JSON.", switch=True)


def _iter_delivered_rows(names: Sequence[str], read_options: ReadOptions) -> Iterator[Row]:
    """Yield rows with the final translation as `ref`. Reading them as a memory would drop unconfirmed segments."""
    for name in group_inputs(names, read_options):
        for row in iter_rows(name, (), read_options, jobs_only=True):
            if "src" not in row or (
                row.get("qe_score") is not None
                and row.keys().isdisjoint(("ref", "tgt", "segment_status", "workbook_row"))
            ):
                raise InputError(f"{name} has no delivered translations; give them in a column named post_edit")
            yield row | {"ref": next(row[side] for side in ("ref", "tgt", "mt") if side in row)}


def _get_max_edit_rate(options: AuditOptions, rows: Sequence[Row]) -> float:
    promised = workload.get_first_value(rows, "qe_limit") if workload.is_edit_rate(rows) else None
    if (limit := promised if options.accept is None else options.accept) is None:
        raise InputError(f"{options.files[0]} names no promised edit rate; give the highest that is good with --accept")
    return limit


@command
def main(argv: Sequence[str] | None) -> None:
    options, read_options = configuration.parse_options("audit", __doc__, [AuditOptions, ReadOptions], argv)
    name, *delivered = options.files
    if bool(delivered) == bool(options.output):
        raise InputError("give -o sample.xlsx to draw a sample, or else the delivered files after the scored job")
    configure_logging(not options.json)

    protect_inputs([options])
    if options.output and not options.overwrite:
        check_replaceable(options.output, is_plain_result=False)
    rows = workload.read_scored([name], read_options)
    has_decisions = workload.get_first_value(rows, "qe_accept") is not None
    if not (has_decisions or (delivered and workload.get_first_value(rows, "qe_suggestion"))):
        raise InputError(f"{name} has no decisions; score the job with --accept")
    if edited := sum(bool(row.get("segment_edited")) for row in rows):
        raise InputError(
            f"{name}: {format_count(edited, 'segment')} edited since scoring; "
            "give the job as `qe score` wrote it first, and the delivered one after it"
        )
    if options.output:
        if not (sample := audit.draw_sample(rows, options.sample, options.seed)):
            raise InputError(f"{name}: no segment was accepted, so there is none to sample")
        write(RowTable(sample), options.output)
        track_output(options.output)
        log.info(
            "Wrote %s to %s. Have each corrected under post_edit and ticked under reviewed, then run:",
            format_count(len(sample), "accepted segment"),
            options.output,
        )
        log.info("  qe audit %s %s", name, options.output)
        return
    job, reviewed = audit.match_delivered(rows, _iter_delivered_rows(delivered, read_options), ", ".join(delivered))
    risk = workload.get_first_value(rows, "qe_risk") if options.risk is None else options.risk
    result = audit.compute_audit(rows, job, reviewed, _get_max_edit_rate(options, rows) if has_decisions else 1.0, risk)
    print(json.dumps(result, indent=2) if options.json else audit_summary.format_audit(result))

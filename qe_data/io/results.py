"""The columns that scoring and matching add. Datasets, tables and the service all take their types from here."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypedDict, get_args, get_origin, get_type_hints, is_typeddict

lazy import pyarrow as pa

from qe_data.runtime.options import unwrap_optional


class FuzzyMatch(TypedDict):
    src: str
    tgt: str
    score: float
    memory: str


class Precedent(TypedDict):
    src: str
    tgt: str


class FindingRecord(TypedDict):
    """Something that is wrong with a translation, and why."""

    kind: str
    severity: str  # critical, major or minor
    span: list[int] | None  # in the MT
    src_span: list[int] | None
    message: str
    expected: str | None
    precedent: Precedent | None  # an entry of the memory that shows the expected wording


class Result(TypedDict, total=False):
    """What Precedent says of a segment. Spans are [start, end), in code points."""

    qe_score: float
    qe_evidence_score: float
    qe_flags: list[str]
    qe_findings: list[FindingRecord]
    qe_error: float
    qe_spans: list[list[int]]
    qe_scale: str
    qe_higher_is_better: bool
    qe_accept: bool
    qe_judged: bool
    qe_suggestion: str | None
    qe_suggestion_origin: str | None
    qe_original_mt: str | None
    fm_src: str
    fm_tgt: str
    fm_score: float
    fm_exact: bool
    fm_memory: str
    fm_all: list[FuzzyMatch]


RESULT_TYPES = get_type_hints(Result)
BEST_MATCH = ("fm_src", "fm_tgt", "fm_score", "fm_exact", "fm_memory")
SUGGESTED = ("qe_suggestion", "qe_suggestion_origin")
MEMORY_TEXT = ("fm_src", "fm_tgt", "fm_memory", "fm_all", "qe_findings", "qe_suggestion")
CHECKED = ("qe_flags", "qe_findings", "qe_error")
FOR_REVIEWERS = ("qe_score", "qe_flags", "qe_accept")  # these go into a copy of the scored file


def list_columns_of_type(kind: type) -> list[str]:
    return [name for name, annotation in RESULT_TYPES.items() if (get_origin(annotation) or annotation) is kind]


@cache
def _get_arrow_type(annotation: Any) -> Any:
    annotation = unwrap_optional(annotation)
    if is_typeddict(annotation):
        return pa.struct({name: _get_arrow_type(field_type) for name, field_type in get_type_hints(annotation).items()})
    if get_origin(annotation) is list:
        return pa.list_(_get_arrow_type(get_args(annotation)[0]))
    return {float: pa.float64(), int: pa.int32(), str: pa.string(), bool: pa.bool_()}[annotation]


def get_arrow_types(names: Iterable[str]) -> dict[str, Any]:
    return {name: _get_arrow_type(RESULT_TYPES[name]) for name in names}

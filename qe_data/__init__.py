"""Precedent's data side: readers, the memory, and the batched `map` functions. Nothing here needs torch to import."""

from qe_data.runtime.threads import avoid_openmp_clash
lazy from qe_data.augmentation import Augment
lazy from qe_data.checks.check_options import CheckOptions
lazy from qe_data.checks.checker import Checker
lazy from qe_data.checks.findings import Finding, TextEdit
lazy from qe_data.checks.interface import Check, CheckResult, Cost, Kind
lazy from qe_data.checks.job import check
lazy from qe_data.corpus.filter_options import FilterOptions
lazy from qe_data.corpus.filtering import filter_pairs
lazy from qe_data.corpus.terms import propose_terms
lazy from qe_data.evidence.extractor import Evidence
lazy from qe_data.io.columns import ReadOptions
lazy from qe_data.io.reading import read, read_memory
lazy from qe_data.io.rows import iter_rows
lazy from qe_data.io.writing import write
lazy from qe_data.labels.edit_rates import Label
lazy from qe_data.labels.scale import LabelScale
lazy from qe_data.memory.matches import Match
lazy from qe_data.memory.memory import Memory
lazy from qe_data.memory.retrievers import Retriever
lazy from qe_data.pipeline import JobPlan, finalize_job, plan_job, score_batch
lazy from qe_data.runtime.errors import InputError
lazy from qe_data.text.similarity import edit_similarity

avoid_openmp_clash()

__all__ = [
    "Augment",
    "Check",
    "CheckOptions",
    "CheckResult",
    "Checker",
    "Cost",
    "Evidence",
    "FilterOptions",
    "Finding",
    "InputError",
    "JobPlan",
    "Kind",
    "Label",
    "LabelScale",
    "Match",
    "Memory",
    "ReadOptions",
    "Retriever",
    "TextEdit",
    "check",
    "edit_similarity",
    "filter_pairs",
    "finalize_job",
    "iter_rows",
    "plan_job",
    "propose_terms",
    "read",
    "read_memory",
    "score_batch",
    "write",
]

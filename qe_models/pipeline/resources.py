"""The checks of a model: its `Checker`, and the findings for rows that it cannot judge."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from qe_data.checks.check_options import CheckOptions
from qe_data.checks.checker import Checker
from qe_data.checks.findings import Finding
from qe_data.checks.interface import Check
from qe_data.checks.registry import parse_severities
from qe_data.evidence.extractor import Evidence
from qe_data.io.columns import Batch, ReadOptions
from qe_data.io.rows import Input
from qe_data.memory.familiarity import (
    EXPLANATIONS,
    WRONG_LANGUAGE,
    MismatchCause,
    detect_domain_mismatches,
    orient_to_rows,
)
from qe_data.memory.matches import Hide, Match, Retrieval
from qe_data.memory.memory import Memory, Sketch
from qe_data.memory.retrievers import RETRIEVERS
from qe_data.runtime.errors import InputError
from qe_data.text import languages
from qe_models.artifacts import past_edits
from qe_models.artifacts.locating import TrainedModel
from qe_models.artifacts.metadata import MEMORY, UNPUBLISHED, ModelMetadata
from qe_models.artifacts.recorded_encoder import resolve_encoder
from qe_models.predictors.interface import get_capabilities

MIN_KEPT_SHARE = 0.9  # of its entries, for a memory to count as the same one


def build_checker(
    model: TrainedModel, memory: Memory | None, options: CheckOptions | None = None, meaning_check: Check | None = None
) -> Checker:
    """Return the checker for `model`. If it has one language pair, that is the default of rows that name none.

    The encoder that `model` records is always among the checks. `meaning_check` is that check, if it is loaded already.
    """
    pairs, options = model.metadata.language_pairs, options or CheckOptions()
    if model.metadata.encoder and not meaning_check:
        if parse_severities(options).get("meaning", "major") is None:
            raise InputError("this model's score needs its encoder, so --checks meaning=off cannot apply; use minor")
        options = replace(options, encoder=resolve_encoder(model.metadata, options.encoder))
    habits = past_edits.load_habits(model.directory)
    if habits and not _is_calibrated_memory(memory, model.metadata):
        habits = None  # they would quote one client's text in another's job
    checker = Checker(options, memory, pairs[0] if len(pairs) == 1 else None, habits)
    if model.metadata.encoder and meaning_check:
        checker.checks.append(meaning_check)
    return checker


def _is_calibrated_memory(memory: Memory | None, metadata: ModelMetadata) -> bool:
    """Return whether `memory` is the model's own, or has grown from it."""
    if not (memory and metadata.calibrated_with):
        return False
    kept_share, _ = Sketch(**metadata.calibrated_with).compare(memory)
    return kept_share >= MIN_KEPT_SHARE


def is_unseen_pair(lp: str | None, metadata: ModelMetadata) -> bool:
    pairs = metadata.language_pairs
    return bool(lp and pairs and languages.get_primary_pair(lp) not in map(languages.get_primary_pair, pairs))


def get_blocking_causes(metadata: ModelMetadata, memory: Memory | None) -> Collection[MismatchCause]:
    """Return the mismatches between a row and `memory` that the model cannot score through.

    Trees have only the memory to judge by. An encoder needs none, but its own memory shows its languages.
    """
    if not (memory and metadata.evidence):
        return ()
    if not get_capabilities(metadata).scores_unfamiliar_rows:
        return EXPLANATIONS
    return WRONG_LANGUAGE if metadata.was_trained_with(memory) else ()


def find_unjudged_rows(
    rows: Batch, is_cut: Sequence[bool], metadata: ModelMetadata, memory: Memory | None, retrieval: Retrieval | None
) -> list[list[Finding]]:
    """Return the findings `input_cut`, `unseen_pair` and `unfamiliar` of each of `rows`."""
    blocking_causes = get_blocking_causes(metadata, memory)
    causes: Sequence[MismatchCause | None] = [None] * len(is_cut)
    if memory and blocking_causes:
        causes = retrieval.domain_mismatches if retrieval else detect_domain_mismatches(rows, memory)
    findings_by_row = []
    for lp, cause, is_row_cut in zip(rows.get("lp") or [None] * len(is_cut), causes, is_cut, strict=True):
        messages = {}
        if is_row_cut:
            messages["input_cut"] = "The segment is longer than the model reads, so its end was not judged."
        if is_unseen_pair(lp, metadata):
            messages["unseen_pair"] = f"The model was not trained on {lp}."
        elif cause in blocking_causes:
            messages["unfamiliar"] = "The memory knows too little of this segment for its score to be trusted."
        findings_by_row.append([Finding(kind, message, severity="major") for kind, message in messages.items()])
    return findings_by_row


def load_model_memory(
    model: TrainedModel, tm: Input | Sequence[Input] | Memory | None, reading: ReadOptions | None
) -> Memory | None:
    """Return the memory `tm`, oriented to the language pairs of `model`, or else the memory stored with it."""
    metadata, stored_directory = model.metadata, model.directory / MEMORY
    if not tm:
        return Memory.open(stored_directory) if stored_directory.is_dir() else None
    is_unnamed = metadata.retriever == UNPUBLISHED
    retriever = metadata.retriever if metadata.needs_memory and not is_unnamed else None
    memory = tm if isinstance(tm, Memory) else Memory.load(tm, retriever, reading)
    if is_unnamed and memory.retriever.name in RETRIEVERS:
        raise InputError("this model's retriever was a local one; give --tm an index that `qe index` built with it")
    if metadata.language_pairs or not stored_directory.is_dir():
        return memory.orient_to_language_pairs(metadata.language_pairs)
    # The model names no pair, but its stored memory shows the direction.
    entries = Memory.open(stored_directory).texts.slice(0, 200)
    return orient_to_rows(memory, {"src": entries["src"].to_pylist(), "mt": entries["tgt"].to_pylist()})


def build_retrieval_step(
    metadata: ModelMetadata, memory: Memory | None, hide: Hide, k: int | None = None
) -> Match | None:
    """Return the `map` function that adds `k` matches, and the evidence if `metadata` names any."""
    if not memory:
        return None
    settings = memory, k, metadata.min_score, hide, metadata.always_searches_by_vectors
    features = metadata.word_features, metadata.row_features, metadata.averages_local_chance, metadata.evidence_budget
    return Evidence(*settings, *features) if metadata.evidence else Match(*settings)

"""`--remove_doc`: removing documents from a model's memory and labelled rows, and reporting what remains."""

import logging
from dataclasses import dataclass

import numpy as np

from qe_data.io.columns import Row
from qe_data.memory.documents import (
    RemovedText,
    describe_remaining_copies,
    encode_contributors,
    get_contributors,
    list_documents,
)
from qe_data.memory.entries import OTHER_DOCUMENTS
from qe_data.memory.memory import Memory
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.text.words import compute_source_key
from qe_models.training.updating import UpdateOptions

log = logging.getLogger(__name__)


@dataclass
class Removal:
    """A model's memory and labelled rows without the removed documents, and the text that these gave."""

    memory: Memory | None
    rows: list[Row]
    removed_text: RemovedText

    def report_remaining_copies(self, memory: Memory | None, rows: list[Row]) -> None:
        """Log the documents in the updated `memory` and `rows` that still hold the removed text."""
        entries = self.removed_text.find_entries(memory.texts, memory.keys) if memory else []
        log.info("%s", describe_remaining_copies(entries, filter(self.removed_text.occurs_in, rows)))


def remove_documents(options: UpdateOptions, memory: Memory | None, rows: list[Row]) -> Removal:
    """Remove `options.remove_doc` from `memory` and the labelled `rows`. What another document also gave stays."""
    if not (names := set(options.remove_doc)):
        return Removal(memory, rows, RemovedText([]))
    memory_documents = list_documents(memory.texts) if memory else set()
    row_documents = {contributor.name for row in rows for contributor in get_contributors(row)}
    if unknown_names := names - memory_documents - row_documents:
        raise InputError(f"{options.model} holds nothing of the document '{min(unknown_names)}'; check its name")
    previous_size, removed = len(memory or ()), list[Row]()
    if memory and names & memory_documents:
        memory, removed = memory.remove_documents(sorted(names & memory_documents))
    kept_rows = []
    for row in rows:
        contributors = get_contributors(row)
        remaining = [contributor for contributor in contributors if contributor.name not in names]
        if len(remaining) == len(contributors):
            kept_rows.append(row)
            continue
        removed.append(row)
        if remaining:
            columns = encode_contributors(remaining)
            kept_rows.append(row | {name: columns[name] for name in ("doc", OTHER_DOCUMENTS)})
    removed_text = RemovedText(removed)
    # A row with no document cannot be removed by name, so it goes with the last entry of its source.
    keys = np.array([compute_source_key(row["src"]) for row in kept_rows], np.uint64)
    in_memory = memory.contains_sources(keys) if memory else np.zeros(len(keys), bool)
    kept_rows = [
        row
        for row, key, is_in_memory in zip(kept_rows, keys.tolist(), in_memory, strict=True)
        if row.get("doc") or is_in_memory or key not in removed_text.source_keys
    ]
    log.info(
        "Removed %s and %s of %s.",
        format_count(previous_size - len(memory or ()), "entry"),
        format_count(len(rows) - len(kept_rows), "labelled row"),
        ", ".join(options.remove_doc),
    )
    return Removal(memory, kept_rows, removed_text)

"""Reading delivered jobs: the memory entries and labelled rows that a model does not have yet."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import xxhash

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import Skipped
from qe_data.io.formats.resources.pairing import group_inputs
from qe_data.io.reading import build_dataset
from qe_data.io.rows import iter_rows, split_pair
from qe_data.labels.label_options import LabelOptions
from qe_data.labels.labelling import add_labels
from qe_data.labels.machine_text import MachineText
from qe_data.labels.post_edits import NO_MT, NO_STATE, iter_delivered_segments
from qe_data.memory.pair_index import hash_document_names
from qe_data.runtime.errors import InputError
from qe_models.artifacts import labelled_rows
from qe_models.training.updating import UpdateOptions

log = logging.getLogger(__name__)


@dataclass
class Delivery:
    """The new content of the delivered jobs."""

    entries: list[Row]
    labelled_rows: list[Row]
    segment_hashes: np.ndarray  # [n, 2]: the document id and text hash of every entry and labelled row ever added

    @classmethod
    def read(cls, options: UpdateOptions, read_options: ReadOptions, model_directory: Path) -> Delivery:
        """Read `options.files`, without what the model in `model_directory` has from the same documents."""
        hashes = labelled_rows.load_segment_hashes(model_directory)
        hashes = hashes[~np.isin(hashes[:, 0], hash_document_names(options.remove_doc))]
        if not options.files:
            return cls([], [], hashes)
        known_hashes = {(document_id, text_hash) for document_id, text_hash in hashes.tolist()}
        hash_document_name = cache(lambda name: int(hash_document_names([name])[0]))

        def add_if_new(row: Row, *texts: str) -> bool:
            previous_count = len(known_hashes)
            text_hash = xxhash.xxh3_64_intdigest("\0".join([row["src"], *texts]).encode())
            known_hashes.add((hash_document_name(row["doc"]), text_hash))
            return len(known_hashes) > previous_count

        job_names, mt_names = (group_inputs(names, read_options) for names in (options.files, options.mt))
        final_rows = chain.from_iterable(_iter_final_rows(name, read_options) for name in job_names)
        mt_rows = chain.from_iterable(iter_rows(name, options=read_options) for name in mt_names)
        machine_text = MachineText.load([model_directory, options.output_dir, *options.files, *options.mt])
        entries, post_edits, skipped, unlabelled, repeat_count = [], [], Skipped(), Skipped(), 0
        for segment in iter_delivered_segments(final_rows, mt_rows if options.mt else None, machine_text):
            row = segment.row
            if reason := segment.get_entry_exclusion(options.assume_confirmed) if row["tgt"].strip() else "empty":
                skipped[reason] += 1
                continue
            if add_if_new(row, row["tgt"]):
                entries.append({name: row.get(name) for name in ("src", "tgt", "doc", "lp")})
            else:
                repeat_count += 1
            if reason := segment.get_label_exclusion():
                unlabelled[reason] += 1
            elif add_if_new(row, row["tgt"], str(segment.mt)):
                post_edit = segment.post_edit
                post_edits.append({name: post_edit.get(name) for name in ("src", "mt", "ref", "doc", "lp")})
        input_name = ", ".join(options.files)
        if not (entries or repeat_count):
            remedy = "if all are final, pass --assume_confirmed" if NO_STATE in skipped else "give reviewed jobs"
            raise InputError(f"{input_name}: no segment that an editor has confirmed ({skipped}); {remedy}")
        skipped.report(input_name)
        if unlabelled:
            hint = " Give the jobs' raw MT with --mt." * (NO_MT in unlabelled and not options.mt)
            log.info("%s: no label for %s.%s", input_name, unlabelled, hint)
        return cls(entries, _label_post_edits(post_edits, options), np.array(sorted(known_hashes), np.uint64))


def _label_post_edits(post_edits: list[Row], options: UpdateOptions) -> list[Row]:
    if not post_edits:
        return []
    rows = add_labels(build_dataset(post_edits), LabelOptions(options.tokenize, origin="post-edits"))
    return rows.select_columns([name for name in labelled_rows.COLUMNS if name in rows.column_names]).to_list()


def _iter_final_rows(name: str, read_options: ReadOptions) -> Iterator[Row]:
    """Yield the rows of the input `name`, each with a `doc`, so that it can be hidden and removed."""
    try:
        for row in iter_rows(name, ("src", "tgt"), read_options, jobs_only=True):
            yield row if row.get("doc") else row | {"doc": Path(split_pair(name)[1]).name}
    except InputError as error:
        if "the memory is empty" in str(error):  # the reader leaves unconfirmed segments out
            raise InputError(f"{name}: no segment that an editor has confirmed; give reviewed jobs") from error
        raise

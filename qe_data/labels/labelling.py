"""The steps of `qe label`: find or generate the MT, derive the labels, and split the rows."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
from datasets import Dataset

from qe_data.io.columns import Batch, ReadOptions, find_unused_name
from qe_data.io.files import Skipped, create_text, get_extension, iter_lines, resolve_encoding, strip_line_ending
from qe_data.io.formats import FORMATS
from qe_data.io.formats.resources.pairing import group_inputs
from qe_data.io.reading import build_dataset, hash_content, map_batches, read, read_memory
from qe_data.io.rows import iter_rows
from qe_data.labels.edit_rates import Label
from qe_data.labels.label_options import LabelOptions, TranslateOptions
from qe_data.labels.machine_text import MachineText
from qe_data.labels.post_edits import iter_delivered_segments, iter_post_edits
from qe_data.labels.splits import split_off
from qe_data.labels.translation import TranslationSample, filter_by_length
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.storage.outputs import open_work_directory, write_file_atomically
lazy from qe_data.runtime.generation import TextGenerator

log = logging.getLogger(__name__)


def _is_plain_text_file(name: str) -> bool:
    return Path(name).is_file() and get_extension(Path(name)) not in {*FORMATS, ".zip"} - {".txt"}


def add_labels(rows: Dataset, options: LabelOptions, engine: str | None = None) -> Dataset:
    """Return `rows` with `label`, `tags`, `label_kind` and `label_origin`. Existing labels are renamed."""
    label = Label(options.tokenize)
    rows = rows.remove_columns([name for name in ("word_tags",) if name in rows.column_names])
    rows = rows.rename_columns(
        {name: find_unused_name(name, rows.column_names) for name in label.adds.keys() & rows.column_names}
    )

    def label_batch(batch: Batch) -> Batch:
        stated_origins = batch.get("label_origin") or [None] * len(batch["src"])
        origins = [options.origin or (origin or "references").partition(" (")[0] for origin in stated_origins]
        return label(batch) | {
            "label_kind": ["hter" if origin == "post-edits" else "ter" for origin in origins],
            "label_origin": [f"{origin} (MT: {engine})" if engine else origin for origin in origins],
        }

    schema = label.adds | dict.fromkeys(("label_kind", "label_origin"), pa.string())
    return map_batches(rows, label_batch, schema, "Labelling", [options, engine])


@dataclass
class LabelJob:
    """One run of `qe label` on `inputs`."""

    inputs: Sequence[str]
    options: LabelOptions
    translate_options: TranslateOptions
    read_options: ReadOptions
    scratch_directory: Path

    def _sample_memory(self) -> TranslationSample:
        memory = read_memory(self.inputs, self.read_options, self.scratch_directory)
        memory = filter_by_length(memory, ("src", "tgt"), self.options.min_tokens, self.options.max_tokens)
        return TranslationSample.draw(memory, self.translate_options, self.options.seed)

    def export_sources(self, output: Path) -> int:
        """Write the sampled sources to `output`, one per line, and return their count."""
        sources = self._sample_memory().sources
        with write_file_atomically(output) as temporary_path, create_text(temporary_path) as file:
            file.writelines(f"{' '.join(source.split())}\n" for source in sources)
        return len(sources)

    def build_labelled_rows(self, output: Path) -> Dataset:
        """Return the labelled rows. An interrupted translation resumes from a directory beside `output`."""
        options = self.options
        if self.translate_options.translator:
            rows = self._drop_machine_text(self._translate_sample(output), for_memory=True)
        elif options.mt and all(map(_is_plain_text_file, options.mt)):
            rows = self._drop_machine_text(self._pair_sample_with_lines(), for_memory=True)
        else:
            rows = filter_by_length(self._read_post_edits(), ("src", "ref"), options.min_tokens, options.max_tokens)
        indices = [index for index, ref in enumerate(rows["ref"][:]) if ref.strip()]
        if not indices:
            raise InputError(f"{self.inputs[0]}: ref is empty in every row; name its column with --ref_column")
        if len(indices) < len(rows):  # most likely not yet post-edited: any MT would get the worst label
            log.info("Left out %s with an empty ref.", format_count(len(rows) - len(indices), "row"))
            rows = rows.select(indices)
        return add_labels(rows, options, options.engine or self.translate_options.engine)

    def _translate_sample(self, output: Path) -> Dataset:
        translate_options, seed = self.translate_options, self.options.seed
        sample, model_identity = self._sample_memory(), TextGenerator(str(translate_options.translator)).identity
        identity = [hash_content(sample.memory), model_identity, asdict(translate_options), seed]
        with open_work_directory(output, identity) as work_directory:
            return sample.attach_mt(sample.translate(translate_options, seed, work_directory))

    def _pair_sample_with_lines(self) -> Dataset:
        paths = map(Path, self.options.mt)
        files = (iter_lines(path, resolve_encoding(path, self.read_options).encoding) for path in paths)
        sample, lines = self._sample_memory(), [strip_line_ending(line) for file in files for line in file]
        if len(lines) != len(sample.chosen):
            raise InputError(
                f"{self.options.mt[0]} has {len(lines)} lines for {len(sample.chosen)} sources; give one line for each "
                "line of --export_sources, with the same --sample, --seed and length limits"
            )
        return sample.attach_mt(lines)

    def _read_post_edits(self) -> Dataset:
        options, read_options, input_name = self.options, self.read_options, ", ".join(self.inputs)
        if not options.mt:
            first_row = next(iter_rows(group_inputs(self.inputs, read_options)[0], (), read_options, jobs_only=True))
            if "tgt" in first_row and "mt" not in first_row:
                raise InputError(
                    f"{input_name} is a memory with no MT; give --translator, or use --export_sources and then --mt"
                )
            if "segment_status" not in first_row:
                rows = read(self.inputs, ("src", "mt", "ref"), read_options, self.scratch_directory)
                return self._drop_machine_text(rows, for_memory=False)
        final_rows = chain.from_iterable(
            iter_rows(name, ("src", "tgt"), read_options, jobs_only=True)
            for name in group_inputs(self.inputs, read_options)
        )
        mt_rows = chain.from_iterable(
            iter_rows(name, options=read_options) for name in group_inputs(options.mt, read_options)
        )
        machine_text = MachineText.load([*self.inputs, *options.mt])
        segments = iter_delivered_segments(final_rows, mt_rows if options.mt else None, machine_text)
        return build_dataset(iter_post_edits(segments, input_name, options.assume_confirmed), self.scratch_directory)

    def _drop_machine_text(self, rows: Dataset, for_memory: bool) -> Dataset:
        """Drop the rows whose `ref` is unreviewed machine text.

        For a memory this follows sampling, so that a record that grows cannot change the sample between two runs.
        """
        machine_text, input_name = MachineText.load(self.inputs, for_memory=for_memory), ", ".join(self.inputs)
        if not (machine_text.origins or "qe_accept" in rows.column_names):
            return rows
        reasons = [machine_text.get_exclusion_reason(row | {"tgt": row["ref"]}) for row in rows]
        skipped = Skipped(filter(None, reasons))
        if all(reasons):
            raise InputError(f"{input_name}: every segment was {reasons[0]}; give segments that an editor has seen")
        skipped.report(input_name)
        return rows.select([index for index, reason in enumerate(reasons) if not reason])


def get_split_paths(output: Path, options: LabelOptions) -> dict[str, Path]:
    """Return the file of each split: OUT.train.tsv and so on, or `output` itself if nothing is split off."""
    if not (names := [name for name, size in (("test", options.test_size), ("dev", options.dev_size)) if size]):
        return {"train": output}
    stem_length = output.name.lower().rindex(get_extension(output))
    stem, suffix = output.name[:stem_length], output.name[stem_length:]
    return {name: output.with_name(f"{stem}.{name}{suffix}") for name in ("train", *names)}


def split_rows(rows: Dataset, output: Path, options: LabelOptions) -> dict[Path, Dataset]:
    """Return the rows of each split, by the path that `get_split_paths` gives it."""
    splits = {}
    for name, size in (("test", options.test_size), ("dev", options.dev_size)):
        if size:
            rows, splits[name] = split_off(rows, size, options.seed, by_document=False)
    return {path: splits.get(name, rows) for name, path in get_split_paths(output, options).items()}

"""Source-side augmentation (Wu et al., 2023). A new method is a `Method` and a line in this table."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

lazy import pyarrow as pa
lazy from datasets import Dataset

from qe_data.augmentation.settings import AugmentOptions
from qe_data.io.columns import Batch, find_unused_name
from qe_data.io.files import iter_lines
from qe_data.runtime.errors import InputError, build_unknown_name_error, import_subclass
from qe_data.runtime.formatting import format_count
from qe_data.storage.checksums import hash_files
from qe_data.text.languages import get_primary_language
lazy from qe_data.augmentation.from_nlpaug import Nlpaug
lazy from qe_data.augmentation.method import Method
lazy from qe_data.augmentation.spans import Protection, Source
lazy from qe_data.io.reading import map_batches
lazy from qe_data.labels.scale import list_distinct_values

log = logging.getLogger(__name__)

ORIGINAL = "original"
METHODS = {
    "wss": "wordnet:Synonyms",
    "pss": "lexicons:Paraphrases",
    "as": "wordnet:Antonyms",
    "rs": "shuffling:RandomSwap",
    "rd": "shuffling:RandomDeletion",
    "sms": "lexicons:Misspellings",
    "gss": "lexicons:Neighbours",
    "cwi": "contextual:ContextualInsertion",
    "cws": "contextual:ContextualSubstitution",
    "bt": "rewriting:BackTranslation",
    "dp": "rewriting:DirectParaphrase",
    "copy": "shuffling:Copy",
}


def create_method(name: str, options: AugmentOptions) -> Method:
    if name.startswith("nlpaug."):
        return Nlpaug(options, name)
    if ":" not in name and name.lower() not in METHODS:
        raise build_unknown_name_error("augmentation method", name, METHODS)
    return import_subclass(name if ":" in name else f"{__name__}.{METHODS[name.lower()]}", Method)(options)


class Augment:
    """A batched `map` function, for `with_indices=True`, that gives each row and then its variants.

    MT and label stay. Rows get `method`, `parent` (the input row's number) and `parent_src`.
    """

    def __init__(self, options: AugmentOptions, seed: int = 42) -> None:
        self.options, self.seed = options, seed
        names = [name.strip() for name in (options.methods or "").split(",") if name.strip()]
        self.chains = {name: name.split("+") for name in names}
        self.methods = {step: create_method(step, options) for chain in self.chains.values() for step in chain}
        terms = iter_lines(options.terms) if options.terms else []
        self.protection = Protection([term.strip() for term in terms if term.strip()])

    def __reduce__(self) -> tuple[Any, ...]:
        # `Dataset.map` hashes its function by pickling it. Loaded models must not count, and edited lexicons must.
        paths = [path for name, path in vars(self.options).items() if isinstance(path, Path) and name != "cache_dir"]
        return Augment, (self.options, self.seed), {"lexicon_hashes": list(map(hash_files, paths))}

    def check_languages(self, lps: Sequence[str]) -> None:
        other_pairs = [lp for lp in lps if get_primary_language(lp.partition("-")[0]) not in ("en", "eng")]
        english_only = [name for name, method in self.methods.items() if method.english_only]
        if other_pairs and english_only:
            raise InputError(
                f"{english_only[0]} is for English sources, and some rows are {other_pairs[0]}; use rs, rd or dp"
            )

    def _build_variants(self, name: str, texts: list[str], indices: Sequence[int]) -> list[str]:
        for step_index, step in enumerate(self.chains[name]):
            pairs, rate, seed = (
                zip(texts, indices, strict=True),
                self.options.edit_rate,
                f"{self.seed} {name} {step_index}",
            )
            texts = self.methods[step].rewrite(
                [Source(text, self.protection, rate, f"{seed} {index}") for text, index in pairs]
            )
        return texts

    def __call__(self, batch: Batch, indices: Sequence[int]) -> Batch:
        sources = batch["src"]
        variants = {ORIGINAL: sources} | {name: self._build_variants(name, sources, indices) for name in self.chains}
        outputs = [
            (row, name)
            for row in range(len(sources))
            for name, texts in variants.items()
            if texts[row] != sources[row] or name in (ORIGINAL, "copy") or self.options.keep_unchanged
        ]
        # Where the input was augmented before, the leak rule still needs the first ancestor.
        ancestors = batch.get("parent_src") or sources
        return {column: [batch[column][row] for row, _ in outputs] for column in batch} | {
            "src": [variants[name][row] for row, name in outputs],
            "method": [name for _, name in outputs],
            "parent": [indices[row] for row, _ in outputs],
            "parent_src": [ancestors[row] or sources[row] for row, _ in outputs],
        }

    def augment_dataset(self, rows: Dataset) -> Dataset:
        """Augment a dataset, and note how many rows each method could not change."""
        self.check_languages(list_distinct_values(rows, "lp"))
        adds: dict[str, Any] = {"method": pa.string(), "parent": pa.int64(), "parent_src": pa.string()}
        if "parent_src" not in rows.column_names:  # then any of these columns is the user's own
            rows = rows.rename_columns(
                {name: find_unused_name(name, rows.column_names) for name in adds.keys() & rows.column_names}
            )
        augmented = map_batches(rows, self, adds, "Augmenting", with_indices=True)
        changed_counts: Counter[str] = Counter()
        for batch in augmented.select_columns(["method", "src", "parent_src"]).iter(10_000):
            changed_counts.update(
                name
                for name, src, parent in zip(
                    *(batch[column] for column in ("method", "src", "parent_src")), strict=True
                )
                if src != parent
            )
        for name in self.chains:
            unchanged = len(rows) - changed_counts[name]
            log.info(
                "%s changed %s and could not change %d.", name, format_count(changed_counts[name], "row"), unchanged
            )
        return augmented

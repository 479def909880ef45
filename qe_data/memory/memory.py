"""A translation memory with its index: built once, saved, and reopened without embedding anything again."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import xxhash
lazy from datasets import Dataset

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.formats.resources.pairing import group_inputs
from qe_data.io.rows import Input
from qe_data.memory import documents, entries, retrievers
from qe_data.memory.entries import ANY_PAIR, get_target_language
from qe_data.memory.pair_index import TEXTS_FILE, PairIndex, hash_column, hash_document_names, map_texts
from qe_data.memory.reading import read_entries
from qe_data.memory.retrievers import Retriever
from qe_data.memory.spill import TextColumn
from qe_data.memory.validation import validate_pair_index
from qe_data.runtime.errors import InputError, build_unknown_name_error
from qe_data.runtime.formatting import format_count
from qe_data.storage.checksums import DamagedFileError, compute_checksums, list_files, mark_verified, verify_checksums
from qe_data.storage.outputs import read_versioned_json, write_directory_atomically, write_json
from qe_data.text import languages
from qe_data.text.hashed_words import Segments
from qe_data.text.words import compute_source_key, is_same_text

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
DESCRIPTION_FILE = "memory.json"
MAX_GROWTH_FACTOR = 1.25  # a memory is rebuilt once it has this many times the entries that its retriever was fitted on
_PAIRS_DIRECTORY, _RETRIEVER_DIRECTORY = "shelves", "retriever"
_REBUILD_REMEDY = "build it again with `qe index`"
_NAME_SEPARATOR = " + "
# Weak keys, so that the cache does not keep an index's files mapped.
_reversed_memories: WeakKeyDictionary[Memory, dict[frozenset[str], Memory]] = WeakKeyDictionary()


@dataclass(eq=False)
class Memory:
    """Entries, with an index for each language pair. `fingerprint` changes with the entries and the retriever."""

    pairs: dict[str, PairIndex]
    retriever: Retriever
    fingerprint: str
    name: str
    directory: Path | None = None  # the directory that it is mapped from, if it is exactly as stored there
    built_from: int = 0  # the entry count at the last full build

    @classmethod
    def build(
        cls, rows: Dataset | pa.Table, retriever: str | Retriever = retrievers.DEFAULT, name: str = "memory"
    ) -> Memory:
        """Index `rows`, which have `src` and `tgt`, and `doc` and `lp` where known."""
        table = entries.drop_empty_entries(entries.as_table(rows, name), name)
        if not len(table):
            raise _build_empty_error(name)
        pa.default_memory_pool().release_unused()
        sources = hash_column(table["src"])
        embedder = retrievers.create(retriever) if isinstance(retriever, str) else copy(retriever)
        embedder.fit(sources)
        fingerprint, pairs = entries.compute_fingerprint(table, embedder.name), {}
        for lp, members in entries.group_by_pair(table["lp"], name).items():
            texts = entries.select_rows(table, members)
            pairs[lp] = PairIndex.build(texts, sources if texts is table else hash_column(texts["src"]), embedder)
        return cls(pairs, embedder, fingerprint, name, built_from=len(table))

    @classmethod
    def load(
        cls,
        inputs: Input | Sequence[Input],
        retriever: str | None = None,
        options: ReadOptions | None = None,
        *,
        ranked: bool = True,
        every_language: bool = False,
    ) -> Memory:
        """Return one memory from any number of files and index directories.

        Args:
            inputs: The files and directories.
            retriever: The retriever's name. If None, an index keeps its own.
            options: How to read the files.
            ranked: If true, the first input outranks the rest. Otherwise each is newer than those before it.
            every_language: Whether a multilingual TMX file gives a pair for each of its target languages.
        """
        names = group_inputs([inputs] if isinstance(inputs, Input) else inputs, options)
        indexes = {name: cls.open(Path(name)) for name in names if is_index_directory(Path(name))}
        if len(names) == 1 and indexes and retriever in (None, indexes[names[0]].retriever.name):
            return indexes[names[0]]
        stored_retrievers = {index.retriever.name: index.retriever for index in indexes.values()}
        if retriever is None and len(stored_retrievers) > 1:
            raise InputError(
                f"the indexes have different retrievers ({', '.join(stored_retrievers)}); choose one with --retriever"
            )
        retriever = retriever or next(iter(stored_retrievers), retrievers.DEFAULT)
        titles = (indexes[name].name if name in indexes else Path(name).name for name in names)
        title = _NAME_SEPARATOR.join(dict.fromkeys(_NAME_SEPARATOR.join(titles).split(_NAME_SEPARATOR)))
        parts = [indexes[name] if name in indexes else read_entries(name, options, every_language) for name in names]
        return _merge(parts[::-1] if ranked else parts, stored_retrievers.get(retriever, retriever), title, not ranked)

    def add_newer_entries(self, newer: pa.Table) -> Memory:
        """Return this memory with the entries `newer`, which outrank its own; `self` if they add nothing."""
        return _merge([self, newer], self.retriever, self.name, is_growth=True)

    def remove_documents(self, names: Collection[str]) -> tuple[Memory, list[Row]]:
        """Return a rebuilt memory without the documents `names`, and the `src` and `tgt` of the entries they gave."""
        known_names = documents.list_documents(self.texts)
        if unknown_names := sorted(set(names) - known_names):
            raise build_unknown_name_error("document", unknown_names[0], sorted(known_names))
        table, removed_texts = documents.remove_documents(self.texts, names)
        if not len(table):
            raise InputError(
                f"{self.name}: removing {', '.join(names)} would leave the memory empty; delete it instead"
            )
        emptied = set(self.texts["memory"].unique().to_pylist()) - set(table["memory"].unique().to_pylist())
        titles = [title for title in self.name.split(_NAME_SEPARATOR) if title not in emptied]
        return Memory.build(table, self.retriever, _NAME_SEPARATOR.join(titles) or "memory"), removed_texts

    @classmethod
    def open(cls, directory: Path, fingerprint: str | None = None) -> Memory:
        """Memory-map and verify the index in `directory`.

        With `fingerprint`, the caller has verified the index, and it must still be that memory.
        """
        description = read_versioned_json(directory / DESCRIPTION_FILE, FORMAT_VERSION)
        if fingerprint not in (None, description.get("fingerprint")):
            raise InputError(f"{directory} was rebuilt while in use; run the job again")
        try:
            if fingerprint is None:
                verify_checksums(directory, description.get("checksums", {}), _REBUILD_REMEDY, in_full=False)
            name, entry_counts = description["name"], description["entries"]
            retriever = retrievers.create(description["retriever"], stored_in=directory)
            retriever.load(directory / _RETRIEVER_DIRECTORY)
            pairs = {}
            for number, (lp, entry_count) in enumerate(entry_counts.items()):
                pairs[lp] = PairIndex.open(directory / _PAIRS_DIRECTORY / str(number), name)
                if fingerprint is None and "checksums" not in description:
                    validate_pair_index(pairs[lp], entry_count, retriever)
            built_from = description.get("built_from", sum(entry_counts.values()))
            return cls(pairs, retriever, description["fingerprint"], name, directory.resolve(), built_from)
        except InputError, PermissionError:
            raise
        except Exception as error:  # NumPy, Arrow, FAISS and the retrievers have no common error for bad content
            reason = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            raise DamagedFileError(directory, reason, _REBUILD_REMEDY) from error

    def save(self, directory: Path) -> None:
        """Write the index to `directory` atomically, replacing any index there."""
        with write_directory_atomically(directory, DESCRIPTION_FILE, replaces=()) as new_directory:
            self.write_files(new_directory)

    def write_files(self, directory: Path) -> None:
        """Write the index's files and their checksums into the empty `directory`."""
        (directory / _RETRIEVER_DIRECTORY).mkdir()
        self.retriever.save(directory / _RETRIEVER_DIRECTORY)
        (directory / _PAIRS_DIRECTORY).mkdir()
        for number, pair_index in enumerate(self.pairs.values()):
            pair_index.save(directory / _PAIRS_DIRECTORY / str(number))
        checksums = compute_checksums(directory, list_index_files(directory))
        description = {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "retriever": self.retriever.name,
            "fingerprint": self.fingerprint,
            "entries": {lp: len(pair_index.texts) for lp, pair_index in self.pairs.items()},
            "built_from": self.built_from,
            "checksums": checksums,
        }
        write_json(description, directory / DESCRIPTION_FILE)
        mark_verified(directory, checksums)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # `Dataset.map` hashes its function by pickling it. With the fingerprint in, a changed index misses the cache.
        return (Memory.open, (self.directory, self.fingerprint)) if self.directory else super().__reduce_ex__(protocol)

    def __len__(self) -> int:
        return sum(len(pair_index.texts) for pair_index in self.pairs.values())

    def __str__(self) -> str:
        return f"{self.name}, with {format_count(len(self), 'entry')}"

    @property
    def texts(self) -> pa.Table:
        """The entries of all language pairs."""
        return pa.concat_tables(pair_index.texts for pair_index in self.pairs.values())

    @property
    def keys(self) -> np.ndarray:
        """The source key of each row of `texts`."""
        return np.concatenate([pair_index.entries.keys for pair_index in self.pairs.values()])

    @property
    def named_pairs(self) -> list[str]:
        """The language pairs that the entries name, with their variants."""
        return sorted(filter(None, self.texts["lp"].unique().to_pylist()))

    @property
    def has_documents(self) -> bool:
        return any(np.ptp(pair_index.entries.docs) for pair_index in self.pairs.values())

    def contains_sources(self, keys: np.ndarray) -> np.ndarray:
        """Return, for each source key in `keys`, whether an entry has it."""
        return np.isin(keys, np.concatenate([pair_index.entries.sources for pair_index in self.pairs.values()]))

    def contains_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        """Return, for each source and translation in `pairs`, whether an entry has both."""
        keys = np.array([compute_source_key(source) for source, _ in pairs], np.uint64)
        is_contained = [False] * len(pairs)
        for pair_index in self.pairs.values():
            for index, translation in pair_index.iter_translations(keys):
                is_contained[index] |= is_same_text(translation, pairs[index][1])
        return is_contained

    def assign_documents(self, keys: np.ndarray, docs: list[str | None]) -> Memory:
        """Return this memory with the entries of the source `keys` assigned to `docs`, for hiding by document.

        A team's finished jobs are in its memory, which seldom names them, so only the jobs identify what to hide.
        A document that covers most of the memory is taken for the name of its export, and is not hidden.
        """
        keys, first_indices = np.unique(keys, return_index=True)
        ids, pairs = hash_document_names(docs)[first_indices], {}
        for lp, pair_index in self.pairs.items():
            indices = np.searchsorted(keys, pair_index.entries.keys).clip(max=len(keys) - 1)
            is_assigned = (keys[indices] == pair_index.entries.keys) & (ids[indices] > 0)
            entry_docs = np.where(is_assigned, ids[indices], pair_index.entries.docs)
            values, counts = np.unique(entry_docs, return_counts=True)
            entry_docs[np.isin(entry_docs, values[counts > len(entry_docs) / 2])] = 0
            pairs[lp] = replace(pair_index, entries=pair_index.entries._replace(docs=entry_docs))
        return replace(self, pairs=pairs, directory=None)

    def get_pair_index(self, lp: str | None) -> PairIndex | None:
        """Return the index that a row of the language pair `lp` is matched against."""
        candidates = [
            name
            for name in self.pairs
            if not lp or name == ANY_PAIR or languages.get_primary_pair(name) == languages.get_primary_pair(lp)
        ]
        if lp and len(candidates) > 1:
            target = get_target_language(lp)
            candidates = [name for name in candidates if get_target_language(name) == target] or candidates
        if len(candidates) > 1:
            raise InputError(
                f"the memory {self.name} holds {', '.join(candidates)}, and a row does not say which it is; "
                "add an lp column, or give --src_lang and --tgt_lang"
            )
        return self.pairs[candidates[0]] if candidates else None

    def orient_to_language_pairs(self, lps: Collection[str]) -> Memory:
        """Return this memory with source and target swapped in the pairs that match `lps` only in reverse."""
        required_pairs = set(map(languages.get_primary_pair, lps))
        opposite_pairs = set(map(languages.reverse_pair, required_pairs)) - required_pairs
        if not (
            to_reverse := frozenset(name for name in self.pairs if languages.get_primary_pair(name) in opposite_pairs)
        ):
            return self
        cache = _reversed_memories.setdefault(self, {})
        if to_reverse not in cache:
            cache[to_reverse] = _reverse_pairs(self, to_reverse)
        return cache[to_reverse]

    def iter_pair_indexes(self, lps: Sequence[str | None]) -> Iterator[tuple[PairIndex, Retriever, np.ndarray]]:
        """Yield the index and retriever of each distinct pair in `lps`, with the indices of its rows."""
        for lp in dict.fromkeys(lps):
            memory = self.orient_to_language_pairs([lp]) if lp and self.get_pair_index(lp) is None else self
            if pair_index := memory.get_pair_index(lp):
                yield pair_index, memory.retriever, np.flatnonzero([row_lp == lp for row_lp in lps])


def is_index_directory(path: Path) -> bool:
    """Return whether `path` is an index, even one whose description is missing."""
    return (path / DESCRIPTION_FILE).is_file() or (path / _PAIRS_DIRECTORY / "0" / TEXTS_FILE).is_file()


def list_index_files(directory: Path) -> list[Path]:
    """Return the data files of the index in `directory`, without its description and the user's own files."""
    return [path for name in (_RETRIEVER_DIRECTORY, _PAIRS_DIRECTORY) for path in list_files(directory / name)]


def verify_index_in_full(directory: Path) -> None:
    """Hash every byte of the index in `directory`, so that no damage is copied into a new one under new checksums."""
    checksums = read_versioned_json(directory / DESCRIPTION_FILE, FORMAT_VERSION).get("checksums", {})
    with suppress(KeyError, TypeError, AttributeError):  # `Memory.open` reports a damaged description
        verify_checksums(directory, checksums, _REBUILD_REMEDY, in_full=True)


def count_lost_entries(directory: Path, memory: Memory | None) -> int:
    """Return how many readable entries of the index in `directory` are not in `memory`."""
    stored_hashes = []
    for path in directory.glob(f"{_PAIRS_DIRECTORY}/*/{TEXTS_FILE}"):
        with suppress(pa.ArrowException, OSError):  # damaged entries are lost already
            (table := map_texts(path)).validate(full=True)
            stored_hashes.append(entries.hash_entries(table))
    if not stored_hashes:
        return 0
    kept_hashes = entries.hash_entries(memory.texts) if memory else np.empty(0, np.uint64)
    return int(np.isin(np.concatenate(stored_hashes), kept_hashes, invert=True).sum())


def _build_empty_error(name: str) -> InputError:
    return InputError(f"{name}: the memory is empty; give entries with both a source and a translation")


def _get_source_keys(part: Memory | pa.Table) -> np.ndarray:
    return part.keys if isinstance(part, Memory) else Segments(TextColumn(part["src"])).keys


def _deduplicate(
    tables: Sequence[pa.Table], keys: np.ndarray, name: str, is_growth: bool
) -> tuple[pa.Table, np.ndarray, bool]:
    """Return the concatenated `tables`, the mask of entries to keep, and whether a kept entry gained a document."""
    duplicates = entries.find_duplicates(tables, keys, name, is_growth)
    table, has_new_documents = documents.merge_contributors(pa.concat_tables(tables), duplicates)
    is_kept = np.ones(len(table), bool)
    is_kept[list(duplicates)] = False
    return table, is_kept, has_new_documents


def _reverse_pairs(memory: Memory, lps: frozenset[str]) -> Memory:
    log.info("%s runs the other way (%s), so it is turned round.", memory.name, ", ".join(sorted(lps)))
    tables = []
    for name, pair_index in memory.pairs.items():
        texts = pair_index.texts
        if name in lps:
            reversed_lps = pa.array([languages.reverse_pair(lp or name) for lp in texts["lp"].to_pylist()])
            columns = dict(zip(texts.column_names, texts.columns, strict=True))
            columns |= {"src": texts["tgt"], "tgt": texts["src"], "lp": reversed_lps}
            texts = entries.as_table(pa.table(columns), name)
        tables.append(texts)
    table = pa.concat_tables(tables)
    if len(tables) > 1:
        table, is_kept, _ = _deduplicate(tables, _get_source_keys(table), memory.name, is_growth=False)
        table = table.filter(is_kept)
    return Memory.build(table, memory.retriever, memory.name)


def _merge(parts: Sequence[Memory | pa.Table], retriever: str | Retriever, name: str, is_growth: bool) -> Memory:
    """Return one memory in which each of `parts` outranks those before it. A dominant index is only extended."""
    tables = entries.stack_priorities([part.texts if isinstance(part, Memory) else part for part in parts])
    if not any(map(len, tables)):
        raise _build_empty_error(name)
    if len(parts) == 1:
        return Memory.build(tables[0], retriever, name)
    keys = np.concatenate([_get_source_keys(part) for part in parts])
    table, is_kept, has_new_documents = _deduplicate(tables, keys, name, is_growth)
    starts = np.cumsum([0, *map(len, tables)]).tolist()
    masks = np.split(is_kept, starts[1:-1])
    tables = [
        entries.compact_table(table.slice(start, len(mask)), mask) for start, mask in zip(starts, masks, strict=False)
    ]
    base_index = int(np.argmax([len(part) * isinstance(part, Memory) for part in parts]))
    base, retriever_name = parts[base_index], retriever if isinstance(retriever, str) else retriever.name
    if isinstance(base, Memory) and base.retriever.name == retriever_name:
        if is_kept.sum() == len(base) and masks[base_index].all():
            return _replace_documents(base, tables[base_index]) if has_new_documents else base
        if is_kept.sum() <= MAX_GROWTH_FACTOR * base.built_from:
            added = pa.concat_tables(tables[:base_index] + tables[base_index + 1 :])
            if extended := _extend(base, masks[base_index], tables[base_index], added, name):
                return extended
    return Memory.build(pa.concat_tables(tables), retriever, name)


def _replace_documents(base: Memory, table: pa.Table) -> Memory:
    """Return `base` with the `other_docs` of `table`, which has the same entries. They affect no score."""
    pairs, start, column = {}, 0, entries.OTHER_DOCUMENTS
    for lp, pair_index in base.pairs.items():
        texts = pair_index.texts.drop_columns(column).append_column(
            column, table[column].slice(start, len(pair_index.texts))
        )
        pairs[lp], start = replace(pair_index, texts=texts), start + len(texts)
    return replace(base, pairs=pairs, directory=None)


def _extend(base: Memory, is_kept: np.ndarray, kept: pa.Table, added: pa.Table, name: str) -> Memory | None:
    """Return `base`, reduced to the entries `kept` by the mask `is_kept`, with the entries `added`.

    The result is None if `added` regroups the existing entries, as a new language variant does.
    """
    table, retriever = entries.compact_table(pa.concat_tables([kept, added])), copy(base.retriever)
    sources = Segments(TextColumn(added["src"]))
    retriever.extend(sources, len(table))
    base_indexes = list(base.pairs.values())
    sizes = [len(pair_index.texts) for pair_index in base_indexes]
    pair_numbers, masks = np.repeat(np.arange(len(sizes)), sizes)[is_kept], np.split(is_kept, np.cumsum(sizes)[:-1])
    pairs = {}
    for lp, members in entries.group_by_pair(table["lp"], name).items():
        texts = entries.select_rows(table, members)
        old_members, new_sources = members[members < len(kept)], sources.take(members[members >= len(kept)] - len(kept))
        if not len(old_members):
            pairs[lp] = PairIndex.build(texts, new_sources, retriever)
        elif np.array_equal(old_members, np.flatnonzero(pair_numbers == (number := pair_numbers[old_members[0]]))):
            pairs[lp] = base_indexes[number].extend(masks[number], texts, new_sources, retriever)
        else:
            return None
    history = base.fingerprint.encode() + is_kept.tobytes() + entries.get_priorities(kept).tobytes()
    fingerprint = entries.compute_fingerprint(added, xxhash.xxh3_64_hexdigest(history))
    return Memory(pairs, retriever, fingerprint, name, built_from=base.built_from)


_SAMPLE_SIZE = 200


def _hash_pair_index(pair_index: PairIndex) -> np.ndarray:
    """Return a 32-bit hash of each entry's source and target words. Stored sketches depend on it."""
    sums = np.append(np.uint32(0), np.cumsum(pair_index.tgt.ids, dtype=np.uint32))
    return pair_index.entries.keys.astype(np.uint32) ^ np.diff(sums[pair_index.tgt.starts])


def _hash_memory(memory: Memory) -> np.ndarray:
    return np.unique(np.concatenate([_hash_pair_index(pair_index) for pair_index in memory.pairs.values()]))


@dataclass(frozen=True)
class Sketch:
    """A memory's count of distinct entries, and the smallest of their hashes, which are a random sample."""

    fingerprint: str
    size: int
    sample: list[int]

    @classmethod
    def from_memory(cls, memory: Memory) -> Sketch:
        hashes = _hash_memory(memory)
        return cls(memory.fingerprint, len(hashes), hashes[:_SAMPLE_SIZE].tolist())

    def compare(self, memory: Memory) -> tuple[float, float]:
        """Return the share of the sketched entries that `memory` has, and the ratio of its size to `size`."""
        if memory.fingerprint == self.fingerprint:
            return 1.0, 1.0
        hashes = _hash_memory(memory)
        return float(np.isin(self.sample, hashes).mean()), len(hashes) / self.size

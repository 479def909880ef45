"""Grouping the translations in several engines' files, or in an n-best list, by the segment that they translate."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path
from unicodedata import normalize

from qe_data.checks.job import build_rows
from qe_data.checks.segment import quote_text
from qe_data.io.columns import ID_COLUMNS, ReadOptions, Row, normalize_column_name
from qe_data.io.formats import archives
from qe_data.io.formats.resources.pairing import group_inputs
from qe_data.io.rows import Input, iter_rows, split_pair
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.text.languages import get_primary_pair

SEGMENT_ID_COLUMNS = (*ID_COLUMNS, "seg")
_SYSTEM_COLUMNS = ("system", "engine")
# The share of matching sources that a column must keep in order to be part of the key. For ids it is lower, as they
# also must never stand for two sources.
_MIN_KEPT_SHARES = dict.fromkeys(("lp", "doc", "file"), 0.9) | dict.fromkeys(SEGMENT_ID_COLUMNS, 0.5)
_MIN_SHARED_SHARE = 0.5  # of a file's sources that another file has too
_ID_REMEDY = "add an `id` column that identifies each segment"

type CandidateTexts = Mapping[str, Sequence[str | None]] | Sequence[Sequence[str]]
type _GetKey = Callable[[Candidate], Hashable]


@dataclass(eq=False)
class Candidate:
    """One system's translation of one segment."""

    system: str
    row: Row
    location: str = ""  # the file and line, for messages
    result: Row = field(default_factory=dict)  # the result columns, once it is checked


def _normalise_source(candidate: Candidate) -> str:
    return " ".join(normalize("NFC", candidate.row["src"]).replace("’", "'").split())


def _count_matches(streams: Sequence[Sequence[Candidate]], keys: Mapping[Candidate, Hashable]) -> int:
    """Return the number of candidates less the number of segments, if no segment has two from one of `streams`."""
    occurrence_counts: dict[Hashable, int] = {}
    for stream in streams:
        for key, count in Counter(keys[candidate] for candidate in stream).items():
            occurrence_counts[key] = max(count, occurrence_counts.get(key, 0))
    return len(keys) - sum(occurrence_counts.values())


def _choose_key(streams: Sequence[Sequence[Candidate]]) -> _GetKey:
    """Return the function that identifies a segment: by its source, and the columns on which `streams` agree.

    Row numbers, file names and ranks differ between translations of one segment, so they are left out.
    """
    sources = {candidate: _normalise_source(candidate) for stream in streams for candidate in stream}
    has_pairs = all(candidate.row.get("lp") for candidate in sources)
    scopes: dict[Candidate, Hashable] = {
        candidate: has_pairs and get_primary_pair(candidate.row["lp"]) for candidate in sources
    }
    keys: dict[Candidate, Hashable] = {candidate: (scopes[candidate], sources[candidate]) for candidate in sources}
    match_count = _count_matches(streams, keys)
    names = {normalize_column_name(name): name for name in next(iter(sources)).row}
    for standard_name, min_kept_share in _MIN_KEPT_SHARES.items():
        if (name := names.get(standard_name)) is None or any(name not in candidate.row for candidate in sources):
            continue
        new_scopes: dict[Candidate, Hashable] = {
            candidate: (scope, str(candidate.row[name] or "")) for candidate, scope in scopes.items()
        }
        new_keys: dict[Candidate, Hashable] = {
            candidate: (scope, sources[candidate]) for candidate, scope in new_scopes.items()
        }
        if standard_name in SEGMENT_ID_COLUMNS and len(set(new_keys.values())) > len(set(new_scopes.values())):
            continue
        if _count_matches(streams, new_keys) >= min_kept_share * match_count:
            scopes, keys = new_scopes, new_keys
    return keys.__getitem__


def _group_by(candidates: Iterable[Candidate], get_key: _GetKey) -> list[list[Candidate]]:
    groups = defaultdict(list)
    for candidate in candidates:
        groups[get_key(candidate)].append(candidate)
    return list(groups.values())


def _build_ambiguity_error(candidate: Candidate, problem: str) -> InputError:
    source = quote_text(candidate.row["src"])
    return InputError(f"{candidate.location}: the source {source} is repeated, and {problem}; {_ID_REMEDY}")


def _align_streams(streams: Sequence[Sequence[Candidate]]) -> list[list[Candidate]]:
    """Return the segments of `streams`, each one system's rows. The nth occurrences of a repeated key are paired.

    The order is the first stream's. A segment that it lacks follows its predecessor in the stream that has it.
    """
    get_key = _choose_key(streams)
    segments: dict[Hashable, list[Candidate]] = {}
    successors: dict[Hashable, Hashable] = {None: None}  # a linked list that starts and ends at None
    for stream in streams:
        previous_id: Hashable = None
        occurrence_counts = Counter[Hashable]()
        for candidate in stream:
            occurrence_counts[key := get_key(candidate)] += 1
            if (segment_id := (key, occurrence_counts[key])) not in segments:
                successors[segment_id], successors[previous_id] = successors[previous_id], segment_id
            segments.setdefault(segment_id, []).append(candidate)
            previous_id = segment_id
    ordered, next_id = [], successors[None]
    while next_id is not None:
        ordered.append(segments[next_id])
        next_id = successors[next_id]
    _validate_repeated_keys(streams, ordered, get_key)
    return ordered


def _validate_repeated_keys(
    streams: Sequence[Sequence[Candidate]], segments: Sequence[Sequence[Candidate]], get_key: _GetKey
) -> None:
    """Raise `InputError` if the position of a repeated source does not show which occurrence it is."""
    indices = {candidate: index for index, segment in enumerate(segments) for candidate in segment}
    occurrence_counts = Counter(get_key(segment[0]) for segment in segments)
    for stream in streams:
        is_in_order = all(indices[first] < indices[second] for first, second in pairwise(stream))
        for occurrences in _group_by(stream, get_key):
            first = occurrences[0]
            if len(occurrences) != (count := occurrence_counts[get_key(first)]):
                raise _build_ambiguity_error(first, f"{first.system} translates {len(occurrences)} of its {count} rows")
            if not is_in_order and any(candidate.row["mt"] != first.row["mt"] for candidate in occurrences):
                raise _build_ambiguity_error(first, f"the rows of {first.system} are in another order")


def _are_alternatives_adjacent(stream: Sequence[Candidate]) -> bool:
    """Return whether most rows of `stream` are in runs of one source with several translations."""
    runs = (list(run) for _, run in groupby(stream, _normalise_source))
    return 2 * sum(len(run) for run in runs if len({candidate.row["mt"] for candidate in run}) > 1) > len(stream)


def _group_n_best_list(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    """Return the segments of an n-best list, and name each candidate by its rank.

    If alternatives are listed together, a source that recurs later is a new segment.
    """
    get_key = _choose_key([[candidate] for candidate in candidates])
    runs = [list(run) for _, run in groupby(candidates, get_key)]
    segments = _group_by(candidates, get_key)
    if 2 * (len(candidates) - len(runs)) > len(candidates) - len(segments):
        segments = runs
    for segment in segments:
        for alternatives in _group_by(segment, lambda candidate: candidate.system):
            for rank, candidate in enumerate(alternatives, 1):
                candidate.system = f"{candidate.system}#{rank}"
    return segments


def _name_files(paths: Sequence[Path]) -> list[str]:
    """Return a distinct name for each of `paths`: its stem, or else its name, its directory's name or its path."""
    for get_name in (
        lambda path: Path(path.name.removesuffix(".gz")).stem if path.is_file() else path.name,
        lambda path: path.name,
        lambda path: path.parent.name,
    ):
        if all(names := list(map(get_name, paths))) and len(set(names)) == len(paths):
            return names
    return [path.as_posix() for path in paths]


def _read_files(inputs: Sequence[Input], options: ReadOptions) -> list[list[Candidate]]:
    """Return the candidates of each input, named after it. A single directory or archive holds one file a system."""
    names = group_inputs(inputs, options)
    paths = [Path(split_pair(name)[1]) for name in names]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("an input is named twice; give each engine's file once")
    files = []
    for name, system in zip(names, _name_files(paths), strict=True):
        rows = iter_rows(name, ("src", "mt"), options, with_location=True)
        files.append([Candidate(system, row, row.pop("place")) for row in rows])
    if len(files) == 1 and archives.is_collection(paths[0]):
        files = _group_by(files[0], lambda candidate: candidate.row.get("file"))
        member_paths = [paths[0] / str(file[0].row.get("file", "")) for file in files]
        for file, system in zip(files, _name_files(member_paths), strict=True):
            for candidate in file:
                candidate.system = system
    return files


def _get_declared_system(row: Row) -> str | None:
    values = (value for name, value in row.items() if normalize_column_name(name) in _SYSTEM_COLUMNS)
    return next((str(value) for value in values if value not in (None, "")), None)


def _apply_system_column(files: Sequence[Sequence[Candidate]]) -> None:
    """Rename candidates by their `system` column. A name that several `files` use is prefixed with the file's."""
    names = [[_get_declared_system(candidate.row) or candidate.system for candidate in file] for file in files]
    file_counts = Counter(name for file_names in names for name in set(file_names))
    for file, file_names in zip(files, names, strict=True):
        for candidate, name in zip(file, file_names, strict=True):
            candidate.system = name if file_counts[name] == 1 else f"{candidate.system}/{name}"


def _validate_language_pairs(segment: Sequence[Candidate]) -> None:
    named = [candidate for candidate in segment if candidate.row.get("lp")]
    for first, second in pairwise(sorted(named, key=lambda candidate: candidate.row["lp"])):
        one, other = first.row["lp"], second.row["lp"]
        if (one != other and get_primary_pair(one) != get_primary_pair(other)) or _are_variants(one, other):
            raise InputError(
                f"{first.location} is {one}, and {second.location} is {other}; give translations of one language pair"
            )


def _are_variants(lp: str, other_lp: str) -> bool:
    """Return whether both pairs name a region or script of the target language, and not the same one."""
    target, other_target = lp.partition("-")[2], other_lp.partition("-")[2]
    return "_" in target and "_" in other_target and target != other_target


def _validate_overlap(files: Sequence[Sequence[Candidate]], segments: Sequence[Sequence[Candidate]]) -> None:
    unmatched = {segment[0] for segment in segments if len(segment) == 1}
    if len(files) == 1 and len(unmatched) == len(segments):
        raise InputError(
            f"{files[0][0].location.rpartition(':')[0]} has one translation of each source; "
            "give several engines' files, or an n-best list with a row for each translation"
        )
    for file in sorted(files, key=len) if len(files) > 1 else ():
        missing = [candidate for candidate in file if candidate in unmatched]
        if len(missing) > (1 - _MIN_SHARED_SHARE) * len(file):
            raise InputError(
                f"{missing[0].location}: no other input has the source {quote_text(missing[0].row['src'])} in that "
                f"language pair, nor {len(missing) - 1:,} more of this one's {format_count(len(file), 'row')}; "
                "give translations of the same job"
            )


def _share_segment_columns(segment: Sequence[Candidate]) -> None:
    """Copy the columns that belong to the source to the candidates whose files lack them."""
    for name in ("lp", "doc", "ref"):
        if value := next(filter(None, (candidate.row.get(name) for candidate in segment)), None):
            for candidate in segment:
                candidate.row[name] = candidate.row.get(name) or value


def read_segments(inputs: Sequence[Input], options: ReadOptions) -> list[list[Candidate]]:
    """Return the candidates of each segment of `inputs`, in order. Only rows with the same source are grouped.

    Raises:
        InputError: The inputs are not of one job, or a repeated source cannot be aligned.
    """
    files = _read_files(inputs, options)
    _apply_system_column(files)
    candidates = [candidate for file in files for candidate in file]
    streams = _group_by(candidates, lambda candidate: candidate.system)
    if len(files) == 1 and (len(streams) == 1 or any(map(_are_alternatives_adjacent, streams))):
        segments = _group_n_best_list(candidates)
    else:
        segments = _align_streams(streams)
    if len(files) == 1:
        indices = {candidate: index for index, candidate in enumerate(candidates)}
        segments = sorted(
            (sorted(segment, key=indices.__getitem__) for segment in segments), key=lambda segment: indices[segment[0]]
        )
    _validate_overlap(files, segments)
    for segment in segments:
        _validate_language_pairs(segment)
        _share_segment_columns(segment)
    return segments


def build_segments(src: Sequence[str], candidates: CandidateTexts, lp: str | None) -> list[list[Candidate]]:
    """Return the segments for the arguments of `select`. Raises `InputError` if they are not parallel."""
    parallel_lists = candidates if isinstance(candidates, Mapping) else {"candidates": candidates}
    if isinstance(src, str) or any(isinstance(texts, str) for texts in parallel_lists.values()):
        raise InputError("src must be a list of segments, and candidates must have a list for each engine or source")
    for name, texts in parallel_lists.items():
        if not (isinstance(name, str) and name.isprintable()):
            raise InputError(f"the system name {name!a} must be printable text")
        if len(texts) != len(src):
            raise InputError(
                f"{format_count(len(src), 'source')}, but {name} has {len(texts):,}; give one item for each source"
            )
    segments = []
    for index, source in enumerate(src):
        if isinstance(candidates, Mapping):
            by_system = {name: text for name, texts in candidates.items() if (text := texts[index]) is not None}
        elif isinstance(candidates[index], str):
            raise InputError(f"candidates[{index}] must be a list of the translations of src[{index}]")
        else:
            by_system = {f"#{rank}": text for rank, text in enumerate(candidates[index], 1)}
        if not by_system:
            raise InputError(f"src[{index}] has no candidate; give at least one translation of each source")
        rows = build_rows([source] * len(by_system), by_system.values(), lp)
        segments.append([Candidate(system, row) for system, row in zip(by_system, rows, strict=True)])
    return segments

"""Keeping a long-running service on the current version of its model, memory and other input files."""

import logging
import threading
from dataclasses import replace
from pathlib import Path

from qe_data.io.columns import ReadOptions
from qe_data.io.rows import list_input_files, split_pair
from qe_data.pipeline import JobPlan, score_batch
from qe_models.artifacts.metadata import MEMORY, METADATA
from qe_models.pipeline.score_options import ScoreOptions
from qe_models.pipeline.scorer import Scorer

log = logging.getLogger(__name__)

_INDEX_METADATA = "memory.json"
type _FileVersion = tuple[int, int, int] | None  # inode, modification time and size


def _get_file_version(path: Path) -> _FileVersion:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _list_watched_files(options: ScoreOptions) -> list[Path]:
    """Return the files whose replacement makes a loaded scorer stale. A model or index writes its metadata last."""
    paths = [Path(options.model, METADATA), Path(options.model, MEMORY, _INDEX_METADATA)]
    paths += [Path(options.style)] if options.style else []
    for name in (*options.tm, *options.terms, *options.calibration):
        index_metadata = Path(split_pair(name)[1], _INDEX_METADATA)
        paths += [index_metadata] if index_metadata.is_file() else list_input_files(name)
    return paths


class ReloadingScorer:
    """Holds a `Scorer` and its plan, and loads them again once one of their files has been replaced."""

    def __init__(self, options: ScoreOptions, read_options: ReadOptions | None = None) -> None:
        # The judge's reasons reach the client, so it gets only the matches that `k` shows to the client.
        options = replace(options, judge_matches=min(options.judge_matches, options.k or 0))
        self.options, self._read_options = options, read_options
        self._paths, self._lock = _list_watched_files(options), threading.Lock()
        self._load()

    def _load(self) -> None:
        versions = list(map(_get_file_version, self._paths))  # first, so that a change during loading is noticed
        scorer = Scorer.load(self.options, self._read_options)
        plan = scorer.plan_job({"src": [], "mt": []})  # requests are batched together, so none may affect the plan
        memory = scorer.estimator.memory
        lp = next(iter(memory.named_pairs), None) if memory else None
        score_batch(plan, {"src": ["Check the fan."], "mt": ["Contrôlez le ventilateur."], "lp": [lp]})  # compiles
        self.current: tuple[Scorer, JobPlan] = scorer, plan
        self._versions = versions

    @property
    def is_stale(self) -> bool:
        return self._versions != list(map(_get_file_version, self._paths))

    def refresh(self) -> None:
        """Load the replaced files. If that raises, the scorer stays stale and must not be used."""
        with self._lock:
            if self.is_stale:
                self._load()
                scorer, _ = self.current
                log.info("Loaded the replaced files. Memory: %s.", scorer.estimator.memory or "none")

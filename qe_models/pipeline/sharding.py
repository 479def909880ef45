"""Scoring with several processes, under `accelerate launch`."""

import math
import os

lazy from accelerate import PartialState
lazy from accelerate.utils import gather_object

from qe_data.io.columns import Batch
from qe_data.pipeline import JobPlan, score_batch
lazy from qe_data.runtime.hardware import choose_device


def get_process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main_process() -> bool:
    return int(os.environ.get("RANK", 0)) == 0


def join_processes() -> str | None:
    """Connect to the other processes, if there are any, and return the name of this process's device."""
    if get_process_count() == 1:
        return None
    return str(PartialState(cpu=choose_device().type == "cpu").device)


def score_batch_in_all_processes(plan: JobPlan, batch: Batch) -> Batch:
    """Return `score_batch`, with `batch` split among the processes and the results gathered in order."""
    state = PartialState()
    shard_size = math.ceil(len(batch["src"]) / state.num_processes)
    shard = {name: batch[name][state.process_index * shard_size :][:shard_size] for name in batch}
    parts = gather_object([score_batch(plan, shard)] if shard["src"] else [])
    return {name: [value for part in parts for value in part[name]] for name in parts[0]}

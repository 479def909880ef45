"""Building transformers' `TrainingArguments` from a recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import TrainingArguments

from qe_data.runtime import hardware
from qe_data.runtime.errors import InputError
from qe_models.pipeline.sharding import get_process_count
from qe_models.training.recipe import Recipe


def _build_schedule(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return options that evaluate and save at the same steps, so that the best checkpoint can be kept."""
    steps = overrides.get("eval_steps") or overrides.get("save_steps")
    strategy = overrides.get("eval_strategy") or ("steps" if steps else "epoch")
    return {
        "eval_strategy": strategy,
        "save_strategy": "epoch" if strategy == "no" else strategy,
        **({"eval_steps": steps, "save_steps": steps} if steps else {}),
        "load_best_model_at_end": "no" not in (strategy, overrides.get("save_strategy")),
    }


def _divide_batch(total: int | None, max_per_device: int) -> dict[str, int]:
    """Return the per-device batch size and accumulation steps that give `total` rows a step over all processes."""
    if total is None:
        return {}
    processes = get_process_count()
    if total % processes:
        raise InputError(f"--total_batch_size {total} does not divide among {processes} processes; change either")
    per_process = total // processes
    per_device = max(size for size in range(1, max_per_device + 1) if per_process % size == 0)
    return {"per_device_train_batch_size": per_device, "gradient_accumulation_steps": per_process // per_device}


def build_training_arguments(recipe: Recipe, checkpoint_directory: Path) -> TrainingArguments:
    overrides = dict(recipe.trainer)
    device = hardware.choose_device("cpu" if overrides.get("use_cpu") else None)
    precision = hardware.resolve_precision(recipe.fit.precision, device)
    defaults = {
        "use_cpu": device.type == "cpu",
        **({} if overrides.keys() & {"bf16", "fp16"} else {"bf16": precision == "bf16", "fp16": precision == "fp16"}),
        "train_sampling_strategy": "group_by_length",
        "per_device_eval_batch_size": 32,
        "metric_for_best_model": "pearson",
        "greater_is_better": not overrides.get("metric_for_best_model", "").endswith(("loss", "rmse", "mae")),
        "save_total_limit": 2,
        "restore_callback_states_from_checkpoint": True,
        "logging_steps": 50,
        "disable_tqdm": False,
        "dataloader_pin_memory": device.type == "cuda",
        "accelerator_config": {"non_blocking": device.type == "cuda"},
        "ddp_find_unused_parameters": False,
        **_build_schedule(overrides),
    }
    fixed = {
        "output_dir": str(checkpoint_directory),
        "seed": recipe.data.seed,
        "label_names": ["labels"],
        "remove_unused_columns": False,
        "logging_nan_inf_filter": False,
        **_divide_batch(recipe.fit.total_batch_size, overrides.get("per_device_train_batch_size", 8)),
    }
    try:
        arguments = TrainingArguments(**(defaults | overrides | fixed))
    except ValueError as error:
        raise InputError(" ".join(str(error).split())) from error
    if arguments.n_gpu > 1:
        # One process would spread each batch over all GPUs and multiply its size. `accelerate launch` uses them all.
        arguments._n_gpu = 1
    return arguments

"""transformers' `Trainer`, with what QE adds: batches of similar length, learning rates by layer, and guards."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import EarlyStoppingCallback, EvalPrediction, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import PrinterCallback, ProgressCallback
from transformers.training_args import ParallelMode

from qe_data.runtime.errors import TrainingFailed
from qe_models.evaluation.evaluate_metric import QEMetric
from qe_models.neural.encoding import Encode
from qe_models.neural.fast.cuda_graphs import LENGTH_STEP, GraphedStep
from qe_models.neural.fast.unpadded import is_bert_like
from qe_models.neural.registration import XLMRobertaForQE
from qe_models.training.recipe import FitOptions

_STEPS_PER_SORTED_POOL = 50


class LengthBucketSampler(torch.utils.data.Sampler[int]):
    """Groups of `step_size` rows of similar length, in an order fixed by `seed` and the epoch, for resuming."""

    def __init__(self, lengths: np.ndarray, step_size: int, seed: int) -> None:
        self.lengths, self.step_size, self.seed, self.epoch = lengths, step_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        rng = np.random.default_rng([self.seed, self.epoch])
        rows = rng.permutation(len(self))
        full_steps, remainder = np.split(rows, [len(rows) - len(rows) % self.step_size])
        pool = np.arange(len(full_steps)) // (self.step_size * _STEPS_PER_SORTED_POOL)
        steps = full_steps[np.lexsort((self.lengths[full_steps], pool))].reshape(-1, self.step_size)
        return iter([*rng.permutation(steps).ravel().tolist(), *remainder.tolist()])


class _StopOnNaNCallback(TrainerCallback):
    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if not all(math.isfinite(logs.get(name, 0)) for name in ("loss", "eval_loss", "train_loss")):
            raise TrainingFailed(
                f"the loss is NaN or infinite at step {state.global_step}, so no model was saved; "
                "lower --learning_rate, or use --precision fp32"
            )


class _FreezeEncoderCallback(TrainerCallback):
    """Drops the encoder's gradients for the first `epochs`. DDP does not allow `requires_grad` to change."""

    def __init__(self, encoder: torch.nn.Module, epochs: float) -> None:
        self.encoder, self.epochs = encoder, epochs

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.epoch < self.epochs:
            self.encoder.zero_grad(set_to_none=True)


class _ProgressBarCallback(ProgressCallback):
    """Shows the loss in the progress bar, and prints a line for each evaluation."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if self.training_bar is not None and "loss" in logs:
            self.training_bar.set_postfix(loss=f"{logs['loss']:.4f}", refresh=False)
        elif self.training_bar is not None and "eval_pearson" in logs:
            self.training_bar.write(
                f"Epoch {state.epoch:.2f}: dev r {logs['eval_pearson']:.4f} on {logs['eval_n']} rows"
            )


def _should_use_cuda_graphs(fit: FitOptions, model: XLMRobertaForQE, args: TrainingArguments) -> bool:
    """A CUDA graph cannot capture communication between processes, fp16 loss scaling, or reads of a tensor's value."""
    is_possible = args.device.type == "cuda" and args.parallel_mode == ParallelMode.NOT_PARALLEL
    is_possible &= not (args.fp16 or args.gradient_checkpointing or args.torch_compile)
    return is_possible and (
        type(model) is XLMRobertaForQE and is_bert_like(model) if fit.cuda_graphs is None else fit.cuda_graphs
    )


class QETrainer(Trainer):
    optimizer: Any

    def __init__(
        self, fit: FitOptions, model: XLMRobertaForQE, args: TrainingArguments, encode: Encode, **datasets: Any
    ) -> None:
        self.fit, self.is_graphed = fit, _should_use_cuda_graphs(fit, model, args)
        self.graphed_step: GraphedStep | None = None
        self.sampler: LengthBucketSampler | None = None
        collate = partial(encode.collate, length_step=LENGTH_STEP if self.is_graphed else 1)
        super().__init__(
            model,
            args,
            collate,
            **datasets,
            compute_metrics=self._compute_dev_metrics,
            callbacks=[_StopOnNaNCallback()],
        )
        self.metric = QEMetric(self.args.output_dir)
        if self.args.load_best_model_at_end and fit.early_stopping_patience:
            self.add_callback(EarlyStoppingCallback(fit.early_stopping_patience))
        if fit.frozen_epochs:
            self.add_callback(_FreezeEncoderCallback(model.encoder, fit.frozen_epochs))
        self.remove_callback(PrinterCallback)
        if self.pop_callback(ProgressCallback):
            self.add_callback(_ProgressBarCallback())

    def train(self, *args: Any, **options: Any) -> Any:
        try:
            return super().train(*args, **options)
        finally:  # otherwise an error would be printed on the progress bar's line
            if (bar := getattr(self.pop_callback(_ProgressBarCallback), "training_bar", None)) is not None:
                bar.close()

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        if not self.is_graphed:
            return super().training_step(model, inputs, num_items_in_batch)
        self.graphed_step = self.graphed_step or GraphedStep(model)
        return self.graphed_step(self._prepare_inputs(inputs), 1 / self.current_gradient_accumulation_steps)

    def floating_point_ops(self, inputs: Any) -> int:
        return 0  # nothing reads the count, which walks all parameters at every step

    def _clip_grad_norm(self, model: Any) -> Any:
        if self.graphed_step is None:
            return super()._clip_grad_norm(model)
        return torch.nn.utils.clip_grad_norm_(self.graphed_step.parameters, self.args.max_grad_norm)

    def _compute_dev_metrics(self, prediction: EvalPrediction) -> dict[str, float]:
        metrics = self.metric.compute(predictions=prediction.predictions, references=prediction.label_ids) or {}
        # An undefined correlation ranks last; as NaN, no later checkpoint could beat it.
        metrics = {name: -1.0 if math.isnan(value) else value for name, value in metrics.items()}
        return metrics | {"n": len(prediction.label_ids)}

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        args = self.args
        if args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(train_dataset)
        seed = args.seed if args.data_seed is None else args.data_seed
        lengths = self.train_dataset["length"][:]
        self.sampler = LengthBucketSampler(np.asarray(lengths), args.train_batch_size * args.world_size, seed)
        return self.sampler

    def get_resumed_dataloader(self, *args: Any, **options: Any) -> Any:
        if self.sampler is not None:  # with several processes, the epoch would not reach it through the wrappers
            self.sampler.set_epoch(int(self.state.epoch))
        return super().get_resumed_dataloader(*args, **options)

    def _get_eval_sampler(self, eval_dataset: Any) -> Any:
        return torch.utils.data.SequentialSampler(eval_dataset)

    def get_learning_rate(self, name: str) -> float:
        if not re.match(r"(\w*module\.)*encoder\.", name):
            default_rate = self.args.learning_rate * (5 if self.model.config.row_evidence_size else 1)
            return default_rate if self.fit.head_learning_rate is None else self.fit.head_learning_rate
        layer = re.search(r"\.layer\.(\d+)\.", name)
        depth = self.model.config.encoder_config.num_hidden_layers - (int(layer[1]) + 1 if layer else 0)
        return self.args.learning_rate * self.fit.layerwise_decay**depth

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            model = self.model if model is None else model
            decayed, groups = set(self.get_decay_parameter_names(model)), defaultdict(list)
            for name, parameter in model.named_parameters():
                if parameter.requires_grad:
                    groups[self.get_learning_rate(name), self.args.weight_decay * (name in decayed)].append(parameter)
            optimizer, settings = self.get_optimizer_cls_and_kwargs(self.args, model)
            parameter_groups = [
                {"params": group, "lr": rate, "weight_decay": decay} for (rate, decay), group in groups.items()
            ]
            self.optimizer = optimizer(parameter_groups, **settings)
        return self.optimizer

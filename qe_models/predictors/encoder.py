"""Running a trained network over rows."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from qe_data.io.columns import Batch
from qe_data.runtime import hardware
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import track_progress
from qe_data.text.words import count_scored_words
from qe_models.artifacts.locating import TrainedModel
from qe_models.neural.fast import deberta, onednn, unpadded
from qe_models.neural.modeling_qe import QEOutput
from qe_models.neural.network import create_encode_step, load_network
from qe_models.predictors.interface import BatchConfig, Predictions, Predictor
from qe_models.predictors.long_rows import WindowedRows
lazy from qe_models.neural.fast.int8 import quantise_linear_layers
lazy from qe_models.neural.fast.probe import create_probe_rows

log = logging.getLogger(__name__)

_TOKENS_PER_BATCH = {"cpu": 640, "cuda": 32_768}
_CPU_BATCH_CONFIG = BatchConfig(2048, 1)  # one batch keeps all cores busy
_MAX_INT8_ERROR = 0.09  # relative to the scores' deviation; at 0.1 their correlation with fp32 scores falls to 0.995


def batch_by_length(lengths: np.ndarray, token_budget: int) -> Iterator[np.ndarray]:
    """Yield arrays of row indices, longest rows first, with about `token_budget` padded tokens in each."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        indices, order = np.split(order, [max(1, token_budget // lengths[order[0]])])
        yield indices


def _truncates_long_rows(model: TrainedModel) -> bool:
    """Return whether `model` truncates rows, as the papers' recipes and the peers' own tools do."""
    if model.maker != "precedent":
        return True
    recipe = model.metadata.signature.get("recipe", {})
    if "long_rows" in recipe:
        return recipe["long_rows"] == "truncate"
    # The model predates the option. Only the papers' recipes switched off both of these.
    return recipe.get("standardise_labels") is False and recipe.get("broken") == 0


class EncoderPredictor(Predictor):
    """A network on its device, in the fastest precision that keeps its scores. See `load_predictor` for arguments."""

    def __init__(self, model: TrainedModel, has_own_memory: bool, precision: str, device: str | None) -> None:
        network, tokenizer = load_network(model)
        self.metadata = metadata = model.metadata
        self.min_familiarity = metadata.least_familiarity[0 if has_own_memory else 1]
        self.truncates_long_rows = _truncates_long_rows(model)
        self.device = hardware.choose_device(device)
        if self.device.type != "cuda":
            self.batch_config = _CPU_BATCH_CONFIG
        self.predicts_word_errors = bool(network.config.word_loss)
        self.encode = create_encode_step(network, tokenizer, metadata)
        self.network = network.to(self.device).eval().requires_grad_(False)
        self.parameter_count = network.num_parameters()
        is_deberta = deberta.has_disentangled_attention(network.encoder)
        has_int8 = self.device.type == "cpu" and onednn.has_int8() and (is_deberta or unpadded.is_bert_like(network))
        if precision == "int8" and not has_int8:
            raise InputError(
                "--precision int8 needs a CPU with AVX2 or the like, and a BERT, XLM-R or DeBERTa-v3 encoder; use auto"
            )
        float_precision = hardware.resolve_precision("auto" if precision == "int8" else precision, self.device)
        if unpadded.can_unpad(network, self.device, float_precision):
            unpadded.unpad(network)
        elif is_deberta:
            deberta.cache_relative_positions(network.encoder)
        else:
            network.encoder.set_attn_implementation(hardware.choose_attention(self.device))
        self.precision = "fp32"  # for the probe
        is_int8 = has_int8 and precision in ("auto", "int8") and self._quantise(is_forced=precision == "int8")
        self.precision = "int8" if is_int8 else float_precision
        if half_dtype := hardware.HALF_DTYPES.get(self.precision):
            # Only the products are in half precision: the residual stream carries XLM-R's outliers.
            for module in network.encoder.modules():
                if isinstance(module, torch.nn.Linear):
                    module.to(half_dtype)

    def _quantise(self, is_forced: bool) -> bool:
        """Switch the linear layers to int8, and return True, if `is_forced` or the probe's scores barely change."""
        encoder, rows, scores = self.network.encoder, create_probe_rows(self.metadata), []
        columns = self._encode_rows(rows)

        def run_probe() -> None:
            scores.append(np.asarray(self._run_batch(columns, np.arange(len(rows["src"]))).logits))

        int8_layers = quantise_linear_layers(encoder, run_probe)
        float_layers = {name: encoder.get_submodule(name) for name in int8_layers}
        for name, layer in int8_layers.items():
            encoder.set_submodule(name, layer)
        run_probe()
        # Probe rows with scripts or errors that are new to a model change several times as much as real rows.
        errors = np.sort(abs(scores[1] - scores[0]))[: len(scores[0]) * 3 // 4]
        # The probe has no evidence, so a model that relies on evidence gives it a lower deviation than real rows.
        deviation = max(np.std(scores[0]), self.metadata.label.std if self.metadata.evidence else 0)
        if is_forced or np.sqrt(np.mean(errors**2)) <= _MAX_INT8_ERROR * deviation:
            return True
        log.info("This model's scores would move too far in int8, so it runs in floating point.")
        for name, layer in float_layers.items():
            encoder.set_submodule(name, layer)
        return False

    def is_familiar(self, rows: Batch) -> np.ndarray:
        """Return, for each row, whether the memory covers enough of it for its evidence to be used."""
        column = self.metadata.row_features.index("familiarity")
        return np.array([features[column] >= self.min_familiarity for features in rows["row_evidence"]])

    def _encode_rows(self, rows: Batch, by_word: bool = False) -> Batch:
        """Return the token ids of `rows`, and their evidence, which is NaN for unfamiliar rows."""
        columns = self.encode(rows, by_word or self.metadata.evidence)
        for name in ("word_evidence", "row_evidence") if self.network.config.row_evidence_size else ():
            pairs = zip(rows[name], self.is_familiar(rows), strict=True)
            columns[name] = [values if is_familiar else values * np.nan for values, is_familiar in pairs]
        return columns

    @torch.inference_mode()
    def _run_batch(self, columns: Batch, indices: np.ndarray) -> QEOutput:
        half_dtype = hardware.HALF_DTYPES.get(self.precision)
        inputs = self.encode.collate([{name: columns[name][index] for name in columns} for index in indices])
        with torch.autocast(self.device.type, half_dtype, enabled=bool(half_dtype)):
            return self.network(**{name: tensor.to(self.device) for name, tensor in inputs.items()})

    def run_network(self, columns: Batch) -> list[tuple[np.ndarray, Any]]:
        """Run the network on encoded `columns`, in batches of similar length. Return each one's rows and output.

        On a CPU each core takes whole batches: no core then waits for another, and a batch stays in its cache.
        """
        batches = list(batch_by_length(np.array(columns["length"]), _TOKENS_PER_BATCH.get(self.device.type, 8192)))
        run_batch, core_count = partial(self._run_batch, columns), torch.get_num_threads()
        with ExitStack() as stack:
            outputs: Iterator[QEOutput] = map(run_batch, batches)
            if self.device.type == "cpu" and 1 < core_count <= len(batches):
                executor = ThreadPoolExecutor(core_count, initializer=_use_one_core)
                stack.callback(torch.set_num_threads, core_count)
                stack.callback(executor.shutdown, cancel_futures=True)
                outputs = executor.map(run_batch, batches)
            return list(zip(batches, track_progress(outputs, "Encoding", len(batches), "batches"), strict=True))

    def _predict_encoded(self, rows: Batch, columns: Batch, by_word: bool) -> Predictions:
        row_count = len(rows["src"])
        scores, token_probabilities = np.empty(row_count), [np.empty(0)] * row_count
        for indices, output in self.run_network(columns):
            scores[indices] = output.logits.cpu().numpy()
            if by_word:
                for index, probabilities in zip(indices, output.word_logits.sigmoid().cpu().numpy(), strict=True):
                    token_probabilities[index] = probabilities
        word_probabilities = None
        if by_word:
            arguments = token_probabilities, columns["word_ids"], rows["src"], rows["mt"]
            word_probabilities = list(map(_average_by_word, *arguments, strict=True))
        return Predictions(scores, word_probabilities, np.array(columns["input_cut"]))

    def __call__(self, rows: Batch, by_word: bool = True) -> Predictions:
        by_word = by_word and self.predicts_word_errors
        columns = self._encode_rows(rows, by_word)
        if self.truncates_long_rows or not any(columns["input_cut"]):
            return self._predict_encoded(rows, columns, by_word)
        windows = WindowedRows(rows, self.encode.columns, lambda texts: self.encode(texts, False)["input_cut"])
        batch = windows.build_batch(self.network.config.token_evidence_size)
        return windows.merge_predictions(self._predict_encoded(batch, self._encode_rows(batch, by_word), by_word))


def _use_one_core() -> None:
    torch.get_num_threads()  # a thread's first call copies the process's count, and would undo the next line
    torch.set_num_threads(1)


def _average_by_word(token_probabilities: np.ndarray, word_ids: list[int], src: str, mt: str) -> np.ndarray:
    """Return the mean of `token_probabilities` over the tokens of each word of `mt`, or 0 for a truncated word."""
    word_count = count_scored_words(mt)
    word_indices = np.array(word_ids) - count_scored_words(src)
    is_mt = word_indices >= 0
    sums = np.bincount(word_indices[is_mt], token_probabilities[: len(word_ids)][is_mt], word_count)
    return sums / np.maximum(np.bincount(word_indices[is_mt], minlength=word_count), 1)

"""cwi and cws: words that a masked language model proposes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer

from qe_data.augmentation.method import Method
from qe_data.augmentation.settings import AugmentOptions
from qe_data.augmentation.spans import Edit, Source, match_case
from qe_data.runtime.hardware import PRETRAINED_KWARGS, choose_device
from qe_data.runtime.hub_names import check_model_name

_CANDIDATE_COUNT = 100  # nlpaug's default, as in the paper
_BATCH_SIZE = 32


class ContextualSubstitution(Method):
    """All chosen words of a source are masked at once, so each source takes one pass through the model."""

    def __init__(self, options: AugmentOptions) -> None:
        super().__init__(options)
        self.english_only = options.fill_model == AugmentOptions.fill_model
        check_model_name(options.fill_model)
        self.max_length = AutoConfig.from_pretrained(options.fill_model).max_position_embeddings - 2
        self.tokenizer: Any = AutoTokenizer.from_pretrained(options.fill_model)

    @cached_property
    def model(self) -> Any:
        return (
            AutoModelForMaskedLM.from_pretrained(self.options.fill_model, **PRETRAINED_KWARGS)
            .to(choose_device())
            .eval()
        )

    @cached_property
    def words(self) -> np.ndarray:
        """The word of each token that is a whole word on its own; for every other token, special ones too, ''."""
        texts = [
            text.strip()
            for text in self.tokenizer.batch_decode([[token_id] for token_id in range(len(self.tokenizer))])
        ]
        reencoded = self.tokenizer([f" {text}" for text in texts], add_special_tokens=False).input_ids
        return np.array(
            [text if text.isalpha() and reencoded[index] == [index] else "" for index, text in enumerate(texts)]
        )

    def mask(self, source: Source, word: int) -> Edit:
        return source.edit(word, self.tokenizer.mask_token)

    def fill(self, source: Source, word: int, proposal: str) -> Edit:
        return source.edit(word, match_case(proposal, source.words[word]))

    def rewrite(self, sources: Sequence[Source]) -> list[str]:
        rewritten = [source.text for source in sources]
        order = sorted(
            (index for index, source in enumerate(sources) if source.words), key=lambda index: len(sources[index].text)
        )
        for start in range(0, len(order), _BATCH_SIZE):
            rows = order[start : start + _BATCH_SIZE]
            for row, text in zip(rows, self._rewrite([sources[row] for row in rows]), strict=True):
                rewritten[row] = text
        return rewritten

    @torch.inference_mode()
    def _rewrite(self, sources: list[Source]) -> list[str]:
        masks_by_row = [{word: self.mask(source, word) for word in source.choose()} for source in sources]
        masked = [source.apply_edits(words.values()) for source, words in zip(sources, masks_by_row, strict=True)]
        inputs = self.tokenizer(masked, padding=True, truncation=True, max_length=self.max_length, return_tensors="pt")
        masks = []
        for row, words in enumerate(masks_by_row):
            shift = 0
            for word, (start, end, mask) in words.items():
                if (token := inputs.char_to_token(row, start + shift + 1)) is not None:  # else it was cut off
                    masks.append((row, token, word))
                shift += len(mask) - (end - start)
        edits: list[list[Edit]] = [[] for _ in sources]
        logits = self._compute_logits(inputs, [row for row, _, _ in masks], [token for _, token, _ in masks])
        for (row, _, word), token_logits in zip(masks, logits, strict=True):
            if proposal := self._sample_word(token_logits, sources[row].words[word], sources[row]):
                edits[row].append(self.fill(sources[row], word, proposal))
        return [source.apply_edits(row_edits) for source, row_edits in zip(sources, edits, strict=True)]

    def _compute_logits(self, inputs: Any, rows: list[int], tokens: list[int]) -> np.ndarray:
        """Return the logits at `rows` and `tokens` only, as the output layer is a third of the model."""

        def select_positions(module: Any, arguments: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state[rows, tokens][None]

        with self.model.base_model.register_forward_hook(select_positions):
            return self.model(**inputs.to(self.model.device)).logits[0].cpu().numpy()

    def _sample_word(self, logits: np.ndarray, word: str, source: Source) -> str | None:
        logits = logits[: len(self.words)]
        best = np.argpartition(-logits, min(_CANDIDATE_COUNT, len(logits) - 1))[:_CANDIDATE_COUNT]
        best = best[[text != "" and text.lower() != word.lower() for text in self.words[best]]]
        # Gumbel noise by token samples from the softmax in a way that rounding in another batch does not disturb.
        noise = np.random.default_rng(source.random.getrandbits(64)).random(len(logits), np.float32)[best] + 1e-12
        return str(self.words[best[np.argmax(logits[best] - np.log(-np.log(noise)))]]) if len(best) else None


class ContextualInsertion(ContextualSubstitution):
    def mask(self, source: Source, word: int) -> Edit:
        return self.fill(source, word, self.tokenizer.mask_token)

    def fill(self, source: Source, word: int, proposal: str) -> Edit:
        return source.starts[word], source.starts[word], f"{proposal} "

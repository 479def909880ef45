"""Text from a Hugging Face model: translations and paraphrases."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from qe_data.runtime.hardware import PRETRAINED_KWARGS, choose_device
from qe_data.runtime.hub_names import check_model_name
from qe_data.runtime.response_cache import get_or_generate_responses

MAX_TOKENS = 512
_BATCH_SIZE = 48


class TextGenerator:
    """Greedy decoding with a seq2seq model or a chat model. An input past `MAX_TOKENS` gets an empty output."""

    def __init__(self, name: str | Path, prefix: str = "", cache_dir: Path | None = None) -> None:
        self.name, self.prefix, self.cache_dir = name, prefix, cache_dir
        check_model_name(name)
        self.config = AutoConfig.from_pretrained(name)

    @cached_property
    def _tokenizer_and_model(self) -> tuple[Any, Any]:
        is_seq2seq = self.config.is_encoder_decoder
        tokenizer: Any = AutoTokenizer.from_pretrained(self.name, padding_side="right" if is_seq2seq else "left")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        model_class = AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM
        return tokenizer, model_class.from_pretrained(self.name, **PRETRAINED_KWARGS).to(choose_device()).eval()

    @property
    def identity(self) -> list[Any]:
        """Changes when the model does: a Hub model's commit, or a directory's files."""
        files = [(path.name, path.stat().st_mtime_ns) for path in sorted(Path(self.name).glob("*"))]
        return [self.name, self.prefix, getattr(self.config, "_commit_hash", None), files]

    def __call__(self, texts: Sequence[str]) -> list[str]:
        return get_or_generate_responses(texts, self._generate, self.cache_dir, self.identity)

    def _encode_prompt(self, text: str) -> list[int]:
        tokenizer, _ = self._tokenizer_and_model
        if self.config.is_encoder_decoder or not tokenizer.chat_template:
            return tokenizer(self.prefix + text).input_ids
        turn = [{"role": "user", "content": self.prefix + text}]
        return tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=False)

    def _generate(self, texts: list[str]) -> Iterator[tuple[str, str]]:
        tokenizer, model = self._tokenizer_and_model
        prompts = {text: self._encode_prompt(text) for text in texts}
        yield from ((text, "") for text in texts if len(prompts[text]) > MAX_TOKENS)
        texts = sorted(
            (text for text in texts if len(prompts[text]) <= MAX_TOKENS), key=lambda text: len(prompts[text])
        )
        for start in tqdm(range(0, len(texts), _BATCH_SIZE), "Generating", leave=False, disable=None):
            batch = texts[start : start + _BATCH_SIZE]
            inputs = tokenizer.pad({"input_ids": [prompts[text] for text in batch]}, return_tensors="pt").to(
                model.device
            )
            limits = [2 * len(prompts[text]) + 10 for text in batch]  # independent of the other texts in the batch
            outputs = model.generate(**inputs, max_new_tokens=max(limits), do_sample=False, num_beams=1)
            prompt_length = 1 if self.config.is_encoder_decoder else inputs.input_ids.shape[1]
            for text, output, limit in zip(batch, outputs, limits, strict=True):
                yield (
                    text,
                    tokenizer.decode(output[prompt_length : prompt_length + limit], skip_special_tokens=True).strip(),
                )

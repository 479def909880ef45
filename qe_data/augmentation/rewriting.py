"""bt and dp: a model rewrites the whole source. A rewriting that loses protected text is not used."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from qe_data.augmentation.method import Method
from qe_data.augmentation.settings import PAPER_BT_MODELS, AugmentOptions
from qe_data.augmentation.spans import Source
from qe_data.llm.client import ChatClient, EndpointConfig, Prompt, RequestFailure
from qe_data.runtime.errors import InputError
lazy from qe_data.runtime.generation import TextGenerator

PROMPT = "Generate a similar paraphrase for this sentence: "


class _Rewriting(Method):
    steps: list[Callable[[Sequence[str]], list[str]]]

    def rewrite(self, sources: Sequence[Source]) -> list[str]:
        texts = [source.text for source in sources]
        for step in self.steps:
            non_empty = [text for text in texts if text.strip()]
            answers = dict(zip(non_empty, step(non_empty), strict=True))
            texts = [answers.get(text, "") for text in texts]
        cleaned = (self.clean_answer(text, source.text) for text, source in zip(texts, sources, strict=True))
        return [
            text if text and source.keeps_protected(text) else source.text
            for text, source in zip(cleaned, sources, strict=True)
        ]

    def clean_answer(self, answer: str, original: str) -> str:
        return answer


class BackTranslation(_Rewriting):
    def __init__(self, options: AugmentOptions) -> None:
        super().__init__(options)
        if len(options.bt_models) != 2 or len(options.bt_prefixes) != 2:
            raise InputError("--bt_models and --bt_prefixes each take two values: there, and back")
        self.english_only = options.bt_models == PAPER_BT_MODELS
        pairs = zip(options.bt_models, options.bt_prefixes, strict=True)
        self.steps = [TextGenerator(model, prefix, options.cache_dir) for model, prefix in pairs]


class DirectParaphrase(_Rewriting):
    def __init__(self, options: AugmentOptions) -> None:
        super().__init__(options)
        if not options.dp_model:
            raise InputError("dp needs --dp_model: a local instruction model or, with --dp_endpoint, a served one")
        if options.dp_endpoint:
            self.steps = [
                Endpoint(options.dp_endpoint, options.dp_model, PROMPT, options.dp_concurrency, options.cache_dir)
            ]
        else:
            self.steps = [TextGenerator(options.dp_model, PROMPT, options.cache_dir)]

    def clean_answer(self, answer: str, original: str) -> str:
        """Return the first line that is not a lead-in, without quotes that the model added."""
        lines = [line.strip() for line in answer.splitlines() if line.strip()]
        text = next((line for line in lines if not line.endswith(":") or len(lines) == 1), "")
        return text[1:-1] if text[:1] == text[-1:] == '"' and not original.startswith('"') else text


log = logging.getLogger(__name__)

_KEY_VARIABLE = "QE_DP_API_KEY"
_REFUSAL = re.compile(
    r"\b(?:I|we) (?:can[’']?t|cannot|won[’']t|am (?:not |un)able to) (?:assist|help|comply|fulfil)", re.I
)


def _validate_paraphrase(source: str, reply: str) -> str:
    if not reply.strip() or (_REFUSAL.search(reply) and not re.search(r"\b(?:I|we)\b", source, re.I)):
        raise ValueError("the reply is empty or a refusal")
    return reply


class Endpoint:
    """Maps texts to a served model's paraphrases."""

    def __init__(self, url: str, model: str, prompt: str, concurrency: int, cache_dir: Path | None) -> None:
        self.config = EndpointConfig(url, model, _KEY_VARIABLE, concurrency, cache_dir=cache_dir)
        self.prompt = Prompt(prompt)

    def __call__(self, texts: Sequence[str]) -> list[str]:
        """Return the reply to each of `texts`, or an empty string where the request failed."""
        client = ChatClient(self.config)  # it holds locks, and `datasets` pickles this object
        replies = client.complete(texts, self.prompt, _validate_paraphrase)
        log.info("%s", client.format_usage())
        return ["" if isinstance(reply, RequestFailure) else reply for reply in replies]

"""The client for OpenAI-compatible chat endpoints, which paraphrasing and the judge share, and the judge's options."""

from dataclasses import dataclass
from pathlib import Path

from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option


@dataclass(frozen=True, kw_only=True)
class JudgeOptions:
    """The LLM judge."""

    judge: str | None = option(
        None, "Also ask an LLM: the base URL of an OpenAI-compatible endpoint. Your text is sent to it."
    )
    judge_model: str | None = option(None, "The endpoint's name for the model. Its key is read from QE_JUDGE_API_KEY.")
    judge_share: float = option(
        1.0, "The share of the job to judge: accepted and doubtful rows first.", least=0, most=1
    )
    judge_neighbours: int = option(1, "Segments on each side that the judge gets as context.", least=0)
    judge_matches: int = option(3, "Memory matches that the judge gets, and may quote.", least=0, most=10)
    judge_max_tokens: int | None = option(None, "The longest reply, in tokens. Unset, the server decides.", least=1)
    judge_cache: Path | None = option(None, "A directory that keeps prompts and replies, so that a rerun resumes.")
    judge_concurrency: int = option(4, "Simultaneous requests to the judge.", least=1)
    judge_timeout: float = option(120.0, "Seconds to wait for each attempt at a request.", least=0.01)

    def __post_init__(self) -> None:
        if bool(self.judge) != bool(self.judge_model):
            raise InputError("give --judge URL and --judge_model NAME together")

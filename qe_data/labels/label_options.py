"""The options of `qe label`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option


@dataclass(frozen=True)
class LabelOptions:
    """Labels."""

    tokenize: Literal["words", "none"] = option("words", "words suits raw text in any script; none, tokenised text.")
    mt: list[str] = option(
        [], "The MT: an earlier version of the job, a table, or your engine's lines for --export_sources.", reads=True
    )
    assume_confirmed: bool = option(False, "Take segments for confirmed where a job records no state.")
    origin: Literal["post-edits", "references"] | None = option(None, "What ref is. Unset, the input tells.")
    engine: str | None = option(None, "The name of the MT engine, for the model's card.")
    min_tokens: int = option(0, "Leave out pairs with a shorter side. Tezcan takes 3.", least=0)
    max_tokens: int | None = option(None, "Leave out pairs with a longer side. Tezcan takes 85.", least=1)
    dev_size: int = option(
        0, "Split off this many rows; OUT.tsv is then OUT.train.tsv, OUT.dev.tsv and so on.", least=0
    )
    test_size: int = option(0, "And this many for a test set. No two splits share a source.", least=0)
    seed: int = option(42, "Seeds the sample, the splits and any training.", least=0)


@dataclass(frozen=True)
class TranslateOptions:
    """For a memory with no MT."""

    translator: str | None = option(
        None, "A Hugging Face seq2seq model that translates a sample of the memory.", reads=True
    )
    prefix: str = option("", "The text that it expects before each source, such as 'translate English to French: '.")
    sample: int = option(10_000, "How many distinct sources to translate; 0 is all.", least=0)
    jackknife: int | None = option(None, "Translate each of k folds with a model trained on the others.", least=2)
    single_split: bool = option(False, "Train once, on 75% of the memory, and translate from the rest.")
    from_scratch: bool = option(False, "Train from the translator's config, not from its weights.")
    translator_training: dict[str, Any] = option({}, "TrainingArguments for those trainings, as a JSON mapping.")
    export_sources: bool = option(False, "Write the sample's sources to OUT, one a line, for your own engine.")

    def __post_init__(self) -> None:
        training_mode_count = bool(self.jackknife) + self.single_split
        if training_mode_count > 1:
            raise InputError("give --jackknife or --single_split, not both")
        if (training_mode_count or self.from_scratch) and not (self.translator and training_mode_count):
            raise InputError("training a translation model takes --translator, and --jackknife or --single_split")

    @property
    def engine(self) -> str | None:
        suffix = (
            f", jackknifed in {self.jackknife} folds" if self.jackknife else ", on a 75/25 split" * self.single_split
        )
        return self.translator and Path(self.translator).name + suffix

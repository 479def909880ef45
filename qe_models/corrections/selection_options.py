"""The options of `qe select`. They are apart from the selection, so that `--help` imports nothing heavy."""

from dataclasses import dataclass, replace
from typing import Literal

from qe_data.checks.check_options import CheckOptions
from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option
from qe_models.pipeline.score_options import ScoreOptions
lazy from qe_models.artifacts.locating import locate_model


@dataclass(frozen=True, kw_only=True)
class SelectOptions(CheckOptions):
    """The checks and models that rank the translations."""

    encoder: str | None = option(
        "auto",
        "The meaning model: base, small, or any that `qe score` loads. auto is the one that --model was trained with, "
        "or else base. With none, most segments are ties.",
    )
    model: str | None = option(
        None, "A model that `qe score` loads. Its score decides where errors are equally likely."
    )
    revision: str | None = option(None, "Its revision on the Hub.")
    tm: list[str] = option([], "A translation memory, as a file or an index directory. May be repeated.", reads=True)
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = option("auto", "The precision of --model.")
    allow_unfamiliar: bool = option(False, "Use --model even if the memory cannot judge most of the job.")
    higher_is_better: bool | None = option(None, "The direction of the scores, for a model that does not say.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.judge_share < 1:
            raise InputError("--judge_share would favour the translations that are not judged; leave it out")

    def build_check_options(self) -> CheckOptions:
        """Return the options for the checks; with `model`, they are `ScoreOptions`."""
        encoder = None if str(self.encoder).lower() in ("none", "off", "false") else self.encoder
        if encoder == "auto":
            has_encoder = self.model and locate_model(self.model, self.revision).metadata.encoder
            encoder = None if has_encoder else "base"
        options = replace(self, encoder=encoder)
        return ScoreOptions(**vars(options)) if self.model else options

"""The options of scoring. `qe score` and `qe serve` share them."""

from dataclasses import dataclass
from typing import Literal

from qe_data.checks.check_options import CheckOptions
from qe_data.runtime.options import option

NO_MAJOR_ERROR = "no_major_error"


@dataclass(frozen=True)
class ScoreOptions(CheckOptions):
    """The model, and the checks."""

    model: str = option(
        None, "starter, or a model directory or Hub id: ours, COMET's or TransQuest's.", positional=True, required=True
    )
    revision: str | None = option(None, "Its revision on the Hub.")
    tm: list[str] = option(
        [], "A memory to use in place of the model's own. Of several, the first ranks highest.", reads=True
    )
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = option(
        "auto", "auto is int8 if supported and accurate enough; otherwise bf16, fp16 or fp32."
    )
    k: int | None = option(None, "Also list the best k matches, as fm_all.", short="-k", least=1, most=1000)
    accept: float | Literal["no_major_error"] | None = option(
        None, "The worst true label that may skip review, or no_major_error, given rows labelled bad. Adds qe_accept."
    )
    risk: float = option(0.2, "The share of accepted segments that may be worse than that.", least=0.001, most=0.999)
    calibration: list[str] = option(
        [],
        "Labelled rows that the model never saw, in place of the stored ones. They give starter its scale.",
        reads=True,
    )
    allow_unfamiliar: bool = option(
        False, "Score a job even if the memory cannot judge most of it. Such rows are flagged."
    )
    higher_is_better: bool | None = option(None, "The direction of the scores, for a model that does not say.")

"""Learning from delivered work: the memory, the labels, the trees and the calibration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions


@dataclass(frozen=True)
class UpdateOptions(OverwriteOptions):
    """The model, and the work to learn from."""

    model_and_jobs: list[str] = option(
        [],
        "A model folder, a Hub id or starter; and then the delivered jobs, as files or folders.",
        positional=True,
        required=True,
    )
    output_dir: Path = option(None, "The folder for the updated model. It may be MODEL itself.", required=True)
    mt: list[str] = option(
        [], "The same jobs as the engine or `qe score` left them, or a table of their MT. May be repeated.", reads=True
    )
    tm: list[str] = option([], "A memory to add, ranking below the model's own. May be repeated.", reads=True)
    remove_doc: list[str] = option([], "Remove this document's entries and labelled rows. May be repeated.")
    revision: str | None = option(None, "The model's revision on the Hub.")
    encoder: str | None = option(
        None, "Refit the trees with this meaning model's outputs: base, small, or your own. Unset, the model's."
    )
    refit: bool = option(False, "Refit the trees now, even if the new rows are too few to change them.", switch=True)
    assume_confirmed: bool = option(False, "Take segments for confirmed where a job records no state.")
    tokenize: Literal["words", "none"] = option("words", "words suits raw text in any script; none, tokenised text.")
    allow_unfamiliar: bool = option(False, "Go on even if the jobs seem to be in other languages than the memory.")

    def __post_init__(self) -> None:
        if not (self.files or self.remove_doc or self.tm or self.encoder or self.refit):
            raise InputError("there is nothing to learn from; give delivered jobs after the model")

    @property
    def model(self) -> str:
        return self.model_and_jobs[0]

    @property
    def files(self) -> list[str]:
        return self.model_and_jobs[1:]

"""What a model keeps of its editors' work: counts for the trees, and habits for findings. Both reveal users' text."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from qe_data.checks.habits import Habit, Habits, mine_habits
from qe_data.evidence.edits import Edits, SumTable, get_target_languages
from qe_data.io.columns import Batch
from qe_data.storage.checksums import DamagedFileError
from qe_data.text.words import split_words
from qe_models.artifacts.metadata import EDIT_COUNTS, EDITS, HABITS, REMEDY


def _write_habits(habits: list[Habit], directory: Path) -> None:
    (directory / HABITS).write_text(json.dumps(habits, ensure_ascii=False), encoding="utf-8")


def _read_habits(directory: Path) -> list[Habit]:
    try:
        return [Habit(*values) for values in json.loads((directory / HABITS).read_text(encoding="utf-8"))]
    except (TypeError, ValueError) as error:
        raise DamagedFileError(directory / HABITS, error, REMEDY) from error


def save_edits(rows: Batch, has_several_languages: bool, directory: Path) -> None:
    """Store the edits of `rows`, which have `src`, `mt` and its post-edit `ref`, in the model `directory`."""
    edits, languages = Edits.from_rows(rows, has_several_languages), get_target_languages(rows, has_several_languages)
    (directory / EDITS).mkdir(exist_ok=True)
    _write_habits(mine_habits(zip(languages, rows["src"], rows["mt"], rows["ref"], strict=True)), directory)
    np.savez(
        directory / EDIT_COUNTS,
        phrase_keys=edits.phrases.keys,
        phrase_sums=edits.phrases.sums,
        source_keys=edits.source_words.keys,
        source_sums=edits.source_words.sums,
        usual_rate=edits.usual_rate,
        has_several_languages=has_several_languages,
    )


def copy_edits(source_directory: Path, target_directory: Path, removed_translations: Iterable[str] = ()) -> None:
    """Copy a model's edits, without the habits that quote `removed_translations`. The counts are keyed by hash."""
    (target_directory / EDITS).mkdir()
    shutil.copyfile(source_directory / EDIT_COUNTS, target_directory / EDIT_COUNTS)
    if (source_directory / HABITS).is_file():
        removed_text = "\n".join(f" {' '.join(split_words(text))} " for text in removed_translations)
        habits = _read_habits(source_directory)
        _write_habits(
            [habit for habit in habits if f" {' '.join(split_words(habit.new))} " not in removed_text], target_directory
        )


def has_stored_edits(directory: Path) -> bool:
    """Return whether the model in `directory` has stored edits."""
    return (directory / EDIT_COUNTS).is_file()


def load_edits(directory: Path) -> Edits | None:
    """Return the edit counts of the model in `directory`, if it has any."""
    if not has_stored_edits(directory):
        return None
    try:
        with np.load(directory / EDIT_COUNTS) as stored:
            phrases, sources = (
                SumTable(stored[f"{name}_keys"], stored[f"{name}_sums"]) for name in ("phrase", "source")
            )
            return Edits(phrases, sources, float(stored["usual_rate"]), bool(stored["has_several_languages"]))
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise DamagedFileError(directory / EDIT_COUNTS, error, REMEDY) from error


def load_habits(directory: Path) -> Habits | None:
    """Return the editors' habits stored in the model `directory`, if it has any."""
    return Habits(_read_habits(directory)) if (directory / HABITS).is_file() else None

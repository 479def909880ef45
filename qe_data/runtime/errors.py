"""Errors that a command prints as one line, and imports whose failure is such an error."""

import difflib
import importlib.util
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from types import ModuleType


class InputError(ValueError):
    """An invalid input or option. The message is one line with the location, the problem and the remedy."""


class TrainingFailed(InputError):
    """Training finished or stopped without a usable model."""


def build_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among `choices`. It suggests the nearest one, or lists them all."""
    choices = list(choices)
    nearest = difflib.get_close_matches(name, choices, n=1)
    if nearest:
        return InputError(f"unknown {kind} '{name}': did you mean '{nearest[0]}'?")
    remedy = f"choose from {', '.join(choices)}" if len(choices) <= 20 else "see --help"
    return InputError(f"unknown {kind} '{name}': {remedy}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, which is installed with the package's `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed: run `pip install '.[{extra}]'` in Precedent's source directory"
        ) from error


def _refuse_code_from(directory: Path, module: str) -> None:
    """Raise `InputError` if `module` or a parent package is inside `directory`, before any of them is executed."""
    for name in accumulate(module.split("."), "{}.{}".format):
        spec = importlib.util.find_spec(name)
        if spec and spec.has_location and Path(str(spec.origin)).resolve().is_relative_to(directory.resolve()):
            raise InputError(
                f"{directory} names code in its own folder, which is never run; install {module} apart from it"
            )


def import_subclass(path: str, base: type, stored_in: Path | None = None) -> type:
    """Import the subclass of `base` that `path` names as `package.module:Class`.

    If `path` was read from the model or index directory `stored_in`, code inside that directory is refused.
    """
    module, _, name = path.partition(":")
    try:
        if stored_in:
            _refuse_code_from(stored_in, module)
        imported = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot import {path} ({error}): install it, or put its directory on PYTHONPATH") from error
    if not (isinstance(imported, type) and issubclass(imported, base)):
        raise InputError(f"{path} must be a subclass of {base.__module__}.{base.__name__}")
    return imported

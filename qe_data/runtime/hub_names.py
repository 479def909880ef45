"""Distinguishing a Hub id from a local path. A mistyped path may name a client, so it must never be sent to the Hub."""

import difflib
import re
from pathlib import Path

from qe_data.runtime.errors import InputError

_HUB_ID = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?")
_FILE_NAME = re.compile(
    r".*\.(?:[ct]sv|txt|jsonl?|parquet|xlsx|tmx|\w*xli?f+|po|zip|gz|ckpt|bin|pt|safetensors|ya?ml)", re.I
)
# The publishers that the recipes and the docs name. A local directory with a similar name does not block them.
_PUBLISHERS = ("FacebookAI", "facebook", "google", "google-t5", "sentence-transformers", "TransQuest", "Unbabel")


def is_probably_local_path(name: str) -> bool:
    """Return whether `name`, which does not exist locally, is probably a mistyped path and not a Hub id.

    That is so if it is not a valid id, has a file extension, or starts like a directory in the working directory.
    """
    owner, _, rest = name.partition("/")
    if rest and owner in _PUBLISHERS:
        return False
    if not _HUB_ID.fullmatch(re.split(r"(?<=\w\w)[:@]", name)[0]) or _FILE_NAME.fullmatch(name):
        return True
    directories = [path.name.lower() for path in Path().iterdir() if path.is_dir()]
    return bool(difflib.get_close_matches(owner.lower(), directories, cutoff=0.8))


def check_model_name(name: str | Path) -> None:
    """Raise `InputError` unless `name` is a directory, or an id that is safe to send to the Hub."""
    if Path(name).is_file():
        raise InputError(f"{name} is a file; give a model's folder, or its Hub id")
    if not Path(name).is_dir() and is_probably_local_path(str(name)):
        raise InputError(
            f"{name}: no such model folder; check the path. It looks like a local one, so the Hub was not asked"
        )

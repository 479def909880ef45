"""Uploading a list of named files to the Hub, and nothing else."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token

from qe_data.runtime.errors import InputError

log = logging.getLogger(__name__)


@contextmanager
def _convert_hub_errors(repo_id: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the client raises its own errors, its HTTP library's, and built-in ones
        reason = " ".join(str(error).split())[:300]
        raise InputError(
            f"the Hub did not take {repo_id} ({reason}); check the id, the network and your token's write access"
        ) from error


def open_repository(repo_id: str | None, repo_type: str, private: bool) -> str:
    """Create `repo_id` if needed, and return its full id. Raise `InputError` if it is public despite `private`."""
    if not repo_id:
        raise InputError("--push_to_hub needs --hub_model_id, as owner/name")
    if not get_token():
        raise InputError("no Hub token: run `hf auth login`, or set HF_TOKEN to a token with write access")
    with _convert_hub_errors(repo_id):
        api = HfApi()
        repo_id = api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True).repo_id
        is_private = api.repo_info(repo_id, repo_type=repo_type).private
    if private and not is_private:
        raise InputError(f"{repo_id} exists and is public; name another, or ask for a public push")
    if is_private and not private:
        log.info("%s exists and stays private, as its history may hold what you would not publish.", repo_id)
    return repo_id


def upload_files(repo_id: str, repo_type: str, files: Mapping[str, Path | bytes], replaces: Sequence[str]) -> str:
    """Upload `files` in one commit, delete other files that match a pattern in `replaces`, and return the revision."""
    with _convert_hub_errors(repo_id):
        api = HfApi()
        existing = [name for name in api.list_repo_files(repo_id, repo_type=repo_type) if name not in files]
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationDelete(name) for name in existing if any(fnmatch(name, pattern) for pattern in replaces)),
            *(CommitOperationAdd(name, content) for name, content in files.items()),
        ]
        return api.create_commit(repo_id, operations, repo_type=repo_type, commit_message="Upload with Precedent").oid

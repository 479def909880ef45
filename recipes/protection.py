"""The checks that a command runs before any work: no output replaces an input, or somebody's work.

Options declare their inputs and outputs with the field metadata `reads` and `writes`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from qe_data.io.rows import list_input_files
from qe_data.storage.outputs import check_writable
from qe_data.storage.overwrite import OverwriteOptions, check_outputs_are_not_inputs, check_replaceable
lazy from qe_data.io.writing import ScoredOutput


def iter_option_values(groups: Iterable[Any], role: str) -> Iterator[Any]:
    """Yield the paths that the option dataclasses `groups` declare with `role`, which is `reads` or `writes`."""
    for group in groups:
        for field in fields(group):
            if field.metadata.get(role) and (value := getattr(group, field.name)):
                yield from value if isinstance(value, list) else [value]


def _check_inputs_are_kept(groups: list[Any], outputs: list[Path], also_read: Iterable[Path]) -> None:
    for path in outputs:
        check_writable(path)
    if any(path.is_file() for path in outputs):
        inputs = (path for name in iter_option_values(groups, "reads") for path in list_input_files(name))
        check_outputs_are_not_inputs(outputs, [*also_read, *inputs])


def _check_work_is_kept(groups: list[Any], outputs: Iterable[Path]) -> None:
    if not any(isinstance(group, OverwriteOptions) and group.overwrite for group in groups):
        for path in outputs:
            check_replaceable(path, is_plain_result=True)


def protect_inputs(groups: Iterable[Any], replaced: Iterable[Path] = (), also_read: Iterable[Path] = ()) -> None:
    """Raise `InputError` if an output is an input, is read-only, or is a tracked file that somebody has changed.

    Args:
        groups: The command's option dataclasses.
        replaced: Files that the command replaces beside the outputs in `groups`.
        also_read: Files that it reads beside the inputs in `groups`.
    """
    groups = list(groups)
    outputs = [*iter_option_values(groups, "writes"), *replaced]
    _check_inputs_are_kept(groups, outputs, also_read)
    _check_work_is_kept(groups, outputs)


def protect_job(job: Any, output: ScoredOutput | None, groups: Iterable[Any], also_read: Iterable[Path] = ()) -> None:
    """Run the checks of `protect_inputs` for a job that is handed back. A CAT file may be annotated in place."""
    groups = [replace(job, files=[]) if output and output.is_lossless_copy else job, *groups]
    outputs = list(iter_option_values(groups, "writes"))
    _check_inputs_are_kept(groups, [*outputs, *(output.replaced_paths if output else ())], also_read)
    _check_work_is_kept(groups, [path for path in outputs if not (output and path == output.path)])
    if output:
        output.check_replaceable()

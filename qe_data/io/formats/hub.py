"""Datasets on the Hugging Face Hub, named `owner/name[:config][:split][@revision]`."""

import re
from collections.abc import Iterator
from itertools import chain

lazy import datasets

from qe_data.io.columns import ReadOptions, Row
from qe_data.runtime.errors import InputError

NAME = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<config>[\w.-]+)(?=:))?(?::(?P<split>\w+))?(?:@(?P<revision>.+))?"
)


def read(name: str, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    parts = NAME.fullmatch(name)
    assert parts
    try:
        # Streamed, so that no copy of the text stays in a global cache.
        splits = datasets.load_dataset(parts["repo"], parts["config"], revision=parts["revision"], streaming=True)
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        if "script" in reason:
            raise InputError(f"{name} is built by a script, which is never run; export it to Parquet first") from error
        raise InputError(f"{name}: no such file, and it did not load as a Hub dataset ({reason})") from error
    split = parts["split"] or (next(iter(splits)) if len(splits) == 1 else None)
    if split not in splits:
        raise InputError(f"{name}: name a split, as in {parts['repo']}:SPLIT, from {', '.join(map(str, splits))}")
    batches = splits[split].with_format("arrow").iter(10_000)
    yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)

"""A cache of models' responses, keyed by content. Each is committed on arrival, so an interrupted job resumes."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import xxhash

from qe_data.runtime.errors import InputError


class ResponseCache:
    """The responses for one combination of model and settings, by request text."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("CREATE TABLE IF NOT EXISTS answers (text TEXT PRIMARY KEY, answer TEXT)")

    def get_responses(self, texts: Iterable[str]) -> dict[str, str]:
        """Return the cached response to each of `texts` that has one."""
        query = "SELECT text, answer FROM answers WHERE text = ?"
        return dict(entry for text in texts for entry in self._connection.execute(query, (text,)))

    def add_response(self, text: str, response: str) -> None:
        self._connection.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", (text, response))


@contextmanager
def open_response_cache(directory: Path | None, settings: Any) -> Iterator[ResponseCache]:
    """Open the cache for the JSON value `settings` in `directory`. Without a directory, nothing is written to disk."""
    path: Path | str = ":memory:"
    if directory:
        directory.mkdir(parents=True, exist_ok=True)
        digest = xxhash.xxh3_64_hexdigest(json.dumps(settings, sort_keys=True, default=str).encode())
        path = directory / f"answers-{digest}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            yield ResponseCache(connection)
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot use the response cache ({error}); delete it, or name another") from error


def get_or_generate_responses(
    texts: Sequence[str],
    generate: Callable[[list[str]], Iterable[tuple[str, str]]],
    directory: Path | None,
    settings: Any,
) -> list[str]:
    """Return the response to each of `texts`. `generate` yields (text, response) for those that are not cached."""
    with open_response_cache(directory, settings) as cache:
        responses = cache.get_responses(texts)
        if missing := [text for text in dict.fromkeys(texts) if text not in responses]:
            for text, response in generate(missing):
                cache.add_response(text, response)
                responses[text] = response
    return [responses[text] for text in texts]

"""Retrievers turn sources into vectors whose inner product ranks matches. A new one is a module and a line here."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from qe_data.runtime.errors import import_subclass
from qe_data.text.hashed_words import Segments

DEFAULT = "tfidf"
RETRIEVERS = {
    "tfidf": "qe_data.memory.retrievers.tfidf:TfidfRetriever",
    "sent2vec": "qe_data.memory.retrievers.sent2vec:Sent2VecRetriever",
}
_FALLBACK_RETRIEVER = "qe_data.memory.retrievers.sentence_transformer:SentenceTransformerRetriever"


class Retriever:
    """Subclass this and name it as `package.module:Class`. Only `embed` is required."""

    #: Whether FAISS only proposes candidates, to be ranked by edit similarity. Otherwise the score is the cosine.
    reranks: ClassVar[bool] = False

    #: Whether its name is known to be a public Hub id, and so may be published with a model.
    is_from_hub = False

    def __init__(self, name: str) -> None:
        self.name = name

    def fit(self, sources: Segments) -> None:
        """Learn from the memory's sources, before any is embedded."""

    def extend(self, sources: Segments, size: int) -> None:
        """Add `sources`, which bring the memory to `size` entries. Earlier sources must keep their vectors."""

    def embed(self, sources: Segments) -> np.ndarray:
        """Return one float32 vector per source; it need not be normalised."""
        raise NotImplementedError

    def save(self, directory: Path) -> None:
        """Write what `load` needs into `directory`, which exists."""

    def load(self, directory: Path) -> None:
        """Restore the state that `save` wrote into `directory`."""


def is_import_path(name: str) -> bool:
    return ":" in name and "/" not in name and "\\" not in name


def create(name: str, stored_in: Path | None = None) -> Retriever:
    """Return the retriever `name`: a shipped one, a class's import path, or a sentence-transformers model."""
    import_path = RETRIEVERS.get(name, name if is_import_path(name) else _FALLBACK_RETRIEVER)
    return import_subclass(import_path, Retriever, stored_in)(name)

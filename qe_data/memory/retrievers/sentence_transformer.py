"""Any sentence-transformers model as a retriever."""

from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

from qe_data.memory.retrievers import RETRIEVERS, Retriever
from qe_data.runtime.errors import InputError
from qe_data.runtime.hardware import PRETRAINED_KWARGS, choose_device
from qe_data.runtime.hub_names import check_model_name
from qe_data.text.hashed_words import Segments

_FROM_HUB = "from-hub"


class SentenceTransformerRetriever(Retriever):
    def fit(self, sources: Segments) -> None:
        if hasattr(self, "model"):  # it came with an index, and the original may be gone
            return
        check_model_name(self.name)
        self.is_from_hub = not Path(self.name).exists()
        try:
            self.model = SentenceTransformer(
                self.name, device=str(choose_device()), model_kwargs=dict(PRETRAINED_KWARGS)
            )
        except OSError as error:
            raise InputError(
                f"retriever '{self.name}' is none of {', '.join(RETRIEVERS)}, and did not load as a "
                f"sentence-transformers model: {str(error).splitlines()[0]}"
            ) from error

    def embed(self, sources: Segments) -> np.ndarray:
        return np.asarray(self.model.encode(list(sources.texts), batch_size=64, show_progress_bar=False))

    def save(self, directory: Path) -> None:
        self.model.save(str(directory), create_model_card=False)
        if self.is_from_hub:
            (directory / _FROM_HUB).touch()

    def load(self, directory: Path) -> None:
        self.is_from_hub = (directory / _FROM_HUB).exists()
        self.model = SentenceTransformer(
            str(directory), device=str(choose_device()), model_kwargs=dict(PRETRAINED_KWARGS), local_files_only=True
        )

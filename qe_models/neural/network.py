"""Loading the neural network and its tokenizer."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import AutoTokenizer

from qe_data.runtime.errors import InputError, import_subclass
from qe_data.runtime.hardware import PRETRAINED_KWARGS
from qe_data.storage.outputs import write_directory_atomically
from qe_models.artifacts import locating
from qe_models.artifacts.metadata import ADAPTER_WEIGHTS, METADATA, OWN_FILES, ModelMetadata
from qe_models.neural import adapter, peers
from qe_models.neural.encoding import Encode
from qe_models.neural.registration import XLMRobertaForQE


def get_network_class(import_path: str | None, stored_in: Path | None = None) -> Any:
    return import_subclass(import_path, XLMRobertaForQE, stored_in) if import_path else XLMRobertaForQE


def load_tokenizer(name: str | Path, revision: str | None = None) -> Any:
    return AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)


def load_network(model: locating.TrainedModel) -> tuple[XLMRobertaForQE, Any]:
    """Return the network and tokenizer of `model`. Missing weights would give random scores, so they are an error."""
    directory = model.directory
    if model.maker != "precedent":
        network, tokenizer = (peers.load_comet if model.maker == "comet" else peers.load_transquest)(directory)
        return network, load_tokenizer(tokenizer)
    if (directory / ADAPTER_WEIGHTS).is_file():
        network, backbone = adapter.load_adapter(directory)
        return network, load_tokenizer(backbone)
    try:
        network, report = get_network_class(model.metadata.model_class, directory).from_pretrained(
            directory, output_loading_info=True, use_safetensors=True, **PRETRAINED_KWARGS
        )
    except SafetensorError as error:
        raise InputError(f"{directory}: model.safetensors is damaged ({error}); restore it or train again") from error
    if report["missing_keys"]:
        raise InputError(
            f"{directory}: model.safetensors lacks {min(report['missing_keys'])}; restore it or train again"
        )
    return network, load_tokenizer(directory)


def export_model(name: str | Path, output_directory: str | Path) -> None:
    """Write the model `name` with all its weights and its tokenizer, so that transformers loads it by itself."""
    model = locating.locate_model(name)
    if not (model.directory / ADAPTER_WEIGHTS).is_file():
        raise InputError(f"{name} is not stored as an adapter, so it needs no export; give base or small")
    network, tokenizer = load_network(model)
    with write_directory_atomically(Path(output_directory), METADATA, OWN_FILES) as directory:
        network.save_pretrained(directory)
        tokenizer.save_pretrained(directory)
        model.metadata.write(directory)


def create_encode_step(network: XLMRobertaForQE, tokenizer: Any, metadata: ModelMetadata) -> Encode:
    config = network.config
    by_word = bool(metadata.evidence or config.word_loss or config.error_loss)
    return Encode(tokenizer, metadata.layout, metadata.max_length, config.separate, by_word, config.token_evidence_size)


def get_max_length(network: XLMRobertaForQE) -> int:
    return network.encoder.config.max_position_embeddings - network.first_position

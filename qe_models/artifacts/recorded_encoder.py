"""The encoder whose outputs a model's trees read: recording it in the metadata, and finding it again."""

from dataclasses import replace
from pathlib import Path

import xxhash

from qe_data.runtime.errors import InputError
from qe_data.storage.checksums import hash_files
from qe_models.artifacts.locating import COMET_WEIGHTS, SHIPPED_MODELS, TrainedModel, locate_model
from qe_models.artifacts.metadata import ADAPTER_WEIGHTS, UNPUBLISHED, WEIGHTS, ModelMetadata

_WEIGHT_FILES = (ADAPTER_WEIGHTS, WEIGHTS, "pytorch_model.bin", COMET_WEIGHTS)


def locate_encoder(name: str) -> TrainedModel:
    """Return the model that `--encoder name` loads."""
    return locate_model(SHIPPED_MODELS.get(name, name))


def _compute_checksum(encoder: TrainedModel) -> str:
    """Return a hash of all that decides the outputs and the flags of `encoder`."""
    weights = next((path for name in _WEIGHT_FILES if (path := encoder.directory / name).is_file()), None)
    settings = [*encoder.metadata.error_calibration, encoder.metadata.error_threshold]
    return xxhash.xxh3_64_hexdigest(repr([weights and hash_files(weights), settings]).encode())


def record_encoder(metadata: ModelMetadata, name: str) -> ModelMetadata:
    """Return `metadata` with `name` as its encoder. A local directory is recorded by its absolute path."""
    encoder = locate_encoder(name)
    if encoder.metadata.needs_memory:
        raise InputError(
            f"--encoder {name} reads the memory, where it would find each training row's own translation; "
            "give base, small, or a model that was trained without --tm"
        )
    name = str(Path(name).resolve()) if name not in SHIPPED_MODELS and Path(name).exists() else name
    return replace(metadata, encoder=name, encoder_checksum=_compute_checksum(encoder))


def resolve_encoder(metadata: ModelMetadata, requested_name: str | None) -> str:
    """Return the name of the encoder of `metadata`. `requested_name` may name a copy of it, but no other model."""
    name = requested_name or str(metadata.encoder)
    if name == UNPUBLISHED or (not requested_name and Path(name).is_absolute() and not Path(name).exists()):
        raise InputError(f"the model's encoder ({name}) is not on this machine; name a copy of it with --encoder")
    if _compute_checksum(locate_encoder(name)) == metadata.encoder_checksum:
        return name
    remedy = f"refit its trees with `qe update MODEL --encoder {name} --output_dir MODEL`"
    if name == metadata.encoder:
        raise InputError(f"the encoder {name} has changed since the model was trained with it; {remedy}")
    raise InputError(
        f"the model was trained with --encoder {metadata.encoder}, not {name}; leave --encoder out, or {remedy}"
    )

"""Publishing a model, with its card."""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData

from qe_data.hub import uploading
from qe_data.hub.dataset_cards import TAGS, count_known_methods, format_values, list_languages
from qe_data.memory.memory import DESCRIPTION_FILE, list_index_files, verify_index_in_full
from qe_data.memory.retrievers import RETRIEVERS, is_import_path
from qe_data.runtime.errors import InputError
from qe_models.artifacts.layouts import LAYOUTS
from qe_models.artifacts.locating import SHIPPED_MODELS
from qe_models.artifacts.metadata import (
    EDIT_COUNTS,
    EDITS,
    HABITS,
    MEMORY,
    METADATA,
    MODEL_FILES,
    SHARED_SCORES,
    UNPUBLISHED,
    ModelMetadata,
    list_checksummed_files,
)
from qe_models.artifacts.verification import verify_model_files
from qe_models.evaluation.metrics import METRIC_NAMES
from qe_models.evaluation.tables import format_metrics_table

log = logging.getLogger(__name__)

# Paths and addresses reveal clients and machines.
_PRIVATE_KEYS = re.compile(
    r"train|dev|test|test_labels|tm|terms|wordnet|ppdb|glove|misspellings|\w*(_dir|_endpoint|_column)"
)
_MODEL_KEYS = ("model_name_or_path", "encoder", "retriever", "fill_model", "bt_models", "dp_model", "run_name")


def _redact_metadata(metadata: ModelMetadata) -> ModelMetadata:
    """Return `metadata` without paths, and without values from a user's own `method` column."""
    public = {*metadata.training.get("hub_ids", ()), *RETRIEVERS, *SHIPPED_MODELS, None}

    def redact(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [redact(key, item) for item in value]
        if isinstance(value, dict):
            return {name: redact(name, item) for name, item in value.items()}
        if key in _MODEL_KEYS:
            return value if value in public or is_import_path(value) else UNPUBLISHED
        return UNPUBLISHED if isinstance(value, str) and re.search(r"[/\\]", value) and value not in public else value

    recipe = {key: value for key, value in metadata.signature["recipe"].items() if not _PRIVATE_KEYS.fullmatch(key)}
    training = redact("", metadata.training) | {"augmentation": count_known_methods(metadata.training["augmentation"])}
    signature = metadata.signature | {"recipe": redact("", recipe)}
    retriever, encoder = redact("retriever", metadata.retriever), redact("encoder", metadata.encoder)
    return replace(metadata, retriever=retriever, encoder=encoder, signature=signature, training=training)


def _format_usage(repo_id: str, metadata: ModelMetadata, has_memory: bool) -> str:
    needs_user_memory = metadata.needs_memory and not has_memory
    memory = ', tm="memory.tmx"' if needs_user_memory else ""
    lp = f', lp="{metadata.language_pairs[0]}"' if len(metadata.language_pairs) > 1 else ""
    warning = "This model needs a translation memory, and comes without one: give yours." * needs_user_memory
    usage = f"""{warning}

```python
from qe_models import Estimator

estimator = Estimator.from_pretrained("{repo_id}"{memory})
print(estimator.score(["A source segment."], ["Its machine translation."]{lp}))
```
"""
    if metadata.needs_memory or metadata.model_class:
        return usage
    texts = {"src": '"A source segment."', "mt": '"Its machine translation."'}
    pair = ", ".join(texts[side] for side in LAYOUTS[metadata.layout])
    return f"""{usage}
With transformers alone, which gives the network's raw score and no flags:

```python
from transformers import AutoModel, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("{repo_id}", trust_remote_code=True)
model = AutoModel.from_pretrained("{repo_id}", trust_remote_code=True)
print(model(**tokenizer({pair}, return_tensors="pt")).logits.tolist())
```
"""


def build_model_card(repo_id: str, metadata: ModelMetadata, has_memory: bool) -> str:
    encoder, matches = metadata.training.get("encoder"), metadata.training.get("matches")
    header = ModelCardData(
        language=list_languages(metadata.language_pairs),
        library_name="precedent" if metadata.needs_memory else "transformers",
        pipeline_tag="translation",
        base_model=None if encoder == UNPUBLISHED else encoder,
        metrics=list(METRIC_NAMES),
        tags=TAGS,
    )
    facts = {
        "Scores": format_values([metadata.label], ""),
        "Labels come from": format_values(metadata.label_origin or [metadata.label.origin], ""),
        "Language pairs": format_values(metadata.language_pairs, "not recorded"),
        "Model": format_values(
            [
                metadata.architecture,
                metadata.layout,
                *["with memory evidence"] * metadata.evidence,
                *[f"with --encoder {metadata.encoder}"] * bool(metadata.encoder),
                *filter(None, [encoder]),
            ],
            "",
        ),
        "Training rows": f"{metadata.training['rows']:,}",
        "Augmentation": format_values(
            (f"{count:,} {name}" for name, count in metadata.training["augmentation"].items()), "none"
        ),
        "Matches in training": f"mean score {matches['mean']:.2f}, {matches['share_from_0.7']:.0%} from 0.7"
        if matches
        else "none",
    }
    return f"""---
{header.to_yaml()}
---

# {repo_id}

Predicts the quality of a machine translation without a reference. Trained with Precedent.

{chr(10).join(f"- **{name}:** {value}" for name, value in facts.items())}

## Use

{_format_usage(repo_id, metadata, has_memory).strip()}

## Results

{format_metrics_table("split", metadata.metrics)}

No row was shown a memory entry with its own source. `{METADATA}` holds the recipe, seed, data hashes and versions.

## Limits

The figures hold for the domain, language pairs and MT engine of the training data. Another memory changes them, and
needs a new calibration for `--accept`. A good score does not rule out a critical error.
"""


def push(directory: Path, repo_id: str | None, private: bool = True, include_memory: bool = False) -> str:
    """Upload the named files of the model in `directory` to `repo_id`, and return the revision."""
    if not (directory / METADATA).is_file():
        raise InputError(f"{directory} is not a model folder; give one that `qe train` wrote")
    if include_memory and not (directory / MEMORY).is_dir():
        raise InputError(f"{directory} holds no memory to include; push it without")
    metadata = _redact_metadata(ModelMetadata.read(directory))
    verify_model_files(directory)
    if include_memory:
        verify_index_in_full(directory / MEMORY)
    repo_id = uploading.open_repository(repo_id, "model", private)
    paths = [directory / name for name in (*MODEL_FILES, *SHARED_SCORES)]
    if include_memory:
        paths += [*list_index_files(directory / MEMORY), directory / EDIT_COUNTS, directory / HABITS]
    if metadata.uses_edits and not include_memory:
        log.info("The editors' past edits stay here with the memory, so the published model is the weaker for it.")
    checksummed_paths = [path for path in list_checksummed_files(directory) if path in paths]
    files: dict[str, Path | bytes] = {path.relative_to(directory).as_posix(): path for path in paths if path.is_file()}
    files |= {
        METADATA: json.dumps(metadata.to_json(directory, checksummed_paths), indent=2).encode(),
        "README.md": build_model_card(repo_id, metadata, include_memory).encode(),
    }
    if include_memory:
        description = json.loads((directory / MEMORY / DESCRIPTION_FILE).read_bytes())
        files[f"{MEMORY}/{DESCRIPTION_FILE}"] = json.dumps(description | {"retriever": metadata.retriever}).encode()
    return uploading.upload_files(
        repo_id, "model", files, replaces=[*MODEL_FILES, *SHARED_SCORES, f"{MEMORY}/*", f"{EDITS}/*"]
    )

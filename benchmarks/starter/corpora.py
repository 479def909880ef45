"""The public corpora behind the starter. docs/starter.md gives their origins and licences."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from datasets import Dataset

from qe_data import Label, read, read_memory, write
from qe_data.io.columns import ReadOptions
from qe_data.io.reading import concatenate, map_batches
from qe_data.labels.label_options import TranslateOptions
from qe_data.labels.translation import TranslationSample, filter_by_length

T5, FLAN = "google-t5/t5-small", "google/flan-t5-small"
LANGUAGES = {"de": "German", "fr": "French"}


@dataclass(frozen=True)
class Corpus:
    domain: str
    lp: str
    memory: str
    rows: str | None = None  # real MT that comes with the corpus
    engines: tuple[tuple[str, int], ...] = ()  # and how many of the memory's sources each engine translates
    is_post_edited: bool = False


SOFTWARE = Corpus("software", "en-de", "libreoffice-help/en-de.tsv.gz", engines=((T5, 4000), (FLAN, 800)))
CORPORA = {
    "libreoffice-de": SOFTWARE,
    "libreoffice-fr": replace(SOFTWARE, lp="en-fr", memory="libreoffice-help/en-fr.tsv.gz"),
    "abstracts": Corpus("science", "en-fr", "matos-en-fr/tm.jsonl.gz", engines=((T5, 2000), (FLAN, 400))),
    "regs": Corpus("law", "en-fr", "regs-en-fr/tm.tsv.gz", "regs-en-fr/train.tsv.gz"),
    **{
        f"wikipedia-{lp}": Corpus(
            "wikipedia", lp, f"mlqe-pe/{lp}/pe/train", f"mlqe-pe/{lp}/pe/train", is_post_edited=True
        )
        for lp in ("en-de", "ro-en", "et-en")
    },
}


def translate(sources: list[str], engine: str, target: str, work: Path) -> list[str]:
    """Greedy, in int8. CTranslate2 is several times quicker on a CPU than `generate`."""
    import ctranslate2
    from transformers import AutoTokenizer

    if not (converted := work / Path(engine).name).exists():
        ctranslate2.converters.TransformersConverter(engine).convert(str(converted), quantization="int8")
    tokenizer = AutoTokenizer.from_pretrained(engine)
    prompts = [f"translate English to {LANGUAGES[target]}: {src}" for src in sources]
    tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(prompts).input_ids]
    results = ctranslate2.Translator(str(converted)).translate_batch(
        tokens, max_batch_size=64, beam_size=1, max_decoding_length=160
    )
    outputs = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
    return tokenizer.batch_decode(outputs, skip_special_tokens=True)


def load_labelled_rows(name: str, data: Path, work: Path) -> Dataset:
    """Rows with `src`, `mt`, `ref` and a computed `label`. They are kept in `work`."""
    corpus, path = CORPORA[name], work / f"{name}.jsonl"
    if not path.exists():
        parts = (
            [read(data / corpus.rows, ("src", "mt", "ref"), ReadOptions(label_column="none"))] if corpus.rows else []
        )
        for seed, (engine, count) in enumerate(corpus.engines):
            entries = filter_by_length(read_memory(data / corpus.memory), ("src", "tgt"), 3, 60)
            sample = TranslationSample.draw(entries, TranslateOptions(sample=count), seed)
            parts.append(sample.attach_mt(translate(sample.sources, engine, corpus.lp[-2:], work)))
        rows = concatenate(parts)
        rows = rows.select_columns([column for column in ("src", "mt", "ref", "doc") if column in rows.column_names])
        rows = rows.select(np.flatnonzero([bool(mt.strip()) for mt in rows["mt"][:]]))
        write(map_batches(rows, Label(), Label().adds, "Labelling").remove_columns("tags"), path)
    return read(path, ("src", "mt", "label"))

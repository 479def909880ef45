"""Each method beside nlpaug's, on the 7,000 sources of WMT23 en-gu: `augmenters.py DATA WORDNET_ZIP`.

Both are timed once their lexicon is loaded. nlpaug's WordNet augmenters need NLTK's wordnet and tagger data, and its
GloVe one needs gensim. Where one does not run, the table says why.
"""

import gc
import gzip
import sys
import tempfile
from pathlib import Path
from typing import Any

import nlpaug.augmenter.word as theirs
from stock import measure_seconds

from qe_data import Augment, read
from qe_data.augmentation.settings import AugmentOptions
from qe_models.evaluation.tables import format_table

data, wordnet = map(Path, sys.argv[1:])
sources = read(data / "wmt23/en-gu/train.engu.df.short.tsv.gz")["src"][:]
glove = Path(tempfile.mkdtemp(), "glove.txt")
glove.write_bytes(gzip.decompress(next(data.glob("lexicons/glove/*.gz")).read_bytes()))
PEERS = {
    "rs": lambda: theirs.RandomWordAug("swap"),
    "rd": lambda: theirs.RandomWordAug("delete"),
    "sms": theirs.SpellingAug,
    "wss": theirs.SynonymAug,
    "as": theirs.AntonymAug,
    "gss": lambda: theirs.WordEmbsAug("glove", str(glove)),
}


def measure_rate(augment: Any) -> float:
    augment(sources[:10])
    gc.collect()  # or whichever came next would pay for a collection among the lexicons
    gc.freeze()
    return len(sources) / measure_seconds(lambda: augment(sources))


def compare_with_nlpaug(name: str) -> list[str]:
    augment = Augment(AugmentOptions(methods=name, wordnet=wordnet, glove=glove))
    ours = measure_rate(lambda texts: augment({"src": texts}, range(len(texts))))
    try:
        other = measure_rate(PEERS[name]().augment)
    except (ImportError, LookupError) as error:
        return [name, f"{ours:,.0f}", type(error).__name__, ""]
    return [name, f"{ours:,.0f}", f"{other:,.0f}", f"{ours / other:.1f}"]


print(format_table(["rows a second", "Precedent", "nlpaug", "ratio"], map(compare_with_nlpaug, PEERS)))

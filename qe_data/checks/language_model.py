"""Loading eld's language identifier in a quarter of the time, by parsing each of its n-grams on first use."""

import ast
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

import eld

_DATA_MODULE = "eld.resources.ngrams.ngramsM60"
_TABLE_START = '"ngrams": {'


class _LazyNgramTable(dict[bytes, dict[int, int]]):
    """The frequency of each n-gram in each language, from the Python literal `b'the':{11:500,36:2},...`."""

    def __init__(self, literal: str) -> None:
        pieces = literal.replace("},", ":{").split(":{")
        self._literals = dict(zip(pieces[::2], pieces[1::2], strict=True))

    def __contains__(self, ngram: object) -> bool:
        return repr(ngram) in self._literals

    def __missing__(self, ngram: bytes) -> dict[int, int]:
        numbers = list(map(int, self._literals[repr(ngram)].replace(",", ":").split(":")))
        self[ngram] = frequencies = dict(zip(numbers[::2], numbers[1::2], strict=True))
        return frequencies


def read_ngram_data() -> dict[str, object]:
    """Return the equivalent of `ngrams_data` in eld's data module, which takes 0.15 s to import."""
    source = (Path(eld.__file__).parent / "resources/ngrams/ngramsM60.py").read_text(encoding="utf-8")
    header, _, table = source.partition(_TABLE_START)
    return ast.literal_eval(header[header.index("{") :] + "}") | {"ngrams": _LazyNgramTable(table.rstrip("} \n"))}


@cache
def load_detector() -> eld.LanguageDetector:
    if _DATA_MODULE not in sys.modules:
        module = ModuleType(_DATA_MODULE)
        vars(module)["ngrams_data"] = read_ngram_data()
        sys.modules[_DATA_MODULE] = module
    return eld.LanguageDetector()

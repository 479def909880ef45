import importlib.util
from importlib.resources import files

from qe_data.checks.language_model import read_ngram_data


def test_lazy_ngram_table_equals_the_library_module():
    path = files("eld") / "resources/ngrams/ngramsM60.py"
    module = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location("ngrams", path))
    spec.loader.exec_module(module)
    actual, expected = read_ngram_data(), module.ngrams_data
    table = actual["ngrams"]
    assert actual | {"ngrams": {ngram: table[ngram] for ngram in expected["ngrams"] if ngram in table}} == expected
    assert b"qqqq" not in table

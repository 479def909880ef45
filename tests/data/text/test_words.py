import random

import pytest
from rapidfuzz.distance import Levenshtein

from qe_data import edit_similarity
from qe_data.text.words import find_word_spans, split_words


def test_word_splitting_in_each_script():
    assert split_words("L’eau, E\u0301TÉ!") == ["l", "'", "eau", ",", "été", "!"]
    assert split_words("我用iPhone。") == ["我", "用", "iphone", "。"]
    assert split_words("પોલીસે ધરપકડ કરી") == ["પોલીસે", "ધરપકડ", "કરી"]
    assert find_word_spans("a, bc") == [(0, 1), (1, 2), (3, 5)]


def test_edit_similarity_agrees_with_rapidfuzz():
    generator = random.Random(0)
    for _ in range(400):
        one, other = (generate_text(generator, generator.choice([5, 70, 200])) for _ in range(2))
        assert edit_similarity(one, other) == pytest.approx(
            Levenshtein.normalized_similarity(one.split(), other.split())
        )


def generate_text(generator, max_words):
    return " ".join(generator.choices("abcd", k=generator.randint(0, max_words)))


def test_fast_and_general_word_patterns_agree():
    for text in (f"a{chr(code)}b {chr(code)}" for code in range(0x2100)):
        assert split_words(f"{text} 我") == [*split_words(text), "我"]
        assert find_word_spans(f"{text} 我")[:-1] == find_word_spans(text)

import random
from itertools import pairwise

import pytest

from qe_data.text.windows import exceeds_word_limit, split_into_windows
from qe_data.text.words import find_word_spans


def make_sentences(count):
    generator = random.Random(0)
    lengths = [generator.randint(2, 20) for _ in range(count)]
    return (
        [f"Rule {index} {'is so ' * length}said." for index, length in enumerate(lengths)],
        [f"Loi {index} {'est dit ' * length}ici." for index, length in enumerate(lengths)],
    )


def get_window_texts(src, mt, **limits):
    return [tuple(map(str.strip, window.get_texts(src, mt))) for window in split_into_windows(src, mt, **limits)]


def test_windows_pair_each_sentence_with_its_translation():
    sources, targets = make_sentences(150)
    assert get_window_texts(" ".join(sources), " ".join(targets)) == list(zip(sources, targets, strict=True))


def test_dropped_added_and_merged_sentences_do_not_shift_other_windows():
    sources, targets = make_sentences(40)
    changed = [*targets[:5], *targets[8:20], "Voici une phrase de trop, que rien ne justifie.", *targets[20:]]
    mt = " ".join(changed).replace("ici. Loi 30", "ici, loi 30")
    windows = get_window_texts(" ".join(sources), mt)
    untouched = [*range(4), *range(9, 19), *range(21, 29), *range(31, 40)]
    assert {(sources[index], targets[index]) for index in untouched} <= set(windows)


def test_sentences_without_spaces_and_with_tags_are_split_outside_the_tags():
    src = 'Open the <a title="Step 1. Open">main door</a> now. <b>Close</b> the window again.'
    mt = '今すぐ<a title="Step 1. Open">扉</a>を開けます。<b>窓</b>を再び閉めます。'
    assert get_window_texts(src, mt)[1:] == [("<b>Close</b> the window again.", "<b>窓</b>を再び閉めます。")]


@pytest.mark.parametrize("seed", range(40))
def test_windows_cover_both_texts_within_the_word_limit(seed):
    generator = random.Random(seed)
    tokens = ["word ", "Mot ", ". ", "; ", "\n", "文", "。", "12 ", "e\u0301", "{name}", " "]
    src, mt = (
        "".join(generator.choices(tokens, [generator.random() ** 3 for _ in tokens], k=generator.choice([0, 3, 600])))
        for _ in range(2)
    )
    windows = split_into_windows(src, mt, max_words=20)
    for text, spans in zip((src, mt), zip(*windows, strict=True), strict=True):
        assert (spans[0][0], spans[-1][1]) == (0, len(text))
        assert all(previous[1] == following[0] for previous, following in pairwise(spans))
        word_counts = [len(find_word_spans(text[start:end])) for start, end in spans]
        assert max(word_counts) <= 20 and sum(word_counts) == len(find_word_spans(text))


def test_word_limit_counts_words_and_punctuation_of_either_side():
    assert not exceeds_word_limit("a " * 300, "b " * 300)
    assert exceeds_word_limit("a", "b " * 300 + ".")

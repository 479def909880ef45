import random

import pytest
from transformers import AutoModel, AutoTokenizer

from qe_models import XLMRobertaForQE
from qe_models.artifacts.layouts import LAYOUTS
from qe_models.neural.encoding import Encode, allocate_tokens

ROW = {
    "src": ["Check the air filter"],
    "mt": ["Contrôlez le filtre"],
    "fm_src": ["Clean the fan"],
    "fm_tgt": ["Nettoyez"],
}


@pytest.fixture(scope="module", params=["xlmr", "bert", "FacebookAI/xlm-roberta-base"])
def tokenizer(request, tiny):
    try:
        return AutoTokenizer.from_pretrained(getattr(tiny, request.param, request.param))
    except OSError:
        pytest.skip("XLM-R's tokenizer could not be downloaded")


def test_two_segments_are_joined_as_the_tokenizer_joins_them(tokenizer):
    assert Encode(tokenizer, "src-mt", 64)(ROW)["input_ids"] == tokenizer(ROW["src"], ROW["mt"]).input_ids


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_holds_its_segments_in_order_and_no_others(tokenizer, layout):
    text = tokenizer.decode(Encode(tokenizer, layout, 64)(ROW)["input_ids"][0]).removeprefix(tokenizer.cls_token)
    assert [part.strip() for part in text.split(tokenizer.sep_token) if part.strip()] == [
        ROW[name][0] for name in LAYOUTS[layout]
    ]


def test_special_tokens_in_a_users_text_stay_text(tokenizer):
    encode = Encode(tokenizer, "src-mt", 256)
    typed = " ".join([*tokenizer.all_special_tokens, "＜/s＞", "＜mask＞"]).replace(tokenizer.unk_token, "")
    (ids,) = encode({"src": [typed], "mt": [typed]})["input_ids"]
    assert (
        sum(token in tokenizer.all_special_ids and token != tokenizer.unk_token_id for token in ids)
        == encode.special_token_count
    )


def test_every_segment_keeps_some_tokens_and_the_match_is_truncated_first():
    generator = random.Random(0)
    for _ in range(2000):
        lengths, budget = [generator.randint(0, 90) for _ in range(3)], generator.randint(10, 200)
        primary_count = generator.choice([1, 2])
        kept = allocate_tokens(lengths, primary_count, budget)
        assert sum(kept) == min(sum(lengths), budget)
        assert all(min(length, 1) <= count <= length for count, length in zip(kept, lengths, strict=True))
        if kept[:primary_count] != lengths[:primary_count]:
            assert sum(kept[primary_count:]) <= max(budget // 10, 2)


def test_only_a_cut_source_or_mt_counts_as_cut(tokenizer):
    long = "the fan " * 100
    encoded = Encode(tokenizer, "src-mt-fmtgt", 40)({"src": ["the", long], "mt": ["le", "le"], "fm_tgt": [long, "le"]})
    assert (encoded["input_cut"], encoded["length"]) == ([False, True], [40, 40])


def test_word_ids_do_not_depend_on_segment_order(tokenizer):
    encoded = Encode(tokenizer, "mt-src", 64, by_word=True)({"src": ["Xyzzy, fan"], "mt": ["le qqq"]})
    spelled = {}
    for token, word in zip(encoded["input_ids"][0], encoded["word_ids"][0], strict=True):
        spelled[word] = spelled.get(word, "") + tokenizer.decode([token]).strip(" #")
    assert [spelled[word] for word in range(5)] == ["Xyzzy", ",", "fan", "le", "qqq"]


def test_the_model_is_registered_with_the_auto_classes(plain):
    assert type(AutoModel.from_pretrained(plain, trust_remote_code=False)) is XLMRobertaForQE

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, TER
from sacrebleu.metrics.lib_ter import translation_edit_rate

from qe_data import Label, read, read_memory
from qe_data.labels import translation
from qe_data.text.ter import count_edits
from qe_data.text.words import compute_source_key

from builders import read_jsonl, write_rows


def test_edit_counts_equal_sacrebleu():
    generator = random.Random(0)
    sizes = (
        [(8, 8, 3)] * 300
        + [(30, 30, 12)] * 40
        + [(70, 70, 4), (90, 40, 30), (40, 90, 30), (2, 200, 9), (200, 2, 9)] * 3
    )
    for longest_mt, longest_ref, vocabulary in sizes:
        mt, ref = (
            [str(generator.randrange(vocabulary)) for _ in range(generator.randint(size // 9, size))]
            for size in (longest_mt, longest_ref)
        )
        assert count_edits(mt, ref)[0] == translation_edit_rate(mt, ref)[0]


def test_labels_and_tags():
    chinese = "我们今天下午一起去图书馆看了很多有趣的书"
    rows = {
        "mt": ["The cat, it sat.", "b c d a", "", "x y z", chinese],
        "ref": ["the dog, it sat.", "a b c d", "a", "a", chinese.replace("下", "上")],
    }
    actual = Label()(rows)
    assert actual["label"] == pytest.approx([1 / 6, 1 / 4, 1, 1, 0.05])
    assert actual["tags"][:3] == ["OK BAD OK OK", "OK OK OK BAD", ""]
    assert Label("none")(rows)["label"][0] == 1 / 4


def test_label_reports_corpus_scores_and_stores_origin(qe, sample):
    rows = [
        {"src": row["src"], "mt": row["mt"] + " x" * (index == 0) * 40, "pe": row["ref"]}
        for index, row in enumerate(read(sample.dev))
    ]
    printed = qe("label", write_rows("a.jsonl", rows), "-o", "b.tsv", "--tokenize", "none", "--engine", "Rules")
    mts, refs = [row["mt"] for row in rows], [[row["pe"] for row in rows]]
    bleu, ter = BLEU(lowercase=True, tokenize="none").corpus_score(mts, refs), TER().corpus_score(mts, refs)
    assert f"BLEU {bleu.score:.1f}, TER {ter.score:.1f}" in printed
    qe("train", "instant", "--train", "b.tsv", "--tm", sample.tm, "--output_dir", "model")
    metadata = json.loads(Path("model/precedent.json").read_text())
    assert (metadata["label"]["kind"], metadata["label_origin"]) == ("hter", ["post-edits (MT: Rules)"])


def test_splits_are_disjoint_and_complete(qe, sample):
    rows = read(sample.dev).to_list()
    write_rows(
        "a.jsonl", [*rows, *(row | {"src": row["src"].upper()} for row in rows), {"src": "Hi", "mt": "a", "ref": "b"}]
    )
    assert "Left out 1 row" in qe(
        "label",
        "a.jsonl",
        "-o",
        "out.jsonl",
        "--dev_size",
        30,
        "--test_size",
        50,
        "--min_tokens",
        3,
        "--max_tokens",
        85,
    )
    parts = [read_jsonl(f"out.{split}.jsonl") for split in ("train", "dev", "test")]
    assert list(map(len, parts)) == [320, 30, 50]
    assert sum(len({compute_source_key(row["src"]) for row in part}) for part in parts) == 200


def test_exported_sources_pair_with_mt_lines(qe, refused, sample, tmp_path):
    assert "give --translator" in refused("label", sample.tm, "-o", "out.jsonl")
    qe("label", sample.tm, "--sample", 20, "--export_sources", "-o", "sources.txt")
    known = {row["src"]: row["tgt"] for row in read_memory(sample.tm)}
    (tmp_path / "mt.txt").write_text(
        "".join(f"{known[src]}\n" for src in (tmp_path / "sources.txt").read_text().splitlines())
    )
    qe("label", sample.tm, "--sample", 20, "--mt", "mt.txt", "-o", "out.jsonl")
    assert [row["label"] for row in read_jsonl("out.jsonl")] == [0] * 20
    assert "20 lines for 30 sources" in refused("label", sample.tm, "--sample", 30, "--mt", "mt.txt", "-o", "out.jsonl")


def interrupt_once(monkeypatch, index, check=lambda model, texts: None):
    """The texts that get translated, in a list that grows. Ctrl-C comes with text number `at`."""
    from qe_data.runtime.generation import TextGenerator

    translated, generate = [], TextGenerator._generate

    def stop_once(self, texts):
        check(self.name, texts)
        for text, answer in generate(self, texts):
            translated.append(text)
            if len(translated) == index:
                raise KeyboardInterrupt
            yield text, answer

    monkeypatch.setattr(TextGenerator, "_generate", stop_once)
    return translated


@pytest.mark.parametrize("how", [["--jackknife", 2], ["--single_split", "--from_scratch"]])
def test_translation_holds_out_sources_and_resumes(qe, sample, tiny, monkeypatch, how):
    trained_on, fine_tune = {}, translation._fine_tune

    def watch_training(pairs, *rest):
        trained_on[directory := fine_tune(pairs, *rest)] = set(pairs["src"][:])
        return directory

    def check_unseen(model, texts):
        assert not trained_on[model] & set(texts)

    monkeypatch.setattr(translation, "_fine_tune", watch_training)
    translated = interrupt_once(monkeypatch, 25, check_unseen)
    training = json.dumps({"learning_rate": 1e-2, "max_steps": 60, "bf16": False})
    flags = [
        "label",
        sample.tm,
        "--translator",
        tiny.t5,
        *how,
        "--sample",
        40,
        "--translator_training",
        training,
        "-o",
        "out.jsonl",
    ]
    with pytest.raises(SystemExit):
        qe(*flags)
    assert "Training" not in qe(*flags)
    rows = read_jsonl("out.jsonl")
    assert (len(rows), len(translated)) == (40, 41) and np.mean([row["label"] for row in rows]) < 0.95
    assert rows[0]["label_origin"].startswith(f"references (MT: {tiny.t5.name}") and not Path("out.jsonl.work").exists()


def test_changed_translator_prevents_resuming(qe, sample, tiny, monkeypatch):
    translated = interrupt_once(monkeypatch, 15)
    training = json.dumps({"max_steps": 1, "bf16": False})
    flags = ["label", sample.tm, "--translator", shutil.copytree(tiny.t5, "t5"), "--jackknife", 2, "--sample", 20]
    flags += ["--translator_training", training, "-o", "out.jsonl"]
    with pytest.raises(SystemExit):
        qe(*flags)
    Path("t5/model.safetensors").touch()
    qe(*flags)
    assert len(translated) == 15 + 20


def test_published_labels_are_reproduced(data):
    for pair in ("en-de", "ro-en"):  # one published et-en label is not sacreBLEU's
        rows = read(data / f"mlqe-pe/{pair}/pe/dev")[:]
        assert Label("none")(rows)["label"] == pytest.approx(rows["label"], abs=1e-6)
    rows = read(data / "regs-en-fr/dev.tsv.gz")[:]
    assert Label()(rows)["label"] == pytest.approx(rows["label"], abs=1e-6)

import json
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from datasets import Dataset

from qe_data import Augment, LabelScale, read
from qe_data.augmentation.broken import Break
from qe_data.augmentation.corruptions import BREAKAGES
from qe_data.augmentation.settings import AugmentOptions

from builders import read_jsonl, write_rows
from running import QE, run_python

PROTECTED = [
    "v2.10.3",
    "[user]",
    "{count}",
    "%s",
    '<a href="the fan">',
    "https://example.org/the-fan",
    "power supply unit",
]
SOURCE = 'Check the  hot fan,\tv2.10.3 (see [user]), {count} of %s <a href="the fan">fans</a> at https://example.org/the-fan — the power supply unit is hot!'
SPAN_METHODS = [
    "wss",
    "pss",
    "as",
    "rs",
    "rd",
    "sms",
    "gss",
    "cwi",
    "cws",
    "nlpaug.char.KeyboardAug",
    "nlpaug.word.SplitAug",
]


@pytest.fixture(scope="module")
def resources(tmp_path_factory, tiny):
    directory = tmp_path_factory.mktemp("resources")
    files = {
        "data.noun": "  1 A licence line.\n00000010 06 n 02 fan 0 air_blower 0 000 | moves air\n00000020 06 n 02 unit 0 module 0 000 | a part\n",
        "data.adj": "00000030 00 a 02 warm 0 hot(p) 0 001 ! 00000040 a 0201 | heated\n00000040 00 a 01 cold 0 001 ! 00000030 a 0102 | not\n",
        "ppdb": "[VB] ||| check ||| verify ||| PPDB2.0Score=5.2 X=NA ||| 0-0 ||| Equivalence\n"
        "[JJ] ||| hot ||| cold ||| PPDB2.0Score=3 ||| 0-0 ||| Exclusion\n[NP] ||| fan ||| [NN,1] fan ||| A=1 ||| 0-0 ||| Equivalence\n",
        "glove": "fan 1 0\nblower 0.9 0.1\n, 1 0\nsupply 0 1\n",
        "terms": "Power supply unit\n",
    }
    for name in (*files, "data.verb", "data.adv", "noun.exc", "verb.exc", "adj.exc", "adv.exc"):
        (directory / name).write_text(files.get(name, ""))
    return {
        "wordnet": directory,
        "fill_model": str(tiny.xlmr),
        **{name: directory / name for name in ("ppdb", "glove", "terms")},
    }


def build_variants(method, sources, seed=0, **options):
    rows = Augment(AugmentOptions(methods=method, keep_unchanged=True, **options), seed)(
        {"src": sources}, range(len(sources))
    )
    return rows["src"][1::2]


def remove_letters(text):
    return "".join(item for item in text if not item.isalpha() and item != " ")


@pytest.mark.parametrize("method", SPAN_METHODS)
def test_methods_edit_only_unprotected_words(method, resources):
    results = build_variants(method, [SOURCE] * 100, **resources)
    assert sum(item != SOURCE for item in results) > 90
    for text in results:
        assert all(kept in text for kept in PROTECTED) and "<mask>" not in text
        assert method in ("sms", "nlpaug.char.KeyboardAug") or remove_letters(text) == remove_letters(SOURCE)


@pytest.mark.parametrize(
    ("method", "source", "expected"),
    [
        ("wss", "Fans,  yes", {"Air blower,  yes"}),
        ("as", "warm or HOT", {"warm or COLD"}),
        ("pss", "Check hot fan", {"Verify hot fan"}),
        ("gss", "a fan", {"a blower", "a supply"}),
        ("rs", "one,  two", {"two,  one"}),
        ("rd", "one two.", {"one.", "two."}),
        ("pss+wss", "check fan", {"verify air blower"}),
    ],
)
def test_method_makes_expected_edit(method, source, expected, resources):
    assert set(build_variants(method, [source] * 30, **resources)) == expected


@pytest.mark.parametrize(("length", "edits"), [(1, 0), (3, 1), (11, 4), (60, 10)])
def test_edit_count_matches_the_paper(length, edits):
    assert len(build_variants("rd", [" ".join(["word"] * length)])[0].split()) == length - edits


def test_contextual_method_without_candidates_changes_nothing(resources):
    augment = Augment(AugmentOptions(methods="cwi", **resources))
    method = augment.methods["cwi"]
    method.words = np.full(len(method.words), "")
    assert augment({"src": [SOURCE]}, [0])["method"] == ["original"]


def test_seed_determines_rows_independently_of_batches_and_global_state(sample, resources, tiny):
    options = AugmentOptions(methods=",".join([*SPAN_METHODS, "bt"]), bt_models=[str(tiny.t5)] * 2, **resources)
    rows, augment = read(sample.dev)[:12], Augment(options, 3)
    states = random.getstate(), np.random.get_state()[1].tolist()
    whole = augment(rows, range(12))["src"]
    assert states == (random.getstate(), np.random.get_state()[1].tolist())
    assert [
        src for index in range(12) for src in augment({"src": rows["src"][index : index + 1]}, [index])["src"]
    ] == whole
    assert Augment(options, 4)(rows, range(12))["src"] != whole


def test_augment_command_keeps_labels_counts_failures_and_is_reproducible(qe, sample):
    rows = [*read(sample.dev).to_list()[:20], {"src": "42", "mt": "42", "label": 0.0}]
    flags = ["augment", write_rows("a.jsonl", rows), "--methods", "rs,sms", "--seed", 1, "-o"]
    assert "rs changed 20 rows and could not change 1" in qe(*flags, "one.jsonl")
    for row in (made := read_jsonl("one.jsonl")):
        parent = rows[row["parent"]]
        assert (row["mt"], row["label"], row["parent_src"]) == (parent["mt"], parent["label"], parent["src"])
        assert (row["src"] == parent["src"]) == (row["method"] == "original")
    run_python(*QE, *flags, "two.jsonl", PYTHONHASHSEED="7")
    assert read_jsonl("two.jsonl") == made
    mapped = Dataset.from_list(rows).map(
        Augment(AugmentOptions(methods="rs,sms"), 1), batched=True, with_indices=True, batch_size=4, num_proc=2
    )
    assert mapped["src"][:] == [row["src"] for row in made]


def test_invalid_options_are_refused_before_reading(refused, sample):
    assert "sms is for English" in refused("augment", f"fr-en={sample.dev}", "--methods", "sms", "-o", "a.tsv")
    assert "--ppdb absent does not exist" in refused(
        "augment", sample.dev, "--methods", "pss", "--ppdb", "absent", "-o", "a.tsv"
    )
    assert "dp needs --dp_model" in refused("augment", sample.dev, "--methods", "dp", "-o", "a.tsv")


def test_only_training_rows_are_augmented_and_never_see_their_parents(qe, sample):
    qe("augment", sample.train, "--methods", "rs", "-o", "more.jsonl")
    entries = [{"src": row["src"], "tgt": row["ref"]} for row in read(sample.train)]
    qe("match", "more.jsonl", "--tm", write_rows("tm.jsonl", entries), "--hide", "source", "-o", "matched.jsonl")
    assert not any(row["fm_src"] == row["parent_src"] for row in read_jsonl("matched.jsonl"))
    qe("train", "linear", "--train", "more.jsonl", "--methods", "rd", "--tm", "tm.jsonl", "--output_dir", "model")
    from qe_models import Estimator

    metadata = Estimator.from_pretrained("model").metadata
    assert (
        metadata.training["rows"] + 2 * metadata.metrics["dev"]["n"] == 1200
        and metadata.training["augmentation"]["rd"] > 1000
    )


@pytest.fixture
def endpoint():
    """A chat endpoint on loopback that is rate-limited once, and answers some sources badly."""
    seen = {"prompts": [], "now": 0, "most": 0}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
            is_first, seen["key"] = prompt not in seen["prompts"], self.headers["Authorization"]
            seen["prompts"].append(prompt)
            seen["now"] += 1
            seen["most"] = max(seen["most"], seen["now"])
            time.sleep(0.02)
            source = prompt.partition(": ")[2]
            content = {"refused": None, "take 5": "take five"}.get(source, f'Here it is:\n"Put otherwise, {source}"')
            choice = {
                "message": {"role": "assistant", "content": content},
                "finish_reason": "length" if source == "cut" else "stop",
            }
            body = json.dumps({"choices": [] if source == "nothing" else [choice]}).encode()
            seen["now"] -= 1
            self.send_response(401 if source == "denied" else 429 if is_first and source == "busy" else 200)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(body),
                "Retry-After": "0.01",
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", seen
        server.shutdown()


def test_dp_retries_caches_bounds_its_requests_and_drops_bad_answers(endpoint, tmp_path, monkeypatch, refused):
    url, seen = endpoint
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-service")
    good, bad = ["busy", *"abcdef"], ["refused", "cut", "nothing", "take 5"]
    for _ in range(2):
        results = build_variants(
            "dp", good + bad, dp_model="m", dp_endpoint=url, dp_concurrency=2, cache_dir=tmp_path / "cache"
        )
        assert results == [f"Put otherwise, {source}" for source in good] + bad
    assert len(seen["prompts"]) == 15 and seen["most"] <= 2 and "another" not in seen["key"]
    assert "Generate a similar paraphrase for this sentence: busy" in seen["prompts"]
    write_rows("a.jsonl", [{"src": "denied", "mt": "x"}])
    assert "401" in refused(
        "augment", "a.jsonl", "--methods", "dp", "--dp_model", "m", "--dp_endpoint", url, "-o", "b.jsonl"
    )


@pytest.mark.parametrize("kind", BREAKAGES)
def test_broken_translations_get_worse_labels(kind, sample):
    rows = Dataset.from_list([row for row in read(sample.train) if not row["label"]])[:]
    derived = Break([kind], 1, LabelScale("ter", False, 0, 1))(rows, range(len(rows["src"])))
    assert len(derived["src"]) > 10 and min(derived["label"]) > 0 and set(derived["method"]) == {kind}
    for worst, expected in ((-2, -2), (-9, -3)):  # one far outlier does not set the bad end
        broken = Break([kind], 1, LabelScale("da", True, worst, 2))(rows, range(len(rows["src"])))
        assert set(broken["label"]) == {expected}


def test_the_published_glove_and_misspelling_files_are_read(data):
    directory = data / "lexicons"
    assert "president" not in build_variants(
        "gss", ["president"] * 20, glove=directory / "glove/glove.6B.50d-relativized.txt.gz"
    )
    assert (
        build_variants("sms", ["luck"] * 20, misspellings=directory / "spelling/spelling_en.txt.gz")
        == build_variants("sms", ["luck"] * 20)
        != ["luck"] * 20
    )

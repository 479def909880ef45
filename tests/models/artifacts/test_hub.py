import io
import json
import re
import shutil
import threading
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from fake_hub import TOKEN, Hub, Repository
from huggingface_hub import ModelCard

from qe_data import read, read_memory
from qe_models import Estimator

from builders import read_jsonl, write_rows
from running import run_python

# The client reads its settings once, on import. So the steps of a test share one new process.
STEPS = """
import json, shlex, sys
from qe_recipes.cli import main
for step in json.loads(sys.argv[1]):
    try:
        main(shlex.split(step)[1:]) if step.startswith("qe ") else exec(step)
    except SystemExit as stop:
        print("exit", stop.code)
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def run(*steps, home="first", token=TOKEN):
            settings = {
                "HF_ENDPOINT": server.url,
                "HF_HUB_DISABLE_XET": "1",
                "HF_HUB_ETAG_TIMEOUT": "10",
                "HF_UPDATE_DOWNLOAD_COUNTS": "0",
                "HF_TOKEN": token,
            }
            done = run_python(
                "-c",
                STEPS,
                json.dumps(steps),
                HF_HOME=str(tmp_path / home),
                HF_HUB_CACHE=str(tmp_path / home / "hub"),
                **settings,
            )
            return done.stdout + done.stderr

        server.run = run
        yield server
        server.shutdown()


def extract_snippets(files):
    return re.findall(r"```python\n(.*?)```", files["README.md"].decode(), re.DOTALL)


def test_push_round_trip_excludes_memory(hub, qe, sample, tiny):
    entries = [f"{row['src']} Zanzibar\t{row['tgt']} Zanzibar\n" for row in read_memory(sample.tm)]
    Path("client-zanzibar.tsv").write_text("".join(["src\ttgt\n", *entries]), encoding="utf-8")
    qe("match", f"en-fr={sample.train}", "--tm", "client-zanzibar.tsv", "-k", 2, "-o", "matched.jsonl")
    training = " ".join(map(str, [*tiny.flags, *sample.flags]))
    printed = hub.run(
        f"qe train {training} --tm client-zanzibar.tsv --methods rs --max_steps 9 --output_dir model --push_to_hub --hub_model_id team/qe",
        f"qe push matched.jsonl team/rows --dev en-fr={sample.dev}",
    )
    assert "exit" not in printed and all(repository.private for repository in hub.repositories.values())
    (revision, model), (_, dataset) = (
        hub.repositories[key].get_commit("main") for key in (("model", "team/qe"), ("dataset", "team/rows"))
    )
    tables = [
        str(pq.read_table(io.BytesIO(dataset[name])).to_pydict()).encode()
        for name in dataset
        if name.endswith(".parquet")
    ]
    for content in (*hub.received, *model.values(), *dataset.values(), *tables):
        assert b"zanzibar" not in content.lower() and str(sample.train.parent.parent).encode() not in content
    card = ModelCard(model["README.md"].decode())
    assert card.data.language == ["en", "fr"]
    assert all(
        said in card.text
        for said in ("lower is better", "references", "600 rs", "mean score", "| dev ", "give yours", "## Limits")
    )

    Path("memory.tmx").write_text(
        '<tmx><header srclang="en"/><body><tu><tuv lang="en"><seg>a</seg></tuv><tuv lang="fr"><seg>b</seg></tuv></tu></body></tmx>'
    )
    printed = hub.run(
        f"qe score team/qe {sample.test} -o refused.jsonl",
        f"qe score team/qe {sample.test} --revision {revision} --tm client-zanzibar.tsv -o remote.jsonl",
        "qe convert team/rows:validation -o dev.jsonl",
        f"qe train small --model_name_or_path team/qe --model_revision {revision} --train team/rows:train --max_steps 2 --output_dir more",
        *extract_snippets(model),
        *extract_snippets(dataset),
        home="empty",
    )
    assert printed.count("exit 1") == 1 and "team/qe needs a translation memory" in printed
    assert (
        re.search(r"^\[0\.\d+\]$", printed, re.MULTILINE)
        and "num_rows: 600" in printed
        and Path("more/model.safetensors").exists()
    )
    qe("score", "model", sample.test, "-o", "local.jsonl")
    assert [row["qe_score"] for row in read_jsonl("remote.jsonl")] == pytest.approx(
        [row["qe_score"] for row in read_jsonl("local.jsonl")], abs=1e-6
    )
    expected = read(f"en-fr={sample.dev}")
    assert read("dev.jsonl").select_columns(expected.column_names).to_list() == expected.to_list()


def test_a_model_with_no_memory_runs_without_this_package(hub, plain):
    hub.run(f"qe push {plain} team/plain")
    _, alone = extract_snippets(hub.repositories["model", "team/plain"].get_commit("main")[1])
    hidden = "import sys; sys.modules.update(dict.fromkeys(['qe_models', 'qe_data']))"
    score = float(re.search(r"^\[(.*)\]$", hub.run(hidden, alone, home="empty"), re.MULTILINE)[1])
    estimator = Estimator.from_pretrained(plain, precision="fp32")
    assert score == pytest.approx(
        estimator.predictor({"src": ["A source segment."], "mt": ["Its machine translation."]}).scores[0], abs=1e-5
    )


def test_include_memory_applies_per_revision(hub, instant, sample):
    shutil.copytree(instant, "model")
    Path("model/scored.jsonl").write_text("the user's own file")
    hub.run("qe push model team/qe --include_memory", "qe push model team/qe")
    _, (first, with_memory), (_, without) = hub.repositories["model", "team/qe"].commits.items()
    assert "memory/memory.json" in with_memory and "scored.jsonl" not in with_memory
    assert not any(name.startswith("memory") for name in without)
    assert Path("model/labelled/rows.parquet").exists() and not any("labelled" in name for name in with_memory)
    assert "scores/out_of_fold.jsonl" in without
    printed = hub.run(
        *(f"qe score team/qe {sample.test} -o out.jsonl --revision {revision}" for revision in (first, "main"))
    )
    assert printed.count("Scored 200 rows") == printed.count("needs a translation memory") == 1


def test_failing_push_is_reported_early_and_keeps_model(hub, sample):
    training = (
        f"qe train linear --train {sample.train} --tm {sample.tm} --output_dir model --push_to_hub --hub_model_id team/"
    )
    assert "no Hub token" in hub.run(training + "qe", token="")
    assert "write access" in hub.run(training + "qe", token="hf_wrong")
    assert not Path("model").exists()
    hub.repositories["model", "team/open"], hub.refuses_commits = Repository(private=False), True
    printed = hub.run(training + "open", training + "qe")
    assert (
        "team/open exists and is public" in printed and "quota" in printed and "The model is safe in model" in printed
    )
    assert len(Estimator.from_pretrained("model").score(["a"], ["b"])) == 1


def test_no_path_and_no_value_of_a_users_column_is_published(hub, qe, tiny, sample):
    shutil.copytree(tiny.bert, "clients/zanzibar")
    qe("index", sample.tm, "--retriever", "clients/zanzibar", "-o", "index")
    shutil.rmtree("clients")
    write_rows("train.jsonl", [row | {"method": "zanzibar"} for row in read(sample.dev)])
    qe("train", "linear", "--train", "train.jsonl", "--tm", "index", "--output_dir", "model")
    printed = hub.run(
        "qe push model team/qe --include_memory",
        f"qe score team/qe {sample.test} -o own.jsonl",
        f"qe score team/qe {sample.test} -o index.jsonl --tm index",
        f"qe score team/qe {sample.test} -o file.jsonl --tm {sample.tm}",
    )
    assert not any(
        b"zanzibar" in content for content in hub.repositories["model", "team/qe"].get_commit("main")[1].values()
    )
    assert read_jsonl("own.jsonl") == read_jsonl("index.jsonl") and "retriever was a local one" in printed


def test_a_mistyped_local_name_is_not_sent_to_the_hub(hub, sample):
    Path("models/acme").mkdir(parents=True)
    names = ["models/acne", "modles/acme", "out/acme.tsv", "./acme", str(sample.dev)]
    printed = hub.run(
        *(f"qe score {name} {sample.test} -o out.jsonl" for name in names),
        f"qe train small --model_name_or_path modls --train {sample.dev} --output_dir out",
        f"qe index {sample.tm} --retriever models/acne -o index",
        f"qe label {sample.tm} --translator models/acne -o out.jsonl",
        "qe convert modles/acme -o out.jsonl",
    )
    assert printed.count("exit 1") == 9 and not hub.received


def test_unavailable_model_reports_one_error_without_downloading_weights(hub, sample):
    card = {"README.md": b"---\nlicense: mit\n---\n"}
    large = {
        "hparams.yaml": b"class_identifier: unified_metric\nencoder_model: XLM-RoBERTa-XL",
        "checkpoints/model.ckpt": b"x",
    }
    hub.repositories["model", "team/xl"] = Repository(False, {"1" * 40: card | large})
    hub.repositories["model", "team/gated"] = Repository(False, {"2" * 40: card | large}, is_gated=True)
    hub.repositories["dataset", "team/script"] = Repository(False, {"3" * 40: card | {"script.py": b"pass"}})
    printed = hub.run(
        *(f"qe score team/{name} {sample.test} -o out.jsonl" for name in ("xl", "gated")),
        "qe convert team/script -o out.jsonl",
    )
    assert all(phrase in printed for phrase in ("base or large", "accept its licence", "built by a script"))
    assert not list(Path().rglob("model.ckpt"))


def test_past_edits_are_published_only_with_the_memory(hub, qe, sample):
    write_rows(
        Path("train.jsonl"), [{"hter": row.pop("label"), **row, "label_kind": None} for row in read(sample.train)]
    )
    qe("train", "instant", "--train", "train.jsonl", "--tm", sample.tm, "--output_dir", "model")
    printed = hub.run(
        "qe push model team/bare",
        "qe push model team/whole --include_memory",
        f"qe score team/whole {sample.test} -o theirs.jsonl",
    )
    qe("score", "model", sample.test, "-o", "ours.jsonl")
    (_, bare), (_, whole) = (hub.repositories["model", f"team/{name}"].get_commit("main") for name in ("bare", "whole"))
    assert "past edits stay here" in printed and "edits/habits.json" in whole
    assert not any(name.startswith("edits") for name in bare)
    assert [row["qe_score"] for row in read_jsonl("theirs.jsonl")] == [
        row["qe_score"] for row in read_jsonl("ours.jsonl")
    ]

import ast
import graphlib
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import openpyxl
import pytest
import safetensors.numpy
from lxml import etree

from qe_data import iter_rows, write
from qe_data.io.reading import build_dataset
from qe_data.labels import synthetic
from qe_models import Estimator
from qe_models.artifacts.metadata import ModelMetadata

from builders import build_tmx_unit, build_trados_unit, read_jsonl, write_tmx, write_xliff
from running import ROOT, run_python


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_guide_commands_run_end_to_end(qe):
    rows = synthetic.generate_rows(1300)
    delivered_rows, new = rows[600:1200], rows[1200:]
    write_tmx("memory.tmx", "".join(build_tmx_unit(escape(row["src"]), escape(row["ref"])) for row in rows[:600]))

    def write_job(path, job_rows, side, state):
        units = (
            build_trados_unit(index, row[side], state).replace(f">S{index}<", f">{row['src']}<")
            for index, row in enumerate(job_rows)
        )
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        text = Path(write_xliff(path, "".join(units))).read_text("utf-8")
        Path(path).write_text(text.replace("a.docx", Path(path).stem), "utf-8")

    def apply_post_edits():
        """The editors correct what is open, and the reviewer the sample."""
        tree = etree.parse("scored/fr/new.sdlxliff")
        for element, row in zip(tree.iter("{*}trans-unit"), new, strict=True):
            if (state := element.find(".//{*}seg")).get("conf") == "Draft":
                state.set("conf", "Translated")
                element.find("{*}target").findall(".//{*}mrk")[-1].text = row["ref"]
        Path("delivered/fr").mkdir(parents=True)
        tree.write("delivered/fr/new.sdlxliff")
        book = openpyxl.load_workbook("sample.xlsx")
        for cells in book.active.iter_rows(min_row=2):
            cells[-2].value, cells[-1].value = new[cells[0].value - 1]["ref"], "x"
        book.save("sample.xlsx")

    for index in range(12):
        write_job(f"machine-translated/{index}.sdlxliff", delivered_rows[index::12], "mt", 'conf="Draft" origin="mt"')
        write_job(
            f"post-edited/{index}.sdlxliff", delivered_rows[index::12], "ref", 'conf="Translated" origin="interactive"'
        )
    write_job("job/fr/new.sdlxliff", new, "mt", 'conf="Draft" origin="mt"')
    Path("rates.csv").write_text(read_code_blocks("docs/quote-and-audit.md", "csv")[0])
    output = ""
    for command in (line for block in read_code_blocks("docs/guide.md", "sh") for line in block.splitlines()):
        output += qe(*shlex.split(command)[1:])
        if "-o sample.xlsx" in command:
            apply_post_edits()
    accepted = np.array([row["qe_accept"] for row in iter_rows("scored")])
    is_worse = np.array([row["ter"] for row in new])[accepted] > 0.3
    assert accepted.mean() > 0.4 and is_worse.mean() <= 0.25 and "by labels from post-edits" in output
    assert f"Confirmed {accepted.sum()} segments" in output and f"({is_worse.sum()} of {accepted.sum()})" in output
    assert f"skipped {accepted.sum()} accepted and never reviewed" in output
    assert new[0]["src"] in Path("report.html").read_text("utf-8") and Path("quote.xlsx").exists()
    assert "not on your editors' scale" in qe("quote", "ranked") and "editors' scale" not in qe("quote", "scored")
    shutil.copy("job/fr/new.sdlxliff", "job.xlf")
    (example,) = read_code_blocks("docs/recipes.md", "python")
    exec(example, names := {})
    assert len(names["scores"]) == 1 and len(names["rows"][0]["fm_all"]) == 3


def test_readme_commands_run(qe):
    rows = synthetic.generate_rows(500)
    write(build_dataset({"src": row["src"], "mt": row["mt"], "pe": row["ref"]} for row in rows[:400]), "post-edits.tsv")
    write(build_dataset(rows[400:]), "test.tsv")
    write_tmx("memory.tmx", "".join(build_tmx_unit(escape(row["src"]), escape(row["ref"])) for row in rows[:400]))
    write_xliff("job.xlf", build_trados_unit(0, rows[-1]["mt"], 'conf="Draft" origin="mt"'))
    for command in re.split(r"\n| && ", read_code_blocks("README.md", "sh")[1].strip()):
        output = qe(*shlex.split(command, comments=True)[1:])
    assert "pearson" in output and "decision=" in Path("scored.xlf").read_text("utf-8")


def test_import_keeps_thread_count_and_torch_state():
    code = """
import os, torch
def get_state():
    return torch.backends.cuda.cudnn_sdp_enabled(), torch.get_num_threads(), torch.is_grad_enabled()
before = get_state()
import qe_models.predictors.encoder, qe_models.training.fit_encoder
from qe_data.runtime.threads import get_thread_count
assert get_state() == before and get_thread_count() == 3
if not os.fork():
    os._exit(get_thread_count() + torch.get_num_threads())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python("-c", code, OMP_NUM_THREADS="3").stdout.strip() == "2"  # a forked child has one of each


def test_documented_flags_and_links_exist(qe, capsys):
    from dataclasses import fields

    from transformers import TrainingArguments

    from qe_recipes.cli import COMMANDS

    known = {f"--{field.name}" for field in fields(TrainingArguments)}
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            qe(command, "--help")
        known |= set(re.findall(r"--\w+", capsys.readouterr().out))
    known |= {"--config_file", "--num_processes", "--machine_rank", "--main_process_ip"}  # accelerate's
    known |= {"--nthreads", "--memory", "--no", "--gpus"}  # Dask's and Slurm's
    known |= set(re.findall(r"--\w+", (ROOT / "benchmarks/speed.py").read_text(encoding="utf-8")))
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        text = page.read_text(encoding="utf-8")
        assert set(re.findall(r"(?<![\w-])--[a-z]\w+", text)) <= known, page
        assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text)), page


def test_wheel_runs_demo_and_training_outside_checkout(tmp_path, tiny):
    """Under the spawn start method and an ASCII locale, as on macOS and Windows."""
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "qe-demo", "runs")
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "-w", tmp_path, source],
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    for path in ROOT.glob("qe_data/**/*.py"):  # compiled code is reused where the source has the same time
        shutil.copystat(path, site / path.relative_to(ROOT))
    for cache in ROOT.glob("qe_data/**/__pycache__"):
        shutil.copytree(cache, site / cache.relative_to(ROOT), ignore=shutil.ignore_patterns("*.pyc"))
    (work := tmp_path / "empty").mkdir()
    environment = {"PYTHONPATH": str(site), "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    code = (
        "import multiprocessing, sys, qe_recipes.cli as cli; multiprocessing.set_start_method('spawn'); cli.main(['demo']);"
        "print([module.__file__ for name, module in sys.modules.items() if name.startswith('qe_')])"
    )
    output = run_python("-c", code, cwd=work, **environment).stdout
    assert (
        "synthetic" in output
        and len(re.findall(r"Predicted TER \d\.\d\d \(true", output)) == 3
        and str(ROOT) not in output
        and (work / "qe-demo/report.html").exists()
    )
    flags = ["--train", "train.tsv", "--dev", "dev.tsv", "--tm", "memory", "--layout", "src-mt-fmtgt", "--max_steps", 3]
    flags += ["--train_share", 0.2, "--calibration_share", 0]
    launcher = [
        "-m",
        "accelerate.commands.launch",
        "--config_file",
        ROOT / "accelerate_configs/cpu.yaml",
        "-m",
        "qe_recipes.train_qe",
    ]
    result = run_python(*launcher, *tiny.flags, *flags, "--output_dir", "small", cwd=work / "qe-demo", **environment)
    assert "qe score small FILE" in result.stdout


# Each may import only those before it.
LAYERS = [
    *(f"qe_data.{name}" for name in ("runtime", "text", "storage", "io", "llm", "labels", "augmentation", "memory")),
    *(f"qe_data.{name}" for name in ("execution", "evidence", "checks", "pipeline", "checks.job", "hub")),
    "qe_data.corpus",
    *(f"qe_models.{name}" for name in ("evaluation", "artifacts", "neural", "predictors")),
    *("qe_models.pipeline", "qe_models.checks", "qe_models.corrections", "qe_models.training"),
    *("qe_models.workflow", "qe_models.study", "qe_models.auto", "qe_recipes"),
]


def build_import_graph():
    """Return the project modules that each module imports, lazily too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__").replace("recipes", "qe_recipes", 1): path
        for package in ("qe_data", "qe_models", "recipes")
        for path in ROOT.glob(f"{package}/**/*.py")
    }  # fmt: skip
    graph = {}
    for module, path in paths.items():
        tree = ast.parse(path.read_bytes())
        graph[module] = {
            name if (name := f"{node.module}.{alias.name}") in paths else node.module
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom) and node.module in paths
            for alias in node.names
        }
    return graph


def test_imports_follow_layers_without_cycles():
    def get_layer(module):
        return LAYERS.index(max((name for name in LAYERS if f"{module}.".startswith(f"{name}.")), key=len))

    graph = build_import_graph()
    assert len(graph) > 100
    graphlib.TopologicalSorter(graph).prepare()
    for module, imported in graph.items():
        if module not in ("qe_data", "qe_models"):
            assert [name for name in imported if get_layer(name) > get_layer(module)] == [], module


def test_missing_extra_names_install_command(refused, instant, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "pip install '.[serve]'" in refused("serve", instant)


@pytest.mark.parametrize("version", ["1", "1-averaged", "2", "3"])
def test_stored_model_and_index_give_stored_scores(version):
    """The first release's evidence differed with the version of Python, so there are two samples of its format."""
    directory = ROOT / f"tests/stored/format-{version}"
    expected = read_jsonl(directory / "expected.jsonl")
    batch = {name: [row[name] for row in expected] for name in ("src", "mt")}
    scored = Estimator.from_pretrained(directory, precision="fp32").score_batch(batch)
    assert scored["fm_tgt"] == [row["fm_tgt"] for row in expected]
    assert scored["qe_score"] == pytest.approx([row["qe_score"] for row in expected], abs=1e-3)


@pytest.mark.parametrize("mean", [None, 0.6])
def test_format_1_evidence_variant_is_inferred_from_encoder(tmp_path, mean):
    directory = shutil.copytree(
        ROOT / "tests/stored/format-1", tmp_path / "model", ignore=shutil.ignore_patterns("*.txt")
    )
    if mean:
        tensors = safetensors.numpy.load_file(directory / "model.safetensors")
        tensors["row_scale.mean"] = tensors["row_scale.mean"].clip(max=mean)
        safetensors.numpy.save_file(tensors, directory / "model.safetensors")
    ModelMetadata.read(directory).write(tmp_path)
    assert ModelMetadata.read(tmp_path).averages_local_chance == bool(mean)


def test_imported_libraries_are_declared():
    declared = set(
        re.findall(r"^    ([\w-]+)", (ROOT / "setup.cfg").read_text().lower().replace("-", "_"), re.MULTILINE)
    )
    imported = {
        name
        for package in ("qe_data", "qe_models", "recipes")
        for path in ROOT.glob(f"{package}/**/*.py")
        for name in re.findall(
            r"^ *(?:lazy )?(?:import|from(?= [\w.]+ import )) (\w+)", path.read_text("utf-8"), re.MULTILINE
        )
    }
    distributions = {"faiss": "faiss_cpu", "yaml": "pyyaml", "Stemmer": "pystemmer"}
    assert {distributions.get(name, name) for name in imported - sys.stdlib_module_names} - declared == set()

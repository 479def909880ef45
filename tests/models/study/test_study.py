import json
import shutil

import pytest
import yaml

from qe_models import Recipe
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.study.runs import Study, StudyPlan
from qe_recipes.configuration import load_recipe

from running import ROOT


def test_study_writes_report_and_skips_finished_runs(qe, sample, tmp_path):
    shutil.copy(sample.dev, "dev.tsv")
    runs = {"linear": {"architecture": "linear"}, "rs": {"methods": "rs"}, "rd": {"methods": "rd"}}
    plan = {"recipe": "instant", "runs": runs, "baseline": "linear", "top_methods": 2, "train_share": 0.3}
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
    flags = [
        "study",
        "plan.yaml",
        "--train",
        sample.train,
        "--dev",
        "dev.tsv",
        "--tm",
        sample.tm,
        "--output_dir",
        "study",
    ]
    assert "Not trained: rd, rs" in qe(*flags, "--only", "linear")
    assert "2 runs to train, and 1 finished" in qe(*flags)
    results = json.loads((tmp_path / "study/results.json").read_text())["splits"]["dev"]
    assert results.keys() == {"linear", "rs", "rd", "top 2"}
    assert (
        results["rs"]["difference_interval"][0] > 0 and results["rs"]["williams_p"] < 0.01 and results["rs"]["by_band"]
    )
    assert {path.name for path in tmp_path.glob("study/*.png")} == {
        "runs-dev.png",
        "top-n-dev.png",
        "match-scores-dev.png",
    }
    (tmp_path / "dev.tsv").write_text("".join(sample.dev.read_text().splitlines(keepends=True)[:-1]))
    assert "1 run to train, and 0 finished" in qe(*flags, "--only", "linear")


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("recipes/studies/*.yaml")))
def test_every_run_of_a_shipped_study_is_a_valid_recipe(name, tmp_path):
    from qe_data.runtime import options
    from qe_recipes.configuration import load_yaml

    values = load_yaml("study", name)
    plan = options.build_options(StudyPlan, values)
    shared = {key: value for key, value in values.items() if key not in options.list_option_names(StudyPlan)} | {
        "train": "t",
        "tm": "m",
    }
    study = Study(plan, load_recipe(plan.recipe), shared, tmp_path)
    assert (
        len({repr(Recipe.from_dict(study.get_settings(run, 1) | {"output_dir": "o"})) for run in study.runs})
        == len(study.runs)
        > 1
    )


def test_methods_are_ranked_only_by_the_seeds_that_all_of_them_have(tmp_path, monkeypatch):
    figures = {"rs": {1: 0.9, 2: 0.1, 3: 0.4}, "rd": {2: 0.2, 3: 0.2}, "sms": {2: 0.3, 3: 0.3, 4: 0.0}}
    for method, by_seed in figures.items():
        for seed, pearson in by_seed.items():
            ModelMetadata(metrics={"dev": {"pearson": pearson}}).write(tmp_path / f"{method}{seed}")
    study = Study(StudyPlan(runs={method: {"methods": method} for method in figures}, top_methods=2), {}, {}, tmp_path)
    monkeypatch.setattr(
        study, "find_finished_seeds", lambda run: {seed: tmp_path / f"{run.name}{seed}" for seed in figures[run.name]}
    )
    assert [run.values["methods"] for run in study.build_combined_runs()] == ["sms,rs"]

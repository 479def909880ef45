import os
import shutil
from pathlib import Path

import pytest

from builders import build_tmx_unit, write_tmx


@pytest.fixture
def inputs(qe, sample, instant):
    for name in ("job.tsv", "m.tsv", "parts.train.tsv", "jobs/a.tsv"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(sample.dev, name)
    for column in ("src", "mt"):
        Path(f"dev.{column}.txt").write_text("a\n")
    write_tmx("m.tmx", build_tmx_unit("a", "b"))
    qe("convert", "job.tsv", "-o", "b.xlsx")
    shutil.copytree(instant, "model")
    Path("link.tsv").symlink_to("m.tsv")
    Path("page.html").symlink_to("job.tsv")
    os.link("m.tsv", "hard.tsv")
    return lambda: {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_command_writes_over_an_input(inputs, refused):
    before = inputs()
    for command in (
        "score model job.tsv --tm m.tsv -o m.tsv",
        "score model job.tsv --tm m.tsv -o link.tsv",
        "score model job.tsv --accept 0.3 --calibration hard.tsv -o jobs/../m.tsv",
        "score model en-fr=job.tsv -o ./job.tsv",
        "score model b.xlsx -o b.xlsx",
        "score model job.tsv -o model/scores/calibration.jsonl",
        "score model job.tsv -o out.tsv --report page.html",
        "score model dev -o dev.mt.txt",
        "label m.tmx --export_sources -o m.tmx",
        "label parts.train.tsv --dev_size 20 -o parts.tsv",
        "convert b.xlsx -o b.xlsx",
        "convert jobs -o jobs/a.tsv",
        "match job.tsv --tm link.tsv -o m.tsv",
        "augment job.tsv --methods rs --terms m.tsv -o m.tsv",
        "report job.tsv -o page.html",
        "train instant --train job.tsv --tm model/memory --save_memory false --output_dir model",
        "train small --model_name_or_path model --train job.tsv --output_dir model",
    ):
        assert "would destroy the input" in refused(*command.split()), command
    assert inputs() == before


def test_lossless_overwrite_is_allowed(inputs, qe):
    for _ in range(2):
        qe("score", "model", "job.tsv", "-o", "model/scored.tsv")
    qe("train", "linear", "--train", "job.tsv", "--tm", "model/memory", "--output_dir", "model")
    assert Path("model/scored.tsv").exists() and Path("model/memory/memory.json").exists()


def test_replacement_preserves_permissions_and_links(inputs, qe, refused):
    Path("m.tsv").chmod(0o600)
    qe("convert", "b.xlsx", "-o", "link.tsv")
    assert Path("link.tsv").is_symlink() and "workbook_row" in Path("m.tsv").read_text()
    assert Path("m.tsv").stat().st_mode & 0o777 == 0o600
    qe("index", "m.tmx", "-o", "index")
    Path("index").chmod(0o700)
    Path("index/memory.json").chmod(0o600)
    qe("index", "job.tsv", "-o", "index", "--overwrite")
    assert [Path(name).stat().st_mode & 0o777 for name in ("index", "index/memory.json")] == [0o700, 0o600]
    Path("m.tsv").chmod(0o444)
    Path("index").chmod(0o500)
    assert "read-only" in refused("convert", "job.tsv", "-o", "m.tsv")
    assert "read-only" in refused("index", "m.tmx", "-o", "index")
    Path("index").chmod(0o700)

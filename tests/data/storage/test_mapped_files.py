"""Windows cannot rename a directory while a file in it is memory-mapped."""

import shutil
from pathlib import Path

import pytest

from qe_data.labels import synthetic

from builders import write_rows
from running import ROOT

MAPS = Path("/proc/self/maps")


@pytest.mark.skipif(not MAPS.exists(), reason="needs Linux's list of mappings")
@pytest.mark.parametrize(
    "command",
    [
        "index model/memory rows.jsonl -o model/memory",
        "index model/memory --remove_doc manual-1 -o model/memory",
        "update model rows.jsonl --output_dir model",
        "train linear --train rows.jsonl --tm model/memory --output_dir model --overwrite",
    ],
)
def test_no_directory_is_renamed_while_its_files_are_mapped(qe, monkeypatch, command):
    shutil.copytree(ROOT / "tests/stored/format-2", "model")
    write_rows("rows.jsonl", [row | {"lp": "en-fr"} for row in synthetic.generate_rows(40, seed=5)])
    rename, renamed_paths, mapped_lines = Path.rename, [], []

    def rename_and_inspect(path, target):
        renamed_paths.append(path)
        mapped_lines.extend(line for line in MAPS.read_text().splitlines() if f"{path.resolve()}/" in line)
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_and_inspect)
    qe(*command.split())
    assert Path(command.removesuffix(" --overwrite").split()[-1]).resolve() in renamed_paths and mapped_lines == []

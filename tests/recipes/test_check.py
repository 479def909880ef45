import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from builders import read_jsonl, write_rows
from running import QE, ROOT, run_python

JOB = (
    "src\tmt\nOpen the lid.\tOuvrez le couvercle.\n\nDo not open the valve.\tOuvrez la vanne.\nStop it.\tArrêtez  le.\n"
)
PO_HEADER = 'msgid ""\nmsgstr "Language: fr\\nContent-Type: text/plain; charset=UTF-8\\n"\n\n'


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2), encoding="utf-8")
    return name


def parse_findings(printed):
    return list(map(list, re.findall(r"^(\S+:\d+): (\w+): .+\.$", printed, re.MULTILINE)))


def test_findings_are_printed_with_their_file_and_line(qe):
    printed = qe("check", f"en-fr={write_file('job.tsv', JOB)}", "-o", "out.jsonl")
    assert parse_findings(printed) == [["job.tsv:4", "negation"], ["job.tsv:5", "spacing"]]
    assert [row["qe_flags"] for row in read_jsonl("out.jsonl")] == [[], ["negation"], []]


def test_fail_on_sets_the_exit_status(qe):
    write_file("job.tsv", JOB)
    with pytest.raises(SystemExit) as stop:
        qe("check", "en-fr=job.tsv", "--fail_on", "major")
    assert stop.value.code == 2
    assert parse_findings(qe("check", "en-fr=job.tsv", "--fail_on", "major", "--checks", "negation=off")) == [
        ["job.tsv:5", "spacing"]
    ]


def test_the_output_is_never_an_input(refused):
    write_file("job.tsv", JOB)
    write_file("terms.tsv", "src\ttgt\nlid\tcouvercle\n")
    for output in ("job.tsv", "terms.tsv"):
        assert output in refused("check", "job.tsv", "--terms", "terms.tsv", "-o", output)
    assert Path("job.tsv").read_text(encoding="utf-8") == JOB


@pytest.mark.parametrize(
    ("source", "target", "named"),
    [
        ("en.json", "fr.json", ["en.json", "fr.json"]),
        ("en.json", "fr.json", ["fr.json"]),
        ("locales/en/app.json", "locales/fr/app.json", ["locales"]),
        ("app.en-US.json", "app.fr-CA.json", ["app.fr-CA.json", "app.en-US.json"]),
    ],
)
def test_key_value_files_are_paired_by_key(qe, source, target, named):
    write_file(
        source,
        {
            "menu": {"greet": "Hello, {name}", "close": "Close the window"},
            "box_one": "One box",
            "box_other": "{{count}} boxes",
            "new": "New file",
        },
    )
    write_file(
        target,
        {
            "box_one": "Une caisse",
            "box_many": "{{count}} de caisses",
            "box_other": "Des caisses",
            "menu": {"close": "Fermer la fenêtre", "greet": "Bonjour, {nom}"},
        },
    )
    assert sorted(parse_findings(qe("check", *named))) == [
        [f"{target}:1", "empty"],
        [f"{target}:4", "placeholder_mismatch"],
        [f"{target}:7", "placeholder_mismatch"],
    ]


def test_broken_json_is_refused_with_its_line(refused):
    write_file("en.json", {"a": "Open"})
    assert "fr.json, line 3" in refused("check", "en.json", write_file("fr.json", '{\n"a": "Ouvrir"\n"b": 1}'))


def test_checking_with_no_memory_loads_no_heavy_library(tmp_path):
    program = "import sys; from qe_recipes.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = run_python("-c", program, "check", write_file(tmp_path / "job.tsv", JOB)).stdout.split()
    assert "qe_data.checks.checker" in loaded
    assert not {"torch", "numba", "datasets", "lightgbm", "transformers"} & set(loaded)


def test_printed_finding_names_its_severity_and_key(qe):
    write_rows("job.jsonl", [{"key": "menu.pay", "src": "Pay 15 euros.", "mt": "Payez 50 euros."}])
    assert "job.jsonl:1: number_mismatch: [critical, key menu.pay] The source" in qe("check", "en-fr=job.jsonl")


def test_baseline_survives_moved_lines_and_not_a_changed_translation(qe):
    rows = [{"src": f"Pay {amount} euros.", "mt": "Payez 50 euros."} for amount in (15, 16)]
    rows += [{"src": "Open the lid.", "mt": mt} for mt in ("Ouvrez le capot.", "Ouvrez le couvercle.")]
    command = ["check", "en-fr=job.jsonl", "--baseline", "known.json", "--fail_on", "minor"]
    write_rows("job.jsonl", rows)
    assert "Recorded 3 findings" in qe(*command, "--update_baseline")
    assert "euros" not in Path("known.json").read_text("utf-8")
    write_rows("job.jsonl", [{"src": "Stop.", "mt": "Arrêtez."}, *rows[::-1]])
    assert "Ignored 3 findings" in qe(*command, "-o", "out.jsonl")
    assert not any(row["qe_flags"] for row in read_jsonl("out.jsonl"))
    write_rows("job.jsonl", [rows[0], rows[1] | {"mt": "Payez 50 euros !"}])
    assert parse_findings(qe(*command[:-2])) == [["job.jsonl:2", "number_mismatch"]]


def test_updating_a_baseline_replaces_only_the_entries_of_the_checked_files(qe):
    def update_baseline(name, mt):
        write_rows(name, [{"src": f"Pay 15 euros to {name[0]}.", "mt": mt}])
        qe("check", f"en-fr={name}", "--baseline", "known.json", "--update_baseline")
        return [entry["file"] for entry in json.loads(Path("known.json").read_text("utf-8"))["findings"]]

    assert update_baseline("a.jsonl", "Payez 50 euros à a.") == ["a.jsonl"]
    assert update_baseline("b.jsonl", "Payez 50 euros à b.") == ["a.jsonl", "b.jsonl"]
    assert update_baseline("a.jsonl", "Payez 15 euros à a.") == ["b.jsonl"]


def test_invalid_baseline_is_refused_and_never_overwritten(refused):
    write_file("job.tsv", JOB)
    assert "--update_baseline" in refused("check", "job.tsv", "--baseline", "absent.json")
    assert "name it with --baseline" in refused("check", "job.tsv", "--update_baseline")
    assert "not a valid baseline" in refused("check", "job.tsv", "--baseline", "job.tsv", "--update_baseline")
    assert Path("job.tsv").read_text("utf-8") == JOB


def test_sarif_log_locates_each_finding(qe):
    write_rows("my job.jsonl", [{"src": "Stop.", "mt": "Stop !"}, {"key": "pay", "src": "Pay 15.", "mt": "Payez  50."}])
    qe("check", "en-fr=my job.jsonl", "-o", "out.sarif", "--checks", "untranslated=off")
    log = json.loads(Path("out.sarif").read_text("utf-8"))
    (run,) = log["runs"]
    results = [result for result in run["results"] if "logicalLocations" in result["locations"][0]]
    assert [(result["ruleId"], result["level"]) for result in results] == [
        ("number_mismatch", "error"),
        ("spacing", "warning"),
    ]
    assert results[0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20job.jsonl"},
        "region": {"startLine": 2},
    }
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == {result["ruleId"] for result in run["results"]}


def test_pre_commit_hook_blocks_a_wrong_translation(tmp_path):
    pytest.importorskip("pre_commit")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment["PRE_COMMIT_HOME"] = str(tmp_path / "cache")
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path / "repository", env=environment, capture_output=True, text=True, check=False
        )

    write_file(tmp_path / "repository/fr.po", PO_HEADER + 'msgid "Pay 15 euros."\nmsgstr "Payez 50 euros."\n')
    shutil.copy(ROOT / ".pre-commit-hooks.yaml", tmp_path / "repository")
    run("git", "init")
    run("git", "add", ".")
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Add a catalog")
    result = run(sys.executable, "-m", "pre_commit", "try-repo", ".", "qe-check-installed", "--all-files")
    assert result.returncode == 1 and "number_mismatch" in result.stdout


def test_checking_in_place_keeps_score_and_decision_and_withdraws_a_flagged_acceptance(qe, instant, sample):
    from qe_data import iter_rows

    rows = [row for row in iter_rows(sample.test) if row["mt"] == row["ref"]][:40]
    messages = {row["src"]: f'msgid "{row["src"]}"\nmsgstr "{row["mt"]}"\n' for row in rows}
    write_file("job.po", PO_HEADER + "".join(f"#, fuzzy\n{message}\n" for message in messages.values()))
    model = shutil.copytree(instant, "model")
    qe("score", model, "job.po", "-o", "job.po", "--accept", 0.1, "--mark", "confirm")
    scored = list(iter_rows("job.po"))
    edited, flagged, *untouched = [index for index, row in enumerate(scored) if row["qe_accept"]]
    content = Path("job.po").read_text("utf-8").replace(f'"{scored[edited]["mt"]}"', '"Tout autre chose."')
    write_file("job.po", content)
    write_file("terms.tsv", f"src\ttgt\n{scored[flagged]['src'].rstrip('.')}\tintrouvable\n")

    assert "Withdrew the acceptance of 1 segment" in qe("check", "job.po", "-o", "job.po", "--terms", "terms.tsv")
    checked = list(iter_rows("job.po"))
    assert [row["qe_score"] for row in checked] == [row["qe_score"] for row in scored]
    assert untouched and all(checked[index]["qe_accept"] and checked[index]["segment_marked"] for index in untouched)
    assert checked[edited]["segment_edited"] and checked[edited]["qe_accept"]
    assert not checked[flagged]["qe_accept"] and not checked[flagged].get("segment_marked")
    assert checked[flagged]["segment_status"] == "unconfirmed"


def test_closed_standard_output_does_not_stop_a_command(tmp_path):
    job = write_rows(tmp_path / "job.jsonl", [{"src": "Stop.", "mt": "Arrêtez."}])
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, *QE, "convert", job, "-o", tmp_path / "out.tsv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"") and (tmp_path / "out.tsv").exists()

"""`--cluster`, on real worker processes. The tests share one cluster, as a worker takes seconds to start."""

import re
import shutil
import socket
import sys
from dataclasses import replace
from pathlib import Path
from xml.sax.saxutils import escape

import psutil
import pytest
from faulty_check import FAULTY_SOURCE

import qe_data
from qe_data.execution import cluster, executor
from qe_data.io.tables import RowTable
from qe_data.labels.synthetic import generate_rows

from builders import build_trados_unit, read_jsonl, write_xliff

FAULTY_CHECK = ("--checks", "faulty_check:FaultyCheck")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with cluster.open_client(2, tmp_path_factory.mktemp("dask")) as client:
        yield client


@pytest.fixture
def on_cluster(client):
    return "--cluster", client.scheduler.address


@pytest.fixture(autouse=True)
def job(qe, monkeypatch):
    """Six partitions, with an inconsistency between the first and the last, and columns of mixed types."""
    monkeypatch.setattr(executor, "_MAX_BATCH_SIZE", 10)
    rows = [{"src": row["src"], "mt": row["mt"], "lp": "en-fr"} for row in generate_rows(60)]
    rows[0] |= {"id": 1, "extra": {"a": [1]}}
    rows[45] |= {"id": "b", "extra": {"b": 2.5}}
    rows[55] |= {"src": rows[2]["src"]}
    rows[58] |= {"src": FAULTY_SOURCE}
    qe_data.write(RowTable(rows), "job.jsonl")
    return rows


def assert_same_run(qe, on_cluster, *arguments, output="out.jsonl"):
    """Assert that `arguments` print and write the same with and without a cluster, and return what they print."""
    expected_summary = qe(*arguments, "-o", output)
    expected_content = Path(output).read_bytes()
    Path(output).unlink()
    assert qe(*arguments, "-o", output, *on_cluster) == expected_summary
    assert Path(output).read_bytes() == expected_content
    assert not [*Path().glob("*.work"), *Path().glob(".qe-*")]
    return expected_summary


def test_check_equals_one_process_and_python_entry(qe, on_cluster, job, sample):
    Path("terms.tsv").write_text("en\tfr\nthe\tzzz\n")
    summary = assert_same_run(
        qe, on_cluster, "check", "job.jsonl", "--tm", f"en-fr={sample.tm}", "--terms", "terms.tsv"
    )
    assert "job.jsonl:56: inconsistent: [minor] Row 3 has the same source" in summary and ": term: " in summary
    sources, translations = ([row[side] for row in job] for side in ("src", "mt"))
    expected = qe_data.check(sources, translations, "en-fr", f"en-fr={sample.tm}", terms="terms.tsv")
    rows = read_jsonl("out.jsonl")
    assert [row["qe_findings"] for row in rows] == [row["qe_findings"] for row in expected]
    assert [(rows[index]["id"], rows[index]["extra"]) for index in (0, 45)] == [(1, {"a": [1]}), ("b", {"b": 2.5})]


@pytest.mark.parametrize("output", ["out.tsv", "out.parquet", "out.sarif"])
def test_check_writes_each_format(qe, on_cluster, output):
    assert_same_run(qe, on_cluster, "check", "job.jsonl", output=output)


def test_score_hands_back_same_cat_file(qe, on_cluster, job, instant, tmp_path):
    units = (
        build_trados_unit(index, escape(row["mt"]), 'conf="Draft" origin="mt"').replace(
            f">S{index}<", f">{row['src']}<"
        )
        for index, row in enumerate(job)
    )
    write_xliff("job.sdlxliff", "".join(units))
    arguments = ["score", shutil.copytree(instant, tmp_path / "model").name, "job.sdlxliff", "--accept", 0.3]
    assert "Confirmed" in assert_same_run(qe, on_cluster, *arguments, "--mark", "confirm", output="out.sdlxliff")


def test_filter_equals_one_process(qe, on_cluster):
    assert "Rejected" in assert_same_run(qe, on_cluster, "filter", "job.jsonl", "--overwrite")


def test_killed_worker_loses_nothing_and_each_worker_loads_step_once(qe, on_cluster):
    qe("check", "job.jsonl", "-o", "expected.jsonl")
    Path("kill").touch()
    qe("check", "job.jsonl", "-o", "out.jsonl", *FAULTY_CHECK, *on_cluster)
    assert not Path("kill").exists() and read_jsonl("out.jsonl") == read_jsonl("expected.jsonl")
    _, *worker_ids = Path("constructed.log").read_text().split()
    assert len(worker_ids) == len(set(worker_ids)) and str(psutil.Process().pid) not in worker_ids


def run_until_failure(refused, arguments):
    """Run `arguments` with a check that fails in the last partition, and return the finished shards."""
    Path("fail").touch()
    assert "the check failed" in refused(*arguments) and not Path("out.jsonl").exists()
    Path("fail").unlink()
    shards = sorted(Path("out.jsonl.work").glob("*/shards/*.arrow"))
    assert shards
    return shards


def test_stopped_run_resumes_from_intact_shards(qe, refused, on_cluster):
    qe("check", "job.jsonl", "-o", "expected.jsonl")
    arguments = ["check", "job.jsonl", "-o", "out.jsonl", *FAULTY_CHECK, *on_cluster]
    shards = run_until_failure(refused, arguments)
    shards[0].write_bytes(shards[0].read_bytes()[:-20])
    Path("batches.log").unlink()
    finished_count = int(re.search(r"Resuming: (\d) of 6 shards", qe(*arguments))[1])
    assert len(shards) - 1 <= finished_count < 5 and not Path("out.jsonl.work").exists()
    assert len(Path("batches.log").read_text().split()) == 6 - finished_count
    assert read_jsonl("out.jsonl") == read_jsonl("expected.jsonl")


@pytest.mark.parametrize("change", ["input", "option", "termbase"])
def test_shards_of_another_job_are_not_reused(qe, refused, on_cluster, change):
    Path("terms.tsv").write_text("en\tfr\nthe\tzzz\n")
    arguments = ["check", "job.jsonl", "-o", "out.jsonl", "--terms", "terms.tsv", *FAULTY_CHECK, *on_cluster]
    run_until_failure(refused, arguments)
    if change == "input":
        Path("job.jsonl").write_text(Path("job.jsonl").read_text().replace("e", "a", 1))
    elif change == "option":
        arguments += ["--checks", "term=minor"]
    else:
        Path("terms.tsv").write_text("en\tfr\nthe\tyyy\n")
    assert "Resuming" not in qe(*arguments) and not Path("out.jsonl.work").exists()


def test_shards_of_another_model_are_not_reused(qe, refused, on_cluster, instant, tmp_path):
    from qe_models.artifacts.metadata import ModelMetadata

    model = shutil.copytree(instant, tmp_path / "model")
    arguments = ["score", model, "job.jsonl", "-o", "out.jsonl", *FAULTY_CHECK, *on_cluster]
    run_until_failure(refused, arguments)
    replace(ModelMetadata.read(model), bad_word_threshold=0.01).write(model)
    assert "Resuming" not in qe(*arguments)


def test_local_cluster_listens_on_loopback_and_serves_no_pages(client):
    import urllib.error
    import urllib.request

    processes = [psutil.Process(), *map(psutil.Process, client.run(lambda: psutil.Process().pid).values())]
    listeners = [item for process in processes for item in process.net_connections() if item.status == "LISTEN"]
    assert len(listeners) > 4 and {listener.laddr.ip for listener in listeners} == {"127.0.0.1"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="404"):
        opener.open(f"http://127.0.0.1:{client.cluster.scheduler.http_server.port}/health")


def test_worker_count_starts_local_cluster(qe):
    assert_same_run(qe, ("--cluster", 1), "check", "job.jsonl")


def test_local_workers_get_one_gpu_each(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    assert [variables["CUDA_VISIBLE_DEVICES"] for variables in cluster._build_worker_environments(3)] == ["2", "5", "2"]


def test_unusable_cluster_is_one_error_line(refused, monkeypatch):
    for value in ("0", "-1", "1000000", "many"):
        assert "--cluster must be from 1 to" in refused("check", "job.jsonl", f"--cluster={value}")
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed_port.getsockname()[1]}"
        assert "no Dask scheduler answers" in refused("check", "job.jsonl", "--cluster", address)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[cluster]'" in refused("check", "job.jsonl", "--cluster", 2)
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "without `accelerate launch`" in refused("check", "job.jsonl", "--cluster", 2)
    assert [path.name for path in Path().iterdir()] == ["job.jsonl"]

import logging
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import uvicorn

from qe_data import read, read_memory, score_batch
from qe_models import Estimator
from qe_models.pipeline.reloading import ReloadingScorer
from qe_models.pipeline.score_options import ScoreOptions
from qe_models.workflow.server import Limits, create_app

from browsing import launch_chromium, measure_lowest_contrast, open_offline_page
from builders import write_rows


@pytest.fixture
def gate(monkeypatch):
    """Holds back scoring while it is cleared, so that requests queue up. A source with "crash" makes scoring fail."""
    event = threading.Event()
    event.batch_sizes = []

    def score_when_open(plan, rows):
        event.batch_sizes.append(len(rows["src"]))
        assert event.wait(60)
        if "crash" in rows["src"][0]:
            raise RuntimeError(rows["src"][0])
        return score_batch(plan, rows)

    monkeypatch.setattr("qe_models.workflow.server.score_batch", score_when_open)
    event.set()
    yield event
    event.set()


@contextmanager
def run_service(model, token=None, **options):
    app = create_app(
        ReloadingScorer(ScoreOptions(str(model), **{"accept": 0.1} | options)), Limits(5000, 10, 16), token
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=base_url, timeout=90, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def model(instant, tmp_path_factory):
    """A copy, as the service records accepted segments in its model's directory."""
    return shutil.copytree(instant, tmp_path_factory.mktemp("served") / "model")


def test_replaced_index_is_loaded_and_its_removed_text_is_never_returned(qe, model, sample):
    entries = read_memory(sample.tm).to_list()[:50]
    secret = {"src": "Check the Zorblat fan.", "tgt": "Contrôlez le ventilateur Zorblat."}
    qe("index", write_rows("old.jsonl", [*entries, secret]), "-o", "index")
    qe("index", write_rows("new.jsonl", entries), "-o", "replacement")
    body = {"src": ["Check the big fan."], "mt": ["Contrôlez le grand ventilateur."]}
    with run_service(model, tm=["index"], k=1, accept=None) as client:
        assert "Zorblat" in client.post("/score", json=body).text
        Path("index").rename("removed")
        assert client.post("/score", json=body).status_code == 503
        Path("replacement").rename("index")
        response = client.post("/score", json=body)
    assert response.status_code == 200 and "Zorblat" not in response.text


def test_terms_and_style_apply_only_to_their_request(model):
    def post(**rules):
        response = client.post("/score", json={"src": ["Check the fan."], "mt": ["Contrôlez le ventilateur."], **rules})
        return (
            {"term", "too_long"} & set(response.json()["segments"][0]["qe_flags"])
            if response.is_success
            else response.status_code
        )

    with run_service(model) as client:
        assert post(terms=[{"src": "fan", "tgt": "soufflante"}], style={"fr": {"max_length": 9}}) == {
            "term",
            "too_long",
        }
        assert post(terms=[{"tgt": "ventilateur", "forbidden": True}]) == {"term"}
        assert post() == set()
        assert post(terms=[{"tgt": "soufflante"}]) == post(style={"fr": {"forbidden": ["("]}}) == 422


def test_each_request_is_a_job_of_its_own(model):
    def post(*translations):
        response = client.post("/score", json={"src": ["Check the fan."] * len(translations), "mt": translations})
        return [
            any(item["kind"] == "inconsistent" for item in row["qe_findings"]) for row in response.json()["segments"]
        ]

    with run_service(model) as client:
        assert post("Contrôlez le ventilateur.", "Vérifiez le ventilateur.") == [False, True]
        assert post("Vérifiez le ventilateur.") == [False]


def test_concurrent_requests_are_batched_and_a_full_queue_answers_429(model, sample, gate):
    rows = read(sample.test)[:16]
    gate.clear()
    with run_service(model) as client, ThreadPoolExecutor(8) as threads:
        bodies = [{side: rows[side][start : start + 2] for side in ("src", "mt")} for start in range(0, 16, 2)]
        answers = [threads.submit(client.post, "/score", json=body) for body in bodies]
        for _ in range(2000):
            if client.get("/health").json()["queued"] == 16:
                break
            time.sleep(0.01)
        full = client.post("/score", json=bodies[0])
        gate.set()
        segments = [segment for answer in answers for segment in answer.result().json()["segments"]]
    assert (full.status_code, full.headers["Retry-After"]) == (429, "1")
    assert len(gate.batch_sizes) <= 3  # one for each of two workers, and then all that had queued up
    assert [segment["qe_score"] for segment in segments] == pytest.approx(
        Estimator.from_pretrained(model).score(rows["src"], rows["mt"])
    )
    assert segments[0].keys() == {
        "qe_score",
        "qe_flags",
        "qe_findings",
        "qe_error",
        "qe_spans",
        "qe_accept",
        "fm_score",
    }  # none of the memory's text


def test_bad_requests_are_refused_and_no_text_is_logged(model, caplog, gate):
    with caplog.at_level(logging.DEBUG), run_service(model) as client:
        bodies = {
            '{"src": ["secret"], "mt": []}': 422,
            '{"src": "secret", "mt": 1}': 422,
            '{"src": ["secret\\ud800"], "mt": ["a"]}': 422,
            '{"src": ["secret"], "mt": ["a"], "lp": "?"}': 422,
            "secret": 422,
            '{"src": ["secret crash"], "mt": ["a"]}': 500,
            '{"src": ["secret"], "mt": [""]}': 200,
            '{"src": [], "mt": []}': 200,
        }
        as_json = {"Content-Type": "application/json"}
        assert {body: client.post("/score", content=body, headers=as_json).status_code for body in bodies} == bodies
        assert client.post("/score", json={"src": ["a"] * 11, "mt": ["a"] * 11}).status_code == 413
        assert client.post("/score", content=iter([b" " * 3000] * 2), headers=as_json).status_code == 413
        assert client.get("/health", headers={"Host": "elsewhere.example"}).status_code == 400
        assert "/score" in client.get("/openapi.json").json()["paths"] and client.get("/docs").status_code == 200
    assert "RuntimeError" in caplog.text and "secret" not in caplog.text


def test_any_address_but_loopback_demands_a_token(model, refused, monkeypatch):
    monkeypatch.delenv("QE_TOKEN", raising=False)
    assert "set QE_TOKEN" in refused("serve", model, "--host", "0.0.0.0")
    with run_service(model, token="open sesame") as client:
        sent = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer open sesame"}]
        assert [
            client.post("/score", json={"src": ["a"], "mt": ["b"]}, headers=headers).status_code for headers in sent
        ] == [
            401,
            401,
            200,
        ]


def test_both_pages_work_in_a_browser_with_no_internet(model):
    with (
        run_service(model, token="open sesame") as client,
        launch_chromium() as browser,
        open_offline_page(browser, str(client.base_url)) as page,
    ):
        page.goto(str(client.base_url))
        page.fill("#src", "Check the <img> fan every 15 days.")
        page.fill("#mt", "Contrôlez le <img> ventilateur tous les 50 jours.")
        page.click("button")
        page.get_by_text("401: send the token").wait_for()
        page.fill("#token", "open sesame")
        page.click("button")
        assert "50" in page.locator("#segments mark.finding").last.inner_text()
        assert "number mismatch" in page.inner_text(".findings") and not page.locator("img, .match").count()
        assert measure_lowest_contrast(page) >= 4.5
        page.click("a[href=docs]")
        page.fill("#token", "open sesame")
        page.click("button")
        page.get_by_text("200 OK").wait_for()
        assert "qe_score" in page.inner_text("#answer") and "POST /score" in page.inner_text("#paths")
        documented = client.get("/openapi.json").json()["paths"]["/score"]["post"]["requestBody"]["content"]
        sent = {"Authorization": "Bearer open sesame"}
        assert client.post("/score", json=documented["application/json"]["example"], headers=sent).status_code == 200

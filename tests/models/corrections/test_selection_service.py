"""The service's /select endpoint."""

import pytest
from fastapi.testclient import TestClient

from qe_data.labels.machine_text import MachineText, hash_pair
from qe_models.pipeline.reloading import ReloadingScorer
from qe_models.pipeline.score_options import ScoreOptions
from qe_models.workflow.server import Limits, create_app

from builders import write_rows

SOURCES = ["Wait 15 days.", "Check the fan."]
CANDIDATES = {"a": ["Attendez 50 jours.", "Contrôlez le ventilateur."], "b": ["Attendez 15 jours.", None]}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    entries = [{"src": f"Check fan {number}.", "tgt": f"Contrôlez le Zorblat {number}."} for number in range(3)]
    memory = write_rows(tmp_path_factory.mktemp("memory") / "tm.jsonl", entries)
    scorer = ReloadingScorer(ScoreOptions("starter", tm=[f"en-fr={memory}"], allow_unfamiliar=True))
    with TestClient(
        create_app(scorer, Limits(5000, 10, 16), "secret"), headers={"Authorization": "Bearer secret"}
    ) as client:
        yield client


def test_best_translations_are_returned_and_recorded_without_memory_text(client, tmp_path, monkeypatch):
    monkeypatch.setenv("QE_RECORD_DIR", str(tmp_path))
    response = client.post("/select", json={"src": SOURCES, "candidates": CANDIDATES, "lp": "en-fr"})
    assert [row["system"] for row in response.json()["segments"]] == ["b", "a"] and "fm_tgt" not in response.text
    assert [(pair["system"], pair["wins"], pair["within_noise"]) for pair in response.json()["verdict"]["pairs"]] == [
        ("b", 1, True)
    ]
    assert MachineText.load([]).origins[hash_pair(SOURCES[0], "Attendez 15 jours.")] == "selected"
    assert "/select" in client.get("/openapi.json").json()["paths"]


def test_request_terms_decide_in_an_n_best_list(client):
    body = {"src": ["Check the fan."], "candidates": [["Contrôlez le ventilateur.", "Contrôlez la soufflante."]]}
    response = client.post("/select", json=body | {"terms": [{"src": "fan", "tgt": "soufflante"}]})
    assert response.json()["segments"][0]["system"] == "#2"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"src": [], "candidates": {}}, 200),
        ({"src": SOURCES, "candidates": {"a": ["x"]}}, 422),
        ({"src": SOURCES, "candidates": CANDIDATES, "lp": "nonsense"}, 422),
        ({"src": ["x"], "candidates": [["y"] * 11]}, 413),
    ],
)
def test_request_is_validated_and_needs_the_token(client, body, status):
    assert client.post("/select", json=body).status_code == status
    assert client.post("/select", json=body, headers={"Authorization": "Bearer wrong"}).status_code == 401

import json
from pathlib import Path

import pytest
from chat_server import make_completion, serve_chat
from fastapi.testclient import TestClient

from qe_data import Memory, iter_rows, read_memory
from qe_data.checks.check_options import CheckOptions
from qe_data.memory.matches import search_memory
from qe_data.text.ter import compute_ter
from qe_data.text.words import split_words
from qe_models import Estimator, fix
from qe_models.corrections.alternatives import HUNK_FEATURES, describe_alternatives
from qe_models.corrections.hunks import TokenizedText, find_hunks, transfer_literals
from qe_models.corrections.verification import fits_context, keeps_designators, keeps_text_codes, replace_translation
from qe_models.pipeline.reloading import ReloadingScorer
from qe_models.pipeline.score_options import ScoreOptions
from qe_models.workflow.server import Limits, create_app

from browsing import launch_chromium, open_offline_page
from builders import read_jsonl, write_rows, write_xliff

SRC, WRONG, RIGHT = "Wait 50 minutes.", "Attendez 15 minutes.", "Attendez 50 minutes."


@pytest.fixture
def run_fix(qe, sample):
    return lambda *arguments: qe("fix", "starter", *arguments, "--tm", sample.tm, "--allow_unfamiliar", "true")


def write_job():
    units = (
        f"<trans-unit id='{index}'><source>Wait <g id='1'>5{index}</g> minutes.</source>"
        f"<target state='{state}'>Attendez <g id='1'>15</g> minutes.</target></trans-unit>"
        for index, state in enumerate(["needs-translation", "translated", "needs-translation"])
    )
    return write_xliff("job.xlf", "".join(units))


def test_table_gets_suggestions_and_keeps_its_rows(run_fix, sample):
    entries = read_memory(sample.tm).to_list()[:20]
    rows = [{"src": SRC, "mt": WRONG}, {"src": SRC, "mt": RIGHT}, {"src": entries[0]["src"], "mt": ""}]
    rows += [{"src": entry["src"], "mt": entry["tgt"]} for entry in entries]
    run_fix(write_rows("job.jsonl", rows), "-o", "out.jsonl")
    fixed = read_jsonl("out.jsonl")
    assert [row["mt"] for row in fixed] == [row["mt"] for row in rows]
    assert [row["qe_suggestion"] for row in fixed] == [RIGHT, None, entries[0]["tgt"], *[None] * 20]
    assert [row["qe_suggestion_origin"] for row in fixed[:3]] == ["finding", None, "exact_match"]

    run_fix("job.jsonl", "-o", "applied.jsonl", "--apply")
    row = read_jsonl("applied.jsonl")[0]
    assert (row["mt"], row["qe_original_mt"]) == (RIGHT, WRONG)
    assert "number_mismatch" in fixed[0]["qe_flags"]
    assert "number_mismatch" not in row["qe_flags"]


def test_a_term_from_the_memory_must_fit_its_neighbours(tmp_path):
    entries = [{"src": "The holder signs the licence.", "tgt": "Le titulaire signe le permis."}]
    memory = Memory.load(write_rows(tmp_path / "tm.jsonl", entries))
    mt = "Le titulaire signe le contrat."
    assert fits_context(mt, "Le titulaire signe le permis.", memory, None)
    assert not fits_context(mt, "Le titulaire permis le contrat.", memory, None)


def test_a_hunk_that_translates_the_source_change_is_described_as_such(tmp_path):
    nouns = {"fan": "ventilateur", "filter": "filtre", "motor": "moteur"}
    verbs = {"Check": "Vérifiez", "Clean": "Nettoyez", "Replace": "Remplacez", "Remove": "Retirez"}
    entries = [
        {"src": f"{verb} the {noun}.", "tgt": f"{verbs[verb]} le {nouns[noun]}."} for verb in verbs for noun in nouns
    ]
    entries += [{"src": "Stop the filter now.", "tgt": "Arrêtez le filtre maintenant."}]
    memory = Memory.load(write_rows(tmp_path / "tm.jsonl", entries))
    (search,) = search_memory({"src": ["Stop the fan now."]}, memory, 1, "nothing")
    (values,) = describe_alternatives(memory, search, ["Arrêtez le ventilateur maintenant."]).hunk_features
    features = {
        name.removesuffix("_association_word"): value for name, value in zip(HUNK_FEATURES, values, strict=True)
    }
    assert min(features["added_to_old"], features["removed_to_new"]) > 0.5
    assert features["added_to_new"] == features["removed_to_old"] == 0


def test_repair_lowers_ter_whatever_the_batch(sample):
    rows = list(iter_rows(sample.test))[:100]
    fixed = fix([row["src"] for row in rows], [row["mt"] for row in rows], tm=sample.tm)
    changes = [
        compute_ter(split_words(result["qe_suggestion"]), split_words(row["ref"]))[0]
        - compute_ter(split_words(row["mt"]), split_words(row["ref"]))[0]
        for row, result in zip(rows, fixed, strict=True)
        if "match_repair" in (result["qe_suggestion_origin"] or "")
    ]
    assert len(changes) >= 5
    assert sum(change < 0 for change in changes) > 0.7 * len(changes)
    half = fix([row["src"] for row in rows[50:]], [row["mt"] for row in rows[50:]], tm=sample.tm)
    assert [row["qe_suggestion"] for row in half] == [row["qe_suggestion"] for row in fixed[50:]]


def test_applied_drafts_are_protected_audited_and_kept_out_of_memories(qe, run_fix, refused, sample):
    run_fix(write_job(), "-o", "fixed.xlf", "--apply")
    rows = list(iter_rows("fixed.xlf"))
    assert [row["mt"] for row in rows] == [RIGHT, WRONG, "Attendez 52 minutes."]
    assert [row["segment_status"] for row in rows] == ["unconfirmed", "confirmed", "unconfirmed"]
    assert rows[1].get("qe_suggestion") is None
    assert "destroy the input" in refused("fix", "starter", "job.xlf", "-o", "job.xlf", "--apply", "--tm", sample.tm)

    write_rows("export.jsonl", [{"src": SRC, "tgt": RIGHT}, {"src": "Stop.", "tgt": "Arrêtez."}])
    qe("index", "export.jsonl", "-o", "index")
    assert Memory.load("index").texts["src"].to_pylist() == ["Stop."]

    text = Path("fixed.xlf").read_text(encoding="utf-8").replace("needs-review-translation", "final")
    Path("delivered.xlf").write_text(text.replace("52</g> minutes.</target>", "52</g> min.</target>"), encoding="utf-8")
    counts = json.loads(qe("audit", "fixed.xlf", "delivered.xlf", "--json"))["suggestions"]
    assert (counts["offered"], counts["reviewed"], counts["kept"]) == (2, 2, 1)
    assert "Kept word for word: 1 (50%)" in qe("audit", "fixed.xlf", "delivered.xlf")
    assert json.loads(qe("audit", "fixed.xlf", "fixed.xlf", "--json"))["suggestions"]["kept"] == 0

    Path("fixed.xlf").write_text(text, encoding="utf-8")
    assert "--overwrite" in refused("fix", "starter", "job.xlf", "-o", "fixed.xlf", "--tm", sample.tm)


def test_report_shows_a_difference_that_can_be_copied(run_fix):
    run_fix(write_job(), "-o", "fixed.xlf", "--report", "report.html")
    with launch_chromium() as browser, open_offline_page(browser) as page:
        page.goto(Path("report.html").resolve().as_uri())
        assert sorted(page.locator(".suggestion ins").all_inner_texts()) == ["15", "15", "50", "52"]
        page.get_by_label("Copy the suggestion").first.click()
        assert page.evaluate("getSelection().toString()").strip() in (RIGHT, "Attendez 52 minutes.")


def test_resource_file_is_fixed_beside_its_source(run_fix):
    Path("en.json").write_text(json.dumps({"a": "Hello, {name}!"}))
    Path("fr.json").write_text(json.dumps({"a": "Bonjour, {nom} !"}))
    run_fix("en.json", "fr.json", "-o", "new.json", "--apply")
    assert json.loads(Path("new.json").read_text(encoding="utf-8")) == {"a": "Bonjour, {name} !"}


@pytest.mark.parametrize(("correction", "expected"), [("Patientez", "Patientez 50 minutes."), ("Attendez 9 ou", None)])
def test_judge_correction_is_verified_locally(sample, correction, expected):
    error = {"quote": "Mangez", "source_quote": "Wait", "category": "accuracy", "severity": "major", "reason": "No."}
    with serve_chat(lambda _: make_completion(json.dumps({"errors": [error | {"correction": correction}]}))) as server:
        checking = CheckOptions(judge=server.url, judge_model="mock")
        estimator = Estimator.from_pretrained("starter", sample.tm, checking=checking, allow_unfamiliar=True)
        (row,) = fix([SRC], ["Mangez 50 minutes."], "en-fr", model=estimator)
    assert (row["qe_suggestion"], row["qe_suggestion_origin"]) == (expected, expected and "judge")
    assert len(server.requests) == 1


@pytest.mark.parametrize("suggestions", [False, True])
def test_service_suggests_only_where_asked(sample, suggestions):
    scorer = ReloadingScorer(ScoreOptions("starter", tm=[str(sample.tm)]))
    app, body = create_app(scorer, Limits(5000, 10, 16), None, suggestions=suggestions), {"src": [SRC], "mt": [WRONG]}
    with TestClient(app, base_url="http://127.0.0.1") as client:
        assert "suggestion" not in client.post("/score", json=body).text
        response = client.post("/fix", json=body)
    assert response.status_code == (200 if suggestions else 403)
    assert (RIGHT in response.text) == suggestions


def test_candidate_may_not_lose_or_displace_a_code():
    assert keeps_text_codes("Open {a}", "Ouvrir {a}", "Ouvrez {a}", False)
    assert not keeps_text_codes("Open {a}", "Ouvrir {a}", "Ouvrez", True)
    assert not keeps_text_codes("Open {a}", "Ouvrir {a}", "Ouvrez {a} <b>", False)
    assert not keeps_text_codes("a\nb", "a\nb", "a b", True)
    assert not keeps_text_codes("a", "a", "a\x1b", True)
    row = {"mt": "un gros chat", "mt_codes": json.dumps([[3, "open", "b"], [7, "close", "b"]])}
    assert json.loads(replace_translation(row, "un énorme chat")["mt_codes"]) == [[3, "open", "b"], [9, "close", "b"]]
    assert replace_translation(row, "le petit chien") is None


def test_numbers_of_a_match_are_updated():
    match_src, src = map(TokenizedText, ("See 12 (a) of a law.", "See 30 (c) of a law."))
    changes = find_hunks(match_src.words, src.words)
    assert transfer_literals(TokenizedText("Voir 12 de la loi."), match_src, src, changes).text == "Voir 30 de la loi."


def test_designator_of_a_match_is_updated_or_its_repair_is_dropped():
    match_src, src = map(TokenizedText, ("Sell a Class A drug.", "Sell a Class B drug."))
    changes = find_hunks(match_src.words, src.words)
    assert (
        transfer_literals(TokenizedText("Drogue de catégorie A."), match_src, src, changes).text
        == "Drogue de catégorie B."
    )
    assert keeps_designators(src.text, "de classe B.", "de catégorie B.")
    assert not keeps_designators(src.text, "de classe B.", "de catégorie A.")

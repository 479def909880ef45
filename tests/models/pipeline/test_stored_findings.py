import json
from pathlib import Path

import pytest

from qe_models import Estimator

STORED = Path(__file__).parents[2] / "stored"
# These kinds depend on the error trees that ship with the checks, which are not part of a stored model.
CONTENT_KINDS = {"terminology", "name", "omission", "addition", "match_difference"}


def drop_content_findings(findings):
    return [finding for finding in findings if finding[0] not in CONTENT_KINDS]


@pytest.mark.parametrize("sample", ["format-1", "format-1-averaged", "format-2"])
def test_stored_model_gives_the_scores_and_findings_of_its_release(sample):
    expected = [json.loads(line) for line in (STORED / sample / "findings.jsonl").read_text("utf-8").splitlines()]
    batch = {name: [row[name] for row in expected] for name in ("src", "mt")}
    scored = Estimator.from_pretrained(STORED / sample, precision="fp32").score_batch(batch)
    findings = [
        sorted(([finding[key] for key in ("kind", "severity", "span", "src_span")] for finding in row), key=str)
        for row in scored["qe_findings"]
    ]
    assert list(map(drop_content_findings, findings)) == [drop_content_findings(row["findings"]) for row in expected]
    assert scored["qe_score"] == pytest.approx([row["qe_score"] for row in expected], abs=1e-3)

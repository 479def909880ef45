"""Score over HTTP: POST /score, GET /health, a page to score by hand at /, and the reference at /docs."""

import ipaddress
import os
from collections.abc import Sequence
from dataclasses import dataclass

from qe_data.io.columns import ReadOptions
from qe_data.runtime.errors import InputError, import_extra
from qe_data.runtime.options import option
from qe_models.pipeline.score_options import ScoreOptions
from qe_recipes import configuration
from qe_recipes.console import command, log
lazy from qe_models.pipeline.reloading import ReloadingScorer
lazy from qe_models.pipeline.summary import describe_promise
lazy from qe_models.workflow.server import Limits, create_app

TOKEN_VARIABLE = "QE_TOKEN"


@dataclass(frozen=True)
class ServeOptions:
    """The service."""

    host: str = option("127.0.0.1", f"Any address but loopback needs a token in {TOKEN_VARIABLE}.")
    port: int = option(8000, "The port.", least=0, most=65535)
    suggestions: bool = option(False, "Also answer POST /fix, whose corrections hold the memory's text.", switch=True)
    max_request_bytes: int = option(8 * 2**20, "A larger request gets 413.", least=1)
    max_request_segments: int = option(2000, "A request with more gets 413.", least=1)
    max_queued_segments: int = option(20_000, "With more waiting, a request gets 429.", least=1)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@command
def main(argv: Sequence[str] | None) -> None:
    options, service, read_options = configuration.parse_options(
        "serve", __doc__, [ScoreOptions, ServeOptions, ReadOptions], argv
    )
    token = os.environ.get(TOKEN_VARIABLE)
    if not token and not _is_loopback(service.host):
        raise InputError(f"--host {service.host} can be reached by others; set {TOKEN_VARIABLE} to a secret first")
    if options.judge_share < 1:
        raise InputError("--judge_share selects among a job's rows, and the service has no job; leave it out")
    # FAISS's OpenMP threads would spin idly after each small batch, on cores that have other work.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    import_extra("fastapi", "serve")
    uvicorn = import_extra("uvicorn", "serve")

    reloading_scorer = ReloadingScorer(options, read_options)
    scorer, _ = reloading_scorer.current
    log.info("Scores: %s.\nMemory: %s.", scorer.scale_name, scorer.estimator.memory or "none")
    if scorer.policy:
        log.info("%s", describe_promise(scorer.policy))
    del scorer  # so that a replaced model can be freed
    limits = Limits(service.max_request_bytes, service.max_request_segments, service.max_queued_segments)
    app = create_app(reloading_scorer, limits, token, service.host, service.suggestions)
    uvicorn.run(app, host=service.host, port=service.port, access_log=False)

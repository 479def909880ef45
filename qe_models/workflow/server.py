"""Scoring over HTTP. Requests that arrive together are scored as one batch. No segment's text is ever logged."""

import asyncio
import hmac
import json
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict, Field
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qe_data.checks.style import parse_style
from qe_data.checks.terms.reading import Entry
from qe_data.io import cells
from qe_data.io.columns import Batch, Row
from qe_data.io.formats.cat.tbx import Term
from qe_data.io.results import BEST_MATCH, Result
from qe_data.io.spooling import BATCH_SIZE
from qe_data.io.tables import split_batch
from qe_data.labels.machine_text import record_accepted
from qe_data.pipeline import JobPlan, finalize_job, score_batch
from qe_data.runtime.errors import InputError
from qe_data.runtime.threads import map_in_threads
from qe_models.artifacts.locating import get_record_directory
from qe_models.corrections.corrector import Corrector
from qe_models.corrections.fixing import record_suggestions
from qe_models.corrections.selection import Selector, group_by_system
from qe_models.corrections.selection_alignment import build_segments
from qe_models.corrections.selection_verdict import Verdict
from qe_models.pipeline.reloading import ReloadingScorer
from qe_models.pipeline.scorer import Scorer
from qe_models.predictors.interface import get_capabilities
from qe_models.workflow import report

log = logging.getLogger(__name__)

_MEMORY_COLUMNS = {*BEST_MATCH} - {"fm_score"}  # the memory's text goes only with -k
_DELAY_SECONDS_PER_REQUEST, _MAX_DELAY_SECONDS, _POLL_SECONDS = 0.0015, 0.03, 0.001
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing or wrong."},
    413: {"description": "The request, or one of its segments, is too large."},
    422: {"description": "The request is malformed; `detail` says how."},
    429: {"description": "The queue is full; try again shortly."},
    503: {"description": "The model or its memory is being replaced; try again shortly."},
}


@dataclass(frozen=True)
class Limits:
    request_bytes: int
    request_segments: int
    queued_segments: int


class RequestTerm(BaseModel):
    model_config = ConfigDict(extra="forbid")

    src: str | None = Field(None, max_length=200, description="A source term. Without one, tgt is always forbidden.")
    tgt: str = Field(max_length=200, description="Its translation.")
    forbidden: bool = Field(False, description="Whether that translation is forbidden, not required.")


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    src: list[str] = Field(description="Source segments.", examples=[["Check the fan."]])
    mt: list[str] = Field(description="One machine translation for each.", examples=[["Contrôlez le ventilateur."]])
    lp: str | None = Field(None, description="Their language pair, such as en-de.", examples=[None])
    terms: list[RequestTerm] = Field([], max_length=10_000, description="Terms for this request, beside --terms.")
    style: dict[str, Any] | None = Field(None, description="Rules for this request, as in a --style file.")


class ScoreResponse(BaseModel):
    scale: str = Field(description="What the scores are, and which way they run.")
    segments: list[Result] = Field(description="One for each pair, in order.")


class SelectRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    src: list[str] = Field(description="Source segments.")
    candidates: dict[str, list[str | None]] | list[list[str]] = Field(
        description="Each engine's translations by its name, null where it has none; or a list for each source."
    )
    lp: str | None = Field(None, description="Their language pair, such as en-de.")
    terms: list[RequestTerm] = Field([], max_length=10_000, description="Terms for this request, beside --terms.")
    style: dict[str, Any] | None = Field(None, description="Rules for this request, as in a --style file.")


class SelectedResult(Result, total=False):
    """The best translation of a source, and its results."""

    mt: str
    system: str


class SelectResponse(BaseModel):
    scale: str = Field(description="What the scores are, and which way they run.")
    segments: list[SelectedResult] = Field(description="One for each source, in order.")
    verdict: Verdict = Field(description="Wins, ties and losses, and each engine's findings.")


class _PendingRequest(NamedTuple):
    plan: JobPlan
    rows: Batch
    answer: asyncio.Future[Batch | None]  # None if scoring failed


def _score_requests(requests: Sequence[_PendingRequest]) -> list[Batch]:
    """Score `requests`, which share a plan, as one batch. Each is finalized as a job of its own."""
    jobs: list[tuple[Batch, Batch]] = []
    plan, end = requests[0].plan, 0
    merged = {name: [value for request in requests for value in request.rows[name]] for name in ("src", "mt", "lp")}
    scored = score_batch(plan, merged)
    for request in requests:
        start, end = end, end + len(request.rows["src"])
        jobs.append((request.rows, {name: scored[name][start:end] for name in scored}))
    max_workers = plan.checker.context.options.judge_concurrency if plan.checker.review_checks else 1
    return map_in_threads(lambda job: next(finalize_job(plan, [job])), jobs, max_workers)


class RequestQueue:
    """Batches requests: each worker scores those that queued up while it was busy."""

    def __init__(self, max_segments: int) -> None:
        self.max_segments, self.segment_count = max_segments, 0
        self.request_count = 0  # both counts include what is being scored
        self.expected_batch_size = 1  # the requests that were open when the last batch ended
        self.pending: deque[_PendingRequest] = deque()
        self.has_work = asyncio.Event()

    async def submit(self, plan: JobPlan, rows: Batch) -> Batch | None:
        """Return the results of `rows`, or None if scoring failed."""
        if self.segment_count and self.segment_count + len(rows["src"]) > self.max_segments:
            raise HTTPException(429, "the queue is full; try again shortly", {"Retry-After": "1"})
        self.segment_count += len(rows["src"])
        self.request_count += 1
        self.pending.append(request := _PendingRequest(plan, rows, asyncio.get_running_loop().create_future()))
        self.has_work.set()
        return await request.answer

    async def _wait_for_batch(self) -> None:
        """Wait briefly for the clients that were just answered, as a batch has the overhead of about two segments."""
        deadline = time.monotonic() + min(_DELAY_SECONDS_PER_REQUEST * self.expected_batch_size, _MAX_DELAY_SECONDS)
        while 0 < len(self.pending) < self.expected_batch_size and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)

    async def run_worker(self) -> None:
        while await self.has_work.wait():
            await self._wait_for_batch()
            if not self.pending:  # another worker was first
                continue
            requests, segment_count, plan = [], 0, self.pending[0].plan
            while self.pending and segment_count < BATCH_SIZE and self.pending[0].plan is plan:
                requests.append(self.pending.popleft())
                segment_count += len(requests[-1].rows["src"])
            if not self.pending:
                self.has_work.clear()
            job_results: Sequence[Batch | None]
            try:
                job_results = await asyncio.to_thread(_score_requests, requests)
            except Exception as error:
                log.error("Scoring failed with %s.", type(error).__name__)  # its message might quote a segment
                job_results = [None] * len(requests)
            self.expected_batch_size = self.request_count
            self.segment_count -= segment_count
            self.request_count -= len(requests)
            for request, job_result in zip(requests, job_results, strict=True):
                if not request.answer.done():
                    request.answer.set_result(job_result)


class BodyLimit:
    """Refuses a body as soon as it passes the limit, whatever length it declared."""

    def __init__(self, app: ASGIApp, limit: int) -> None:
        self.app, self.limit = app, limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        byte_count = 0

        async def receive_within_limit() -> Message:
            nonlocal byte_count
            message = await receive()
            byte_count += len(message.get("body", b""))
            if byte_count > self.limit:
                raise HTTPException(413, f"a request holds at most {self.limit:,} bytes; send fewer segments")
            return message

        await self.app(scope, receive_within_limit, send)


def _validate_request(request: ScoreRequest, scorer: Scorer, limits: Limits) -> Batch:
    """Return the rows of `request`. Raises `HTTPException` if it is malformed or exceeds `limits`."""
    if len(request.src) != len(request.mt):
        raise HTTPException(422, f"{len(request.src)} sources and {len(request.mt)} translations; give one for each")
    if len(request.src) > limits.request_segments:
        raise HTTPException(413, f"a request holds at most {limits.request_segments:,} segments; send fewer")
    texts = request.src + request.mt
    if max(map(len, texts), default=0) > cells.MAX_SEGMENT_CHARACTERS:
        raise HTTPException(413, f"a segment holds at most {cells.MAX_SEGMENT_CHARACTERS:,} characters; split it")
    try:  # now, so that a bad request cannot fail those that it is batched with
        row = {"lp": request.lp}
        cells.validate_row(row, ())
        for text in texts:
            cells.parse_text(text, "a segment")
        if scorer.estimator.memory:
            scorer.estimator.memory.get_pair_index(row["lp"])
    except ValueError as error:
        raise HTTPException(422, str(error).encode(errors="replace").decode()) from error
    return {"src": request.src, "mt": request.mt, "lp": [row["lp"]] * len(request.src)}


@lru_cache(maxsize=32)  # requests with the same rules then share a plan, and so a batch
def _extend_plan(plan: JobPlan, rules_json: str) -> JobPlan:
    """Return `plan` with the `terms` and `style` of a request, which `rules_json` holds."""
    rules, entries = json.loads(rules_json), []
    for index, term in enumerate(rules["terms"]):
        src, tgt = (term["src"] or "").strip(), term["tgt"].strip()
        if not (tgt and (src or term["forbidden"])):
            raise InputError(f"terms[{index}] must have a tgt, and either a src or forbidden: true")
        entries.append(Entry([src] if src else [], [Term(tgt, term["forbidden"])]))
    style = parse_style(rules["style"], "style") if rules["style"] else None
    return replace(plan, checker=plan.checker.extend(entries, style))


@lru_cache(maxsize=1)
def _add_corrector(plan: JobPlan) -> JobPlan:
    return replace(plan, corrector=Corrector())


async def _get_request_plan(request: ScoreRequest, plan: JobPlan) -> JobPlan:
    if not (request.terms or request.style):
        return plan
    try:
        return await asyncio.to_thread(_extend_plan, plan, request.model_dump_json(include={"terms", "style"}))
    except ValueError as error:
        raise HTTPException(422, str(error).encode(errors="replace").decode()) from error


def _hide_memory_text(result: Row, scorer: Scorer) -> Row:
    """Return `result` without the memory's text, except for what -k asks for."""
    visible = {name: value for name, value in result.items() if name not in _MEMORY_COLUMNS}
    if not scorer.options.k:
        visible["qe_findings"] = [finding | {"precedent": None} for finding in result["qe_findings"]]
    return visible


async def _select_translations(
    request: SelectRequest, scorer: Scorer, plan: JobPlan, queue: RequestQueue, limits: Limits
) -> Row:
    """Return the body of the response to `request`. Each system's translations are queued as a job of their own."""
    lists = request.candidates.values() if isinstance(request.candidates, dict) else request.candidates
    if sum(map(len, lists)) > limits.request_segments:
        raise HTTPException(413, f"a request holds at most {limits.request_segments:,} translations; send fewer")
    settings = ScoreRequest(src=[], mt=[], lp=request.lp, terms=request.terms, style=request.style)
    try:
        segments = build_segments(request.src, request.candidates, request.lp)
        selector = Selector(await _get_request_plan(settings, plan), scorer)
    except InputError as error:
        raise HTTPException(422, str(error).encode(errors="replace").decode()) from error
    jobs = group_by_system(segments)
    texts = [{name: [candidate.row[name] for candidate in job] for name in ("src", "mt")} for job in jobs]
    batches = [_validate_request(settings.model_copy(update=batch), scorer, limits) for batch in texts]
    job_results = await asyncio.gather(*(queue.submit(selector.plan, batch) for batch in batches))
    for job, scored in zip(jobs, job_results, strict=True):
        if scored is None:
            raise HTTPException(500, "scoring failed; see the service's log")
        for candidate, result in zip(job, split_batch(scored), strict=True):
            candidate.result = result
    selection = await asyncio.to_thread(selector.select_candidates, segments)
    await asyncio.to_thread(selector.record_selection, selection, None)
    rows = [_hide_memory_text(row, scorer) for row in selection.rows]
    return {"scale": scorer.scale_name, "segments": rows, "verdict": selection.verdict}


def _build_example_request(scorer: Scorer) -> dict[str, Any]:
    """Return a request that this service accepts: with a memory of several language pairs, it must name one."""
    memory = scorer.estimator.memory
    texts = {name: (ScoreRequest.model_fields[name].examples or [])[0] for name in ("src", "mt")}
    return texts | ({"lp": next(iter(memory.pairs))} if memory and len(memory.pairs) > 1 else {})


def _add_pages(app: FastAPI, example: dict[str, Any], needs_token: bool) -> None:
    """Add the pages at / and /docs. They hold no text of the model or the memory, so they need no token."""
    about = {"example": example, "needsToken": needs_token}
    scoring_page = report.render_page(
        "service.html", ["segment.js", "client.js", "service.js"], "Precedent", about, True
    )
    about["openapi"] = app.openapi()
    reference = report.render_page("docs.html", ["client.js", "docs.js"], "Precedent's HTTP interface", about, True)
    app.add_route("/", lambda request: HTMLResponse(scoring_page), include_in_schema=False)
    app.add_route("/docs", lambda request: HTMLResponse(reference), include_in_schema=False)


async def _get_current_scorer(reloading_scorer: ReloadingScorer) -> tuple[Scorer, JobPlan]:
    """Return the scorer for the files as they are now. A replaced model is never used, as it may hold removed text."""
    if reloading_scorer.is_stale:
        _extend_plan.cache_clear()  # its plans would keep the replaced model in memory
        _add_corrector.cache_clear()
        try:
            await asyncio.to_thread(reloading_scorer.refresh)
        except (InputError, OSError) as error:
            log.error("The replaced files could not be loaded: %s", error)
            detail = "the model or its memory is being replaced; try again shortly, or see the service's log"
            raise HTTPException(503, detail, {"Retry-After": "1"}) from error
    return reloading_scorer.current


def create_app(
    reloading_scorer: ReloadingScorer,
    limits: Limits,
    token: str | None,
    host: str = "127.0.0.1",
    suggestions: bool = False,
) -> FastAPI:
    """Return the service. With a `token`, a POST requires it; without one, only loopback names and `host` reach it.

    With `suggestions` it also answers POST /fix, whose responses hold text from the memory.
    """
    worker_count = get_capabilities(reloading_scorer.current[0].estimator.metadata).max_concurrent_batches
    queue, example = RequestQueue(limits.queued_segments), _build_example_request(reloading_scorer.current[0])

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        workers = [asyncio.create_task(queue.run_worker()) for _ in range(worker_count)]
        yield
        for worker in workers:
            worker.cancel()

    async def authorise(
        bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if token and not (bearer and hmac.compare_digest(bearer.credentials.encode(), token.encode())):
            raise HTTPException(401, "send the token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})

    app = FastAPI(
        title="Precedent",
        summary="Machine translation quality estimation.",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(BodyLimit, limit=limits.request_bytes)
    if not token:  # or a web page could reach the service through a name of its own that points at loopback
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", "[::1]", host])

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return JSONResponse({"detail": f"{'.'.join(map(ascii, first['loc']))}: {first['msg']}".replace("'", "")}, 422)

    @app.get("/health", operation_id="health_health_get", summary="Health")
    async def get_health() -> dict[str, str | int]:
        """Whether the service is up, and how many segments are waiting."""
        return {"status": "ok", "queued": queue.segment_count}

    async def answer_request(request: ScoreRequest, suggests: bool) -> JSONResponse:
        scorer, plan = await _get_current_scorer(reloading_scorer)
        plan = _add_corrector(plan) if suggests else plan
        rows = _validate_request(request, scorer, limits)
        scored = await queue.submit(await _get_request_plan(request, plan), rows) if request.src else {}
        if scored is None:
            raise HTTPException(500, "scoring failed; see the service's log")
        if any(scored.get("qe_accept", ())):
            model_directory, memory = get_record_directory(scorer.options.model), scorer.estimator.memory
            await asyncio.to_thread(record_accepted, split_batch(rows | scored), None, model_directory, memory)
        if any(scored.get("qe_suggestion", ())):
            await asyncio.to_thread(record_suggestions, split_batch(rows | scored), scorer, None)
        segments = [_hide_memory_text(result, scorer) for result in split_batch(scored)]
        return JSONResponse({"scale": scorer.scale_name, "segments": segments})  # FastAPI would validate it all again

    route_options: dict[str, Any] = {
        "dependencies": [Depends(authorise)],
        "response_model": ScoreResponse,
        "openapi_extra": {"requestBody": {"content": {"application/json": {"example": example}}}},
        "responses": _ERROR_RESPONSES,
    }

    @app.post("/score", **route_options)
    async def score(request: ScoreRequest) -> Any:
        """Score translations, and list their findings. It takes a ScoreRequest and gives a ScoreResponse."""
        return await answer_request(request, suggests=False)

    @app.post("/fix", include_in_schema=suggestions, **route_options)
    async def fix(request: ScoreRequest) -> Any:
        """As /score, and also suggest corrections: qe_suggestion and qe_suggestion_origin, null where there is none."""
        if not suggestions:
            raise HTTPException(403, "suggestions hold the memory's text; start `qe serve` with --suggestions")
        return await answer_request(request, suggests=True)

    @app.post("/select", dependencies=[Depends(authorise)], response_model=SelectResponse, responses=_ERROR_RESPONSES)
    async def select(request: SelectRequest) -> Any:
        """Pick the best of several translations of each source. It takes a SelectRequest and gives a SelectResponse."""
        scorer, plan = await _get_current_scorer(reloading_scorer)
        return JSONResponse(await _select_translations(request, scorer, plan, queue, limits))

    _add_pages(app, example, bool(token))
    return app

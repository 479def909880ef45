"""Concurrent, cached requests to an OpenAI-compatible chat endpoint."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

lazy import openai

from qe_data.runtime.errors import InputError, import_extra
from qe_data.runtime.formatting import format_count
from qe_data.runtime.response_cache import open_response_cache

_MAX_RETRIES = 5  # on rate limits, server errors and timeouts; the library waits as Retry-After asks
_MAX_CONSECUTIVE_OUTAGES = 8  # requests that exhausted their retries; the rest of the call is then not sent
_REJECTED_REQUEST_STATUSES = (400, 403, 413, 422)  # caused by one request's content, such as a filtered prompt
_CONFIGURATION_STATUSES = (401, 404, 405)
_MALFORMED = "the reply was malformed"


@dataclass(frozen=True)
class EndpointConfig:
    """Where requests go, and their limits."""

    url: str
    model: str
    # The environment variable with the API key. It is not OPENAI_API_KEY, which must not go to whichever URL is named.
    key_variable: str
    concurrency: int = 4
    timeout: float = 120  # seconds for one attempt
    cache_dir: Path | None = None
    max_tokens: int | None = None  # of a reply

    def __post_init__(self) -> None:
        with suppress(ValueError):
            parts = urlsplit(self.url)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return
        raise InputError("the endpoint is not an HTTP URL; give a base URL such as http://localhost:8000/v1")

    @property
    def display_url(self) -> str:
        """`url` without its credentials and query, for messages."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@dataclass(frozen=True)
class Prompt:
    """What is sent with every text: a `prefix` to the user message, a `system` message, and the reply's schema."""

    prefix: str = ""
    system: str | None = None
    json_schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class RequestFailure:
    """Why one request has no response. `reason` is a clause that holds no text of the request or the reply."""

    reason: str
    is_outage: bool = False


@dataclass
class Usage:
    """Totals over a client's lifetime."""

    sent: int = 0
    cached: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # by reason


def _extract_content(body: Any) -> str | RequestFailure:
    """Return the text of the complete, non-empty reply in the response `body`."""
    match body:
        case {"choices": [{"finish_reason": "length"}, *_]}:
            return RequestFailure("the reply was truncated")
        case {"choices": [{"finish_reason": "content_filter"}, *_]}:
            return RequestFailure("the reply was filtered")
        case {"choices": [{"message": {"refusal": str(refusal)}}, *_]} if refusal:
            return RequestFailure("the model refused")
        case {"choices": [{"message": {"content": str(content)}}, *_]} if content.strip():
            return content.encode(errors="replace").decode()  # JSON can hold an unpaired surrogate
    return RequestFailure(_MALFORMED)


class ChatClient:
    """Sends texts to one model. It may be shared by threads, and a failed request never stops the others."""

    def __init__(self, config: EndpointConfig) -> None:
        import_extra("openai", "endpoint")
        self.config, self.usage = config, Usage()
        self._lock, self._slots = threading.Lock(), threading.Semaphore(config.concurrency)
        self._has_responded = False
        self._accepts_options: bool | None = None  # whether the server takes temperature and response_format

    def complete[T](
        self, texts: Sequence[str], prompt: Prompt, parse: Callable[[str, str], T]
    ) -> list[T | RequestFailure]:
        """Return `parse(text, reply)` for each of `texts`, or a failure. Only replies that parse are cached.

        Args:
            texts: The variable part of each request. Equal texts are sent once.
            prompt: The constant part.
            parse: Raises `ValueError` for a reply that is of no use.

        Raises:
            InputError: The URL, model or key is wrong, so that no request has had a response.
        """
        settings: list[Any] = [self.config.url, self.config.model, prompt.prefix]
        settings += [prompt.system, prompt.json_schema] if prompt.system or prompt.json_schema else []
        results: dict[str, T | RequestFailure] = {}
        with open_response_cache(self.config.cache_dir, settings) as cache:
            for text, cached_reply in cache.get_responses(texts).items():
                with suppress(ValueError):
                    results[text] = parse(text, cached_reply)
            cached_count = len(results)
            missing = [text for text in dict.fromkeys(texts) if text not in results]
            with closing(self._request_all(missing, prompt)) as replies:
                for text, reply in replies:
                    if isinstance(reply, RequestFailure):
                        results[text] = reply
                        continue
                    try:
                        results[text] = parse(text, reply)
                    except ValueError:
                        results[text] = RequestFailure(_MALFORMED)
                    else:
                        cache.add_response(text, reply)
        with self._lock:
            self.usage.cached += cached_count
            self.usage.failures.update(item.reason for item in results.values() if isinstance(item, RequestFailure))
        return [results[text] for text in texts]

    def format_usage(self) -> str:
        """Return sentences on what was sent where, the tokens used, and the failures."""
        usage = self.usage
        summary = (
            f"Sent {format_count(usage.sent, 'request')} to {self.config.model} at {self.config.display_url}, "
            f"with {usage.prompt_tokens:,} prompt and {usage.completion_tokens:,} completion tokens."
        )
        if usage.cached:
            summary += f" Took {format_count(usage.cached, 'response')} from the cache."
        if usage.failures:
            reasons = ", ".join(f"{count:,} as {reason}" for reason, count in usage.failures.most_common())
            summary += f" Failed, and not cached: {reasons}."
            if not (self._has_responded or usage.cached):  # some servers give an unknown model a filtered prompt's 400
                summary += " No request succeeded: check the model's name, and the server's log."
        return summary

    def _connect(self) -> openai.OpenAI:
        return openai.OpenAI(
            base_url=self.config.url,
            api_key=os.environ.get(self.config.key_variable) or "none",
            max_retries=_MAX_RETRIES,
            timeout=self.config.timeout,
            # Text goes only to the URL that the user named, without account ids from OpenAI's environment variables.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
            default_headers=dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit),
        )

    def _request_all(self, texts: list[str], prompt: Prompt) -> Generator[tuple[str, str | RequestFailure]]:
        """Yield each of `texts` with its reply, in order of arrival."""
        if not texts:
            return
        outage_count = 0

        def request_unless_down(text: str) -> str | RequestFailure:
            nonlocal outage_count
            with self._slots:
                if outage_count >= _MAX_CONSECUTIVE_OUTAGES:
                    return RequestFailure("the endpoint was unavailable")
                reply = self._request(connection, text, prompt)
            with self._lock:
                outage_count = outage_count + 1 if isinstance(reply, RequestFailure) and reply.is_outage else 0
            return reply

        with self._connect() as connection:
            executor = ThreadPoolExecutor(self.config.concurrency)
            try:
                futures = {executor.submit(request_unless_down, text): text for text in texts}
                for future in as_completed(futures):
                    yield futures[future], future.result()
            finally:
                executor.shutdown(wait=False, cancel_futures=True)

    def _request(self, connection: openai.OpenAI, text: str, prompt: Prompt) -> str | RequestFailure:
        with self._lock:
            self.usage.sent += 1
        try:
            body = self._post(connection, text, prompt).json()
        except openai.APITimeoutError:
            return RequestFailure("the request timed out", is_outage=True)
        except openai.APIConnectionError as error:
            return self._handle_unusable_endpoint("the connection failed", error)
        except openai.APIStatusError as error:
            reason = f"the endpoint returned HTTP {error.status_code}"
            if error.status_code in _CONFIGURATION_STATUSES or error.status_code < 400:
                return self._handle_unusable_endpoint(reason, error)
            return RequestFailure(reason, is_outage=error.status_code not in _REJECTED_REQUEST_STATUSES)
        except ValueError, RecursionError:
            return RequestFailure(_MALFORMED)
        self._has_responded = True
        match body:
            case {"usage": {"prompt_tokens": int(prompt_tokens), "completion_tokens": int(completion_tokens)}}:
                with self._lock:
                    self.usage.prompt_tokens += prompt_tokens
                    self.usage.completion_tokens += completion_tokens
        return _extract_content(body)

    def _handle_unusable_endpoint(self, reason: str, error: Exception) -> RequestFailure:
        """Raise `InputError` if the endpoint has never responded. Later, the results so far are worth keeping."""
        if self._has_responded:
            return RequestFailure(reason, is_outage=True)
        raise InputError(
            f"{self.config.display_url}: {reason}; check the URL, the model's name and {self.config.key_variable}"
        ) from error

    def _post(self, connection: openai.OpenAI, text: str, prompt: Prompt) -> Any:
        """Return the HTTP response. Some servers reject the optional parameters, so it falls back to omitting them."""
        create = partial(
            connection.chat.completions.with_raw_response.create,
            model=self.config.model,
            max_tokens=self.config.max_tokens or openai.omit,
        )
        messages: list[Any] = [{"role": "system", "content": prompt.system}] if prompt.system else []
        messages.append({"role": "user", "content": prompt.prefix + text})
        options: dict[str, Any] = {"temperature": 0}
        if prompt.json_schema:
            schema = {"name": "reply", "strict": True, "schema": prompt.json_schema}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self._accepts_options is not False:
            try:
                response = create(messages=messages, **options)
            except openai.BadRequestError, openai.UnprocessableEntityError:
                if self._accepts_options:
                    raise
            else:
                self._accepts_options = True
                return response.http_response
        response = create(messages=messages)
        self._accepts_options = bool(self._accepts_options)
        return response.http_response

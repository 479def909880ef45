import threading

import pytest
from chat_server import make_completion, serve_chat

from qe_data import InputError
from qe_data.augmentation.rewriting import Endpoint
from qe_data.llm import client as client_module
from qe_data.llm.client import ChatClient, EndpointConfig, Prompt, RequestFailure


def get_text(request):
    return request["messages"][-1]["content"]


def create_client(server, **settings):
    return ChatClient(EndpointConfig(server.url, "model", "TEST_KEY", **settings))


def parse_number(text, reply):
    return int(reply)


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (400, "HTTP 400"),
        (403, "HTTP 403"),
        (500, "HTTP 500"),
        (429, "HTTP 429"),
        (make_completion("1", "length"), "truncated"),
        (make_completion("1", "content_filter"), "filtered"),
        (make_completion(None, refusal="No."), "refused"),
        (make_completion("not a number"), "malformed"),
        (make_completion(" "), "malformed"),
        ({"choices": []}, "malformed"),
        ([1], "malformed"),
        (b"<html>", "malformed"),
    ],
)
def test_failed_request_affects_only_its_text_and_is_sent_again(tmp_path, response, reason):
    faults = {"2": response}
    with serve_chat(lambda request: faults.get(get_text(request), make_completion(get_text(request)))) as server:
        client = create_client(server, cache_dir=tmp_path)
        first, failure, last = client.complete(["1", "2", "3"], Prompt(), parse_number)
        assert (first, last) == (1, 3) and reason in failure.reason and reason in client.format_usage()
        faults.clear()
        server.requests.clear()
        assert create_client(server, cache_dir=tmp_path).complete(["1", "2", "3"], Prompt(), parse_number) == [1, 2, 3]
        assert list(map(get_text, server.requests)) == ["2"]


def test_timeout_is_a_failure_of_one_request(monkeypatch):
    monkeypatch.setattr(client_module, "_MAX_RETRIES", 0)
    release = threading.Event()
    with serve_chat(lambda request: release.wait(60) and make_completion("1")) as server:
        [failure] = create_client(server, timeout=0.05).complete(["1"], Prompt(), parse_number)
        release.set()
    assert "timed out" in failure.reason


def test_requests_run_concurrently_retry_rate_limits_and_count_tokens(tmp_path):
    barrier, limited = threading.Barrier(3, timeout=60), set()

    def respond(request):
        if get_text(request) not in limited:
            limited.add(get_text(request))
            return 429
        barrier.wait()
        return make_completion(get_text(request))

    with serve_chat(respond) as server:
        client = create_client(server, concurrency=3, cache_dir=tmp_path)
        for _ in range(2):
            assert client.complete([*"1231"], Prompt(), parse_number) == [1, 2, 3, 1]
    assert client.format_usage() == (
        f"Sent 3 requests to model at {server.url}, with 30 prompt and 9 completion tokens. "
        "Took 3 responses from the cache."
    )


def test_cache_is_keyed_by_prompt_and_survives_an_interruption(tmp_path):
    def parse_until_interrupted(text, reply):
        if text == "2":
            raise KeyboardInterrupt
        return reply

    with serve_chat(lambda request: make_completion(str(len(request["messages"])))) as server:
        client = create_client(server, concurrency=1, cache_dir=tmp_path)
        with pytest.raises(KeyboardInterrupt):
            client.complete(["1", "2"], Prompt(), parse_until_interrupted)
        assert client.complete(["1", "2"], Prompt(), parse_number) == [1, 1] and client.usage.cached == 1
        assert client.complete(["1"], Prompt(system="Count."), parse_number) == [2]
        for path in tmp_path.iterdir():
            path.write_bytes(b"damaged" * 100)
        with pytest.raises(InputError, match="cannot use the response cache"):
            client.complete(["1"], Prompt(), parse_number)


def test_optional_parameters_are_dropped_for_a_server_that_rejects_them():
    with serve_chat(lambda request: 400 if "response_format" in request else make_completion("7")) as server:
        results = create_client(server, concurrency=1).complete(
            [*"123"], Prompt(json_schema={"type": "object"}), parse_number
        )
    assert results == [7, 7, 7] and ["response_format" in request for request in server.requests].count(True) == 1


@pytest.mark.parametrize("status", [401, 404, 307])
def test_wrong_endpoint_is_an_error_and_a_later_outage_stops_further_requests(status):
    with serve_chat(lambda request: make_completion("0") if get_text(request) == "0" else status) as server:
        with pytest.raises(InputError, match=f"HTTP {status}; check the URL"):
            create_client(server).complete(["1"], Prompt(), parse_number)
        assert len(server.requests) == 1
        first, *others = create_client(server, concurrency=1).complete([*map(str, range(50))], Prompt(), parse_number)
    assert first == 0 and all(isinstance(result, RequestFailure) for result in others) and len(server.requests) < 20


def test_only_the_named_key_is_sent_and_credentials_stay_out_of_messages(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "for-another-service")
    monkeypatch.setenv("TEST_KEY", "mine")
    with serve_chat(lambda request: make_completion("1")) as server:
        create_client(server).complete(["1"], Prompt(), parse_number)
    assert server.headers[0]["Authorization"] == "Bearer mine" and "another" not in str(server.headers[0])
    assert EndpointConfig("http://me:pw@localhost:1/v1?key=k", "m", "K").display_url == "http://localhost:1/v1"
    for url in ("localhost:8000", "http://localhost:port", ""):
        with pytest.raises(InputError, match="not an HTTP URL"):
            EndpointConfig(url, "m", "K")


def test_paraphrasing_continues_after_a_filtered_prompt_or_a_refusal():
    responses = {"filtered": 400, "refused": make_completion("Sorry, I can't assist with that.")}
    with serve_chat(lambda request: responses.get(get_text(request), make_completion("other words"))) as server:
        assert Endpoint(server.url, "m", "", 2, None)(["filtered", "words", "refused"]) == ["", "other words", ""]

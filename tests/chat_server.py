"""A mock of an OpenAI-compatible chat endpoint, on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def make_completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}


@contextmanager
def serve_chat(respond):
    """Yield the server's `url`, `requests` and `headers`. `respond(request)` returns a status, a body or bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append(request)
            state.headers.append(self.headers)
            response = respond(request)
            status, body = (response, {"error": {"message": "no"}}) if isinstance(response, int) else (200, response)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(ConnectionError):  # the client has timed out
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(content)))
                self.send_header("Retry-After", "0.01")
                self.send_header("Location", f"{state.url}/elsewhere")
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state = SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/v1", requests=[], headers=[])
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()

"""A bounded load on a `qe serve` of our own, on loopback."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

CLIENTS = 16


@contextmanager
def run_server(command: list[str]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [*command, "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(600):
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()


def measure_under_load(port: int, src: list[str], mt: list[str], size: int) -> tuple[float, list[float]]:
    """Send `size` rows a request from all clients. Return rows per second, and each request's latency in seconds."""
    bodies = [
        json.dumps({"src": src[offset : offset + size], "mt": mt[offset : offset + size]}).encode()
        for offset in range(0, len(src), size)
    ]

    def run_client(number: int) -> list[float]:
        client_latencies = []
        with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            for body in bodies[number::CLIENTS]:
                sent = time.perf_counter()
                connection.request("POST", "/score", body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                text = response.read()
                if response.status != 200:
                    raise SystemExit(f"{response.status}: {text!r}")
                client_latencies.append(time.perf_counter() - sent)
        return client_latencies

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as threads:
        latencies = [latency for part in threads.map(run_client, range(CLIENTS)) for latency in part]
    return len(src) / (time.perf_counter() - start), latencies

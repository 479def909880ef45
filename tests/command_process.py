"""Running a command in a child process that can be killed or limited. It is forked with the libraries imported."""

import multiprocessing
import os
import resource
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from running import run_qe

_FORKSERVER = multiprocessing.get_context("forkserver")
_FORKSERVER.set_forkserver_preload(
    [
        "conftest",
        "qe_models.training.run",
        "qe_models.training.fit_encoder",
        "qe_models.training.fit_trees",
        "qe_models.pipeline.summary",
    ]
)


def _run(arguments, log, limits):
    os.setsid()
    sys.stdout = sys.stderr = log.open("w", buffering=1)
    for name, limit in limits.items():
        if name == "DATA":  # in addition to the memory of the imported libraries
            limit += int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))
    run_qe(*arguments)


class CommandProcess:
    def __init__(self, *arguments, **limits):
        self.log = Path(f"log-{time.monotonic_ns()}").absolute()
        self.process = _FORKSERVER.Process(target=_run, args=(arguments, self.log, limits))
        self.process.start()
        while not self.log.exists() and self.process.is_alive():
            time.sleep(0.002)

    def wait(self, status=0):
        """Assert that the command exits with `status`, and return its output."""
        self.process.join(600)
        output = self.log.read_text()
        assert self.process.exitcode == status and "Traceback" not in output, output[-3000:]
        return output

    def kill_after(self, seconds):
        self.process.join(seconds)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join()
        return self.process.exitcode == -signal.SIGKILL

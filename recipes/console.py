"""The wrapper around every command: logging to standard output, escaped terminal output and one-line errors."""

import atexit
import functools
import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any, TextIO

from qe_data.runtime.errors import InputError

log = logging.getLogger("qe_recipes")
_PACKAGES = ("qe_data", "qe_models", "qe_recipes")
# C0 and C1 controls except tab and line feed, line separators, and bidirectional overrides.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Return `text` with its control characters as JSON escapes. Tabs and line feeds are kept."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def escape_line(text: str) -> str:
    """Return `text` as one printable line: `escape_controls`, and line feeds escaped too."""
    return escape_controls(text).replace("\n", "\\n")


class _EscapingStream:
    """A text stream that passes everything written to it through `escape_controls`."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(escape_controls(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _EscapingFormatter(logging.Formatter):
    """Keeps a record on one line, unless its template is a bare `%s` or has several lines, as a summary's does."""

    def format(self, record: logging.LogRecord) -> str:
        is_multiline = record.msg == "%s" or "\n" in str(record.msg)
        return (escape_controls if is_multiline else escape_line)(super().format(record))


def _discard_standard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _ConsoleHandler(logging.StreamHandler):
    """Drops messages once their reader, such as `head`, has closed the pipe, so that the job still finishes."""

    def handleError(self, record: logging.LogRecord) -> None:
        if isinstance(sys.exception(), BrokenPipeError):
            _discard_standard_output()
        else:
            super().handleError(record)


def configure_logging(shown: bool = True) -> None:
    """Log Precedent's messages to standard output; with `shown` false, only its errors."""
    handler = _ConsoleHandler(sys.stdout)
    handler.setFormatter(_EscapingFormatter())
    for package in _PACKAGES:
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO if shown else logging.ERROR)


def _silence_libraries() -> None:
    """Set default environment variables, which the libraries read when they are imported."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    if not sys.stderr.isatty():
        os.environ.setdefault("TQDM_MININTERVAL", "60")
        os.environ.setdefault("TQDM_MAXINTERVAL", "600")
        os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def _skip_final_garbage_collection() -> None:
    if "triton" not in sys.modules:  # triton reports each of its uncollected objects as a leak
        gc.freeze()


def command(run_command: Callable[[Sequence[str] | None], None]) -> Callable[..., None]:
    """Decorate `run_command` as a command's entry point, with logging, signal handling and exit statuses."""

    @functools.wraps(run_command)
    def main(argv: Sequence[str] | None = None) -> None:
        _silence_libraries()
        # The libraries create a million long-lived objects; collecting them, and again at exit, takes two seconds.
        gc.set_threshold(200_000)
        atexit.register(_skip_final_garbage_collection)
        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(errors="backslashreplace")
        configure_logging(int(os.environ.get("RANK", 0)) == 0)
        # SIGTERM raises KeyboardInterrupt, so that temporary files are removed.
        previous_handler: Any = signal.signal(signal.SIGTERM, signal.default_int_handler)
        escaping_stdout: Any = _EscapingStream(sys.stdout)
        try:
            with redirect_stdout(escaping_stdout):
                run_command(argv)
        except BrokenPipeError as error:  # the reader, such as `head`, has closed the pipe
            _discard_standard_output()
            raise SystemExit(141) from error
        except (InputError, OSError) as error:
            print("error:", escape_controls(" ".join(str(error).splitlines())), file=sys.stderr)
            raise SystemExit(1) from error
        except KeyboardInterrupt as error:
            print("interrupted: earlier results are untouched", file=sys.stderr)
            raise SystemExit(130) from error
        finally:
            signal.signal(signal.SIGTERM, previous_handler)

    return main

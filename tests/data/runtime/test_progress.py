import io
import sys

import pytest

from qe_data import check
from qe_data.runtime import iteration


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_bar_appears_only_on_terminal(monkeypatch, is_terminal):
    stderr = type("Errors", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(iteration, "_PROGRESS_DELAY_SECONDS", 0)
    assert len(check(["Open it."] * 3, ["Ouvrez-le."] * 3, "en-fr")) == 3
    assert ("Checking" in stderr.getvalue() and "0/3" in stderr.getvalue()) == is_terminal

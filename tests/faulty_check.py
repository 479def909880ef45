"""A check for cluster tests. Files in the working directory make its process fail on one row."""

import os
import signal
from pathlib import Path

from qe_data import InputError
from qe_data.checks.interface import Check, Kind

FAULTY_SOURCE = "This row triggers the fault."


class FaultyCheck(Check):
    kinds = {"fault": Kind()}

    def __init__(self, context):
        super().__init__(context)
        with Path("constructed.log").open("a") as log:
            print(os.getpid(), file=log)

    def check_batch(self, batch):
        if any(segment.src.text == FAULTY_SOURCE for segment in batch.segments):
            if Path("kill").exists():
                Path("kill").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            if Path("fail").exists():
                raise InputError("the check failed")
        with Path("batches.log").open("a") as log:
            print(os.getpid(), file=log)
        return super().check_batch(batch)

    def check_segment(self, segment):
        return ()

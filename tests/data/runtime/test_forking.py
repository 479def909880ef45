import sys

import pytest

from running import run_python

PROGRAM = """
import os, signal
from qe_data import InputError, Checker, CheckOptions
from qe_data.checks.job import check_rows, check_table, plan_checks
from qe_data.execution import executor
from qe_data.io.tables import RowTable, iter_table_rows
from qe_data.runtime.forking import map_in_forks

def process(item):
    if item == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if item == "raise":
        raise InputError("bad item")
    return item, os.getpid()

executor._MAX_BATCH_SIZE = 40
rows = RowTable([{"src": f"Wait {index % 50} days.", "mt": f"Attendez {index % 70} jours."} for index in range(100)])
plan = plan_checks(rows, CheckOptions(), None)
print(list(iter_table_rows(check_table(plan, rows, executor.Executor()))) == check_rows(plan, rows))
items, pids = zip(*map_in_forks(process, range(9)))
print(items == tuple(range(9)), os.getpid() in pids)
for item in ("kill", "raise"):
    try:
        list(map_in_forks(process, [1, item, 2]))
    except (InputError, OSError) as error:
        print(str(error)[:27])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forks_keep_order_report_failures_and_give_the_results_of_one_process():
    lines = run_python("-c", PROGRAM, OMP_NUM_THREADS="2").stdout.splitlines()
    assert lines == ["True", "True False", "a worker process was killed", "bad item"]

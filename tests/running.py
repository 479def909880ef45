"""Ways to run a command from a test."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_qe(*arguments):
    from qe_recipes.cli import main

    main([str(argument) for argument in arguments])


def run_python(*arguments, check=True, cwd=None, **environment):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        cwd=cwd,
        timeout=600,
    )
    assert not (check and result.returncode), result.stdout[-2000:] + result.stderr[-4000:]
    return result


QE = ("-c", "from qe_recipes.cli import main; main()")


def build_launcher_arguments():
    """Return Python's arguments for `accelerate launch` with two processes."""
    address = ["--main_process_ip", "127.0.0.1", "--main_process_port", 20_000 + os.getpid() % 10_000]
    return ["-m", "accelerate.commands.launch", "--config_file", ROOT / "accelerate_configs/multi_gpu.yaml", *address]

"""Running COMET and TransQuest, which `peers/install.sh` has installed."""

import json
import subprocess
from pathlib import Path

PEERS = {
    "COMET, referenceless": ("comet", "referenceless"),
    "COMET, unified": ("comet", "unified"),
    "TransQuest": ("transquest", "mono"),
}
COMETKIWI_SIZE = "COMET, unified, XLM-R large"


def run_peer(name: str, directory: Path, src: list[str], mt: list[str]) -> tuple[Path, list[float], float]:
    """Return the peer's checkpoint, its scores, and the seconds that scoring took once the model was loaded."""
    tool, kind = ("comet", "large") if name == COMETKIWI_SIZE else PEERS[name]
    rows, checkpoint = directory / "rows.json", directory / f"{tool}-{kind}"
    rows.write_text(json.dumps([{"src": one, "mt": other} for one, other in zip(src, mt, strict=True)]))
    return checkpoint, *run_script(directory / tool, f"run_{tool}.py", kind, checkpoint, rows)


def run_script(environment: Path, script: str, *arguments: str | Path) -> tuple[list[float], float]:
    """Run `script` of `peers/` in `environment`, and return the scores and the seconds that it prints."""
    command = [environment / "bin" / "python", Path(__file__).parent / "peers" / script, *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{script} failed:\n{process.stderr[-3000:]}")
    result = json.loads(process.stdout.splitlines()[-1])
    return result["scores"], result["seconds"]

"""Time and memory of the team's commands on a job of a given size: `commands.py DATA WORK ROWS [NAME ...]`.

Each row is two short paragraphs of LibreOffice's French help, and no two rows are the same. The MT is the translation
with up to three words dropped, doubled or moved. The termbase has an entry for every four rows, and the memory always
has 5,000. Inputs and outputs stay in WORK, so a later run can pick other commands by name. It needs Linux.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import sqlite3
import subprocess
import sys
import time
import zipfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

MEMORY_ROWS, CALIBRATION_ROWS, ROWS_PER_FILE, MAX_WORDS = 5000, 500, 1000, 6
SCORE = "qe score starter --tm memory.tsv --calibration labelled.tsv --accept 0.3 --mark confirm"
IN_PYTHON = (
    "import qe_data; rows = [line.split(chr(9)) for line in open('job.tsv', encoding='utf-8').read().splitlines()[1:]];"
    "qe_data.check(*zip(*rows), 'en-fr')"
)
COMMANDS = {
    "check": "qe check en-fr=job.tsv -o checked.jsonl",
    "check-terms": "qe check en-fr=job.tsv --terms terms.tbx -o checked.jsonl",
    "check-tm": "qe check en-fr=job.tsv --tm memory.tsv -o checked.jsonl",
    "check-python": f'python -c "{IN_PYTHON}"',
    "score-xliff": f"{SCORE} -o scored.xlf --report report.html job.xlf",
    "score-package": f"{SCORE} -o scored.sdlppx --report report.html job.sdlppx",
    "quote": "qe quote scored.sdlppx -o quote.xlsx",
    "audit": "qe audit scored.sdlppx delivered.sdlrpx",
    "report": "qe report scored.sdlppx -o report.html",
    "update": "qe update starter delivered.sdlrpx --mt job.sdlppx --tm memory.tsv --output_dir model",
    "convert-json": "qe convert en.json fr.json -o converted.jsonl",
    "convert-sdltm": "qe convert job.sdltm -o converted.jsonl",
}


class JobRow(NamedTuple):
    src: str
    mt: str
    ref: str
    edit_rate: float


def inject_errors(src: str, ref: str) -> JobRow:
    words, edits = ref.split(), random.choice([0, 0, 1, 1, 2, 3])
    for _ in range(edits):
        word = words.pop(random.randrange(len(words))) if len(words) > 1 else words[0]
        for _ in range(random.randrange(3)):
            words.insert(random.randint(0, len(words)), word)
    return JobRow(src, " ".join(words), ref, min(1, edits / len(ref.split())))


def join_random_pairs(pairs: Sequence[tuple[str, str]], count: int) -> list[tuple[str, str]]:
    joined: dict[str, str] = {}
    while len(joined) < count:
        one, other = random.sample(pairs, 2)
        joined[f"{one[0]} {other[0]}"] = f"{one[1]} {other[1]}"
    return list(joined.items())


def write_table(name: str, header: str, rows: Sequence[Sequence[object]]) -> None:
    Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in [header.split(), *rows]), "utf-8")


def write_termbase(pairs: Sequence[tuple[str, str]], count: int) -> None:
    """Headings, and then compounds of them. One entry in a hundred forbids a wording whatever the source."""
    headings = [pair for pair in pairs if len(pair[0].split()) <= 2 and pair[0].replace(" ", "").isalpha()]
    terms = (headings[: count // 2] + join_random_pairs(headings, count))[:count]
    side = '<langSet xml:lang="{}"><tig><term>{}</term>{}</tig></langSet>'.format
    forbidden = '<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote>'
    entries = (
        side("en", escape(src), "") + side("fr", escape(tgt), "") if index % 100 else side("fr", escape(tgt), forbidden)
        for index, (src, tgt) in enumerate(terms)
    )
    body = "".join(f"<termEntry>{entry}</termEntry>\n" for entry in entries)
    Path("terms.tbx").write_text(f'<martif type="TBX"><text><body>{body}</body></text></martif>', "utf-8")


def write_xliff(job: Sequence[JobRow]) -> None:
    units = "".join(
        f'<trans-unit id="{index}"><source>{escape(row.src)}</source>'
        f'<target state="needs-review-translation">{escape(row.mt)}</target></trans-unit>\n'
        for index, row in enumerate(job)
    )
    Path("job.xlf").write_text(
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        f'<file original="help" datatype="plaintext" source-language="en" target-language="fr"><body>{units}</body>'
        "</file></xliff>",
        "utf-8",
    )


def write_package(name: str, model: Path, texts: Sequence[tuple[str, str]], state: str) -> None:
    """A real Trados package, with these texts in place of its own."""
    with zipfile.ZipFile(model) as real, zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as package:
        head = real.read("fr-CA/Test.docx.sdlxliff").decode().partition("<body>")[0]
        for member in real.namelist():
            if not member.startswith(("fr-CA", "pl-PL")):
                package.writestr(member, real.read(member))
        for start in range(0, len(texts), ROWS_PER_FILE):
            units = "".join(
                f'<trans-unit id="{index}"><source>{escape(src)}</source>'
                f'<seg-source><mrk mtype="seg" mid="{index}">{escape(src)}</mrk></seg-source>'
                f'<target><mrk mtype="seg" mid="{index}">{escape(tgt)}</mrk></target>'
                f'<sdl:seg-defs><sdl:seg id="{index}" conf="{state}" origin="mt"/></sdl:seg-defs></trans-unit>'
                for index, (src, tgt) in enumerate(texts[start : start + ROWS_PER_FILE])
            )
            file_head = head.replace("Test.docx", f"{start}.docx")
            package.writestr(f"fr-CA/{start}.sdlxliff", f"{file_head}<body>{units}</body></file></xliff>")


def write_trados_memory(job: Sequence[JobRow]) -> None:
    stored = "<Segment><Elements><Text><Value>{}</Value></Text></Elements></Segment>".format
    with closing(sqlite3.connect("job.sdltm")) as database, database:
        database.executescript(
            """CREATE TABLE translation_memories (id INTEGER PRIMARY KEY, source_language, target_language);
            INSERT INTO translation_memories VALUES (1, 'en-US', 'fr-FR');
            CREATE TABLE translation_units
                (id INTEGER PRIMARY KEY, translation_memory_id, change_date, source_segment, target_segment);"""
        )
        database.executemany(
            "INSERT INTO translation_units VALUES (NULL, 1, '2024-01-01 12:00:00', ?, ?)",
            ((stored(escape(row.src)), stored(escape(row.ref))) for row in job),
        )


def write_key_values(name: str, texts: Sequence[str]) -> None:
    pages = {
        f"page_{start}": {f"text_{index}": text for index, text in enumerate(texts[start : start + 50])}
        for start in range(0, len(texts), 50)
    }
    Path(name).write_text(json.dumps(pages, ensure_ascii=False, indent=2), "utf-8")


def write_inputs(data: Path, size: int) -> None:
    from qe_data import iter_rows

    random.seed(0)
    paragraphs = iter_rows(data / "libreoffice-help/en-fr.tsv.gz", ("src", "tgt"))
    pairs = [
        (row["src"], row["tgt"])
        for row in paragraphs
        if len(row["src"].split()) <= MAX_WORDS and '"' not in row["src"] + row["tgt"]
    ]
    rows = [inject_errors(*pair) for pair in join_random_pairs(pairs, MEMORY_ROWS + CALIBRATION_ROWS + size)]
    memory, labelled, job = rows[:MEMORY_ROWS], rows[MEMORY_ROWS:-size], rows[-size:]
    write_table("memory.tsv", "src tgt lp", [(row.src, row.ref, "en-fr") for row in memory])
    write_table("labelled.tsv", "src mt hter lp", [(row.src, row.mt, row.edit_rate, "en-fr") for row in labelled])
    write_termbase(pairs, size // 4)
    write_xliff(job)
    model = data / "cat-files/packages/okapi-ts2017-test01.sdlppx"
    write_package("job.sdlppx", model, [(row.src, row.mt) for row in job], "Draft")
    write_package("delivered.sdlrpx", model, [(row.src, row.ref) for row in job], "ApprovedTranslation")
    write_trados_memory(job)
    write_key_values("en.json", [row.src for row in job])
    write_key_values("fr.json", [row.mt for row in job])
    write_table("job.tsv", "src mt", [(row.src, row.mt) for row in job])


class Usage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float  # with the child processes that the command waited for
    megabytes: float  # the peak resident size of its largest process


def measure_process(arguments: Sequence[object], log_path: Path) -> Usage:
    """Run a command that must succeed, with its output in `log_path`."""
    start = time.perf_counter()
    with log_path.open("w") as log:
        child = subprocess.Popen(list(map(str, arguments)), stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"the command failed; see {log_path.resolve()}")
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def measure_command(name: str) -> str:
    program, *arguments = shlex.split(COMMANDS[name])
    wall, cpu, megabytes = measure_process([Path(sys.executable).with_name(program), *arguments], Path(f"{name}.log"))
    return f"{name:14} {wall:8.1f} {cpu:8.1f} {megabytes:8.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("rows", type=int)
    parser.add_argument("names", nargs="*", help=f"Some of {', '.join(COMMANDS)}. Unset, all.")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in COMMANDS]:
        parser.error(f"no command is named {unknown[0]}; choose from {', '.join(COMMANDS)}")
    data, directory = arguments.data.resolve(), arguments.work / str(arguments.rows)
    directory.mkdir(parents=True, exist_ok=True)
    os.chdir(directory)
    if not Path("job.tsv").exists():
        # A command's peak memory starts from that of the process which started it, so this one has to stay small.
        with ProcessPoolExecutor(1) as executor:
            executor.submit(write_inputs, data, arguments.rows).result()
    print(f"{f'{arguments.rows:,} rows':14} {'wall s':>8} {'CPU s':>8} {'peak MB':>8}")
    for name in arguments.names or COMMANDS:
        if "scored.sdlppx" in COMMANDS[name] and name != "score-package" and not Path("scored.sdlppx").exists():
            print(measure_command("score-package"), flush=True)
        if name == "update":
            shutil.rmtree("model", ignore_errors=True)
        print(measure_command(name), flush=True)


if __name__ == "__main__":
    main()

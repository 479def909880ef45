"""The guide's loop on WMT18's post-edits, inside a real Trados package: python benchmarks/team_loop.py DATA WORK"""

import os
import shlex
import sys
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
from lxml import etree

from qe_data import iter_rows
from qe_recipes.cli import main

data, work = (Path(argument).resolve() for argument in sys.argv[1:3])
train, dev, test = (list(iter_rows(data / f"wmt18-it-en-de/{name}/{name}")) for name in ("train", "dev", "test"))
package = zipfile.ZipFile(data / "cat-files/packages/okapi-ts2017-test01.sdlppx")
head = package.read("fr-CA/Test.docx.sdlxliff").decode().replace("fr-CA", "de-DE").partition("<body>")[0]


def run_command(command: str) -> None:
    print(f"\n$ qe {command}")
    main(shlex.split(command))


def build_document(rows: list[dict], part: int, parts: int, side: str, state: str) -> bytes:
    """The package's own file, with every `parts`-th row in place of its text. A unit's id is its row's number."""
    units = (
        f'<trans-unit id="{index}"><source>{escape(row["src"])}</source>'
        f'<seg-source><mrk mtype="seg" mid="{index}">{escape(row["src"])}</mrk></seg-source>'
        f'<target><mrk mtype="seg" mid="{index}">{escape(row[side])}</mrk></target>'
        f'<sdl:seg-defs><sdl:seg id="{index}" conf="{state}" origin="mt"/></sdl:seg-defs></trans-unit>'
        for index, row in list(enumerate(rows))[part::parts]
    )
    return (
        f"{head.replace('Test.docx', f'{part}-of-{parts}.docx')}<body>{''.join(units)}</body></file></xliff>".encode()
    )


def prepare_inputs() -> None:
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    units = "".join(
        f"<tu>{variant('en-US', escape(row['src']))}{variant('de-DE', escape(row['ref']))}</tu>" for row in train
    )
    Path("memory.tmx").write_text(f'<tmx version="1.4"><header srclang="en-US"/><body>{units}</body></tmx>', "utf-8")
    for directory, side, state in (("machine-translated", "mt", "Draft"), ("post-edited", "ref", "Translated")):
        Path(directory).mkdir()
        for part in range(20):
            Path(directory, f"{part}.sdlxliff").write_bytes(build_document(dev, part, 20, side, state))
    with zipfile.ZipFile("job.sdlppx", "w") as job:
        for name in package.namelist():
            if not name.startswith(("fr-CA", "pl-PL")):
                job.writestr(name, package.read(name))
        for part in range(3):
            job.writestr(f"de-DE/{part}.sdlxliff", build_document(test, part, 3, "mt", "Draft"))


def deliver_package(name: str, states: tuple[str, ...]) -> None:
    """The scored package, with the segments in these states post-edited and approved."""
    with zipfile.ZipFile("scored.sdlppx") as scored, zipfile.ZipFile(name, "w") as delivered:
        for member in scored.namelist():
            content = scored.read(member)
            if member.startswith("de-DE"):
                root = etree.fromstring(content)
                for unit in root.iter("{*}trans-unit"):
                    if (segment := unit.find(".//{*}seg")).get("conf") in states:
                        segment.set("conf", "ApprovedTranslation")
                        unit.find("{*}target").findall(".//{*}mrk")[-1].text = test[int(unit.get("id"))]["ref"]
                content = etree.tostring(root)
            delivered.writestr(member, content)


def review_sample() -> None:
    book = openpyxl.load_workbook("sample.xlsx")
    unit = [cell.value for cell in book.active[1]].index("unit")
    for cells in book.active.iter_rows(min_row=2):
        cells[-2].value, cells[-1].value = test[int(cells[unit].value)]["ref"], "x"
    book.save("sample.xlsx")


work.mkdir(parents=True)
os.chdir(work)
prepare_inputs()
run_command("score starter job.sdlppx --tm memory.tmx -o ranked.sdlppx --report report.html")
run_command("update starter post-edited --mt machine-translated --tm memory.tmx --output_dir model")
run_command("score model job.sdlppx -o scored.sdlppx --accept 0.3 --risk 0.1 --mark confirm --report report.html")
run_command("quote scored.sdlppx -o quote.xlsx")
run_command("audit scored.sdlppx -o sample.xlsx --sample 100")
review_sample()
deliver_package("delivered.sdlrpx", ("Draft",))
deliver_package("all-reviewed.sdlrpx", ("Draft", "Translated"))
run_command("audit scored.sdlppx sample.xlsx delivered.sdlrpx")
run_command("audit scored.sdlppx all-reviewed.sdlrpx")
run_command("update model delivered.sdlrpx --mt scored.sdlppx --output_dir model")

import random
import re
import shlex
from pathlib import Path

import pytest

from qe_data import check, propose_terms

from builders import build_tmx_unit, write_rows, write_tmx
from running import ROOT

NOUNS = {
    "licence": ("permis", "许可"),
    "life jacket": ("gilet de sauvetage", "救生衣"),
    "trailer": ("remorque", "拖车"),
    "harbour": ("port", "港口"),
    "fire extinguisher": ("extincteur", "灭火器"),
    "invoice": ("facture", "发票"),
    "engine": ("moteur", "引擎"),
    "railway": ("chemin de fer", "铁路"),
}
VERBS = {"inspect": ("inspecter", "检查"), "replace": ("remplacer", "更换"), "describe": ("décrire", "描述")}
AMBIGUOUS_TRANSLATIONS = ("cas", "boîtier", "affaire", "étui", "caisse")


def generate_entries(count=400, is_chinese=False):
    generator, entries = random.Random(0), []
    for number in range(count):
        verb, (first, second) = generator.choice(list(VERBS)), generator.sample([*NOUNS, "case"], 2)
        translations = {noun: wordings[is_chinese] for noun, wordings in (NOUNS | VERBS).items()}
        translations["case"] = generator.choice("案箱况盒" if is_chinese else AMBIGUOUS_TRANSLATIONS)
        if not is_chinese and number % 5 == 0:
            translations["trailer"] = "caravane"
        template = "{}{}，{}的{}。" if is_chinese else "{} le {} dans {} le {}."
        entries.append(
            {
                "src": f"We {verb} the {first} in {number} the {second}.",
                "tgt": template.format(translations[verb], translations[first], number, translations[second]),
            }
        )
    return entries


@pytest.mark.parametrize("lp", ["en-fr", "en-zh", "zh-en"])
def test_consistent_noun_phrases_are_proposed(tmp_path, lp):
    entries = generate_entries(is_chinese="zh" in lp)
    expected = {noun: wordings["zh" in lp] for noun, wordings in NOUNS.items()}
    if lp == "zh-en":
        entries = [{"src": entry["tgt"], "tgt": entry["src"]} for entry in entries]
        expected = {tgt: src for src, tgt in expected.items()}
    terms = propose_terms(f"{lp}={write_rows(tmp_path / 'm.jsonl', entries)}")
    assert {term.src: term.tgt for term in terms if term.tgt != "case"} == expected


def test_counts_are_those_of_distinct_entries(tmp_path):
    entries = generate_entries()
    (term,) = (term for term in propose_terms(write_rows(tmp_path / "m.jsonl", entries * 2)) if term.src == "trailer")
    usual_count, rival_count = (sum(word in entry["tgt"] for entry in entries) for word in ("remorque", "caravane"))
    assert term[2:] == ("en-fr", usual_count + rival_count, usual_count, {"caravane": rival_count})


@pytest.mark.parametrize("name", ["terms.tbx", "terms.tsv", "terms.csv", "terms.xlsx", "terms.jsonl"])
def test_check_reads_the_proposed_termbase(qe, name):
    assert "Proposed 8 terms" in qe("terms", write_rows("m.jsonl", generate_entries()), "-o", name)
    translations = ["Lavez les remorques.", "Lavez les caravanes.", "Lavez les camions."]
    rows = check(["Wash the trailers."] * 3, translations, "en-fr", terms=name)
    expected = [[finding["expected"] for finding in row["qe_findings"] if finding["kind"] == "term"] for row in rows]
    assert expected == [[], [], ["remorque"]]


def test_bad_input_and_edited_output_are_refused(qe, refused):
    memory = write_rows("m.jsonl", generate_entries())
    assert "destroy the input" in refused("terms", memory, "-o", memory)
    assert "cannot write a termbase" in refused("terms", memory, "-o", "t.tmx")
    assert "no term recurs" in refused("terms", write_rows("one.jsonl", generate_entries(1)), "-o", "t.tsv")
    Path("t.tsv").write_text("src\ttgt\na\tb\n")
    assert "somebody's work" in refused("terms", memory, "-o", "t.tsv")


def test_documented_examples_run(qe):
    entries = generate_entries()
    write_tmx("memory.tmx", "".join(build_tmx_unit(entry["src"], entry["tgt"]) for entry in entries))
    for suffix, side in (("en", "src"), ("fr", "tgt")):
        Path(f"corpus.{suffix}").write_text("".join(f"{entry[side]}\n" for entry in entries), "utf-8")
    Path("job.tsv").write_text("src\tmt\nWash the trailer.\tLavez le camion.\n")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/corpora.md").read_text("utf-8"), re.DOTALL)
    commands = [line for language, block in blocks if language == "sh" for line in block.splitlines()]
    output = "".join(qe(*shlex.split(line, comments=True)[1:]) for line in commands)
    assert "The termbase has 'remorque'" in output and Path("clean.fr").stat().st_size
    exec("".join(block for language, block in blocks if language == "python"), names := {})
    assert len(names["kept"]) > 350 and names["terms"][0].src in NOUNS

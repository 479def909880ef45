"""The corpora on which `qe filter` is tuned and tested, and the misalignments that are planted in them."""

import gettext
import gzip
import json
import random
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from qe_data import ReadOptions, iter_rows

Pairs = list[tuple[str, str]]
NOISE_KINDS = ("random", "swap", "copy", "run")
LOCALE_DIRECTORY = Path("/usr/share/locale")
_TUNING_CATALOGS = ("gtk30", "gtk30-properties", "glib20", "dpkg", "apt", "git")
_TEST_CATALOGS = ("coreutils", "bash", "tar", "wget", "PackageKit", "system-config-printer", "gstreamer-1.0")


def read_pairs(names: Iterable[str], data: Path, lp: str | None = None, target: str = "tgt") -> Pairs:
    options = ReadOptions(*lp.split("-")) if lp else None
    return [(row["src"], row[target]) for name in names for row in iter_rows(data / name, ("src", target), options)]


def read_catalogs(language: str, domains: Iterable[str], _: Path) -> Pairs:
    """Return the messages of the system's gettext catalogs. They are sorted, so neighbours are very much alike."""
    pairs = []
    for domain in domains:
        catalog = getattr(gettext.translation(domain, LOCALE_DIRECTORY, [language], fallback=True), "_catalog", {})
        pairs += [(key.rpartition("\x04")[2], text) for key, text in catalog.items() if key and isinstance(key, str)]
    return pairs


def read_mqm(name: str, lp: str, data: Path) -> Pairs:
    """Return the best-rated machine translation of each source."""
    with gzip.open(data / "mqm" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file if f'"{lp}"' in line]
    best = {row["src"]: row for row in sorted(rows, key=lambda row: row["mqm"])}
    return [(src, best[src]["mt"]) for src in dict.fromkeys(row["src"] for row in rows) if not best[src]["bad"]]


Corpora = dict[str, tuple[str, Callable[[Path], Pairs]]]  # by name: the language pair and the reader
TUNING_CORPORA: Corpora = {
    "regs": ("en-fr", partial(read_pairs, ["regs-en-fr/tm.tsv.gz"])),
    "libreoffice": ("en-de", partial(read_pairs, ["libreoffice-help/en-de.tsv.gz"])),
    "mqm-ru": ("en-ru", partial(read_mqm, "wmt20-22.en.train", "en-ru")),
    "mqm-zh": ("zh-en", partial(read_mqm, "wmt20-22.zh-en.train", "zh-en")),
    **{
        f"gettext-{language}": (f"en-{language}", partial(read_catalogs, language, _TUNING_CATALOGS))
        for language in ("ko", "tr", "he", "th")
    },
}
TEST_CORPORA: Corpora = {
    "matos": ("en-fr", partial(read_pairs, ["matos-en-fr/tm.jsonl.gz"])),
    "wmt18": ("en-de", partial(read_pairs, ["wmt18-it-en-de/train/train"], target="ref")),
    "mlqe-et": ("et-en", partial(read_pairs, ["mlqe-pe/et-en/pe/train"], target="ref")),
    "dgt-fi": ("en-fi", partial(read_pairs, ["dgt-sample"], lp="en-fi")),
    "dgt-el": ("en-el", partial(read_pairs, ["dgt-sample"], lp="en-el")),
    "firefox-ar": ("en-ar", partial(read_pairs, ["localisation/firefox-ios/ar.xliff.gz"], target="mt")),
    "firefox-ja": ("en-ja", partial(read_pairs, ["localisation/firefox-ios/ja.xliff.gz"], target="mt")),
    **{
        f"gettext-{language[:2]}": (f"en-{language.lower()}", partial(read_catalogs, language, _TEST_CATALOGS))
        for language in ("zh_CN", "ja", "fi")
    },
}


def load_corpus(name: str, data: Path, cache_directory: Path) -> Pairs:
    """Return the distinct pairs of a corpus, each side on one line, without empty and copied translations."""
    path = cache_directory / f"{name}.json"
    if not path.exists():
        raw_pairs = (TUNING_CORPORA | TEST_CORPORA)[name][1](data)
        pairs = dict.fromkeys((" ".join(src.split()), " ".join(tgt.split())) for src, tgt in raw_pairs)
        cache_directory.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([(src, tgt) for src, tgt in pairs if src and tgt and src != tgt]))
    return [(src, tgt) for src, tgt in json.loads(path.read_text())]


def take_excerpt(pairs: Pairs, size: int, generator: random.Random) -> Pairs:
    start = generator.randrange(max(1, len(pairs) - size))
    return pairs[start : start + size]


def plant_misalignments(pairs: Pairs, kind: str, rate: float, generator: random.Random) -> tuple[Pairs, list[bool]]:
    """Return `pairs` with about `rate` of the targets moved, and whether each row is now misaligned.

    The kinds: `random` permutes the targets of random rows, `swap` exchanges those of two neighbours, `copy` gives a
    row a neighbour's target, and `run` shifts 3 to 20 consecutive targets by one.
    """
    targets, planted_count = [tgt for _, tgt in pairs], round(rate * len(pairs))
    origins, free_rows = list(range(len(pairs))), set(range(1, len(pairs) - 1))
    if kind == "random":
        rows = generator.sample(origins, planted_count)
        for row, origin in zip(rows, rows[1:] + rows[:1], strict=True):
            origins[row] = origin
    while kind != "random" and len(pairs) - 2 - len(free_rows) < planted_count:
        length, step = {"swap": 2, "copy": 1}.get(kind) or generator.randint(3, 20), generator.choice((-1, 1))
        start = generator.randrange(len(pairs))
        if free_rows.issuperset(run := range(start, start + length)):
            free_rows.difference_update(run)
            origins[start : start + length] = reversed(run) if kind == "swap" else [row + step for row in run]
    planted = [(src, targets[origin]) for (src, _), origin in zip(pairs, origins, strict=True)]
    sound_pairs = {(src.casefold(), tgt.casefold()) for src, tgt in pairs}
    return planted, [(src.casefold(), tgt.casefold()) not in sound_pairs for src, tgt in planted]

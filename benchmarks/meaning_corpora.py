"""The meaning models' training rows: errors that translators marked, and synthetic ones."""

import csv
import gzip
import random
import re
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path

from fit_error_trees import ContentErrorInjector
from lxml import etree
from public_errors import read_jsonl

from qe_data.io.columns import Row

# The share of each source in the training rows.
SHARES = {
    "wmt-from-english": 0.31, "wmt-chinese": 0.19, "bio": 0.12, "critical": 0.10, "synced": 0.03, "mlqe": 0.06,
    "synthetic": 0.19,
}  # fmt: skip
# The second stage has pairs: a bad and a good translation of one source, or a good one and its corrupted copy.
PAIRED_SHARES = {
    "wmt-from-english": 0.23, "wmt-chinese": 0.14, "bio": 0.08, "critical": 0.04, "synced": 0.04, "mlqe": 0.05,
    "human": 0.08, "synthetic": 0.34,
}  # fmt: skip
_MQM_FILES = {"wmt-from-english": "wmt20-22.en", "wmt-chinese": "wmt20-22.zh-en", "bio": "bio"}
_NO_ERROR: Row = {"bad": False, "mqm": 0.0, "spans": [], "src_spans": []}
_MAX_BYTES = 640  # of both sides: a longer row costs the time of several short ones
_MAX_ROWS_BY_SOURCE = 3
_MIN_MQM = -15
_ERROR_WEIGHTS = {"content": 9, "antonym": 5, "modifier": 3, "dropped": 1.5, "negation": 1.5}
_PAIRED_ERROR_WEIGHTS = {"content": 4, "antonym": 7, "modifier": 7, "dropped": 1, "negation": 0.7}
_NEGATIONS = {"not", "never", "nicht", "не", "no"}
_AUXILIARIES = {"is", "are", "was", "were", "will", "can", "should", "must", "would", "could"}


def _read_table(path: Path) -> list[Row]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def _is_short(row: Row) -> bool:
    return len((row["src"] + row["mt"]).encode()) <= _MAX_BYTES


def _sample_rows(rows: list[Row], count: int, bad_weight: float, generator: random.Random) -> list[Row]:
    """Draw without replacement, with `bad_weight` for bad rows, and fewer of WMT20's, whose MT is the weakest."""

    def draw_key(row: Row) -> float:
        return generator.expovariate((bad_weight if row["bad"] else 1) * (0.4 if "2020" in row.get("set", "") else 1))

    counts: Counter[str] = Counter()
    sample = []
    for row in sorted(filter(_is_short, rows), key=draw_key):
        counts[row["src"]] += 1
        if counts[row["src"]] <= _MAX_ROWS_BY_SOURCE:
            sample.append(row)
    return sample[:count]


def _convert_mqm(row: Row) -> Row:
    """An omission's span in the MT is only where the rater clicked, so it is dropped."""
    spans = [span for span in row["spans"] if "omission" not in span[3]]
    return row | {"bad": row["bad_votes"] / row["ratings"], "mqm": max(row["mqm"], _MIN_MQM), "spans": spans}


def _read_mlqe(data: Path) -> list[Row]:
    """By the task's guidelines, a DA score up to 50 means a major mistake, and one over 70 a preserved meaning."""
    return [
        {
            "src": row["original"],
            "mt": row["translation"],
            "lp": lp,
            "bad": float(row["mean"]) <= 50,
            "da": float(row["mean"]),
        }
        for lp in ("ro-en", "et-en")
        for row in _read_table(next((data / "mlqe-pe" / lp / "da").glob("train.*")))
        if not 50 < float(row["mean"]) <= 70
    ]


def _detokenise(text: str) -> str:
    return re.sub(r"(?<=\() | (?=[.,;:!?)%])", "", text)


def _read_antonyms(wordnet: Path) -> dict[str, list[str]]:
    antonyms = defaultdict(list)
    for part in ("adj", "adv", "verb", "noun"):
        lines = [
            line.split("|")[0].split()
            for line in (wordnet / f"data.{part}").read_text("latin-1").splitlines()
            if line[0] != " "
        ]
        lemmas = {
            fields[0]: [word.split("(")[0] for word in fields[4 : 4 + 2 * int(fields[3], 16) : 2]] for fields in lines
        }
        for fields in lines:
            for index in (index for index, field in enumerate(fields) if field == "!"):
                offset, numbers = fields[index + 1], fields[index + 3]
                word, antonym = lemmas[fields[0]][int(numbers[:2], 16) - 1], lemmas[offset][int(numbers[2:], 16) - 1]
                if word.isalpha() and antonym.isalpha() and len(word) > 3:
                    antonyms[word].append(antonym)
                    if part == "verb":
                        antonyms[word.removesuffix("e") + "ed"].append(antonym.removesuffix("e") + "ed")
    return antonyms


class _WordErrorInjector(ContentErrorInjector):
    """Adds the errors of one word: an antonym, a modifier, a dropped word and a negation."""

    def __init__(self, rows: list[Row], language: str, antonyms: dict[str, list[str]]) -> None:
        super().__init__(rows, language)
        self.rows, self.antonyms = rows, antonyms if language == "en" else {}
        self.modifiers = defaultdict(list)  # content words, by the content word that follows them
        for tokens in (row["mt"].split() for row in rows):
            indices = self.find_content_words(tokens)
            for index in indices:
                if index + 1 in indices and tokens[index].isalpha() and tokens[index].islower():
                    self.modifiers[tokens[index + 1]].append(tokens[index])

    def corrupt_tokens(self, tokens: list[str], kind: str, generator: random.Random) -> list[str]:
        """Return `tokens` with an error of `kind`, or unchanged where it does not apply."""
        if kind == "content":
            return self({"mt": " ".join(tokens)}, self.rows, generator).split()
        content = self.find_content_words(tokens)
        replacements: dict[int, list[str]] = {}
        for index, token in enumerate(tokens):
            if kind == "antonym" and index in content and token in self.antonyms:
                replacements[index] = [generator.choice(self.antonyms[token])]
            elif kind == "modifier" and index and token in self.modifiers:
                if (modifier := generator.choice(self.modifiers[token])) not in tokens:
                    replacements[index] = [modifier, token]
            elif (kind == "dropped" and index and index in content and len(token) > 5) or (
                kind == "negation" and token in _NEGATIONS
            ):
                replacements[index] = []
            elif kind == "negation" and self.antonyms and token in _AUXILIARIES:
                replacements[index] = [token, "not"]
        if not replacements:
            return tokens
        index = generator.choice(list(replacements))
        return [*tokens[:index], *replacements[index], *tokens[index + 1 :]]

    def corrupt_row(self, row: Row, side: str, weights: dict[str, float], generator: random.Random) -> Row | None:
        """Return `row` with one error in `side`, and the error's span where that side shows it."""
        kind, original = generator.choices(list(weights), list(weights.values()))[0], row[side].split()
        if (tokens := self.corrupt_tokens(original, kind, generator)) == original:
            return None
        start = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(tokens, original, strict=False)))
        growth, offset = len(tokens) - len(original), len(" ".join([*tokens[:start], ""]))
        category = "mistranslation" if not growth or kind == "negation" else {"mt": "addition", "src": "omission"}[side]
        span = [offset, offset + len(" ".join(tokens[start : start + max(growth, 1)])), "major", f"accuracy/{category}"]
        corrupted = {"src": row["src"], "mt": row["mt"], side: " ".join(tokens), "bad": True, "mqm": -5.0}
        if growth > 0 or (not growth and side == "mt"):
            corrupted |= {"spans": [span] * (side == "mt"), "src_spans": [span] * (side == "src")}
        return corrupted


def _create_injectors(clean: list[Row], wordnet: Path) -> dict[str, _WordErrorInjector]:
    antonyms, texts = _read_antonyms(wordnet), defaultdict(list)
    for row in clean:
        for language, side in zip(row["lp"].split("-"), ("src", "mt"), strict=True):
            texts[language].append({"mt": row[side]})
    return {language: _WordErrorInjector(texts[language], language, antonyms) for language in texts.keys() - {"zh"}}


def _create_synthetic_rows(
    clean: list[Row],
    count: int,
    injectors: dict[str, _WordErrorInjector],
    weights: dict[str, float],
    original_rate: float,
    generator: random.Random,
) -> list[Row]:
    """Corrupt a third of the rows on the source side, so that the error is not always a disfluency of the MT.

    A corrupted row is followed by its original with probability `original_rate`.
    """
    rows: list[Row] = []
    while len(rows) < count:
        row, side = generator.choice(clean), generator.choice(["src", "mt", "mt"])
        injector = injectors.get(row["lp"].split("-")[side == "mt"])
        if injector and (corrupted := injector.corrupt_row(row, side, weights, generator)):
            rows.append(corrupted | {"group": (group := f"synthetic {len(rows)}")})
            if generator.random() < original_rate:
                rows.append({"src": row["src"], "mt": row["mt"], "group": group} | _NO_ERROR)
    return rows[:count]


def _sample_unmarked_rows(data: Path, mlqe: list[Row], counts: dict[str, int], generator: random.Random) -> list[Row]:
    """Return rows of the sets that label rows and mark no spans."""
    critical = read_jsonl(data / "meaning-errors/wmt21-en-de.train.jsonl.gz")
    rows = [row | {"mt": _detokenise(row["mt"])} for row in _sample_rows(critical, counts["critical"], 1.5, generator)]
    rows += _sample_rows(read_jsonl(data / "meaning-errors/synced-en-de.jsonl.gz"), counts["synced"], 1, generator)
    return rows + _sample_rows(mlqe, counts["mlqe"], 1, generator)


def build_training_rows(data: Path, wordnet: Path, row_count: int, seed: int) -> list[Row]:
    generator = random.Random(seed)
    counts = {name: round(share * row_count) for name, share in SHARES.items()}
    rows, clean = [], []
    for name, file in _MQM_FILES.items():
        annotated, bad_weight = read_jsonl(data / f"mqm/{file}.train.jsonl.gz"), 1 if name == "wmt-chinese" else 2.5
        rows += map(_convert_mqm, _sample_rows(annotated, counts[name], bad_weight, generator))
        perfect = list({row["src"]: row for row in annotated if row["mqm"] == 0 and _is_short(row)}.values())
        clean += generator.sample(perfect, min(len(perfect), 2000))
    mlqe = _read_mlqe(data)
    rows += _sample_unmarked_rows(data, mlqe, counts, generator)
    clean += generator.sample([row for row in mlqe if row["da"] > 92], 800)
    entries = [
        entry for entry in generator.sample(_read_table(data / "regs-en-fr/tm.tsv.gz"), 3000) if len(entry["src"]) < 200
    ]
    clean += [{"src": entry["src"], "mt": entry["tgt"], "lp": "en-fr"} for entry in entries[:900]]
    clean += [{"src": entry["tgt"], "mt": entry["src"], "lp": "fr-en"} for entry in entries[900:1400]]
    injectors = _create_injectors(clean, wordnet)
    rows += _create_synthetic_rows(clean, counts["synthetic"], injectors, _ERROR_WEIGHTS, 0.6, generator)
    generator.shuffle(rows)
    return rows


def _reverse_pair(row: Row) -> Row:
    return {"src": row["mt"], "mt": row["src"], "lp": "-".join(reversed(row["lp"].split("-")))}


def _sample_translation_pairs(rows: list[Row], count: int, generator: random.Random) -> list[Row]:
    """Return `count` rows, two for each source. Where it can, a pair has one bad row and one with no major error."""
    by_source = defaultdict(list)
    for row in filter(_is_short, rows):
        by_source[row["lp"], row["src"]].append(row)
    contrasting, others = [], []
    for translations in by_source.values():
        generator.shuffle(translations)
        bad, good = [row for row in translations if row["bad"]], [row for row in translations if not row["any_major"]]
        contrasting += list(zip(bad, good, strict=False))[: 1 if "2020" in translations[0].get("set", "") else 2]
        if not bad or not good:
            others.append(translations[-2:])
    pairs = generator.sample(contrasting, min(len(contrasting), round(0.36 * count)))
    pairs += generator.sample(others, min(len(others), count // 2 - len(pairs)))
    return [_convert_mqm(row) | {"group": row["src"]} for pair in pairs for row in pair]


def _read_dgt(data: Path) -> list[Row]:
    """Return the sentences of the DGT sample, from each of its languages into English."""
    rows = {}
    for path in sorted((data / "dgt-sample").glob("*.tmx")):
        for unit in etree.parse(path).iter("tu"):
            texts = {variant.get("lang")[:2].lower(): variant.findtext("seg") for variant in unit.iter("tuv")}
            if len((english := texts.pop("en", "")).split()) > 5:
                rows |= {text: {"src": text, "mt": english, "lp": f"{language}-en"} for language, text in texts.items()}
    return list(filter(_is_short, rows.values()))


def build_paired_rows(data: Path, wordnet: Path, row_count: int, seed: int) -> list[Row]:
    """Return the second stage's rows. Its human translations teach that a free rendering is no error."""
    generator = random.Random(seed + 1)
    counts = {name: round(share * row_count) for name, share in PAIRED_SHARES.items()}
    rows, clean = [], []
    for name, file in _MQM_FILES.items():
        annotated = read_jsonl(data / f"mqm/{file}.train.jsonl.gz")
        rows += _sample_translation_pairs(annotated, counts[name], generator)
        clean += {row["src"]: row for row in annotated if row["mqm"] == 0 and _is_short(row)}.values()
    mlqe = _read_mlqe(data)
    rows += _sample_unmarked_rows(data, mlqe, counts, generator)
    clean += [row for row in mlqe if row["da"] > 92]
    entries = generator.sample(_read_table(data / "regs-en-fr/tm.tsv.gz"), 8000)
    human = list(filter(_is_short, ({"src": entry["src"], "mt": entry["tgt"], "lp": "en-fr"} for entry in entries)))
    rows += [row | _NO_ERROR for row in human[: counts["human"]]]
    clean += human[-2500:]
    clean += [_reverse_pair(row) for row in clean if row["lp"].startswith("en") and generator.random() < 0.7]
    injectors = _create_injectors(clean, wordnet)
    # An English modifier is an adjective or an adverb, so that the corrupted text stays fluent.
    lines = [line for part in ("adj", "adv") for line in (wordnet / f"index.{part}").read_text("latin-1").splitlines()]
    adjectives = {line.partition(" ")[0] for line in lines}
    injectors["en"].modifiers = {
        word: modifiers
        for word, candidates in injectors["en"].modifiers.items()
        if (modifiers := [candidate for candidate in candidates if candidate in adjectives])
    }
    clean += generator.sample(dgt := _read_dgt(data), min(len(dgt), 1500))
    return rows + _create_synthetic_rows(clean, counts["synthetic"], injectors, _PAIRED_ERROR_WEIGHTS, 0.7, generator)

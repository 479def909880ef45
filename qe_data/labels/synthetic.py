"""A small synthetic English-French job: a memory, and MT with errors put in by rule. Accuracy on it means nothing."""

import random
from pathlib import Path

from qe_data.io.columns import Row
from qe_data.io.reading import build_dataset
from qe_data.io.writing import write
from qe_data.text.ter import compute_ter
from qe_data.text.words import split_words

# English, the house translation, and one that an engine might give instead.
_ACTIONS = [
    ("Replace", "Remplacez", "Changez"),
    ("Check", "Contrôlez", "Regardez"),
    ("Clean", "Nettoyez", "Lavez"),
    ("Remove", "Déposez", "Enlevez"),
    ("Tighten", "Resserrez", "Tendez"),
    ("Adjust", "Réglez", "Adaptez"),
    ("Do not touch", "Ne touchez pas", "Touchez"),
]
_PARTS = [
    ("the air filter", "le filtre à air", "la passoire aérienne"),
    ("the drive belt", "la courroie d'entraînement", "la ceinture de conduite"),
    ("the relief valve", "la soupape de décharge", "la valve de soulagement"),
    ("the spring washer", "la rondelle élastique", "le laveur de printemps"),
    ("the ball bearing", "le roulement à billes", "le porteur de balle"),
    ("the drain plug", "le bouchon de vidange", "la prise de drain"),
    ("the shaft seal", "le joint d'arbre", "le phoque de puits"),
    ("the lock nut", "le contre-écrou", "la noix de serrure"),
    ("the power cord", "le cordon d'alimentation", "la corde de pouvoir"),
]
_MACHINES = [
    ("of the pump", "de la pompe", "du pompage"),
    ("of the fan", "du ventilateur", "du supporter"),
    ("of the boiler", "de la chaudière", "de la bouilloire"),
    ("of the press", "de la presse", "des médias"),
    ("of the conveyor", "du convoyeur", "du transmetteur"),
    ("of the lathe", "du tour", "de la latte"),
]
_TIMES = [
    ("every {} hours", "toutes les {} heures", "chaque {} heure"),
    ("after {} cycles", "après {} cycles", "derrière {} vélos"),
    ("before each shift", "avant chaque poste", "devant chaque décalage"),
    ("once a month", "une fois par mois", "jadis un mois"),
    ("while it is running", "pendant son fonctionnement", "tandis qu'il court"),
]


def generate_rows(count: int, seed: int = 0) -> list[Row]:
    """Return `count` labelled rows with distinct sources; `count` can be a few thousand at most."""
    generator = random.Random(seed)
    generated: dict[str, Row] = {}
    while len(generated) < count:
        slots = [generator.choice(choices) for choices in (_ACTIONS, _PARTS, _MACHINES, _TIMES)]
        number, error_rate = generator.randrange(50, 1000, 50), generator.choice([0, 0, 0.2, 0.4, 0.7])
        src, ref = (" ".join(slot[side] for slot in slots).format(number) + "." for side in (0, 1))
        mt = " ".join(slot[1 + (generator.random() < error_rate)] for slot in slots).format(number) + "."
        label = round(compute_ter(split_words(mt), split_words(ref))[0], 6)
        generated[src] = {"doc": f"manual-{generator.randrange(30)}", "src": src, "mt": mt, "ref": ref, "ter": label}
    return list(generated.values())


def write_sample(directory: Path, size: int = 600) -> None:
    """Write `train.tsv` with `size` rows, `dev.tsv`, `test.tsv`, and `tm.tsv` with those pairs and as many more."""
    generated = generate_rows(2 * size + 2 * (size // 3))
    parts = {
        "tm": [{"doc": row["doc"], "src": row["src"], "tgt": row["ref"]} for row in generated[: 2 * size]],
        "train": generated[:size],
        "dev": generated[2 * size :: 2],
        "test": generated[2 * size + 1 :: 2],
    }
    for name, part in parts.items():
        write(build_dataset(part), directory / f"{name}.tsv")

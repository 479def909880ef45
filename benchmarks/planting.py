"""Injectors of errors of meaning for French and German translations of English. The errors are synthetic.

No word list here is shared with the checks, or with the injector that their trees were fitted on.
"""

import random
import re
from collections.abc import Sequence

from qe_data.augmentation.corruptions import Injector
from qe_data.io.columns import Row


def is_applicable(row: Row, required: str, forbidden: str) -> bool:
    return bool(re.search(required, row["src"], re.IGNORECASE)) and not re.search(forbidden, row["src"], re.IGNORECASE)


def swap_words(pairs: str, required: str = "", forbidden: str = "(?!)") -> Injector:
    """Replace a word of `pairs` with its partner, where the source matches `required` and not `forbidden`."""
    swaps = [pair.split("/") for pair in pairs.split(", ")]
    swaps += [swap[::-1] for swap in swaps]

    def inject(row: Row, rows: Sequence[Row], generator: random.Random) -> str:
        mt = row["mt"]
        candidates = [(match, new) for old, new in swaps for match in re.finditer(rf"(?<![\w-]){old}(?![\w-])", mt)]
        if not candidates or not is_applicable(row, required, forbidden):
            return mt
        match, new = generator.choice(candidates)
        return mt[: match.start()] + new + mt[match.end() :]

    return inject


def replace_pattern(pattern: str, replacement: str, required: str = "", forbidden: str = "(?!)") -> Injector:
    def inject(row: Row, rows: Sequence[Row], generator: random.Random) -> str:
        return (
            re.sub(pattern, replacement, row["mt"], count=1) if is_applicable(row, required, forbidden) else row["mt"]
        )

    return inject


def omit_clause(first_words: str) -> Injector:
    """Drop a clause or a phrase of four words or more, from one of `first_words` to the next punctuation mark."""

    def inject(row: Row, rows: Sequence[Row], generator: random.Random) -> str:
        mt = row["mt"]
        clauses = re.finditer(rf"(?=(,? (?:{first_words}) [^,.;:()]{{20,}}))", mt)
        spans = [match.span(1) for match in clauses if len(match[1].split()) >= 4 and len(match[1]) < len(mt) / 2]
        return (mt[: span[0]] + mt[span[1] :]) if spans and (span := generator.choice(spans)) else mt

    return inject


def append_clause(*clauses: str) -> Injector:
    def inject(row: Row, rows: Sequence[Row], generator: random.Random) -> str:
        mt = row["mt"]
        body = mt.rstrip(" .;:,\xa0")
        return body + generator.choice(clauses) + mt[len(body) :] if len(mt.split()) > 7 else mt

    return inject


# Under a negation, must and may mean the same, so they are swapped only where there is none.
_NEGATION = r"\b(?:not|no|never|cannot)\b"
INJECTORS: dict[str, dict[str, Injector]] = {
    "fr": {
        "negation dropped": replace_pattern(
            r"\b(?:ne |n['’])((?:\w+['’ ]){1,2}?)(?:pas|jamais) |\bne (?=peu[tv])", r"\1", _NEGATION
        ),
        "negation added": replace_pattern(
            r"\b(doit|doivent|peut|peuvent|sont|s['’]applique|comprend|permet|contient) ", r"ne \1 pas ", "", _NEGATION
        ),
        "must and may": swap_words(
            "doit/peut, doivent/peuvent, devez/pouvez", r"\b(?:must|shall|may|can)\b", _NEGATION
        ),
        "opposites": swap_words(
            "avant/après, au moins/au plus, supérieure/inférieure, supérieur/inférieur, maximale/minimale, "
            "maximal/minimal, "
            "plus de/moins de, intérieur/extérieur, au-dessus/au-dessous, importation/exportation, gauche/droite, "
            "première/dernière, avec/sans, activer/désactiver, début/fin, entrée/sortie, présence/absence, "
            "départ/arrivée"
        ),
        "units and months": swap_words(
            "jours/mois, ans/semaines, heures/minutes, kg/g, mm/cm, m/km, janvier/juillet, mars/octobre, avril/août, "
            "décembre/juin, septembre/février"
        ),
        "names": swap_words(
            "Canada/Mexique, Ontario/Alberta, Québec/Manitoba, Saskatchewan/Nouvelle-Écosse, Finances/Transports, "
            "Santé/Justice, États-Unis/Pays-Bas, Yukon/Nunavut, Commission/Agence, Calc/Writer, Impress/Draw, "
            "Windows/Linux"
        ),
        "terms": swap_words(
            "permis/contrat, bâtiment/véhicule, employeur/fournisseur, ministre/commissaire, demande/plainte, "
            "avis/rapport, "
            "exploitant/propriétaire, titulaire/demandeur, produit/service, document/certificat, aéronef/navire, "
            "cellule/colonne, fichier/dossier, tableau/diagramme, paragraphes/caractères, bouton/menu, texte/graphique"
        ),
        "omissions": omit_clause("si|s’il|qui|que|dont|lorsque|sauf|dans|pour|avant|après|conformément|selon|afin"),
        "additions": append_clause(
            ", sauf avis contraire du directeur",
            " dans les plus brefs délais",
            ", moyennant le paiement des droits",
            " et en conserve une copie",
            " pour des raisons de sécurité",
        ),
    },
    "de": {
        "negation dropped": replace_pattern(r"\bnicht |\bk(?=ein)", "", _NEGATION),
        "negation added": replace_pattern(r"\b(wird|werden|ist|sind|kann|können Sie) ", r"\1 nicht ", "", _NEGATION),
        "must and may": swap_words("muss/kann, müssen/können", r"\b(?:must|shall|may|can|need|have to)\b", _NEGATION),
        "opposites": swap_words(
            "vor/nach, links/rechts, oben/unten, erste/letzte, ersten/letzten, aktivieren/deaktivieren, "
            "öffnen/schließen, "
            "größer/kleiner, mit/ohne, mindestens/höchstens, innerhalb/außerhalb, Anfang/Ende, horizontal/vertikal"
        ),
        "units and months": swap_words(
            "Tage/Monate, Jahre/Wochen, Jahr/Monat, Tag/Jahr, Stunden/Minuten, cm/mm, Januar/Juli, Dezember/Juni"
        ),
        "names": swap_words(
            "Calc/Writer, Impress/Draw, Windows/Linux, Microsoft/Apple, Excel/Word, Basic/Python, "
            "LibreOffice/OpenOffice"
        ),
        "terms": swap_words(
            "Zelle/Spalte, Datei/Vorlage, Tabelle/Grafik, Absatz/Rahmen, Schaltfläche/Symbolleiste, Text/Titel, "
            "Dokument/Formular, Dialog/Bereich, Funktion/Variable, Wert/Name, Seite/Folie, Objekt/Diagramm"
        ),
        "omissions": omit_clause("wenn|um|die|der|das|dass|in|für|mit|und|oder"),
        "additions": append_clause(
            ", sofern der Administrator zustimmt",
            " und speichern Sie danach eine Kopie",
            " aus Gründen der Sicherheit",
            ", sobald der Drucker bereit ist",
        ),
    },
}

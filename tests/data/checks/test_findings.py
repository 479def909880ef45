import shutil
import subprocess

import pytest

from qe_data import InputError, check, iter_rows
from qe_data.checks.checker import Checker


def list_flags(src, mt, lp="en-fr", **options):
    return check([src], [mt], lp, **options)[0]["qe_flags"]


ERROR_CASES = [
    # kind, pair, source, a right translation, and what makes it wrong
    ("number_mismatch", "en-fr", "The limit is 2.5 kg.", "La limite est de 2,5 kg.", ("2,5", "25")),
    ("number_mismatch", "en-fr", "The fee is $1,000.", "Le droit est de 1 000 $.", ("1 000", "1,000")),
    ("number_mismatch", "en-fr", "Keep it at -18 °C.", "Conservez-le à -18 °C.", ("-18", "18")),
    ("number_mismatch", "en-fr", "Wait thirty days.", "Attendez trente jours.", ("trente", "soixante")),
    ("number_mismatch", "en-de", "Wait 21 days.", "Warten Sie einundzwanzig Tage.", ("einundzwanzig", "zwölf")),
    ("number_mismatch", "en-hi", "Add 250 grams of rice.", "२५० ग्राम चावल डालें।", ("२५०", "२००")),
    ("number_mismatch", "en-et", "It is in 11 million cars.", "See on 11 miljonil autol.", ("miljonil", "tuhandel")),
    ("unit", "en-fr", "Renew it within six months.", "Renouvelez-le dans les six mois.", ("mois", "ans")),
    ("number_mismatch", "en-de", "Sold in the last week.", "In den letzten 7 Tagen verkauft.", ("7", "9")),
    ("unit", "en-fr", "The plant gives 40 MW.", "La centrale fournit 40 MW.", ("MW", "mW")),
    ("unit", "en-de", "It costs 20 euros.", "Es kostet 20 Euro.", ("Euro", "Dollar")),
    ("date", "en-fr", "It ends on March 31, 2020.", "Il prend fin le 31 mars 2020.", ("mars", "mai")),
    ("reference", "en-fr", "See paragraph 61(2)(b).", "Voir l’alinéa 61(2)b).", ("b)", "c)")),
    ("reference", "en-fr", "Part XX applies here.", "La partie XX s’applique ici.", ("XX", "XXI")),
    (
        "address",
        "en-fr",
        "Write to help@example.com today.",
        "Écrivez à help@example.com aujourd’hui.",
        ("help", "aide"),
    ),
    ("negation", "en-fr", "Do not open the valve.", "N’ouvrez pas la vanne.", ("N’ouvrez pas", "Ouvrez")),
    ("negation", "en-de", "The pump is running.", "Die Pumpe läuft.", ("läuft", "läuft nicht")),
    (
        "negation",
        "en-fr",
        "It may be sold before it is tested.",
        "Il peut être vendu avant qu’on le teste.",
        ("Il", "Il ne"),
    ),
    ("negation", "en-zh", "Do not open the valve.", "不要打开阀门。", ("不要", "请")),
    ("negation", "en-ru", "The pump does not work.", "Насос не работает.", ("не ", "")),
    ("modality", "en-fr", "The holder shall keep a record.", "Le titulaire doit tenir un registre.", ("doit", "peut")),
    ("modality", "en-es", "You may close the window.", "Puede cerrar la ventana.", ("Puede", "Debe")),
    ("opposite", "en-fr", "Clean it before each use.", "Nettoyez-le avant chaque usage.", ("avant", "après")),
    ("opposite", "en-de", "Wait at least 5 minutes.", "Warten Sie mindestens 5 Minuten.", ("mindestens", "höchstens")),
    ("placeholder_mismatch", "en-fr", "%s has %d files", "%s a %d fichiers", ("%s a %d", "%d à %s")),
    ("placeholder_mismatch", "en-fr", "%s has %d files", "%2$d fichiers chez %1$s", ("%2$d", "%1$d")),
    ("placeholder_mismatch", "en-fr", "Hello, {{name}}!", "Bonjour, {{name}} !", ("name", "nom")),
    ("placeholder_mismatch", "en-fr", "Press <b>Start</b> now", "Appuyez sur <b>Démarrer</b>", ("</b>", "<b>")),
    (
        "placeholder_mismatch",
        "en-fr",
        "Press <b>Start</b> now",
        "Appuyez sur <b>Démarrer</b>",
        ("<b>Démarrer", "Démarrer<b>"),
    ),
    (
        "placeholder_mismatch",
        "en-ru",
        "{n, plural, one {# box} other {# boxes}}",
        "{n, plural, one {# ящик} few {# ящика} many {# ящиков} other {# ящика}}",
        ("one {# ящик}", "one {ящик}"),
    ),
    (
        "sentence_dropped",
        "en-fr",
        "Switch the pump off. Then open the lid of the filter housing.",
        "Arrêtez la pompe. Ouvrez ensuite le couvercle du boîtier du filtre.",
        ("Arrêtez la pompe. Ouvrez ensuite le couvercle du boîtier du filtre.", "Arrêtez alors la pompe."),
    ),
]


@pytest.mark.parametrize(("kind", "lp", "src", "right", "change"), ERROR_CASES)
def test_error_is_flagged_and_right_translation_is_not(kind, lp, src, right, change):
    wrong = right.replace(*change)
    good, bad = check([src, src], [right, wrong], lp, checks="inconsistent=off")
    assert good["qe_flags"] == [] and kind in bad["qe_flags"]
    assert bad["qe_error"] > good["qe_error"]
    for finding in bad["qe_findings"]:
        assert finding["message"].endswith(".")
        for span, text in ((finding["span"], wrong), (finding["src_span"], src)):
            assert span is None or 0 <= span[0] <= span[1] <= len(text)


@pytest.mark.parametrize(
    ("src", "mt"),
    [
        ("No person shall enter the site.", "Il est interdit d’entrer sur le site."),
        ("You must not smoke here.", "Vous ne pouvez pas fumer ici."),
        ("Only the owner has a key.", "Seul le propriétaire a une clé."),
        ("It has only one key.", "Il n’a qu’une clé."),
        ("Not more than five cars shall differ.", "Au plus cinq wagons peuvent varier."),
        ("This is therefore not to apply.", "Cela ne s’applique donc pas."),
        ("It has not been set or does not list names.", "Elle n’a pas été établie ou ne contient pas de noms."),
        ("He shall not delegate this duty to anyone.", "Il ne délègue cette fonction à aucune autre personne."),
        ("Article 2", "Article 2"),
        ("We open at 2:30 p.m.", "Nous ouvrons à 14 h 30."),
        ("Add 0.500 l of oil.", "Ajoutez 0,5 l d’huile."),
        ("https://example.com/help", "https://example.com/help"),
        ("{count}", "{count}"),
        ("PDF", "PDF"),
    ],
)
def test_paraphrase_is_not_flagged(src, mt):
    assert list_flags(src, mt) == []


def test_finding_has_source_and_target_spans():
    src, mt = "The holder shall keep a record.", "Le titulaire peut tenir un registre."
    (finding,) = check([src], [mt], "en-fr")[0]["qe_findings"]
    assert (src[slice(*finding["src_span"])], mt[slice(*finding["span"])]) == ("shall", "peut")
    assert finding["severity"] == "critical" and "'shall'" in finding["message"] and "'peut'" in finding["message"]


def test_a_check_can_be_switched_off_or_given_another_severity():
    pair = ("Clean it before each use.", "Nettoyez-le après chaque usage.")
    off, minor = (check([pair[0]], [pair[1]], "en-fr", checks=f"Opposite = {entry}")[0] for entry in ("off", "minor"))
    assert off["qe_findings"] == [] and off["qe_error"] < minor["qe_error"]
    assert minor["qe_flags"] == [] and minor["qe_findings"][0]["severity"] == "minor"
    assert list_flags("Open it.", "Ouvrez  le.", checks="spacing=major") == ["spacing"]
    with pytest.raises(InputError, match="opposite"):
        list_flags(*pair, checks="oposite=off")


def test_one_source_translated_two_ways_is_a_minor_finding():
    rows = check(["Open the lid."] * 3, ["Ouvrez le couvercle.", "Ouvrez le couvercle.", "Ouvrez le capot."], "en-fr")
    assert [[entry["kind"] for entry in row["qe_findings"]] for row in rows] == [[], [], ["inconsistent"]]
    assert rows[2]["qe_flags"] == []


def test_the_notes_name_a_language_that_has_no_word_list():
    assert any("no word list for fi" in note for note in Checker().get_notes(["en-fi"]))
    assert not any("word list" in note for note in Checker().get_notes(["en-fr"]))


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
@pytest.mark.parametrize(
    ("language", "rule", "forms"),
    [
        ("fr", "nplurals=2; plural=(n > 1);", ["%d caisse", "%d caisses"]),
        ("fr", "nplurals=2; plural=(n > 1);", ["Une caisse", "%d caisses"]),
        ("fr", "nplurals=2; plural=(n > 1);", ["Une caisse", "Des caisses"]),
        ("de", "nplurals=2; plural=(n != 1);", ["%s Kiste", "%d Kisten"]),
        ("ja", "nplurals=1; plural=0;", ["%d 箱"]),
        ("ja", "nplurals=1; plural=0;", ["箱"]),
    ],
)
def test_plural_forms_are_judged_as_gettext_judges_them(tmp_path, language, rule, forms):
    header = f"Language: {language}\\nContent-Type: text/plain; charset=UTF-8\\nPlural-Forms: {rule}\\n"
    lines = [f'msgid ""\nmsgstr "{header}"\n\n#, c-format\nmsgid "One box"\nmsgid_plural "%d boxes"']
    path = tmp_path / "boxes.po"
    path.write_text(
        "\n".join(lines + [f'msgstr[{index}] "{form}"' for index, form in enumerate(forms)]) + "\n", "utf-8"
    )
    rows = list(iter_rows(path))
    results = Checker()({name: [row.get(name) for row in rows] for name in {name for row in rows for name in row}})
    judged = subprocess.run(["msgfmt", "-c", "-o", tmp_path / "boxes.mo", path], capture_output=True, check=False)
    assert any("placeholder_mismatch" in entry for entry in results["qe_flags"]) == bool(judged.returncode)


def test_a_bracket_lost_inside_a_reference_is_a_minor_finding():
    rows = check(["See 61(2)(b) now."] * 2, ["Voir 61(2)b).", "Voir 61(2b)."], "en-fr", checks="inconsistent=off")
    assert [[entry["kind"] for entry in row["qe_findings"]] for row in rows] == [[], ["punctuation"]]

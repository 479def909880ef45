"""The typical errors of chat models. The cases are synthetic."""

import pyarrow as pa
import pytest

from qe_data import Memory, check
from qe_data.checks.checker import Checker

SOURCE = "The library closes early on public holidays."
TRANSLATIONS = {
    "de": "Die Bibliothek schließt an Feiertagen früher.",
    "es": "La biblioteca cierra antes los días festivos.",
    "it": "La biblioteca chiude in anticipo nei giorni festivi.",
    "pt": "A biblioteca fecha mais cedo nos feriados oficiais.",
    "sv": "Biblioteket stänger tidigare på allmänna helgdagar.",
    "fi": "Kirjasto sulkeutuu aikaisin yleisinä vapaapäivinä.",
    "ru": "В праздничные дни библиотека закрывается раньше.",
    "uk": "У святкові дні бібліотека зачиняється раніше.",
    "ja": "図書館は祝日には早く閉館します。",
    "ko": "도서관은 공휴일에 일찍 문을 닫습니다.",
    "zh_cn": "图书馆在公共假日提前关门。",
    "zh_tw": "圖書館在國定假日提早關門。",
    "ar": "تغلق المكتبة أبوابها مبكرًا في العطلات الرسمية.",
}


def find_flags(src, mt, language, source_language="en"):
    (verdict,) = Checker().check_batch({"src": [src], "mt": [mt], "lp": [f"{source_language}-{language}"]})
    return {finding.kind: finding for finding in verdict.findings if finding.is_blocking}


def list_job_flags(pairs, lp, **options):
    return [row["qe_flags"] for row in check(*zip(*pairs, strict=True), lp, **options)]


@pytest.mark.parametrize(
    ("language", "template", "kind"),
    [
        ("es", "¡Claro! Aquí tienes la traducción: {}", "commentary"),
        ("it", "Ecco il testo richiesto:\n\n{}", "commentary"),
        ("sv", "Visst, här kommer texten: {}", "commentary"),
        ("fi", "Finnish: {}", "commentary"),
        ("ru", "Вот перевод. {}", "commentary"),
        ("ja", "以下が翻訳です：{}", "commentary"),
        ("ko", "번역: {}", "commentary"),
        ("de", "<think>A short sentence.</think>\n{}", "commentary"),
        ("de", "{} Hinweis: „Feiertage“ ist regional verschieden.", "commentary"),
        ("pt", "{} (Optei por um registo mais neutro e formal.)", "commentary"),
        ("uk", "{}\n\nСкажіть, якщо потрібен інший варіант", "commentary"),
        ("zh_cn", "{}（此处采用意译）", "commentary"),
        ("es", "¡Claro! {}", "commentary"),
        ("de", f"{SOURCE} -> {{}}", "commentary"),
        ("es", "{} / La biblioteca cierra pronto en festivos.", "commentary"),
        ("it", "- {}", "formatting"),
        ("ja", "「{}」", "formatting"),
        ("de", "„{}“", "formatting"),
        ("ru", "```text\n{}\n```", "formatting"),
        ("ar", "**{}**", "formatting"),
        ("it", '{{"translation": "{}"}}', "formatting"),
    ],
)
def test_text_around_the_translation_is_flagged_and_its_edit_removes_it(language, template, kind):
    right = TRANSLATIONS[language]
    wrong = template.format(right)
    assert find_flags(SOURCE, right, language) == {}
    assert find_flags(SOURCE, wrong, language)[kind].edit.apply(wrong) == right


@pytest.mark.parametrize(
    ("expected", "actual", "kind"),
    [
        *(
            (expected, actual, "wrong_language")
            for expected, actual in [
                ("pt", "es"),
                ("es", "it"),
                ("sv", "de"),
                ("de", "fi"),
                ("ru", "uk"),
                ("uk", "ru"),
                ("ja", "zh_cn"),
                ("ko", "ja"),
                ("ar", "de"),
                ("de", "ru"),
            ]
        ),
        ("zh_tw", "zh_cn", "wrong_script"),
        ("zh_cn", "zh_tw", "wrong_script"),
    ],
)
def test_wrong_language_is_flagged(expected, actual, kind):
    assert kind in find_flags(SOURCE, TRANSLATIONS[actual], expected)


@pytest.mark.parametrize(
    ("language", "src", "mt", "kind"),
    [
        ("de", SOURCE, "Die Bibliothek schließt an 假日 früher.", "wrong_script"),
        ("de", SOURCE, "Es tut mir leid, aber dabei kann ich nicht helfen.", "refusal"),
        ("es", SOURCE, "Lo siento, no puedo traducir este contenido.", "refusal"),
        ("ja", SOURCE, "申し訳ありませんが、そのリクエストにはお応えできません。", "refusal"),
        ("sv", SOURCE, "Tyvärr kan jag inte hjälpa till med det.", "refusal"),
        ("fr", "What is the capital of Peru?", "La capitale du Pérou est Lima.", "answer"),
        ("de", SOURCE, "I can't assist with that.", "refusal"),
        ("es", "Next", "Por favor, proporciona el texto que deseas traducir.", "addition"),
        ("ko", "Sign in", "Jetzt anmelden", "wrong_language"),
        ("ru", "It rains and we are staying at home.", "Идёт дождь, and we are staying at home.", "untranslated"),
        ("de", "## First steps", "Erste Schritte", "formatting"),
        ("fr", "Tea & cake", "Thé &amp; gâteau", "formatting"),
        ("fr", "It is summer", "C'est l'Ã©tÃ©", "formatting"),
        ("fr", "It is summer", "C'est l'\\u00e9t\\u00e9", "formatting"),
        ("zh_cn", "See [the guide](docs/guide.md).", "参见[指南]（docs/guide.md）。", "formatting"),
        ("fr", "See [the guide](docs/setup.md).", "Voir [le guide](docs/installation.md).", "formatting"),
        ("fr", "Run `make` first.", "Lancez `make d’abord.", "formatting"),
        ("fr", "It is **vital**.", "C’est ** vital **.", "formatting"),
    ],
)
def test_error_is_flagged(language, src, mt, kind):
    assert kind in find_flags(src, mt, language)


@pytest.mark.parametrize(
    ("language", "src", "mt"),
    [
        ("de", "Sorry, I cannot help you with the move.", "Tut mir leid, ich kann dir beim Umzug nicht helfen."),
        ("fr", "Translation: ready for review.", "Traduction : prête pour la relecture."),
        ("fr", "Warning, the floor is wet.", "Attention : le sol est mouillé."),
        ("de", "Use a filter of 5 micrometres.", "Verwenden Sie einen Filter mit 5 μm."),
        ("fr", '"Go away," he said', "« Va-t’en », dit-il"),
        ("fr", "<p>Tea and cake</p>", "<p>Thé &amp; gâteau</p>"),
        ("es", "Join the World Health Organization.", "Únase a la Organización Mundial de la Salud (OMS)."),
        ("ja", "Open Google Chrome Remote Desktop", "Google Chrome Remote Desktop を開く"),
        ("sr", "Your changes were saved for the whole team.", "Vaše izmene su sačuvane za ceo tim."),
        ("gl", "Your changes were saved for the whole team.", "Os teus cambios gardáronse para todo o equipo."),
    ],
)
def test_right_translation_is_not_flagged(language, src, mt):
    assert find_flags(src, mt, language) == {}


def test_file_of_short_rows_in_the_wrong_language_is_flagged():
    pairs = [
        ("Save file", "Uložit soubor"),
        ("Print page", "Vytisknout stránku"),
        ("Account settings", "Nastavení účtu"),
        ("Search messages", "Hledat zprávy"),
        ("Change password", "Změnit heslo"),
        ("Recent documents", "Nedávné dokumenty"),
    ]
    assert list_job_flags(pairs, "en-pl") == [["wrong_language"]] * len(pairs)
    assert list_job_flags(pairs, "en-cs") == [[]] * len(pairs)


@pytest.mark.parametrize("offset", [1, -1])
def test_shifted_rows_are_flagged(offset):
    pairs = [
        ("Good morning.", "Guten Morgen."),
        ("We have been waiting here for the bus since dawn.", "Wir warten hier seit dem Morgengrauen auf den Bus."),
        ("Really?", "Wirklich?"),
        ("The driver told us that the road was flooded.", "Der Fahrer sagte uns, die Straße sei überflutet."),
        ("Call me.", "Ruf mich an."),
        ("Where did you put the tickets for the ferry?", "Wo hast du die Fahrkarten für die Fähre hingelegt?"),
        ("Thanks!", "Danke!"),
    ]
    assert list_job_flags(pairs, "en-de") == [[]] * len(pairs)
    shifted = [(src, pairs[index + offset * (2 <= index <= 4)][1]) for index, (src, _) in enumerate(pairs)]
    flags = list_job_flags(shifted, "en-de")
    assert all("shifted" in row for row in flags[2:5]) and flags[0] == flags[-1] == []


def test_form_of_address_is_compared_with_the_memory_or_else_the_job():
    nouns = [("name", "nom"), ("code", "code"), ("account", "compte"), ("profile", "profil"), ("basket", "panier")]
    formal = [(f"Check your {english}.", f"Vérifiez votre {french}.") for english, french in nouns]
    informal = ("Check your ticket.", "Vérifie ton billet.")
    assert list_job_flags([*formal, informal], "en-fr") == [[]] * len(formal) + [["formality"]]
    assert list_job_flags([formal[0], informal], "en-fr") == [[], []]
    memory = Memory.build(pa.Table.from_pylist([{"src": src, "tgt": tgt} for src, tgt in formal]))
    assert "formality" in list_job_flags([informal], "en-fr", tm=memory)[0]

"""The form of address of a translation (du or Sie), by its pronouns."""

import re
from functools import cache
from typing import Literal

from qe_data.checks.findings import Span
from qe_data.text.codes import blank_codes
from qe_data.text.languages import get_primary_language

AddressForm = Literal["informal", "formal"]

# The informal and the formal pronouns of each language. Those in `_CASED_LANGUAGES` differ from other words by case.
_PRONOUNS = {
    "de": (r"[Dd](?:u|ich|ir|ein(?:e[mnrs]?|s)?)", r"Sie|Ihnen|Ihr(?:e[mnrs]?|(?!\s[a-zäöü]+t\b|\sseid))"),
    "fr": (
        r"tu|toi|te|t(?=['’])|tes|ta|(?<!\ble )(?<!\bun )(?<!\bdu )(?<!\bde )(?<!\bce )ton",
        r"(?<!rendez-)vous|votre|vos",
    ),
    "es": (r"tú|tus?|ti|te|contigo|tuy[oa]s?|puedes|quieres|tienes|debes|estás", r"usted|sus?"),
    "it": (r"tu|tu[oae]|tuoi|ti|puoi|vuoi|devi|hai", r"lei|su[oae]|suoi"),
    "pt": (r"tu|teus?|tuas?|contigo|podes|queres|tens", r"você|seus?|suas?"),
    "ca": (r"tu|teus?|teva|teves|pots|vols", r"vostè|vós|vostr[ea]s?|podeu|voleu"),
    "ro": (r"tu|tău|ta|tăi|îți|poți|vrei", r"dumneavoastră|dvs|vă|puteți|doriți"),
    "nl": (r"je|jij|jouw?", r"uw?"),
    "pl": (r"ty|ciebie|cię|tobie|tw[óo]j\w{0,3}|twoi\w{0,2}|możesz|chcesz", r"pan(?:a|i|u|ią|em)?|państw(?:o|a|u)"),
    "cs": (
        r"tebe|tobě|tě|tvůj|tvoj\w{1,3}|tv[éáý]\w{0,2}|můžeš|chceš",
        r"vy|vás|vám|vámi|váš|vaš\w{1,3}|můžete|chcete",
    ),
    "sk": (r"teba|tebe|ťa|tvoj\w{0,3}|môžeš|chceš", r"vy|vás|vám|vami|váš|vaš\w{1,3}|môžete|chcete"),
    "ru": (r"ты|теб[яе]|тобой|тво[йяёеию]\w{0,2}", r"вы|вас|вам|вами|ваш\w{0,3}"),
    "uk": (r"ти|тебе|тобі|тобою|твій|тво[яєїю]\w{0,2}", r"ви|вас|вам|вами|ваш\w{0,3}"),
    "el": (r"εσύ|σου|εσένα|μπορείς|θέλεις", r"εσείς|σας|εσάς|μπορείτε|θέλετε"),
    "tr": (r"sen(?:in|i|den)?|sana|m[ıiuü]s[ıiuü]n", r"siz(?:in|i|e|den)?|m[ıiuü]s[ıiuü]n[ıiuü]z"),
    "id": (r"kamu", r"anda"),
    "hi": (r"तुम\S*", r"आप(?:क\S*|ने|से)?"),
    "zh": (r"你", r"您"),
}
_CASED_LANGUAGES = ("de",)
# Their formal pronouns are also those of the third person, so they count only where the source has no such person.
_THIRD_PERSON_LANGUAGES = ("de", "es", "it", "pt")
_SECOND_PERSON = re.compile(r"\byou(?:rs?|rself)?\b", re.IGNORECASE)
_THIRD_PERSON = re.compile(r"\b(?:its|his|her|she|they|them|their)\b|\w's\b", re.IGNORECASE)
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n])\W*$")


@cache
def _compile_pronouns(language: str) -> re.Pattern[str]:
    informal, formal = _PRONOUNS[language]
    pattern = f"(?P<informal>{informal})|(?P<formal>{formal})"
    flags = re.NOFLAG if language in _CASED_LANGUAGES else re.IGNORECASE
    return re.compile(
        pattern if language == "zh" else rf"(?<![\w&~/.])(?<!--)(?:{pattern})(?![\w&~/\u0900-\u097f])", flags
    )


def has_address_forms(language: str) -> bool:
    return get_primary_language(language) in _PRONOUNS


def find_address_forms(src: str, mt: str, language: str) -> dict[AddressForm, Span]:
    """Return the span of the first pronoun of each form of address in `mt`, which is in `language`."""
    language = get_primary_language(language)
    forms: dict[AddressForm, Span] = {}
    if language not in _PRONOUNS or not _compile_pronouns(language).search(mt):
        return forms
    for match in _compile_pronouns(language).finditer(blank_codes(mt)):
        form: AddressForm = "informal" if match["informal"] else "formal"
        if form == "formal" and language in _THIRD_PERSON_LANGUAGES and match[0].lower() not in ("usted", "você"):
            is_capitalised = (
                language == "de"
                and not _SENTENCE_START.search(mt, max(0, match.start() - 6), match.start())
                and match.start() > 6
            )
            if not (is_capitalised or (_SECOND_PERSON.search(src) and not _THIRD_PERSON.search(src))):
                continue
        if not (len(match[0]) < 3 and match[0].isupper() and len(mt) > 3 and language != "zh" and match.start()):
            forms.setdefault(form, match.span())
    return forms

"""Stems, in many languages, of the few concepts with which a chat model talks about its task.

No stem is a finding by itself. One counts only where the source lacks its concept, beside other evidence.
"""

import re
from collections import defaultdict
from functools import cache
from typing import Literal

Concept = Literal["translation", "note", "apology", "inability", "assistance", "model"]

# A stem matches at the start of a word or, in a script without spaces, anywhere. A dollar sign ends a word.
_STEMS: dict[Concept, str] = {
    "translation": """
        translat tradu tradott übersetz vertal vertaal översätt översatt oversæt oversat oversett käänn käänt
        tłumacz przetłumacz przekład překl přelož prekl prelož prevod preved prijevod fordít lefordít çevir tercüme
        terjemah menerjemah diterjemah bản_dịch dịch$ tõlg tõlk vertim išvers tulkoj перев переклад перекласт превод
        μετάφρασ μεταφρ ترجم الترجم بالترجم תרגום התרגום לתרגם अनुवाद অনুবাদ แปล 翻译 翻譯 译文 譯文 意译 意譯 直译
        直譯 译注 譯註 翻訳 訳文 意訳 直訳 訳注
        訳し 번역 의역 직역
    """,
    "note": """
        note$ nota$ notes$ nb$ hinweis anmerkung erklärung erläuterung remarque explica explanation alternativ
        opmerking toelichting obs$ observa anmärkning bemærk merk$ huom uwaga poznámka megjegyzés not$ catatan lưu_ý
        ghi_chú spiegazione notă примечани примітк пояснени забележк σημείωση ملاحظة הערה नोट หมายเหตุ 注 註 备注
        说明 說明 補足 참고 주$
    """,
    "apology": """
        sorry apolog unfortunately désolé excuse malheureusement tut_mir_leid entschuldig leider lo_siento lamento
        disculp desculp sinto_muito infelizmente dispiace spiacente purtroppo spijt helaas tyvärr ledsen beklager
        desværre pahoill valitettavasti przepraszam przykro niestety omlouvám promiň bohužel líto ľúto sajnál üzgün
        özür maalesef maaf xin_lỗi rất_tiếc pare_rău извин прости сожален вибач на_жаль съжаляв λυπάμαι συγγνώμη آسف
        عذر أعتذر متأسف מצטער क्षमा माफ़ खेद ขออภัย ขอโทษ 抱歉 对不起 對不起 申し訳 すみません ごめん 죄송 미안
    """,
    "inability": """
        i_cannot i_can_not i_can't i_am_unable i'm_unable i_am_not_able i'm_not_able i_won't i_will_not je_ne_peux
        je_ne_suis_pas_en_mesure ich_kann kann_ich no_puedo não_posso não_consigo non_posso ik_kan kan_ik jag_kan
        kan_jag jeg_kan kan_jeg en_voi en_pysty nie_mogę nemohu nemůžu nemôžem nem_tudo olamam olamıyorum edemem
        edemiyorum çeviremem çeviremiyorum saya_tidak tôi_không nu_pot не_могу не_можу не_мога δεν_μπορώ لا_يمكنني
        لا_أستطيع איני_יכול אני_לא_יכול नहीं_कर_सकत ฉันไม่สามารถ 我无法 我無法 我不能 できません 致しかね 수_없
    """,
    "assistance": """
        help assist comply fulfil request aider demande helfen behilflich anfrage ayud solicitud ajud pedido
        solicitação aiut richiesta verzoek hjälp hjælp hjelp autta pyyn pomóc prośb pomoci pomôcť segít yardım bantu
        membantu permintaan giúp yêu_cầu ajut помочь запрос допомог помогна βοηθ مساعد المساعد الطلب לעזור मदद
        सहायता ช่วย 帮 幫 协助 協助 请求 請求 手伝 リクエスト お応え 도와 도움 요청
    """,
    "model": """
        as_an_ai language_model modèle_de_langage en_tant_qu'ia sprachmodell als_ki$ modelo_de_lenguaje como_ia$
        como_una_ia modelo_de_linguagem modello_linguistico taalmodel model_językowy языковая_модель 语言模型
        語言模型 作为ai 作为一个ai 言語モデル aiとして 언어_모델
    """,
}
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\ud7ff]")
_WORD = re.compile(r"(?:[\w'\u0900-\u0e7f])+")
_PREFIX_LENGTH = 3


@cache
def _index_stems() -> tuple[dict[str, list[tuple[str, Concept]]], list[tuple[str, Concept]]]:
    """Return the stems that start a word, by their first letters, and the stems that match anywhere."""
    by_prefix, unspaced = defaultdict(list), []
    for concept, stems in _STEMS.items():
        for stem in stems.split():
            text = stem.replace("_", " ").replace("$", " ")
            if _UNSPACED.search(stem):
                unspaced.append((text, concept))
            else:
                by_prefix[text[:_PREFIX_LENGTH]].append((text, concept))
    return by_prefix, unspaced


def find_concepts(text: str) -> set[Concept]:
    """Return the concepts of which `text` has a stem."""
    by_prefix, unspaced = _index_stems()
    tokens = _WORD.findall(text.lower().replace("’", "'"))
    joined = " ".join(tokens) + " "
    concepts = {concept for stem, concept in unspaced if stem in joined} if _UNSPACED.search(joined) else set()
    offset = 0
    for token in tokens:
        candidates = by_prefix.get(joined[offset : offset + _PREFIX_LENGTH], ())
        concepts.update(concept for stem, concept in candidates if joined.startswith(stem, offset))
        offset += len(token) + 1
    return concepts

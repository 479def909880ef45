import pytest

from qe_data.checks.checker import Checker


def list_findings(src, mt, lp):
    return Checker().check_batch({"src": [src], "mt": [mt], "lp": [lp]})[0].findings


@pytest.mark.parametrize(
    ("lp", "src", "right", "change"),
    [
        ("en-fr", "It weighs 1,250.50 kg.", "Il pèse 1\xa0250,50 kg.", ("250,50", "350,50")),
        ("en-fr", "See section 4.10 first.", "Voir d’abord l’article 4.10 ici.", ("4.10", "4.20")),
        ("en-de", "Wait thirty days.", "Warten Sie dreißig Tage.", ("dreißig", "vierzig")),
        ("en-fr", "Keep it at -18 °C.", "Conservez-le à -18 °C.", ("-18", "18")),
        ("en-fr", "Use pages 40 to 52.", "Utilisez les pages 40 à 52.", ("40 à 52", "52 à 40")),
        ("en-fr", "It gives 40 MW.", "Elle fournit 40 MW.", ("MW", "kW")),
        ("en-fr", "Renew it within 6 months.", "Renouvelez-le dans les 6 mois.", ("mois", "jours")),
        ("en-de", "It ends in March.", "Es endet im März.", ("März", "Juni")),
        ("en-fr", "See paragraph 61(2)(b).", "Voir l’alinéa 61(2)b).", ("b)", "c)")),
        ("en-fr", "Visit https://acme.org/help now.", "Visitez https://acme.org/help maintenant.", ("help", "aide")),
        ("en-fr", "The holders shall pay.", "Les titulaires doivent payer.", ("doivent", "peuvent")),
        (
            "en-fr",
            "The owner or agent, as the case may be, must sign.",
            "Le propriétaire ou l’agent, selon le cas, doit signer.",
            ("doit", "peut"),
        ),
        (
            "en-fr",
            "The owner must sign and may be heard later by the board of the union.",
            "Le propriétaire doit signer et peut être entendu par le conseil du syndicat.",
            ("doit", "peut"),
        ),
        ("en-fr", "Clean it before use.", "Nettoyez-le avant usage.", ("avant", "après")),
        ("en-fr", "Open the valve.", "Ouvrez la vanne.", ("Ouvrez", "N’ouvrez pas")),
        ("en-de", "The pump is running.", "Die Pumpe läuft.", ("läuft", "läuft nicht")),
        ("en-fr", "Open the valve.", "Ouvrez la vanne.", ("la", "la la")),
        ("en-fr", "Open the valve.", "Ouvrez la vanne.", ("la ", "la  ")),
        ("en-ja", "Open the valve.", "バルブを開きます。", ("。", "")),
        (
            "en-fr",
            "Clean the filter.",
            "Nettoyez le filtre.",
            ("filtre", "filtre le filtre le filtre le filtre le filtre"),
        ),
    ],
)
def test_edit_restores_the_right_translation(lp, src, right, change):
    wrong = right.replace(*change, 1)
    assert not any(finding.is_blocking for finding in list_findings(src, right, lp))
    assert right in [finding.edit.apply(wrong) for finding in list_findings(src, wrong, lp) if finding.edit]


@pytest.mark.parametrize(
    ("lp", "src", "mt"),
    [
        ("en-ko", "We sold 1.5 million cars.", "자동차 150만 대를 판매했습니다."),
        ("en-ko", "Doors open at 6:15 PM.", "오후 6:15에 문을 엽니다."),
        ("en-ar", "Doors open at 6:15 PM.", "تفتح الأبواب في 6:15 م."),
        ("en-tr", "Get 35% back", "%35 geri alın"),
        ("en-tr", "Block 172.160.*.* too", "172.160.*.* adresini de engelle"),
        ("en-zh", "80 kilometers per hour", "每小时80公里"),
        ("en-ja", "Enter a hexadecimal value", "16進数の値を入力"),
        ("en-fr", "It rose 10 per cent.", "Il a augmenté de 10 pour 100."),
        ("en-de", "Sold in the last week", "In den letzten 7 Tagen verkauft"),
        ("en-de", "Server tools", "Server-Tools"),
        ("en-ja", "Not now", "後で"),
        ("en-de", "Spotify", "Spotify"),
        ("en-ja", "Microsoft Teams", "Microsoft Teams"),
        ("en-de", "Printer _name:", "Drucker_name:"),
        ("en-de", "git add [-n] <path spec>", "git add [-n] <path spec>"),
        ("en_us-en_gb", "Delete this folder", "Delete this folder"),
        ("en-fr", "translator-credits", "Anne Petit <anne@example.org>, 2021"),
        ("en-de", "Here is what it will look like:", "Vorschau:"),
        ("en-pl", "The mode is 'never' by default.", "Domyślny tryb to „never”."),
    ],
)
def test_human_style_translation_is_not_flagged(lp, src, mt):
    assert [finding for finding in list_findings(src, mt, lp) if finding.is_blocking] == []


@pytest.mark.parametrize(
    ("lp", "src", "mt"),
    [
        ("en-de", "The link is broken.", "Der Link funktioniert nicht."),
        ("en-fr", "It costs more than we thought.", "Cela coûte plus que nous ne le pensions."),
    ],
)
def test_imprecise_negation_is_minor_and_needs_confirmation(lp, src, mt):
    (finding,) = list_findings(src, mt, lp)
    assert (finding.kind, finding.severity, finding.needs_confirmation) == ("negation", "minor", True)


def test_word_for_delete_does_not_hide_a_dropped_negation():
    assert [
        finding.kind for finding in list_findings("Do not delete the backup.", "バックアップを削除します。", "en-ja")
    ] == ["negation"]

import pytest

from qe_data.checks.checker import Checker

CHECKER = Checker().select_kinds(["placeholder_mismatch"])


def find_flags(src, mt, lp="en-fr", **columns):
    row = {"src": src, "mt": mt, "lp": lp, **columns}
    (verdict,) = CHECKER.check_batch({name: [value] for name, value in row.items()})
    return [finding for finding in verdict.findings if finding.is_blocking]


@pytest.mark.parametrize(
    ("message_format", "src", "right", "wrong"),
    [
        ("c-format", "%d pages of %s", "%2$s : %1$d pages", "%s : %d pages"),
        ("c-format", "Sent %llu bytes", "%llu octets", "%u octets"),
        ("c-format", "%d%% full", "%d%% occupé", "%d% occupé"),
        ("python-format", "Hi %(user)r", "Salut %(user)r", "Salut %(usager)r"),
        ("python-brace-format", "{size:.1f} kB", "{size:.1f} ko", "{taille:.1f} ko"),
        ("java-format", "Order from {0}", "Commande d''un certain {0}", "Commande d'un certain {0}"),
        ("csharp-format", "Page {0}", "Page n° {0}", "Page n° {1}"),
        ("android", "%1$d percent left", "Reste %1$d %%", "Reste %1$d %"),
        ("apple", "%@ has %#@files@", "%@ a %#@files@", "%@ a %#@fichiers@"),
        ("qt", "Saved %L1", "%L1 enregistré", "%2 enregistré"),
        ("rails", "Hi %{name}", "Salut %{name}", "Salut %{nom}"),
        ("i18next", "Hi {{name}}", "Salut {{name}}", "Salut {{nom}}"),
        ("fluent", "Hi { $name }", "Salut { $name }", "Salut { $nom }"),
        ("icu", "Close the {item}", "Fermer l’{item}", "Fermer l'{item}"),
        ("icu", "Close {item}", "Fermer {item}", "Fermer {objet}"),
        (None, "{n} pages", "{n, plural, one {# page} other {# pages}}", "{n, plural, one {# page} autre {# pages}}"),
        (None, "Close the {item}", "Fermer l’{item}", "Fermer l'{item}"),
        (None, "%1$d%% left", "Reste %1$d %%", "Reste %1$d %"),
        (None, "Disk: {used}%", "Disk: %{used}", "Disk: %{dolu}"),
        (None, "Press <b>Go</b>", "Pressez <b>Go</b>", "Pressez <b>Go<b>"),
        (None, '<a href="/help">Help</a>', '<a href="/help">Aide</a>', '<a href="/aide">Aide</a>'),
    ],
)
def test_wrong_placeholder_is_flagged_with_the_edit_that_corrects_it(message_format, src, right, wrong):
    assert find_flags(src, right, message_format=message_format) == []
    assert find_flags(src, wrong, message_format=message_format)[0].edit.apply(wrong) == right


@pytest.mark.parametrize(
    ("message_format", "src", "mt"),
    [
        ("icu,arb", "Close the {item}", "Fermer l'{item}"),
        ("android", "Up to 50% off", "Jusqu’à 50 % de remise"),
        ("no-c-format", "100%s free", "Gratuit à 100 %"),
        ("java-format", "{0} files", "{0,choice,1#un fichier|1<{0} fichiers}"),
        ("fluent", "About { -brand }", 'Sur { -brand(case: "loc") }'),
        ("fluent", "{ $n } tabs", "{ $n ->\n [one] Un onglet\n *[other] { $n } onglets\n}"),
        (None, "Deleted %i rows", "删除了%i行"),
        (None, "%n tabs", "%n개의 탭"),
        (None, "Bye $user", "$userさん、さようなら"),
        (None, "Fill in :field first", "先に:fieldを入力"),
        (None, "%s was saved", "ה%s נשמר"),
        (None, "%i items", "%ikpl"),
        (None, "15% off", "%15 indirim"),
        (None, "Only $5", "Seulement 5 $US"),
        (None, "Pay ${price}", "Payez {price} $"),
        (None, "{n} cat | {n} cats", "{n} kot | {n} koty | {n} kotów"),
        (None, "Due {0,date,MM/dd}", "Pour le {0,date,dd/MM}"),
        (None, "%l:%M %p", "%H h %M"),
        (None, "Mode 0%o in %s", "Le mode 0%o dans %s"),
        (None, "Usage: cat <file>", "Usage : cat <fichier>"),
        (None, "{n, plural, one {<b>#</b> day} other {<b>#</b> days}}", "{n, plural, other {<b>#</b> j}}"),
    ],
)
def test_valid_placeholders_are_not_flagged(message_format, src, mt):
    assert find_flags(src, mt, message_format=message_format) == []


@pytest.mark.parametrize(
    ("message_format", "src", "mt"),
    [
        ("fluent", "Hi { $name }", "Salut { $name"),
        ("fluent", "About { -brand }", "À propos"),
        ("icu", "{n, plural, one {# day} other {# days}}", "{n, plural, one {# jour}}"),
        ("icu", "{who} has {n, plural, other {# days}}", "{n, plural, many {# j} other {{who} a # j}} {x}"),
        ("scheme-format", "~a of ~d", "~d de ~a"),
        ("laravel-format", "Hi :name", "Salut :nom"),
        ("es-format", "Hi ${name}", "Salut $ {name}"),
        ("percent-placeholders", "Hi %name%", "Salut %nom%"),
        ("automattic-components-format", "{{b}}Hi{{/b}}", "{{b}}Salut"),
        (None, "Found ~a items", "Des éléments"),
        (None, "[b]Stop[/b] now", "[b]Arrêtez maintenant"),
    ],
)
def test_broken_message_is_flagged(message_format, src, mt):
    assert find_flags(src, mt, message_format=message_format)


@pytest.mark.parametrize(
    ("lp", "category", "is_flagged"),
    [("en-ru", "one", True), ("en-de", "one", False), ("en-he", "two", False), ("en-ja", "other", True)],
)
def test_plural_form_may_omit_the_count_only_if_it_serves_few_counts(lp, category, is_flagged):
    columns = {"message_format": "i18next", "plural_category": category, "src_plural": "{{count}} cats"}
    assert bool(find_flags("{{count}} cat", "x", lp, **columns)) == is_flagged


def test_boundary_newline_blocks_only_in_a_gettext_file():
    (finding,) = find_flags("Done.\n", "Fini.", file="fr.po")
    assert finding.edit.apply("Fini.") == "Fini.\n"
    assert find_flags("Done.\n", "Fini.", file="fr.tsv") == []


def test_syntax_error_from_the_reader_is_flagged():
    (finding,) = find_flags("It is", "C'est", syntax_error="An apostrophe must be escaped.")
    assert finding.message == "An apostrophe must be escaped."

"""Resource files: parsing, pairing, plurals, ignore directives and rewriting."""

import json
import random
from pathlib import Path

import pytest

from qe_data.io.columns import ReadOptions
from qe_data.io.formats.resources.rewriting import Replacement, write_translations
from qe_data.io.reading import read_memory
from qe_data.io.rows import iter_job_rows, iter_rows, list_input_files
from qe_data.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(files, encoding="utf-8", newline="\n"):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding=encoding, newline=newline)


def read_columns(names, *columns, **options):
    rows = iter_job_rows(names.split(), ("src", "mt"), ReadOptions(**options), with_location=True)
    return [tuple(row.get(column) for column in columns) for row in rows]


def build_android(body):
    return f'<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">\n{body}\n</resources>'


def build_resx(first, second, comment=""):
    return (
        f'<root>\n<data name="a" xml:space="preserve">\n<value>{first}</value>{comment}\n</data>\n'
        '<data name="icon" type="System.Drawing.Icon"><value>x.ico</value></data>\n'
        f'<data name="b"><value>{second}</value></data>\n</root>'
    )


def build_unit(text, state="translated"):
    return {"stringUnit": {"state": state, "value": text}}


def build_string_catalog(strings):
    return json.dumps({"sourceLanguage": "en", "strings": strings}, indent=2, ensure_ascii=False)


# Each project has the same two messages, and ignores `negation` on the first. The last file is the translation.
PROJECTS = {
    "android": {
        "p/res/values/strings.xml": build_android(
            '<string name="a">Don\\\'t\n  go</string><string name="id" translatable="false">x</string>\n'
            '<string name="b">Hi <xliff:g id="n">%1$s</xliff:g></string><string name="r">@string/a</string>'
        ),
        "p/res/values-night/strings.xml": build_android('<string name="a">Dark</string>'),
        "p/res/values-fr/strings.xml": build_android(
            '<!-- qe-ignore: negation -->\n<string name="a">"N\'y va pas"</string>\n'
            '<string name="b">Allô <xliff:g id="n">%1$s</xliff:g></string>'
        ),
    },
    "apple": {
        "p/Base.lproj/Localizable.strings": '/* "x" = "y"; */\n"a" = "Don\'t go";\nb = "Hi %@";',
        "p/fr.lproj/Localizable.strings": '"a" = "N\\U0027y va pas"; // qe-ignore: negation\n"b"="Allô %@" ;\n',
    },
    "string catalog": {
        "p/Localizable.xcstrings": build_string_catalog(
            {
                "Don't go": {"comment": "qe-ignore: negation", "localizations": {"fr": build_unit("N'y va pas")}},
                "Acme": {"shouldTranslate": False},
                "b": {"localizations": {"en": build_unit("Hi %@"), "fr": build_unit("Allô %@")}},
            }
        )
    },
    "arb": {
        "p/app_en.arb": '{"a": "Don\'t go", "@a": {"description": "qe-ignore: negation"}, "b": "Hi {n}"}',
        "p/app_fr.arb": '{"@@locale": "fr",\n"a": "N\'y va pas",\n"b": "Allô {n}"}',
    },
    "i18next": {
        "p/en/app.json": '{"a": {"message": "Don\'t go", "description": "qe-ignore: negation"}, "b": "Hi {{n}}"}',
        "p/fr/app.json": '{"a": "N\'y va pas",\n"b": "Allô {{n}}"}',
    },
    "rails": {
        "p/devise.en.yml": "en:\n  a: Don't go\n  b: Hi %{n}\n  size: 3\n  time:\n    formats:\n      short: '%d'\n",
        "p/devise.fr.yml": "# é😀\nfr:\n  # qe-ignore: negation\n  a: >-\n    N'y va\n    pas\n\n  b: &b 'Allô %{n}'\n",
    },
    "properties": {
        "p/messages.properties": "a=Don't go\nb : Hi {0}\n",
        "p/messages_fr.properties": "# qe-ignore: negation\na = N'y va \\\n    pas\nb Allô {0}",
    },
    "qt": {
        "p/main.ts": "export const a = 1;",
        "p/app_fr.ts": '<!DOCTYPE TS>\n<TS language="fr"><context><name>C</name>\n'
        "<message><source>Don&apos;t go</source><translatorcomment>qe-ignore: negation</translatorcomment>\n"
        "<translation>N'y va pas</translation></message>\n"
        '<message><source>Old</source><translation type="vanished">Vieux</translation></message>\n'
        '<message id="b"><source>Hi %1</source><translation>Allô %1</translation></message></context></TS>',
    },
    "resx": {
        "p/Form.resx": build_resx("Don't go", "Hi {0}", "<comment>qe-ignore: negation</comment>"),
        "p/Form.fr.resx": build_resx("N'y va pas", "Allô {0}"),
    },
    "fluent": {
        "p/en/main.ftl": "a = Don't go\nb =\n    .label = Hi { $n }\n",
        "p/fr/main.ftl": "# qe-ignore: negation\na =\n    N'y va pas\nb =\n    .label = Allô { $n }\n",
    },
}
FORMATS_AND_PLACEHOLDERS = {
    "android": ("android", "%1$s"),
    "apple": ("apple", "%@"),
    "string catalog": ("apple", "%@"),
    "arb": ("icu,arb", "{n}"),
    "i18next": ("i18next", "{{n}}"),
    "rails": ("rails", "%{n}"),
    "properties": ("java-format", "{0}"),
    "qt": ("qt", "%1"),
    "resx": ("csharp-format", "{0}"),
    "fluent": ("fluent", "{ $n }"),
}
SAVE_OPTIONS = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


@pytest.mark.parametrize("project", PROJECTS)
def test_project_is_read_as_directory_translation_or_pair(project):
    files, (message_format, placeholder) = PROJECTS[project], FORMATS_AND_PLACEHOLDERS[project]
    source, target = next(iter(files)), list(files)[-1]
    expected = [
        ("Don't go", "N'y va pas", "en-fr", "negation"),
        (f"Hi {placeholder}", f"Allô {placeholder}", "en-fr", None),
    ]
    for encoding, newline in SAVE_OPTIONS:
        write_files(files, encoding, newline)
        for names in ["p", target] + [f"{source} {target}"] * (project not in ("qt", "string catalog")):
            assert read_columns(names, "src", "mt", "lp", "ignored_checks") == expected
    assert read_columns("p", "message_format", "file")[1] == (message_format, target.removeprefix("p/"))
    assert [row["tgt"] for row in iter_rows("p", ("src", "tgt"))] == [row[1] for row in expected]


@pytest.mark.parametrize("project", PROJECTS)
def test_rewriting_round_trips_and_changes_only_the_value(project):
    target, generator = Path(list(PROJECTS[project])[-1]), random.Random(0)
    pieces = [*"'\"\\<>&#:=@?%é😀\n\t", "  ", "<b>x</b>", "]]>", "-->", "*/", "\\n", "word"]
    for encoding, newline in SAVE_OPTIONS:
        write_files(PROJECTS[project], encoding, newline)
        original, rows = target.read_bytes(), read_columns("p", "key", "mt")
        assert not write_translations(target, [], target) and target.read_bytes() == original
        for index in (0, 1) * 3:
            target.write_bytes(original)
            text = "".join(generator.choices(pieces, k=6))
            text = f"a{text}z".replace("\n", "\nx") if project == "fluent" else text
            assert not write_translations(target, [Replacement(rows[index][0], text, "fr")], target)
            expected = [(key, text if key == rows[index][0] else old_text) for key, old_text in rows]
            assert read_columns("p", "key", "mt") == expected
        target.write_bytes(original)
        write_translations(target, [Replacement(rows[1][0], rows[1][1].replace("Allô", "Salut"))], target)
        expected_text = original.decode(encoding).replace("Allô", "Salut")
        if project in ("qt", "string catalog"):
            assert read_columns("p", "segment_status") == [("confirmed",), ("unconfirmed",)]
        else:
            assert target.read_bytes() == expected_text.encode(encoding)


def test_rewriting_returns_replacements_that_the_file_cannot_hold():
    write_files(PROJECTS["fluent"] | {"y/en.yml": "en:\n  a: x\n", "y/fr.yml": "fr:\n  a: &v y\n  b: *v\n"})
    target, rejected = Path("p/fr/main.ftl"), [Replacement("a", "Open {"), Replacement("absent", "x")]
    assert write_translations(target, [*rejected, Replacement("b.label", "Salut")], target) == rejected
    assert read_columns("p", "mt") == [("N'y va pas",), ("Salut",)]
    assert write_translations(Path("y/fr.yml"), [Replacement("a", "z")], Path("out.yml")) == [Replacement("a", "z")]


@pytest.mark.parametrize(
    "files",
    [
        {"p/en.json": '{"f_one": "S1", "f_other": "SN"}', "p/ru.json": '{"f_one": "T1", "f_other": "TN"}'},
        {"p/en.yml": "en:\n f:\n  one: S1\n  other: SN", "p/ru.yml": "ru:\n f:\n  one: T1\n  other: TN"},
        {
            f"p/{directory}/strings.xml": build_android(
                f'<plurals name="f"><item quantity="one">{side}1</item><item quantity="other">{side}N</item></plurals>'
            )
            for directory, side in (("values", "S"), ("values-ru", "T"))
        },
        {
            "p/a.xcstrings": build_string_catalog(
                {
                    "f": {
                        "localizations": {
                            language: {
                                "variations": {
                                    "plural": {"one": build_unit(f"{side}1"), "other": build_unit(f"{side}N")}
                                }
                            }
                            for language, side in (("en", "S"), ("ru", "T"))
                        }
                    }
                }
            )
        },
    ],
)
def test_missing_plural_forms_get_rows(files):
    write_files(files)
    assert read_columns("p", "plural_category", "src", "mt", "src_plural", "may_omit_count") == [
        ("one", "S1", "T1", "SN", False),
        ("few", "SN", "", "SN", False),
        ("many", "SN", "", "SN", False),
        ("other", "SN", "TN", "SN", False),
    ]
    assert len(list(iter_rows("p", ("src", "tgt")))) == 2


def test_plural_forms_that_the_language_lacks_are_not_required():
    source = '{"f_one": "1", "f_other": "n", "kind_other": "Other"}'
    write_files({"en.json": source, "ja.json": '{"f_other": "個"}', "fr.json": source})
    assert read_columns("ja.json", "key", "segment_status") == [("f_other", None), ("kind_other", "untranslated")]
    assert read_columns("fr.json", "key", "may_omit_count") == [
        ("f_one", True),
        ("f_other", False),
        ("kind_other", None),
    ]


def test_stringsdict_plurals_are_read_and_rewritten():
    plist = (
        "<plist><dict><key>f</key><dict><key>NSStringLocalizedFormatKey</key><string>%#@n@</string><key>n</key><dict>"
        "<key>one</key><string>1</string><key>other</key><string>N</string></dict></dict></dict></plist>"
    )
    write_files({"en.lproj/a.stringsdict": plist, "cs.lproj/a.stringsdict": plist})
    write_translations(target := Path("cs.lproj/a.stringsdict"), [Replacement("f[@n][one]", "<")], target)
    assert read_columns(".", "key", "mt") == [
        ("f", "%#@n@"),
        ("f[@n][one]", "<"),
        ("f[@n][few]", ""),
        ("f[@n][other]", "N"),
    ]


def test_strings_keys_are_the_source_if_they_are_text_and_no_source_file_exists():
    write_files({"de.lproj/a.strings": '"Open file" = "Datei öffnen";', "de.lproj/Main.strings": '"x1.title" = "Auf";'})
    assert read_columns(".", "src", "mt", "lp") == [("Open file", "Datei öffnen", "en-de")]


def test_file_name_outranks_a_language_copied_from_the_source():
    write_files(dict.fromkeys(["app_en.arb", "app_de.arb"], '{"@@locale": "en", "a": "Open"}'))
    assert read_columns("app_de.arb", "lp") == [("en-de",)]


def test_qt_plural_forms_map_to_categories():
    forms = "".join(f"<numerusform>{text}</numerusform>" for text in "abc")
    message = f'<message numerus="yes"><source>%n</source><translation>{forms}</translation></message>'
    write_files({"app.ts": f'<TS language="pl_PL"><context><name>C</name>{message}</context></TS>'})
    assert read_columns("app.ts", "key", "may_omit_count") == [
        ("C|%n[one]", True),
        ("C|%n[few]", False),
        ("C|%n[many]", False),
    ]


def test_android_markup_entities_and_syntax_errors():
    doctype = '<!DOCTYPE resources [<!ENTITY app "Acme"><!ENTITY other SYSTEM "other.txt">]>'
    source = '<string name="a">&app; <b>now</b>&other;</string><string-array name="l"><item><![CDATA[<i>x</i>]]></item></string-array>'
    write_files(
        {
            "values/other.txt": "external",
            "values/strings.xml": doctype + build_android(source),
            "values-b+sr+Latn/strings.xml": build_android('<string name="a">l\'app</string>'),
            "values-sr/strings.xml": build_android(""),
        }
    )
    assert read_columns("values-sr/strings.xml", "key", "src") == [
        ("a", "Acme <b>now</b>&other;"),
        ("l[0]", "<i>x</i>"),
    ]
    ((lp, error),) = read_columns("values-b+sr+Latn/strings.xml", "lp", "syntax_error")  # the rest falls back to sr
    assert lp == "en-sr_latn" and "apostrophe" in error


def test_invalid_fluent_message_is_reported_on_its_row():
    write_files({"en/a.ftl": "a = { $n } files\nb = B\n", "de/a.ftl": "b = B\na = { $n Dateien\n"})
    (key, location, error), (_, _, no_error) = read_columns("de/a.ftl", "key", "place", "syntax_error")
    assert (key, location, no_error) == ("a", "de/a.ftl:2", None) and "not valid Fluent" in error


@pytest.mark.parametrize(
    ("names", "options", "lp"),
    [
        ("de.json fr.json", {}, "de-fr"),
        ("fr.json", {"src_lang": "de", "tgt_lang": "fr"}, "de-fr"),
        ("source.json target.json", {}, None),
        ("source.json target.json", {"src_lang": "de", "tgt_lang": "fr"}, "de-fr"),
    ],
)
def test_first_file_is_the_source_when_none_is_english(names, options, lp):
    write_files(
        dict.fromkeys(["de.json", "source.json"], '{"a": "Auf"}')
        | dict.fromkeys(["fr.json", "target.json"], '{"a": "Ouvert"}')
    )
    assert read_columns(names, "src", "mt", "lp", **options) == [("Auf", "Ouvert", lp)]


def test_named_source_outranks_the_one_beside_the_translation():
    write_files({"new/en.json": '{"a": "New"}', "old/en.json": '{"a": "Old"}', "old/fr.json": '{"a": "Vieux"}'})
    assert read_columns("new/en.json old/fr.json", "src") == [("New",)]
    assert Path("old/en.json") in list_input_files("old/fr.json")


def test_project_directory_skips_dependencies_and_unrelated_files():
    unrelated = {
        "p/data.csv": "x,y\n1,2\n",
        "p/package.json": "{}",
        "p/application-it.properties": "a=1",
        "p/application.properties": "a=2",
    }
    write_files(
        PROJECTS["rails"] | unrelated | {f"p/node_modules/m/{code}.json": '{"a": "x"}' for code in ("en", "de")}
    )
    assert read_columns("p", "file") == [("devise.fr.yml",)] * 2


def test_properties_fall_back_to_latin_1():
    write_files(PROJECTS["properties"], "latin-1")
    target = Path("p/messages_fr.properties")
    write_translations(target, [Replacement("a", "œuf à")], target)
    assert b"a = \\u0153uf \xe0\nb All\xf4" in target.read_bytes()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("fr.lproj/Localizable.strings", '"a" = "x";\n"b" = "y"\n"c" = "z";', "line 2: not an entry"),
        ("devise.fr.yml", "fr:\n  a: b: c\n", "line 2: not YAML"),
        ("devise.fr.yml", "[" * 101 + "]" * 101, "limit of 100 levels"),
        ("devise.fr.yml", "a: &a [*a]", "nested too deep"),
        (
            "devise.fr.yml",
            "k0: &k0 x\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)),
            "aliases",
        ),
        ("messages_fr.properties", "a=x\nb=\\u12", "line 2"),
        ("Form.fr.resx", "<root>\n<data>&</root>", "line 2: not well-formed"),
        ("app_fr.arb", "[" * 100_000, "nested too deep"),
        ("Localizable.xcstrings", "[]", "no sourceLanguage"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_file_is_refused_with_its_line(name, text, message):
    for files in PROJECTS.values():
        write_files(files)
    write_files({f"p/{name}": text})
    with pytest.raises(InputError, match=message):
        read_columns(f"p/{name}")


def test_json_array_of_rows_is_read():
    write_files(
        {
            "job.json": '[\n{"src": "a",\n "mt": "b"},\n{"src": "c", "mt": "d"}\n]',
            "bad.json": '[{"src": "a", "mt": "b"}, 1]',
        }
    )
    assert read_columns("job.json", "mt", "place") == [("b", "job.json:2"), ("d", "job.json:4")]
    with pytest.raises(InputError, match="not a JSON object"):
        read_columns("bad.json")


def test_directory_output_keeps_the_files_and_stores_results_beside_them(qe):
    write_files({"locales/en.json": '{"a": "Wait 15 days."}', "locales/fr.json": '{"a": "Attendez 50 jours."}'})
    qe("check", "locales", "-o", "out")
    assert Path("out/fr.json").read_bytes() == Path("locales/fr.json").read_bytes()
    assert read_columns("out", "key", "qe_flags") == [("a", ["number_mismatch"])]
    write_files({"out/fr.json": '{"a": "Attendez 15 jours."}'})
    assert read_columns("out", "qe_flags") == [(None,)]


def test_source_and_translation_load_as_one_memory():
    write_files({"source.json": '{"a": "Open", "b": "Close"}', "target.json": '{"a": "Ouvrir"}'})
    assert [(row["src"], row["tgt"]) for row in read_memory(["source.json", "target.json"])] == [("Open", "Ouvrir")]

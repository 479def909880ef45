import gzip
import logging

import openpyxl
import pytest

from qe_data import CheckOptions, InputError, check
from qe_data.checks.interface import CheckContext
from qe_data.checks.segment import Segment, Side
from qe_data.checks.terms import TermCheck, reading
from qe_data.checks.terms.matching import TermIndex, iter_term_occurrences
from qe_data.checks.terms.termbase import Termbase
from qe_data.io.formats.cat.tbx import Term

TBX_2 = """<martif type="TBX" xml:lang="en"><text><body><termEntry>
<langSet xml:lang="en-US"><tig><term>licence</term></tig></langSet>
<langSet xml:lang="fr"><tig><term>permis</term></tig>
<ntig><termGrp><term>contrat</term><termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></termGrp></ntig>
</langSet><langSet xml:lang="de"><tig><term>Lizenz</term></tig></langSet></termEntry></body></text></martif>"""
TBX_3 = """<tbx type="TBX-Basic" style="dct" xml:lang="en" xmlns="urn:iso:std:iso:30042:ed-2" xmlns:min="http://www.tbxinfo.net/ns/min">
<text><body><conceptEntry id="1"><langSec xml:lang="fr"><termSec><term>permis</term></termSec>
<termSec><term>contrat</term><min:administrativeStatus>deprecatedTerm-admn-sts</min:administrativeStatus></termSec></langSec>
<langSec xml:lang="en"><termSec><term>licence</term></termSec></langSec></conceptEntry></body></text></tbx>"""
TERMBASE_FILES = {
    "v2.tbx": TBX_2,
    "v3.tbx": TBX_3,
    "plain.tsv": "src\ttgt\tforbidden\nlicence\tpermis\tcontrat\n",
    "status.csv": "Source;Target;Status\nlicence;permis;approved\n\nlicence;contrat;Forbidden\n",
    "titled.csv": "Our glossary\n\nFrench,English,Forbidden\npermis,licence,contrat\n",
    "languages.csv": "id,sourceLang,targetLang,sourceString,targetString,forbidden\n1,en,fr,licence,permis,contrat\n2,en,de,licence,Lizenz,\n",
    "variants.csv": "Glossary\n\nNo;en-US;fr-FR;Do not use\n1;licence;permis;contrat\n2;source;original\n",
    "own names.csv": "Anglais,Français,Forbidden\nlicence,permis,FAUX\nlicence,contrat,VRAI\nshow,N/A\n",
    "memoq.csv": "English_Def,English_United_States,French (France),French (France),forbidden\nshow,licence,,permis,contrat\n",
    "described.tsv": "Term (EN)\tTerm (FR)\tFrench (definition)\tforbidden\nlicence\tpermis\tcarte\tcontrat\n",
    "pairs.csv": "src,tgt,lp,forbidden\nlicence,permis,en-fr,contrat\nlicence,carte,en-de,permis\n",
    "records.jsonl": '{"en": "licence", "fr": "permis"}\n{"status": "banned", "fr": "contrat", "en": "licence"}\n',
    "named.tbx": TBX_2.replace('"en-US"', '"English"').replace('"fr"', '"French"'),
}


def list_term_messages(path, src, mt, lp="en-fr"):
    return [
        finding["message"]
        for finding in check([src], [mt], lp, terms=path)[0]["qe_findings"]
        if finding["kind"] == "term"
    ]


@pytest.mark.parametrize("name", [*TERMBASE_FILES, "book.xlsx"])
def test_every_kind_of_termbase_gives_the_same_findings(tmp_path, name):
    path = tmp_path / name
    if name in TERMBASE_FILES:
        path.write_text(TERMBASE_FILES[name], encoding="utf-8")
    else:
        book = openpyxl.Workbook()
        for row in (("EN", "FR", "forbidden"), ("licence", "permis", "contrat")):
            book.active.append(row)
        book.save(path)
    assert list_term_messages(path, "Show the licences.", "Montrez les permis.") == []
    assert list_term_messages(path, "Show the licences.", "Montrez les contrats.") == [
        "The termbase forbids 'contrats' for 'licences', and has 'permis'."
    ]
    assert list_term_messages(path, "Show the licence.", "Montrez la carte.") == [
        "The termbase has 'permis' for 'licence', and the translation does not."
    ]
    assert list_term_messages(path, "Show the contract.", "Montrez le contrat.") == []


@pytest.mark.parametrize(
    ("lp", "terms", "src", "mt", "count"),
    [
        ("en-de", "filter\tFilter", "Clean the air filters.", "Reinigen Sie die Luftfilter.", 0),
        ("en-de", "active case\taktueller Fall", "Count the active cases.", "Zählen Sie die aktuellen Fälle.", 0),
        ("en-ru", "pump\tнасос", "Stop the pump.", "Остановите работу насоса.", 0),
        ("en-zh", "pump\t水泵", "Stop the pump.", "关闭水泵。", 0),
        ("en-zh", "pump\t水泵", "Stop the pump.", "关闭阀门。", 1),
        ("en-fr", "drive\tlecteur\nhard drive\tdisque dur", "Check the hard drive.", "Vérifiez le disque dur.", 0),
        ("en-fr", "drive\tlecteur\nhard drive\tdisque dur", "Check the hard drive.", "Vérifiez le lecteur dur.", 1),
        ("en-ko", "folder\t폴더", "Open the folder.", "폴더를 여세요.", 0),
        ("ko-en", "폴더\tfolder", "폴더를 여세요.", "Open the directory.", 1),
        ("en-he", "document\tמסמך", "Search in the documents.", "חפש במסמכים.", 0),
        ("he-en", "מסמך\tdocument", "פתח את המסמך.", "Open the paper.", 1),
        ("en-he", "document\tמסמך", "Open the document.", "פתח את הקובץ.", 1),
        ("en-tr", "permission\tizin", "Permissions are set.", "İzinler ayarlandı.", 0),
        ("en-tr", "book\tkitap", "Open your book.", "Kitabınızı açın.", 0),
        ("en-fi", "setting\tasetus", "Open the settings.", "Avaa asetukset.", 0),
        ("en-pt", "option\topção", "See the options.", "Veja as opções.", 0),
        ("en-fr", "IT\tinformatique", "Keep it dry.", "Gardez-le au sec.", 0),
    ],
)
def test_terms_inflect_and_compound_and_the_longest_counts(tmp_path, lp, terms, src, mt, count):
    path = tmp_path / "terms.tsv"
    path.write_text(f"src\ttgt\n{terms}\n", encoding="utf-8")
    assert len(list_term_messages(path, src, mt, lp)) == count


def test_forbidden_term_has_an_edit_in_its_number_and_case():
    termbase = Termbase([], [reading.Entry(["library"], [Term("bibliothèque"), Term("librairie", is_forbidden=True)])])
    segment = Segment(Side("Libraries open.", "en"), Side("Librairies ouvertes.", "fr"), languages=("en", "fr"))
    (finding,) = TermCheck(CheckContext(CheckOptions(), termbase=termbase)).check_segment(segment)
    assert finding.edit.apply(segment.mt.text) == "Bibliothèques ouvertes."


def test_a_table_with_no_columns_of_terms_is_refused(tmp_path):
    path = tmp_path / "terms.csv"
    path.write_text("colour,size\nred,large\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"terms\.csv.*src and tgt"):
        list_term_messages(path, "Red", "Rouge")


@pytest.mark.parametrize("name", ["ltac-Astronomy_DCA.tbx", "ltac-Astronomy_DCT.tbx"])
def test_a_published_termbase(data, name):
    path = data / "termbases" / name
    assert list_term_messages(path, "We saw two open clusters.", "Vimos dos cúmulos abiertos.", "en-es") == []
    assert (
        "'cúmulo abierto'"
        in list_term_messages(path, "We saw two open clusters.", "Vimos dos grupos abiertos.", "en-es")[0]
    )


@pytest.fixture
def info_log(caplog, monkeypatch):
    logger = logging.getLogger("qe_data")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "qe_data")
    return caplog


def test_each_sheet_has_its_own_header(tmp_path, info_log):
    book = openpyxl.Workbook()
    for rows in (
        [("en", "fr"), ("key", "clé"), ("lock",)],
        [("Doors",), ("French", "English"), ("porte", "door")],
        [("Read me",)],
    ):
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "terms.xlsx")
    entries = reading.read_entries(path, "en", "fr")
    assert [(entry.sources, entry.targets[0].text) for entry in entries] == [(["key"], "clé"), (["door"], "porte")]
    assert "1 part with no header" in info_log.text and "1 entry with no term" in info_log.text


def test_termbase_without_the_target_language_logs_its_languages(tmp_path, info_log):
    (path := tmp_path / "terms.csv").write_text("en,de,forbidden\nkey,Taste,rouge\n")
    assert list_term_messages(path, "The red key.", "La clé rouge.") == []
    assert "no terms in fr, only in en, de" in info_log.text


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.csv", "en,fr\n", "holds no terms"),
        ("a.csv", "en,fr\nkey,clé\nyes, please,oui\n", "line 3: 3 fields"),
        ("a.csv.gz", "en,fr\nkey,clé\n", "compressed data is damaged"),
        ("a.tbx.gz", TBX_2, "compressed data is damaged"),
        ("a.sdltb", "", "export it as TBX"),
    ],
)
def test_a_bad_termbase_is_refused_with_its_cause(tmp_path, name, text, expected_message):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=expected_message):
        reading.read_entries(tmp_path / name, "en", "fr")


def test_the_limits_refuse_a_termbase_before_its_end_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_ENTRIES", 30)
    monkeypatch.setattr(reading, "MAX_MEBIBYTES", 1)
    (tmp_path / "a.tbx").write_text("<martif><broken" + "<termEntry></termEntry>" * 31)
    (tmp_path / "a.csv").write_text("en,fr\n" + "a,b\n" * 31 + '"broken')
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"\n" * 2**21))
    for name, limit in {"a.tbx": "30 entries", "a.csv": "30 entries", "a.csv.gz": "1 MiB"}.items():
        with pytest.raises(InputError, match=f"over the limit of {limit}"):
            reading.read_entries(tmp_path / name, "en", "fr")
    (tmp_path / "a.csv").write_text("en,fr\n" + "a,b\n" * 30)
    assert len(reading.read_entries(tmp_path / "a.csv", "en", "fr")) == 30


@pytest.mark.parametrize(
    ("language", "text", "contained_terms"),
    [
        (
            "de",
            "Die Luftfilter der aktuellen Fälle und ein Maschinenöl.",
            ["Filter", "aktueller Fall", "Öl", "Maschine"],
        ),
        ("fr", "Les disques sont durs.", ["disque dur"]),
        ("zh", "关闭水泵。", ["水泵"]),
        ("uk", "Зупиніть роботу насоса.", ["насос"]),
    ],
)
def test_term_index_returns_every_contained_term(language, text, contained_terms):
    terms, side = (
        [*contained_terms, *(f"{contained_terms[0]} word{number}" for number in range(100))],
        Side(text, language),
    )
    matches = [term for term in terms if any(iter_term_occurrences(term, side))]
    assert matches[0] == contained_terms[0]
    assert set(matches) <= set(TermIndex(terms, language).find_candidates(side)) <= set(contained_terms)


def test_a_word_with_no_source_is_forbidden_everywhere(tmp_path):
    (path := tmp_path / "terms.csv").write_text("en,fr,status\n,contrat,forbidden\n,touche,forbidden\n")
    assert list_term_messages(path, "Show them.", "Montrez les contrats.") == ["The termbase forbids 'contrats'."]

import re

import pytest

from browsing import launch_chromium, measure_lowest_contrast, open_offline_page
from builders import FINDING, build_trados_unit, write_rows, write_scored_copy, write_xliff

MARKUP = '</script><img src=x onerror="document.title=1"><b>bold</b> $job'


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as launched:
        yield launched


@pytest.fixture
def open_report(browser, tmp_path):
    with open_offline_page(browser) as page:

        def visit(name="report.html"):
            page.goto((tmp_path / name).as_uri())
            return page

        yield visit


def test_a_scored_job_shows_why_in_score_order_with_filters_and_charts(qe, instant, sample, open_report):
    qe("score", instant, sample.test, "-o", "scored.jsonl", "--accept", 0.1, "--report", "report.html")
    page = open_report()
    page.select_option("#order", "score")
    scores = list(map(float, page.locator(".score").all_inner_texts()))
    assert len(scores) == 50 and scores == sorted(scores, reverse=True) and scores[0] > 0.7
    assert all(page.locator(f"#segments > li:first-child {part}").count() for part in ("mark", ".match ins", "details"))
    assert all(
        page.locator(shape).count()
        for shape in ("#distribution rect", "#scatter circle", "#bands rect", "#risk polyline")
    )
    page.select_option("#decision", "Accepted")
    assert page.locator(".badge.accept").count() == 50 and not page.locator(".badge.review").count()
    page.click("#more")
    assert page.locator("#segments > li").count() > 50


def test_markup_is_escaped_and_a_large_job_is_paged(qe, refused, open_report):
    rows = [{"src": f"segment {index}", "mt": "mt", "qe_score": index / 1e5} for index in range(49_998)]
    rows += [
        {
            "src": MARKUP,
            "mt": f"😀 {MARKUP}",
            "qe_score": -2,
            "qe_spans": [[2, 11]],
            "fm_src": MARKUP,
            "fm_tgt": MARKUP,
            "fm_score": 1,
        }
    ]
    write_rows("a.jsonl", [*rows, {"src": "Hello", "mt": "مرحبا بالعالم!", "qe_score": -1}])
    assert "which way its scores run" in refused("report", "a.jsonl")
    qe("report", "a.jsonl", "--higher_is_better", "true")
    page = open_report()
    assert (
        page.locator("#segments .text").first.inner_text() == MARKUP
        and page.locator("#segments mark").inner_text() == "</script>"
    )
    assert (
        not page.locator("img, b").count()
        and page.title().startswith("a.jsonl")
        and page.locator("#scatter").is_hidden()
    )
    assert page.get_by_text("مرحبا").evaluate("node => getComputedStyle(node).direction") == "rtl"
    assert (page.locator("#segments > li").count(), page.inner_text("#count")) == (50, "50,000 of 50,000 segments")
    page.fill("#search", "SEGMENT 4999")
    assert page.inner_text("#count").startswith("9 of")


def make_row(index, **columns):
    row = {"src": f"source {index}", "mt": f"mt {index}", "qe_score": 1 - index / 1000, "qe_higher_is_better": False}
    return (
        row
        | {"qe_accept": index % 2 == 0, "file": f"{index % 3}.xlf", "unit": f"u-{index}", "fm_score": index % 5 / 4}
        | columns
    )


@pytest.fixture
def job(qe):
    rows = [make_row(index, qe_findings=[FINDING] * (index % 7 == 0)) for index in range(420)]
    qe("report", write_rows("a.jsonl", rows))


def test_the_summary_is_the_same_from_a_table_a_cat_file_and_while_scoring(qe, instant, sample, open_report):
    from qe_data import iter_rows

    rows = list(iter_rows(sample.test))[:30]
    states = ['conf="Translated"', *['conf="Draft"'] * 29]
    write_xliff(
        "a.sdlxliff",
        "".join(
            build_trados_unit(index, row["mt"], states[index]).replace(f">S{index}<", f">{row['src']}<")
            for index, row in enumerate(rows)
        ),
    )
    printed = qe(
        "score", instant, "a.sdlxliff", "-o", "b.sdlxliff", "--accept", 0.1, "--mark", "lock", "--report", "report.html"
    )
    qe("score", instant, "a.sdlxliff", "-o", "b.tsv", "--accept", 0.1)
    top = [open_report().inner_text(part) for part in ("#headline", "#summary")]
    assert all(part in printed for part in top) and "The memory is" in top[1]
    assert re.match(r"To review: \d+ of 30 segments, \d+ of \d+ source words.*by a person: 1 segment", top[0])
    for name in ("b.sdlxliff", "b.tsv"):
        qe("report", name, "-o", "again.html")
        assert [open_report("again.html").inner_text(part) for part in ("#headline", "#summary")] == top


def test_filters_combine_return_to_the_top_and_survive_back(job, open_report):
    page = open_report()
    page.click("#more")
    focused = page.locator("#segments > li:focus")
    assert "u-350" in focused.inner_text() and 0 < focused.bounding_box()["y"] < page.viewport_size["height"]
    for menu, value in (("decision", "accepted"), ("kind", "negation"), ("file", "0.xlf"), ("band", "75-84%")):
        page.select_option(f"#{menu}", value)
        assert page.locator("#segments > li").first.bounding_box()["y"] > 0
    assert re.findall(r"u-(\d+)", page.inner_text("#segments")) == ["168", "378"]
    page.goto(page.url.partition("report.html")[0])
    page.go_back()
    assert (page.inner_text("#count"), page.input_value("#kind")) == ("2 of 420 segments", "negation")
    page.go_back()
    page.wait_for_function("() => document.getElementById('count').value === '10 of 420 segments'")
    page.fill("#search", "U-42")
    assert page.locator("#segments mark.hit").count() == 1


def test_printing_gives_every_chosen_row_with_marks_that_need_no_colour(job, open_report):
    page = open_report()
    page.select_option("#decision", "review")
    # A tagged PDF has an item for each segment, and for each of the 30 findings among them.
    assert len(re.findall(rb"/S /LI\b", page.pdf(tagged=True))) == 210 + 30
    assert page.locator("#segments > li").count() == 50
    page.emulate_media(media="print")
    style = page.locator("#segments mark.strong").first.evaluate(
        "node => { const { borderBottom, fontWeight } = getComputedStyle(node); return [borderBottom, fontWeight] }"
    )
    assert style == ["3px solid rgb(0, 0, 0)", "700"] and page.inner_text("#chosen") == "To review"


def test_a_finding_is_explained_on_its_words_and_a_match_is_a_plain_sentence(qe, open_report):
    match = {"fm_src": "See section 132.1 now", "fm_tgt": "Voir  l’article 132.1", "fm_score": 0.8}
    codes = '[[2, "open", "b"], [5, "close", "b"]]'
    row = make_row(1, src="See section 11", mt="😀 pas  ici", mt_codes=codes, qe_spans=[[2, 10]], **match)
    qe("report", write_rows("a.jsonl", [row | {"qe_findings": [FINDING | {"span": [2, 5]}]}, make_row(2)]))
    page = open_report()
    card = page.locator("#segments > li").first
    assert card.locator("mark.finding").all_inner_texts() == ["Se", "pas"]
    assert card.locator("mark.likely:not(.finding)").inner_text() == "  ici"
    assert card.locator(".code").all_inner_texts() == ["<b>", "</b>"]
    for part in (FINDING["message"], FINDING["expected"], *FINDING["precedent"].values()):
        assert part in card.locator(".findings").inner_text()
    card.locator(".copy").last.click()
    assert page.evaluate("getSelection().toString()") == match["fm_tgt"]
    assert card.locator("> .match .text").first.inner_text() == match["fm_src"]
    assert card.locator(".label").all_inner_texts()[:3] == ["Source", "MT", "Memory source"]
    assert measure_lowest_contrast(page) >= 4.5


def test_search_ignores_diacritics_and_direction_follows_the_language(qe, open_report):
    texts = ["l’article\u00a012", "L'ARTICLE\u202f 12", "PDF كَتَبَ", "שָׁלוֹם", "article 12"]
    pairs = ["en-fr", "en-fr", "en-ar", None, "en-fr"]
    qe("report", write_rows("a.jsonl", [make_row(index, mt=mt, lp=pairs[index]) for index, mt in enumerate(texts)]))
    page = open_report()
    assert page.locator(".cell:last-child .text").evaluate_all("all => all.map((node) => node.dir)") == [
        "ltr",
        "ltr",
        "rtl",
        "rtl",
        "ltr",
    ]
    for query, expected in {
        "l'article 12": texts[:2],
        "l’article 12": texts[:2],
        "كتب": ["كَتَبَ"],
        "שלום": texts[3:4],
    }.items():
        page.fill("#search", query)
        assert page.locator("#segments mark.hit").all_text_contents() == expected


def test_on_a_phone_the_first_segment_is_on_the_first_screen(qe, open_report):
    write_scored_copy(
        write_xliff(
            "a.xlf", build_trados_unit(0, "bad", 'conf="Draft"') + build_trados_unit(1, "good", 'conf="Draft"')
        ),
        "b.xlf",
    )
    qe("report", "b.xlf")
    open_report().set_viewport_size({"width": 360, "height": 640})
    page = open_report()
    box = page.locator("#segments > li").first.bounding_box()
    assert box["y"] + box["height"] < 640 and page.evaluate("document.documentElement.scrollWidth") == 360


def make_finding(severity, span=None, **fields):
    return (
        FINDING | {"severity": severity, "span": span, "src_span": None, "precedent": None, "expected": None} | fields
    )


def get_unit_numbers(page):
    return list(map(int, re.findall(r"u-(\d+)", page.inner_text("#segments"))))


def test_default_order_is_severity_then_error_then_score_and_filters_can_be_cleared(qe, open_report):
    rows = [
        make_row(0),
        make_row(1),
        make_row(2, qe_error=0.3),
        make_row(3, qe_findings=[make_finding("minor")]),
        make_row(4, qe_flags=["input_cut"]),
        make_row(5, qe_findings=[make_finding("minor"), make_finding("major")], qe_error=0.9),
        make_row(6, qe_findings=[make_finding("critical")], qe_error=0.6, segment_status="confirmed"),
    ]
    qe("report", write_rows("a.jsonl", rows[::-1]))
    page = open_report()
    assert get_unit_numbers(page) == [6, 5, 4, 3, 2, 0, 1] and page.is_hidden("#clear")
    for severity, expected in {"minor": [5, 3], "critical": [6], "blocking": [6, 5, 4]}.items():
        page.select_option("#severity", severity)
        assert get_unit_numbers(page) == expected
    page.fill("#search", "no such text")
    page.click("#clear")
    assert (page.inner_text("#count"), page.input_value("#search")) == ("7 of 7 segments", "")
    page.go_back()
    page.wait_for_function("() => document.getElementById('count').value === '0 of 7 segments'")


def test_search_matches_text_or_a_whole_id_and_expands_ligatures(qe, open_report):
    texts = ["son cœur", "mise en oeuvre", "Straße", "Łódź", "한국", "l’unité"]
    qe("report", write_rows("a.jsonl", [make_row(index, mt=mt, file="a.json") for index, mt in enumerate(texts)]))
    page = open_report()
    cases = {"son": [0], "unit": [5], "u-": [], "u-3": [3], "coeur": [0], "ŒUVRE": [1], "strasse": [2], "lodz": [3]}
    for query, expected in (cases | {"하": []}).items():
        page.fill("#search", query)
        assert get_unit_numbers(page) == expected and page.locator("#segments mark.hit").count() == len(expected)


def test_minor_and_whole_segment_findings_do_not_hide_the_wrong_word(qe, open_report):
    mt = "Ne fermez pas la porte du four"
    findings = [
        make_finding("minor", [0, len(mt)], kind="inconsistent", expected="Ne fermez pas la vanne du four"),
        make_finding("major", [3, 9]),
    ]
    whole_segment = [make_finding("major", [0, len(mt)]), findings[1]]
    rows = [make_row(index, mt=mt, qe_findings=items) for index, items in enumerate([findings, whole_segment])]
    qe("report", write_rows("a.jsonl", rows))
    page = open_report()
    assert page.locator("#segments mark.strong").all_inner_texts() == ["fermez", "fermez"]
    assert page.locator("#segments > li:first-child mark:not(.strong)").all_inner_texts() == ["porte"]
    assert measure_lowest_contrast(page) >= 4.5


@pytest.mark.parametrize("padding", ["", "word " * 3000], ids=["sentence", "paragraphs"])
def test_match_shows_missing_words_and_differences_of_case(qe, open_report, padding):
    match = {"fm_src": f"{padding}Do open the valve", "fm_tgt": "ouvrez 😀 la vanne", "fm_score": 0.92}
    row = make_row(0, src=f"{padding}Do not open the valve now.", mt="Ouvrez 😀 la vanne", **match)
    qe("report", write_rows("a.jsonl", [row]))
    page = open_report()
    gaps = page.locator(".match .gap")
    assert gaps.evaluate_all("gaps => gaps.map((gap) => gap.dataset.words)") == ["not", "now."]
    assert gaps.first.bounding_box()["width"] > 10 and page.locator(".match ins").all_inner_texts() == ["ouvrez"]
    assert page.locator(".match .text").all_inner_texts() == [match["fm_src"], match["fm_tgt"]]


def test_on_a_phone_the_active_filters_are_readable(job, open_report):
    page = open_report()
    page.set_viewport_size({"width": 360, "height": 640})
    page.select_option("#severity", "blocking")
    page.select_option("#band", "under 50%")
    assert page.is_visible("#chosen") and page.inner_text("#chosen") == "Critical or major; Match: under 50%"
    assert all(menu.bounding_box()["width"] > 150 for menu in page.locator("select").all())
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_service_page_never_shows_a_result_for_other_text(browser):
    from qe_models.workflow import report

    html = report.render_page(
        "service.html", ["segment.js", "client.js", "service.js"], "Precedent", {"example": {}}, True
    )
    url, pending = "http://127.0.0.1/", []  # the routes answer every request, so nothing is sent

    def respond(index, score):
        pending[index].fulfill(json={"scale": "ter", "segments": [{"qe_score": score, "qe_findings": []}]})

    with open_offline_page(browser, url) as page:
        page.route(url, lambda route: route.fulfill(body=html, content_type="text/html"))
        page.route(f"{url}score", lambda route: pending.append(route))
        page.goto(url)
        for source in ("old text", "new text"):
            page.fill("#src", source)
            with page.expect_request(f"{url}score"):
                page.click("button")
        page.get_by_text("Scoring…").wait_for()
        respond(1, 0.25)
        page.get_by_text("0.25").wait_for()
        respond(0, 0.75)
        assert "new text" in page.inner_text("#segments") and page.inner_text(".score") == "0.25"
        page.fill("#mt", "edited")
        assert not page.locator("#segments > li").count()

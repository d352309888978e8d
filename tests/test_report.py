import base64
import json
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from browser import Browser
from report_cases import (
    MARKUP,
    NO_COVERAGE,
    NO_ROW,
    NO_TERMS,
    SOUND,
    UNCONFIRMED,
    WEAK,
    cohort,
    explained,
    explainer,
    with_rule,
)

from adawhips.report import card_html, cohort_html
from adawhips.rule import Rule
from adawhips.term import Term

# The lowest contrast ratio (WCAG 2) of any text against what lies behind it, and the page's light.
CONTRAST = """(() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((v) => v / 255)
    .map((v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (e) => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : light(colour);
  };
  const ratios = [...document.querySelectorAll(".adawhips *")].filter((e) => e.textContent.trim())
    .map((e) => light(getComputedStyle(e).color) / behind(e)).map((r) => Math.max(r, 1 / r));
  return [Math.min(...ratios), behind(document.body)];
})()"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    started = Browser(program, tmp_path_factory.mktemp("pages"))
    yield started
    started.close()


def choose(browser, control, value, field="value"):
    browser.run(
        f"byId('{control}').{field} = {json.dumps(value)};"
        f"byId('{control}').dispatchEvent(new Event('input', {{bubbles: true}}))"
    )


def all_pages(browser):
    return browser.run(
        """(() => {
          const lines = [];
          for (let last = false; !last; byId("next").click()) {
            for (const line of byId("rows").tBodies[0].rows)
              lines.push([...line.cells].map((cell) => cell.textContent));
            last = byId("next").disabled;
          }
          return lines;
        })()"""
    )


def labels_found(browser):
    return [line[0] for line in all_pages(browser)]


def test_the_card_says_what_was_counted(browser):
    names, units = {"bmi": "Body mass", "unused": "x"}, {"age": "years", "bmi": "kg/m²"}
    browser.open(SOUND.to_html(display_names=names, units=units))
    assert browser.texts("h1, .badge, .caution") == ["admit", "Rule reached its target"]
    assert "decides the same for 76 of 80 similar cases (95.0%)" in browser.texts(".lead")[0]
    assert browser.texts(".conditions td") == [
        "If age > 65 years",
        "71 years",
        "\N{MINUS SIGN}72.9 points 50 of 200 the same; most often discharge",
        "and (Body mass ≤ 30.5 kg/m² or missing)",
        "missing read as 27.25 kg/m²",
        "\N{MINUS SIGN}22.9 points 60 of 80 the same",
        "and ward in {ER, ICU}",
        "ICU",
        "Unknown: no reference case is like that.",
    ]
    bars = "[...document.querySelectorAll('.bar')].map(b => b.offsetWidth/b.parentNode.offsetWidth)"
    assert browser.run(bars) == pytest.approx([0.729, 0.229], abs=0.01)
    assert browser.texts(".evidence td.number") == [
        "80 of 400 (20.0%)",
        "192 of 1,000 (19.2%)",
        "76 of 80 (95.0%) 95% interval 87.7% to 98.6%",
        "188 of 192 (97.9%)",
        "60 of 80 (75.0%)",
        "150 of 192 (78.1%)",
    ]
    assert "31.0% of all reference cases" in browser.texts("article")[0]
    assert "describes the model; it is not a cause" in browser.texts("footer")[0]


@pytest.mark.parametrize(
    ("explanation", "badge", "warning"),
    [
        (WEAK, "Weak rule", "at least 38 covered rows"),
        (NO_COVERAGE, "Weak rule", "covers none"),
        (NO_TERMS, "Weak rule", "No condition was found"),
        (UNCONFIRMED, "Rule not confirmed", "short on unseen cases"),
    ],
)
def test_a_weak_rule_looks_weak(browser, explanation, badge, warning):
    browser.open(card_html(explanation))
    assert browser.texts(".weak .badge") == [badge]
    assert warning in browser.texts(".caution")[0]


def test_only_what_is_known_is_shown():
    assert "95% interval" not in card_html(WEAK)
    assert "These cases chose the rule" in card_html(WEAK)
    assert "true outcome" not in card_html(WEAK)
    assert "This case" not in card_html(NO_ROW)
    assert "chose the rule" not in card_html(replace(NO_ROW, holdout=None))
    assert "decides the same" not in card_html(NO_COVERAGE)


def test_numbers_are_neither_rounded_nor_broken(browser):
    html = card_html(with_rule("dose <= 0.123456789012", 0.123456789011))
    assert "dose ≤ 0.123456789012<" in html
    browser.open(html, width=600)
    assert browser.texts(".conditions td")[1] == "0.123456789011"
    lines = """const range = new Range();
      range.selectNodeContents(document.querySelectorAll(".conditions td")[1]);
      range.getClientRects().length"""
    assert browser.run(lines) == 1


@pytest.mark.parametrize("fragment", [False, True])
def test_markup_in_a_card_stays_text(browser, fragment):
    explanation = with_rule(Rule([Term(MARKUP, "in", [MARKUP]), Term("age", ">", 1)]), MARKUP, 2.0)
    spaces = tuple(replace(space, class_name=MARKUP) for space in explanation.counterfactuals)
    explanation = replace(explanation, class_name=MARKUP, index=MARKUP, counterfactuals=spaces)
    words = {"display_names": {"age": MARKUP}, "units": {"age": MARKUP}, "title": MARKUP}
    browser.open(card_html(explanation, fragment=fragment, **words))
    assert browser.texts("img, script") == []
    assert browser.texts("h1") == [MARKUP]
    assert browser.texts("header p")[0].count(MARKUP) == 2
    counts = [
        cell.count("<img src=x onerror=alert(1)>") for cell in browser.texts(".conditions td")
    ]
    assert counts == [2, 1, 1, 2, 1, 1]


def test_a_fragment_leaves_its_host_page_alone(browser):
    host = "<!DOCTYPE html><meta charset=utf-8><body><h1>a</h1><table><td class=note>b</table>"
    styles = """["body", "h1", "td"].map((tag) => getComputedStyle(document.querySelector(tag)))
      .map((style) => [style.font, style.color, style.background, style.margin, style.padding])"""
    browser.open(host)
    before = browser.run(styles)
    fragment = SOUND._repr_html_()
    assert not re.search("<(html|head|body|script)[ >]", fragment)
    browser.open(host + fragment)
    assert browser.run(styles) == before


@pytest.mark.parametrize(
    ("scheme", "media", "is_light"),
    [("light", "", True), ("dark", "", False), ("dark", "print", True)],
)
def test_readable_in_light_dark_and_print(browser, scheme, media, is_light):
    for html in (card_html(SOUND), card_html(WEAK), cohort_html(explained(), by="site")):
        browser.open(html, scheme=scheme, media=media, width=720)
        ratio, paper = browser.run(CONTRAST)
        assert ratio >= 4.5
        assert (paper > 0.5) == is_light
        assert browser.run(OVERFLOW) == 0


def test_a_long_weak_rule_prints_on_one_page(browser):
    long = with_rule(Rule(Term(f"measurement number {i}", ">", i) for i in range(10)), *[11.0] * 10)
    browser.open(card_html(replace(long, reference=WEAK.reference)))
    pdf = base64.b64decode(browser.call("Page.printToPDF")["data"])
    assert len(re.findall(rb"/Type\s*/Page\b", pdf)) == 1


def test_wording_must_be_a_mapping():
    with pytest.raises(TypeError, match="display_names is a list; expected a dict"):
        card_html(SOUND, display_names=["Age"])


def test_the_table_has_every_row_and_markup_stays_text(browser):
    batch = explained()
    browser.open(cohort_html(batch, by="site", title=MARKUP))
    assert browser.texts("img") == []
    assert browser.texts("title, h1") == [MARKUP, MARKUP]

    def counts(rows):
        return f"{rows.n_agreeing} of {rows.n_covered}" if rows.n_covered else "no cases"

    def text(e):
        terms = " and ".join(map(str, e.rule.terms)).replace("<=", "≤")
        return terms + " weak" * (e.status != "reached")

    assert all_pages(browser) == [
        [e.index, site, e.class_name, text(e), counts(e.holdout), counts(e.reference)]
        for e, site in zip(batch, cohort().site.fillna("(missing)"), strict=True)
    ]
    summary = batch.summary()
    added = [str(listed.n_new) for part in summary.classes for listed in part.rules]
    assert browser.texts("main > .decision > .cover .meter b") == added
    assert len(browser.texts("details.subgroup")) == 3


def test_search_and_filters(browser):
    X, batch = cohort(), explained()
    browser.open(cohort_html(batch, by="site", display_names={"b": "Blood pressure"}))
    choose(browser, "search", " blood PRESSURE <= ")
    bounded = [any(t.feature == "b" and t.op == "<=" for t in e.rule.terms) for e in batch]
    assert labels_found(browser) == list(X.index[bounded]) != []
    choose(browser, "search", "blood pressure <= AND a >")
    both = np.logical_and(
        bounded, [" a >" in f" {' '.join(map(str, e.rule.terms))}" for e in batch]
    )
    assert labels_found(browser) == list(X.index[both]) != []
    choose(browser, "search", "no such thing")
    assert browser.texts("#count, #rows tbody tr") == ["No case matches"]
    choose(browser, "search", "")
    choose(browser, "kind", "left")
    left_over = np.concatenate([part.left_over for part in batch.summary().classes])
    assert labels_found(browser) == list(X.index[np.sort(left_over)]) != []
    choose(browser, "kind", "weak")
    choose(browser, "decision", 2, "selectedIndex")
    choose(browser, "subgroup", "north")
    wanted = (batch.status != "reached") & (batch.predictions == 1) & (X.site == "north")
    assert labels_found(browser) == list(X.index[wanted]) != []


def test_a_large_batch_is_drawn_a_page_at_a_time(browser):

    html = explainer().explain(cohort(10_000).reset_index(drop=True)[::-1]).to_html()
    assert len(html) < 600_000
    browser.open(html)
    assert browser.texts("#count") == ["Showing 1 to 50 of 10,000"]
    assert len(browser.texts("#rows tbody tr")) == 50
    choose(browser, "search", "77")
    assert browser.texts("#rows td:first-child")[0] == "77"  # ahead of 9977


def test_the_report_holds_no_row_s_values():
    frame = cohort().assign(a=lambda X: X.a + 0.000_987_654)

    html = explainer().explain(frame).to_html(by="site")
    assert not any(repr(value)[:9] in html for value in [*frame.a, *frame.secret])


def test_loaded_and_empty_batches(browser):
    batch = explained()
    browser.open(type(batch).from_json(batch.to_json()).to_html())
    assert "cannot be counted" in browser.texts(".caution")[0]
    assert browser.texts(".cover") == []
    assert browser.texts(".weak-rules")
    assert labels_found(browser) == list(cohort().index)
    browser.open(batch[:0].to_html())
    assert browser.texts("#count") == ["No case matches"]

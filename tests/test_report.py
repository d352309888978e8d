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
    ESTIMATED,
    MARKUP,
    NO_COVERAGE,
    NO_ROW,
    NO_TERMS,
    SOUND,
    UNFAMILIAR,
    USUAL,
    VERSION_1,
    WEAK,
    cohort,
    explained,
    explainer,
    made_with,
    measurements,
    with_rule,
)
from sklearn.ensemble import RandomForestClassifier

from adawhips import AdaWHIPS, audit
from adawhips._results.answer import Answer, Change
from adawhips._results.wording import percent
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


def audited():
    """The rules against a model that has forgotten a column, so that some slip."""
    X, y = measurements(600, 5)
    model = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X.drop(columns="b"), y)
    return audit(explained(), model, X, y)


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
    assert browser.texts("h1, .badge, .caution") == ["admit", "Strong rule"]
    assert browser.texts(".probability, .lead p") == [
        "The model's probability for this case: 72.0% for admit, 28.0% for discharge.",
        "The model decides admit for 76 of 80 unseen cases that meet the rule (95.0%), against "
        "31.0% of all cases.",
        "This is agreement with the model, not this case's risk.",
        "The 95% interval is 87.7% to 98.6%. The estimate from simulated cases is 96.5%.",
    ]
    assert browser.texts(".conditions td") == [
        "If age > 65 years",
        "71 years",
        "25.0% 50 of 200 get this decision",
        "and (Body mass ≤ 30.5 kg/m² or missing)",
        "missing read as 27.25 kg/m²",
        "75.0% 60 of 80 get this decision",
        "and ward in {ER, ICU}",
        "ICU",
        "No reference case is like that.",
    ]
    bars = "[...document.querySelectorAll('.bar')].map(b => b.offsetWidth/b.parentNode.offsetWidth)"
    assert browser.run(bars) == pytest.approx([0.25, 0.75], abs=0.01)
    assert browser.texts(".evidence td.number") == [
        "80 of 400 (20.0%)",
        "192 of 1,000 (19.2%)",
        "76 of 80 (95.0%)",
        "188 of 192 (97.9%)",
        "60 of 80 (75.0%) base rate 25.0%",
        "150 of 192 (78.1%) base rate 30.0%",
    ]
    assert "describes the model; it is not a cause" in browser.texts("footer")[0]


@pytest.mark.parametrize(
    ("explanation", "badge", "warning"),
    [
        (WEAK, "Weak rule", "What would help: more reference cases"),
        (NO_COVERAGE, "Untested rule", "No reference case meets the rule"),
        (NO_TERMS, "No rule found", "found no condition"),
        (UNFAMILIAR, "Unfamiliar case", "has no value for bmi"),
    ],
)
def test_a_weak_rule_looks_weak(browser, explanation, badge, warning):
    browser.open(card_html(explanation))
    assert browser.texts(".weak .badge") == [badge]
    assert warning in browser.texts(".caution")[0]


def test_only_what_is_known_is_shown():
    assert "95% interval" not in card_html(WEAK)
    assert "<strong>an estimated 96.5%</strong> of new cases" in card_html(ESTIMATED)
    assert "These cases chose the rule" in card_html(VERSION_1)
    assert "probability for" not in card_html(VERSION_1)
    assert "true outcome" not in card_html(WEAK)
    assert "This case" not in card_html(NO_ROW)
    assert "chose the rule" not in card_html(replace(NO_ROW, holdout=None))
    for without_figures in (NO_COVERAGE, UNFAMILIAR, USUAL):
        assert not re.search(r"\d of \d|estimate", card_html(without_figures))


def test_a_handful_of_rows_gets_no_bar(browser):
    few = replace(SOUND.counterfactuals[0], n_covered=4, n_agreeing=0)
    browser.open(card_html(replace(SOUND, counterfactuals=(few, *SOUND.counterfactuals[1:]))))
    assert browser.texts(".conditions td")[2] == "0 of 4 get this decision: too few to judge by."


def test_the_usual_decision_is_no_alarm(browser):
    browser.open(card_html(USUAL))
    assert browser.texts(".badge, .weak, .caution") == ["Usual decision"]
    assert "97.0% of the reference cases get it" in browser.texts(".usual")[0]


def test_what_the_rule_leaves_unsaid_is_disclosed(browser):
    explanation = made_with(SOUND, hidden_features=("sex", MARKUP), stand_in=True)
    browser.open(card_html(explanation, display_names={"sex": "Sex"}))
    hidden, stand_in = browser.texts(".disclosure")
    assert hidden.startswith(f"The model also uses Sex and {MARKUP},")
    assert "stand-in" in stand_in


def test_a_long_list_of_levels_is_folded(browser):
    levels = [f"c{i:03}" for i in range(200)]
    browser.open(card_html(with_rule(Rule([Term("clinic", "in", levels, missing=True)]), "c007")))
    shown = "(clinic in {c000, c001, c002, c003, ... 196 more} or missing)"
    assert browser.texts(".conditions strong") == [shown]
    assert browser.texts("details:not([open])")[0].endswith(", ".join(levels[4:]))


def test_a_what_if_answer_stands_below_the_rule(browser):
    answer = Answer(True, {"age": Change(71.0, 64.0)}, 0.1, 1, 0, "admit", MARKUP)
    browser.open(SOUND.to_html(what_if=answer, display_names={"age": "Age"}, units={"age": "y"}))
    sentence, caveat = browser.texts(".conditions ~ .what-if p")
    assert sentence == f"The model would decide {MARKUP} if Age were 64 y (now 71)."
    assert "need not alter the real outcome" in caveat
    for wrong in (replace(answer, prediction=0), replace(answer, changes={"age": Change(80.0, 6)})):
        with pytest.raises(ValueError, match="answer for the same row"):
            SOUND.to_html(what_if=wrong)
    with pytest.raises(TypeError, match="expected one answer"):
        SOUND.to_html(what_if=[answer])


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
    explanation = replace(explanation, class_name=MARKUP, index=MARKUP, class_names=("a", MARKUP))
    words = {"display_names": {"age": MARKUP}, "units": {"age": MARKUP}, "title": MARKUP}
    browser.open(card_html(explanation, fragment=fragment, **words))
    assert browser.texts("img, script") == []
    assert browser.texts("h1") == [MARKUP]
    assert browser.texts("header p")[0].count(MARKUP) == 2
    counts = [
        cell.count("<img src=x onerror=alert(1)>") for cell in browser.texts(".conditions td")
    ]
    assert counts == [2, 1, 0, 2, 1, 0]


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
    pages = card_html(SOUND), card_html(WEAK), cohort_html(explained(), by="site")
    for html in (*pages, audited().to_html()):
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

    def figures(e):
        if e.status in ("unfamiliar", "no_terms"):
            return ["", ""]
        m, n = e.holdout.n_covered, e.holdout.n_agreeing
        first = f"({n} of {m} holdout cases)" if m >= 20 else "(estimate)"
        precision = n / m if m >= 20 else e.expected_precision
        return [f"{percent(precision)} {first}", f"{e.n_agreeing} of {e.n_covered}"]

    lines = all_pages(browser)
    assert [line[:3] + line[4:] for line in lines] == [
        [e.index, site, e.class_name, *figures(e)]
        for e, site in zip(batch, cohort().site.fillna("(missing)"), strict=True)
    ]
    for line, e in zip(lines, batch, strict=True):
        assert all(str(term).replace("<=", "≤") in line[3] for term in e.rule.terms)
        assert line[3].endswith(" weak rule") == (e.status == "below_target")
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


def test_precision_does_not_depend_on_the_rows_in_the_report(browser):
    batch = explained()
    flagged = batch[(batch.predictions == 2) & (batch.holdout.n_covered >= 20)]
    browser.open(flagged.to_html())
    for listed, cell in zip(
        flagged.summary().classes[0].rules, browser.texts(".cover td:nth-child(3)"), strict=True
    ):
        X = measurements(300, 1)[0]
        decided = explainer().model.predict(X[listed.rule.covers(X)])
        assert cell.endswith(f"% {(decided == 2).sum()} of {len(decided)} holdout cases")
    base_rate = (measurements(800, 0)[1] == 2).mean()
    assert browser.texts(".cover td:nth-child(4)")[0].endswith(f"base rate {base_rate:.1%}")


def test_every_report_of_a_batch_names_an_excluded_column():
    X = measurements(800, 0)[0]
    batch = AdaWHIPS(explainer().model, exclude_features=["b"]).fit(X).explain(X[:5])
    for output in (batch.to_html(), batch.summary(), batch[0], audit(batch, explainer().model, X)):
        assert "The model also uses b," in str(output)


def test_the_audit_page_lists_every_rule_under_its_verdict(browser):
    result = audited()
    browser.open(result.to_html(title=MARKUP))
    assert browser.texts("img, script") == []
    assert browser.texts("title, h1") == [MARKUP, MARKUP]
    assert "This is another model" in browser.texts(".another")[0]
    assert result.n_slipped
    for verdict, rules in result.to_frame().groupby("verdict"):
        shown = re.findall(r"\((\d+) of (\d+) new", " ".join(browser.texts(f"#{verdict} .now")))
        counts = rules[rules.n_covered > 0][["n_agreeing", "n_covered"]].astype(str)
        assert sorted(shown) == sorted(counts.itertuples(index=False, name=None))

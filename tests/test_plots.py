from dataclasses import replace

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from report_cases import (
    MARKUP,
    NO_COVERAGE,
    NO_ROW,
    NO_TERMS,
    SOUND,
    UNFAMILIAR,
    WEAK,
    explained,
    patients,
    with_rule,
)

from adawhips import plots
from adawhips._data.dates import Date
from adawhips.rule import Rule
from adawhips.term import Term

X = patients()


@pytest.fixture
def ax():
    return Figure().add_subplot()


def marks(ax):
    return {dots.get_label(): np.asarray(dots.get_offsets()) for dots in ax.collections}


def key(ax):
    return [" ".join(text.get_text().split()) for text in ax.get_legend().get_texts()]


def test_a_bar_is_its_contrast_and_an_empty_space_has_none(ax):
    assert plots.plot_contrasts(SOUND, ax, units={"age": "years"}) is ax
    widths = [bar.get_width() for bar in ax.patches]
    assert widths == pytest.approx([25 - 18800 / 192, 75 - 18800 / 192, 0])
    assert ax.get_yticklabels()[0].get_text() == "age > 65 years"
    assert "unknown" in ax.texts[2].get_text()
    assert ax.get_title("left").splitlines()[1] == "Precision 95.0% (76 of 80 holdout cases)"
    assert not ax.patches[0].get_hatch()


@pytest.mark.parametrize(
    ("explanation", "verdict"),
    [
        (WEAK, "weak rule"),
        (NO_COVERAGE, "untested"),
        (NO_TERMS, "no rule found"),
        (UNFAMILIAR, "unfamiliar"),
    ],
)
def test_a_weak_rule_looks_weak(ax, explanation, verdict):
    plots.plot_contrasts(explanation, ax)
    assert verdict in ax.get_title("left")
    assert ("Precision" in ax.get_title("left")) == (explanation is WEAK)
    assert all(bar.get_hatch() and bar.get_width() <= ax.get_xlim()[1] for bar in ax.patches)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("age > 65", [70.0]),
        ("age > 200", [300.0]),
        ("40 < age <= 65 and bmi < 30", [50.0, 50.0, 20.0]),
        ("age >= 65 and (bmi <= 30 or missing)", [70.0, None]),
        ("bmi is missing and smoker > 0", [None, 1.0]),
        ("ward in {ER, ICU} and (lab <= 4 except -999)", ["ER", 1.0]),
        ("(ward != ER or missing) and (lab > 4 or -999)", ["never seen", -999.0]),
        ("clinic in {c1, c7, c22, c30} and ward is not missing", ["c7", "day"]),
        ("seen > 2024-06-30 12:00 and age > 65", [Date.of("2024-08-01"), 70.0]),
    ],
)
def test_each_shaded_space_holds_the_rows_that_a_recount_gives(ax, text, values):
    explanation = with_rule(text, *values)
    plots.plot_rule(explanation, X, ax=ax)
    dots = marks(ax)
    fails = np.array([~term.covers(X) for term in explanation.rule.terms])

    def inside(boxes, places):
        return np.any([[box.get_bbox().contains(*xy) for xy in places] for box in boxes], axis=0)

    rule = [box for box in ax.patches if box.get_linewidth() == 2]
    spaces = [box for box in ax.patches if box not in rule]
    np.testing.assert_array_equal(inside(rule, dots["Case"]), fails.sum(axis=0) == 0)
    np.testing.assert_array_equal(inside(spaces, dots["Case"]), fails.sum(axis=0) == 1)
    assert inside(rule, dots["This case"]).all()
    for box in spaces:
        if number := box.get_label().partition(":")[0]:
            assert fails[int(number) - 1, inside([box], dots["Case"])].all()
    assert len(ax.texts) == len(fails)
    if "seen" in text:
        labels = [label.get_text() for label in ax.get_xticklabels()]
        assert labels == sorted(labels)
        assert all(label.startswith("202") for label in labels)


def test_rows_are_marked_by_decision_and_by_terms_out_of_view(ax):
    predictions = (X.age > 60).to_numpy().astype(int)
    plots.plot_rule(SOUND, X, predictions, ax=ax, units={"age": "years"})
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age (years)", "bmi")  # the largest contrasts
    in_view = X.ward.isin(["ER", "ICU"])
    dots = marks(ax)
    np.testing.assert_array_equal(dots["Model decides admit"][:, 0], X.age[in_view & (X.age > 60)])
    assert len(dots["Model decides otherwise"]) == (in_view & (X.age <= 60)).sum()
    assert len(dots["Fails a condition on another feature"]) == (~in_view).sum()


def test_a_row_is_drawn_only_as_far_as_it_is_known(ax):
    plots.plot_rule(SOUND, X, features=["lab", "age"], ax=ax)
    assert list(ax.lines[0].get_ydata()) == [71, 71]
    for explanation in (NO_ROW, NO_TERMS):
        other = plots.plot_rule(explanation, X, features="age", ax=Figure().add_subplot())
        assert "This case" not in key(other)


@pytest.mark.parametrize("table", [np.asarray, lambda A: pl.DataFrame(A, ["lab", "age"])])
def test_other_kinds_of_table(ax, table):
    explanation = with_rule(Rule([Term("age", ">", 65, position=1)]), 70.0)
    plots.plot_rule(explanation, table(X[["lab", "age"]].to_numpy()), features=[1, 0], ax=ax)
    np.testing.assert_array_equal(marks(ax)["Case"], X[["age", "lab"]])


def test_many_rows_are_sampled_and_the_plot_says_so(ax):
    plots.plot_rule(with_rule("age > 65", 70.0), patients(6000), ax=ax)
    assert len(marks(ax)["Case"]) == 5000
    assert ax.get_legend().get_title().get_text() == "5,000 of 6,000 cases drawn"


@pytest.mark.parametrize(
    ("explanation", "options", "message"),
    [
        (NO_TERMS, {}, "one or two different columns"),
        (SOUND, {"features": ["age", "bmi", "lab"]}, "one or two different columns"),
        (SOUND, {"features": ["age", 0]}, "one or two different columns"),
        (SOUND, {"features": ["height"]}, "no column 'height'"),
        (SOUND, {"predictions": [1, 0]}, "one label for each of the 600 rows"),
    ],
)
def test_mistakes_are_named(ax, explanation, options, message):
    with pytest.raises(ValueError, match=message):
        plots.plot_rule(explanation, X, ax=ax, **options)


def test_the_batch_plot_has_every_row_s_figures(ax):
    everyone = explained()
    plots.plot_batch(everyone, ax)
    batch = everyone[np.isin(everyone.status, ["reached", "below_target"])]
    leads = batch.holdout.n_covered >= 20
    assert 0 < leads.mean() < 1
    coverage = np.where(leads, batch.holdout.coverage, batch.coverage)
    precision = np.where(leads, batch.holdout.precision, batch.expected_precision)
    drawn = {tuple(xy) for dots in marks(ax).values() for xy in dots}
    assert drawn == set(zip(coverage, precision, strict=True))
    counts = {label: int(label.split()[0]) for label in key(ax)}
    assert sum(counts.values()) == len(batch)
    weak = sum(n for label, n in counts.items() if "weak" in label)
    assert weak == (batch.status != "reached").sum() > 0
    assert not plots.plot_batch(batch[:0], Figure().add_subplot()).collections


def test_users_text_is_not_mathtext():
    name = r"_$\nope$"  # mathtext refuses it, and a legend would hide it
    explanation = with_rule(Rule([Term(name, "in", [name])]), name)
    explanation = replace(explanation, class_name=name)
    frame = X.assign(**{name: X.ward.fillna(name)})
    mpl.use("agg")
    from matplotlib import pyplot

    for drawn in (
        explanation.plot(),
        plots.plot_rule(explanation, frame, X.smoker),
        plots.plot_rule(explanation, frame, features=["age", name], units={"age": name}),
        plots.plot_batch(explained(class_names=(name, MARKUP, "$"))),
    ):
        drawn.figure.canvas.draw()
        assert any(name in text.get_text() for text in drawn.figure.findobj(mpl.text.Text))
        pyplot.close(drawn.figure)

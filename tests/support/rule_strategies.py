"""Hypothesis strategies for terms, rules and explanations."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from adawhips._results.parts import Counterfactual, Figures, HoldoutFigures, Provenance, RowValue
from adawhips.explanation import Explanation
from adawhips.rule import Rule
from adawhips.term import Term

COMPARISONS = ("<=", ">", "<", ">=")
AWKWARD = [
    *("", " ", " a", "a ", "a  b", "a\nb", "a\tb", "\\", "\\n", '"', "'", 'a"b', "it's", "`a`"),
    *("01", "1", "1e5", "-.5", "NA", "nan", "inf", "None", "True", "false", "missing", "NULL"),
    *(
        "<=120",
        "age_[70-80)",
        "a, b",
        "{a}",
        "(a)",
        "A&E",
        "a != b",
        "≥5",
        "\u202eab",
        "\U0001f3e5",
    ),
    *("and", "a AND b", "or", "not", "not a", "in", "is", "a is", "a is missing", "except"),
    *("always", "weight in (kg)", "time in hospital", "petal length (cm)", "'); DROP TABLE t; --"),
    "Have you smoked, or do you smoke, more than 5 a day?",
]
PIECES = [*AWKWARD, *"()[]{},<>=!&|", " ", " ", " ", "x", "5", "0.5", "1e999", "\u2212", "\u0131s"]
PROVENANCE = Provenance(
    "0.1.0", {"target_stability": 0.95, "tolerance": 0.1, "exclude_features": ["id"]}, "m1", "r1"
)


def seeded(max_examples):
    return settings(
        max_examples=max_examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


jumbles = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
texts = st.sampled_from(AWKWARD) | jumbles | st.text(max_size=6)
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-99, 99).map(float)
levels = texts | numbers | st.integers() | st.booleans()
labels = levels | st.tuples(levels, st.none() | levels)


def terms(names=texts, numbers=numbers, levels=levels, ops=("compare", "list", "missing")):
    exceptions = st.none() | numbers
    positions = st.none() | st.integers(0, 9)
    kinds = {
        "compare": (COMPARISONS, numbers, exceptions),
        "list": (("in", "not in"), st.lists(levels, max_size=3), st.none()),
        "missing": (("is missing", "is not missing"), st.none(), st.none()),
    }
    if "compare" in ops:
        kinds["missing"] = (*kinds["missing"][:2], exceptions)
    return st.one_of(
        st.builds(Term, names, st.sampled_from(signs), value, st.booleans(), exception, positions)
        for signs, value, exception in map(kinds.get, ops)
    )


@st.composite
def intervals(draw):
    name, missing = draw(texts), draw(st.booleans())
    sides = (">", ">="), ("<", "<=")
    return [Term(name, draw(st.sampled_from(ops)), draw(numbers), missing) for ops in sides]


rules = st.lists(terms().map(lambda term: [term]) | intervals(), max_size=3).map(
    lambda groups: Rule(term for group in groups for term in group)
)


@st.composite
def figures(draw, kind):
    m = draw(st.integers(0, 100))
    part = st.integers(0, m)
    return kind(m + draw(st.integers(9, 99)), m, draw(part), 2, draw(st.none() | part))


@st.composite
def explanations(draw):
    rule = draw(rules)
    spaces = []
    for _ in rule.terms:
        m = draw(st.integers(0, 9))
        usual = (draw(labels), draw(texts)) if m else (None, None)
        spaces.append(Counterfactual(m, draw(st.integers(0, m)), *usual))
    cells = st.none() | numbers | st.sampled_from([float("inf"), -float("inf")])
    row = tuple(
        RowValue(draw(levels if term.levels else cells), draw(st.none() | numbers))
        for term in rule.terms
    )
    has_row = draw(st.booleans())
    return Explanation(
        draw(labels),
        draw(texts),
        rule,
        draw(figures(Figures)),
        draw(st.none() | figures(HoldoutFigures)),
        tuple(spaces),
        row if has_row else None,
        draw(st.floats(0, 1)),
        draw(st.floats(-9, 9)) if has_row else None,
        PROVENANCE,
        draw(st.none() | labels),
    )


def patient():
    """An explanation whose figures are easy to work out on paper."""
    rule = Rule(
        [
            Term("age", ">", 40, position=0),
            Term("age", "<=", 65, position=0),
            Term("ward", "in", ["ICU", "ER"], position=2),
            Term("bmi", "<=", 30.5, missing=True, position=1),
        ]
    )
    spaces = (
        Counterfactual(40, 10, 0, "home"),
        Counterfactual(10, 6, 1, "admit"),
        Counterfactual(1, 0, 0, "home"),
        Counterfactual(0, 0, None, None),
    )
    age = RowValue(50.099998474121094)
    return Explanation(
        prediction=1,
        class_name="admit",
        rule=rule,
        reference=Figures(1000, 200, 196, 2, 150),
        holdout=HoldoutFigures(300, 50, 47, 2, 40),
        counterfactuals=spaces,
        row_values=(age, age, RowValue("ER"), RowValue(None, 27.5)),
        prior=0.3,
        margin=0.25,
        provenance=PROVENANCE,
        index="p7",
    )

"""Damage, odd input and a shortage of memory give errors: never a crash, a leak or a wrong rule."""

import contextlib
import copy
import gc
import multiprocessing
import os
import reprlib
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from core_cases import assert_recounts, boosted, data
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import adawhips
from adawhips import AdaWHIPS, Explanation, Explanations, Rule, Term, _core, algorithms

X, y = data(200, 3)
MODEL = boosted(X, y, n_estimators=8)
watches_memory = pytest.mark.skipif(
    sys.platform != "linux" or "libasan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs /proc and the ordinary allocator",
)


@pytest.fixture(scope="module")
def explainer():
    explainer = AdaWHIPS(
        MODEL, search="greedy", n_bootstraps=3, class_names=["mild", "moderate", "severe"]
    )
    return explainer.fit(X[:150], y[:150], X_holdout=X[150:], y_holdout=y[150:])


# Malformed models


@pytest.fixture(scope="module", params=["SAMME", "SAMME.R", "forest", "gradient"])
def model(request):
    if request.param.startswith("SAMME"):
        return boosted(X, y, request.param, n_estimators=3)
    family = RandomForestClassifier if request.param == "forest" else GradientBoostingClassifier
    return family(n_estimators=3, max_depth=3, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("field", "node", "value"),
    [
        ("children_left", 0, 0),  # a cycle
        ("children_right", 1, 0),
        ("children_left", 0, -1),  # one child only
        ("children_left", 0, -7),
        ("children_right", 0, 1),  # two parents
        ("children_right", 0, 16),  # in the next tree
        ("children_right", 0, 2**31 - 1),
        ("children_left", 0, 2**32 + 1),  # right, once cut to 32 bits
        ("children_left", -1, 1),  # a leaf with a child
        ("feature", 0, X.shape[1]),
        ("feature", 0, -2),
        ("feature", 0, 2**32),
        ("threshold", 0, np.nan),
    ],
)
def test_malformed_trees_are_refused(model, monkeypatch, field, node, value):
    model = copy.deepcopy(model)
    estimator = np.asarray(model.estimators_, dtype=object).flat[0]
    getattr(estimator.tree_, field)[node] = value
    monkeypatch.setattr(_core, "Forest", lambda *_: pytest.fail("a kernel was reached"))
    with pytest.raises(ValueError, match="malformed"):
        AdaWHIPS(model).fit(X)


@pytest.mark.parametrize("weight", [0.0, 5e-324, -1e-3, 1e305])
def test_extreme_tree_weights_give_true_rules(weight):
    model = boosted(X, y, depth=5, n_estimators=60)
    model.estimator_weights_[1:] = weight
    batch, labels = AdaWHIPS(model).fit(X).explain(X), model.predict(X)
    for row in range(0, len(X), 10):
        assert_recounts(batch[row], X[row], X, labels)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_leaf_probabilities_that_are_no_numbers_are_refused(value):
    model = boosted(X, y, "SAMME.R", n_estimators=3)
    model.estimators_[0].tree_.value[-1] = value
    with pytest.raises(ValueError, match="malformed"), np.errstate(all="ignore"):
        AdaWHIPS(model).fit(X)


# Memory


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def growth(call, n_calls, measure):
    def after(count):
        for i in range(count):
            call(i)
        gc.collect()
        # CPython's bounded cache of attribute lookups holds on to the names that C code makes.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        return measure()

    warm = after(n_calls // 10)
    return after(n_calls) - warm


def resident_and_traced_growth(explainer):
    def call(i):
        x = X[i % len(X)]
        if i % 100 == 0:  # a new engine, whose scratch is C's own memory
            copy.deepcopy(explainer).explain(X)
        elif i % 10 == 0:
            explainer.explain(X[:8]).rule_texts()
            with contextlib.suppress(ValueError):
                explainer.explain_instance(x[1:])
        explainer.explain_instance(x)

    resident = growth(call, 10_000, resident_bytes)
    tracemalloc.start()
    return resident, growth(call, 2_000, lambda: tracemalloc.get_traced_memory()[0])


@pytest.mark.slow
@watches_memory
def test_ten_thousand_calls_leak_nothing(explainer):
    # In a new process, since the heap and threads that other tests leave count in both figures.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        resident, traced = pool.submit(resident_and_traced_growth, explainer).result()
    assert resident < 2**20
    assert traced < 24_000  # the smallest object, kept at each call, would come to 32,000 bytes


def run_short_of_memory(code):
    """Run code in a process where `spare(n)` leaves only n MiB of address space."""
    setup = """
        import contextlib, resource, numpy as np
        from core_cases import boosted, data
        from adawhips import AdaWHIPS

        @contextlib.contextmanager
        def spare(mebibytes):
            before = resource.getrlimit(resource.RLIMIT_AS)
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + int(mebibytes * 2**20), before[1]))
            try:
                yield
            except MemoryError as error:
                print("MemoryError:", error)
            finally:
                resource.setrlimit(resource.RLIMIT_AS, before)

        X, y = data()
        explainer = AdaWHIPS(boosted(X, y), n_jobs=1).fit(X)
        expected = list(explainer.explain(X))
    """
    ending = "assert list(explainer.explain(X)) == expected"
    return subprocess.check_output(
        [sys.executable, "-c", textwrap.dedent(setup) + textwrap.dedent(code) + ending],
        cwd=Path(__file__).parent / "support",
        # Otherwise glibc serves large requests from what was freed earlier.
        env=os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"},
        text=True,
        timeout=300,
    )


@pytest.mark.slow
@watches_memory
def test_a_shortage_is_a_memory_error_and_loses_nothing():
    refusal, *failures = run_short_of_memory("""
        many = np.tile(X, (1000, 1))
        with spare(30):
            explainer.fit(many)
        for mebibytes in (1, 19, 22, 30):
            with spare(mebibytes):
                explainer.explain(many)

        # The kernels' own scratch grows with the reference rows, and is made for the first rule.
        large = AdaWHIPS(boosted(X, y, n_estimators=3), search="greedy", n_jobs=1)
        large.fit(np.tile(many, (8, 1)))
        large.explain(X[:0])
        with spare(0.3):
            large.explain_instance(X[0])
        assert large.explain_instance(X[0]).rule.covers(X[:1])[0]
    """).splitlines()
    assert "fit needs about" in refusal
    assert "ulimit -v" in refusal
    assert len(failures) == 5, "\n".join(failure[:90] for failure in failures)
    assert "No memory is left for the rules" in failures[-1]


@pytest.mark.slow
@watches_memory
def test_no_room_for_a_thread_does_not_end_the_process():
    assert "True" in run_short_of_memory("""
        explainer.n_jobs = 4
        with spare(4):
            print(list(explainer.explain(X)) == expected)
    """)


# Odd input


ODD = [
    *(None, True, -1, 0, 2**31, 2**80, np.nan, -np.inf, 1j, "", "\0", "x0 > ", b"\xff", "\ud800"),
    *(object(), int, ..., slice(5, -900, -1), range(6), {1, 2}, {}, {"x0": [1]}, {0: 1}),
    *([], [[]], [None] * 6, [[None] * 6], [[1] * 6, [1]], [["a"] * 6], [[10**400] * 6], [2**62]),
    *(X[:0], X[:, :0], X[:, :5], X[None], X[0], np.array(1.0), np.zeros((0, 0))),
    *(X[:3].astype(kind) for kind in ("f2", ">f4", ">f8", "g", "c16", "?", "i8", "O", "U9", "S9")),
    *(np.zeros((3, 6), kind) for kind in ("M8[s]", "m8[s]", "V8", "f8,i4", "u8")),
    *(np.full((3, 6), value) for value in (np.nan, np.inf, 1e308, -5e-324)),
    np.frombuffer(bytes(145), offset=1).reshape(3, 6),  # misaligned
    np.broadcast_to(1.0, (3, 6)),
    np.ma.masked_all((3, 6)),
    X[::-70, ::-1],
    *(sparse.csr_array(X[:3]).asformat(kind) for kind in ("coo", "lil", "dok", "dia", "bsr")),
    *(pd.DataFrame(), pd.DataFrame(X[:3], columns=["a"] * 6), pd.DataFrame([[[1]] * 6])),
    *(pd.Series(dtype=float), pd.Series([pd.NA] * 6)),
    *(Rule(()), "x0 > 1 AND x0 <= 0", "x0 is missing", "x0 in ('a')", "other > 1"),
]
OPTIONS = [name for name in vars(AdaWHIPS(None)) if name not in ("model", "_state")]


def as_numbers(table):
    """What a table that was accepted must have been taken for."""
    if sparse.issparse(table):
        table = table.toarray()
    if np.ma.isMaskedArray(table):
        table = table.filled(np.nan)
    cells = np.atleast_2d(np.asarray(table))
    assert cells.dtype.kind in "biufOUS", f"{cells.dtype} is no kind of number"
    if cells.dtype == object:  # scikit-learn lets None through where it refuses NaN
        return np.where(pd.isna(cells), None, cells)
    return cells.astype(float)


def decisions(rows):
    return MODEL.predict(rows) if len(rows) else np.zeros(0, int)


def explains(batch, rows, reference=X):
    """The decisions are the model's, and the rules and counts are true."""
    assert [one.prediction for one in batch] == decisions(rows).tolist()
    for one, row in zip(batch, rows, strict=True):
        assert one.rule.covers(row[None])[0]
        counts(one, one.reference, reference)


def counts(one, figures, rows):
    covered = decisions(rows)[one.rule.covers(rows)]
    assert figures.n_covered == len(covered)
    assert figures.n_agreeing == (covered == one.prediction).sum()


def evaluates(result, batch, rows):
    assert result.n_covered.tolist() == [one.rule.covers(rows).sum() for one in batch]


def flips(answers, rows):
    """Every answer that was found changes the model's decision, and no other row is touched."""
    changed = decisions(as_numbers(answers.rows).reshape(-1, 6)) != decisions(rows)
    assert changed.tolist() == (answers.n_changes > 0).tolist()


def audits(result, rows):
    assert [one.now.n_covered for one in result.rules] == [
        one.rule.covers(rows).sum() for one in result.rules
    ]


def holds(claim):
    assert claim


def never(result, odd, batch):
    raise AssertionError(f"it gave {result!r}")


def is_whole(odd):
    return type(odd) is int


def refitted(*arguments, **options):
    return AdaWHIPS(MODEL).fit(*arguments, **options).explain(X[:3])


# Each has a call, given a fitted explainer, a batch of three rows and the odd value, and a check
# of what that call returns, given the odd value and the batch.
ENTRY_POINTS = {
    "model": (lambda e, b, odd: AdaWHIPS(odd).fit(X), never),
    "fit": (
        lambda e, b, odd: refitted(odd),
        lambda got, odd, b: explains(got, X[:3], as_numbers(odd)),
    ),
    "y": (lambda e, b, odd: refitted(X[:3], odd), lambda got, odd, b: holds(odd is None)),
    "holdout": (
        lambda e, b, odd: refitted(X, X_holdout=odd)[0],
        lambda got, odd, b: odd is None or counts(got, got.holdout, as_numbers(odd)),
    ),
    **{
        name: (
            lambda e, b, odd, name=name: AdaWHIPS(MODEL, **{name: odd}).fit(X).explain(X[:3]),
            lambda got, odd, b: explains(got, X[:3]),
        )
        for name in OPTIONS
    },
    "explain": (
        lambda e, b, odd: e.explain(odd).to_json(),
        lambda got, odd, b: explains(
            Explanations.from_json(got), as_numbers(odd).reshape(-1, 6), X[:150]
        ),
    ),
    "explain_instance": (
        lambda e, b, odd: e.explain_instance(odd),
        lambda got, odd, b: explains([got], as_numbers(odd), X[:150]),
    ),
    "examples": (
        lambda e, b, odd: e.examples(odd),
        lambda got, odd, b: explains([got.explanation], as_numbers(odd), X[:150]),
    ),
    "examples n": (
        lambda e, b, odd: e.examples(X[0], odd),
        lambda got, odd, b: holds(is_whole(odd) and len(got.agreeing) <= odd),
    ),
    "what_if": (
        lambda e, b, odd: e.what_if(odd),
        lambda got, odd, b: flips(got, as_numbers(odd).reshape(-1, 6)),
    ),
    **{
        f"what_if {name}": (
            lambda e, b, odd, name=name: e.what_if(X[:3], **{name: odd}),
            lambda got, odd, b: flips(got, X[:3]),
        )
        for name in ("to", "fixed", "only_increase", "only_decrease", "ranges", "max_changes")
    },
    "audit": (
        lambda e, b, odd: adawhips.audit(b, MODEL, odd),
        lambda got, odd, b: audits(got, as_numbers(odd)),
    ),
    "audit rules": (lambda e, b, odd: adawhips.audit(odd, MODEL, X), never),
    "audit model": (lambda e, b, odd: adawhips.audit(b, odd, X), never),
    "audit y": (
        lambda e, b, odd: adawhips.audit(b, MODEL, X[:3], odd),
        lambda got, odd, b: holds(odd is None),
    ),
    "score_rule": (
        lambda e, b, odd: e.score_rule(odd, 0),
        lambda got, odd, b: counts(got, got.reference, X[:150]),
    ),
    "score_rule prediction": (
        lambda e, b, odd: e.score_rule("x0 > 0", odd),
        lambda got, odd, b: holds(got.prediction == odd),
    ),
    "subscript": (
        lambda e, b, odd: b[odd],
        lambda got, odd, b: holds(
            np.array_equal(got.index, np.arange(3)[1 if odd is True else odd])
        ),
    ),
    "evaluate": (
        lambda e, b, odd: b.evaluate(odd),
        lambda got, odd, b: evaluates(got, b, as_numbers(odd).reshape(-1, 6)),
    ),
    "leave one out": (
        lambda e, b, odd: b.evaluate(odd, leave_one_out=True),
        lambda got, odd, b: np.testing.assert_allclose(as_numbers(odd).astype(float), X[:3]),
    ),
    "summary": (
        lambda e, b, odd: str(b.summary(odd)),
        lambda got, odd, b: holds(odd is None or len(odd) == 3),
    ),
    "concat": (lambda e, b, odd: Explanations.concat([b, odd]), never),
    "batch from_json": (lambda e, b, odd: Explanations.from_json(odd), never),
    "from_json": (lambda e, b, odd: Explanation.from_json(odd), never),
    "from_dict": (lambda e, b, odd: Explanation.from_dict(odd), never),
    "parse": (
        lambda e, b, odd: Rule.parse(odd),
        lambda got, odd, b: holds(isinstance(odd, str) and Rule.parse(str(got)) == got),
    ),
    "covers": (
        lambda e, b, odd: Rule.parse("x0 > 0").covers(odd),
        lambda got, odd, b: holds(
            got.tolist() == [x[0] > 0 for x in as_numbers(odd).astype(float)]
        ),
    ),
    "term": (
        lambda e, b, odd: Term("x0", ">", odd).covers(X),
        lambda got, odd, b: holds(got.tolist() == (X[:, 0] > float(odd)).tolist()),
    ),
    "holds": (
        lambda e, b, odd: Term("x0", ">", 0.0).holds(odd),
        lambda got, odd, b: holds(got == (as_numbers(odd).astype(float).item() > 0)),
    ),
    "SAMME.R fit": (
        lambda e, b, odd: adawhips.SAMMERClassifier(n_estimators=2).fit(X[:3], odd),
        never,
    ),
    "extract_paths": (
        lambda e, b, odd: algorithms.extract_paths(e, odd),
        lambda got, odd, b: holds([got.prediction] == decisions(as_numbers(odd)).tolist()),
    ),
    "redistribute_weights": (lambda e, b, odd: algorithms.redistribute_weights(e, odd), never),
    "merge_rule": (
        lambda e, b, odd: algorithms.merge_rule(e, odd),
        lambda got, odd, b: holds(isinstance(odd, list) and not odd and not got.terms),
    ),
    "prune_rule": (
        lambda e, b, odd: algorithms.prune_rule(e, odd, 0),
        lambda got, odd, b: holds(set(got.terms) <= set(Rule.parse(str(odd)).terms)),
    ),
    "counterfactuals": (
        lambda e, b, odd: algorithms.counterfactuals(e, odd, 0),
        lambda got, odd, b: holds(len(got) == len(Rule.parse(str(odd)).terms)),
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_odd_input_is_refused_or_gives_a_true_result_and_changes_nothing(explainer, name):
    (call, check), batch, faults = ENTRY_POINTS[name], explainer.explain(X[:3]), []
    expected = list(batch)
    refusals = (ValueError, TypeError, *[IndexError] * (name == "subscript"))
    for odd in ODD:
        try:
            try:
                result = call(explainer, batch, odd)
            except refusals:
                continue
            check(result, odd, batch)
        except Exception as error:
            faults.append(f"{reprlib.repr(odd)}: {error!r:.200}")
    assert not faults, "\n".join(faults[:5])
    assert list(explainer.explain(X[:3])) == list(batch) == expected


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(
    "name", ["fit", "holdout", "explain", "explain_instance", "examples", "evaluate", "covers"]
)
def test_a_sparse_index_out_of_range_is_refused(explainer, name, kind):
    matrix = kind(X[:1])
    matrix.indices[0] = 2**30  # SciPy's own conversions crash on this
    with pytest.raises(ValueError, match="ind"):
        ENTRY_POINTS[name][0](explainer, explainer.explain(X[:3]), matrix)


def test_edited_steps_stay_in_bounds():
    """Paths and ranked terms are the user's to filter, repeat and mix between the steps."""
    explainer = AdaWHIPS(
        boosted(X, y, depth=6, n_estimators=20), search="greedy", top_fraction=1
    ).fit(X[:30])
    found = [algorithms.extract_paths(explainer, x) for x in X[:12]]
    expected = list(explainer.explain(X))
    for paths in found:
        for other in found:
            for edited in ((), other.paths, other.paths * 2):
                with contextlib.suppress(ValueError):
                    ranked = algorithms.redistribute_weights(
                        explainer, replace(paths, paths=edited)
                    )
                    assert all(one.weight >= 0 for one in ranked)
                    for terms in (ranked[::-1], ranked[:1] * 3, ranked * 50):
                        algorithms.merge_rule(explainer, terms)
    assert list(explainer.explain(X)) == expected

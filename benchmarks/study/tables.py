"""The study's tables, from the scores of single rows."""

from __future__ import annotations

import re
from itertools import product

import pandas as pd

from .peers import PEERS
from .significance import friedman, mean_ranks, post_hoc, wilcoxon

CASE = ["algorithm", "data"]
MEASURES = ["coverage", "precision", "stability"]
FIGURES = [*MEASURES, "terms", "over-fitted", "seconds"]
ALPHA = 0.05


def duration(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("s", 1), ("ms", 1e-3)) if seconds >= s), ("µs", 1e-6))
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


FORMATS = {"terms": "{:.1f}".format, "over-fitted": "{:.1%}".format, "seconds": duration}


def show(figure: str, value: float) -> str:
    return FORMATS.get(figure, "{:.3f}".format)(value)


def same_rows(scores: pd.DataFrame, method: str) -> pd.DataFrame:
    """The scores of `method`, and of the methods that ran on every row, on the rows it finished."""
    rows = scores.loc[scores.method == method, [*CASE, "row"]]
    return scores[scores.method.isin(["greedy", "beam", "surrogate", method])].merge(rows)


def case_means(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.groupby([*CASE, "method"], sort=False)[FIGURES].mean().reset_index()


def models(facts: list[dict]) -> list[dict]:
    return [
        {name: case[name] for name in (*CASE, "trees")}
        | {name: show(name, case[name]) for name in ("accuracy", "kappa")}
        | {"fit": f"{duration(case['greedy fit'])} / {duration(case['beam fit'])}"}
        | {p: " / ".join(str(case[p][s]) for s in ("done", "time-out", "error")) for p in PEERS}
        for case in facts
    ]


def summary(scores: pd.DataFrame) -> list[dict]:
    """Means of the cases' means: on all rows, then on those that each slow method finished."""
    lines = []
    for algorithm, every in scores.groupby("algorithm"):
        for limit in ("greedy", "reference", *PEERS):
            part = same_rows(every, limit)
            whose = "all" if limit == "greedy" else f"{limit} ran"
            rows = f"{whose}: {(part.method == limit).sum():,} in {part.data.nunique()} cases"
            means = case_means(part).groupby("method", sort=False)[FIGURES].mean()
            if limit != "greedy":
                means = means.drop("surrogate", errors="ignore")
            for i, (method, mean) in enumerate(means.iterrows()):
                head = {"algorithm": algorithm, "rows": rows}
                head = dict.fromkeys(head, "") if i else head
                lines.append(head | {"method": method} | {f: show(f, mean[f]) for f in FIGURES})
    return lines


def ratios(scores: pd.DataFrame) -> list[dict]:
    """Beam's mean over the cases against each other method's, on that method's rows."""
    lines = []
    for (algorithm, every), other in product(scores.groupby("algorithm"), ("greedy", *PEERS)):
        means = case_means(same_rows(every, other)).set_index(["method", "data"])[FIGURES]
        if means.empty:
            continue
        beam, rival = means.loc["beam"], means.loc[other]
        ratio, gain = beam.mean() / rival.mean(), beam - rival
        lines.append(
            {
                "algorithm": algorithm,
                "beam against": other,
                "coverage": f"{ratio.coverage:.2f}x",
                "precision": f"{gain.precision.mean():+.3f}",
                "cases less precise": f"{(gain.precision < 0).sum()} of {len(gain)}",
                "stability": f"{gain.stability.mean():+.3f}",
                "time": f"{ratio.seconds:.1f}x"
                if ratio.seconds > 0.1
                else f"1 / {float(f'{1 / ratio.seconds:.2g}'):,.0f}",
            }
        )
    return lines


def ranges(scores: pd.DataFrame) -> list[dict]:
    """The lowest and highest mean of a case, which is how the paper sums its results up."""
    means = case_means(scores[scores.method != "reference"])
    return [
        {"method": method}
        | {
            f: f"{show(f, part[f].min())} to {show(f, part[f].max())}"
            for f in ("coverage", "precision", "over-fitted", "seconds")
        }
        for method, part in means.groupby("method", sort=False)
    ]


def side_by_side(scores: pd.DataFrame, methods: list[str]) -> list[dict]:
    """A line a case, on the rows of the last of `methods`; each cell lists them in order."""
    lines = []
    for case, part in same_rows(scores, methods[-1]).groupby(CASE):
        means = case_means(part).set_index("method").loc[methods]
        lines.append(
            dict(zip(CASE, case, strict=True), rows=part.row.nunique())
            | {f: " / ".join(show(f, value) for value in means[f]) for f in FIGURES}
        )
    return lines


def paired(scores: pd.DataFrame, measure: str, methods: list[str]) -> pd.DataFrame:
    """A column per method, for the rows that all of them finished."""
    wide = scores.pivot(index=[*CASE, "row"], columns="method", values=measure)
    return wide.reindex(columns=methods).dropna()


def wilcoxon_tests(scores: pd.DataFrame) -> pd.DataFrame:
    """One test for each case, pair of methods and measure."""
    pairs = [("beam", "greedy"), *product(("beam", "greedy"), ("surrogate", *PEERS))]
    tests = []
    for (case, part), measure, (a, b) in product(scores.groupby(CASE), MEASURES, pairs):
        both = paired(part, measure, [a, b])
        if len(both):
            tests.append((*case, f"{a} v. {b}", measure, len(both), *wilcoxon(both[a], both[b])))
    return pd.DataFrame(tests, columns=[*CASE, "pair", "measure", "rows", "lead", "p"])


def wilcoxon_tally(tests: pd.DataFrame) -> list[dict]:
    """Cases won / undecided / lost."""
    tests = tests.assign(verdict=tests.lead * (tests.p < ALPHA))
    return [
        {"pair": pair}
        | {
            measure: " / ".join(str((verdicts == v).sum()) for v in (1, 0, -1))
            for measure, verdicts in part.groupby("measure").verdict
        }
        for pair, part in tests.groupby("pair")
    ]


def friedman_tests(scores: pd.DataFrame) -> list[dict]:
    """Friedman's test on the rows that every method finished, then the top two, as in the paper."""
    lines = []
    for (algorithm, part), measure in product(scores.groupby("algorithm"), MEASURES):
        wide = paired(part, measure, [m for m in part.method.unique() if m != "reference"])
        if len(wide) < 2:
            continue
        ranks = mean_ranks(wide).sort_values(kind="stable")
        (F, p), (z, top_p) = friedman(wide), post_hoc(wide, *ranks.index[:2])
        lines.append(
            {
                "algorithm": algorithm,
                "measure": measure,
                "rows": len(wide),
                "mean ranks": ", ".join(f"{method} {rank:.2f}" for method, rank in ranks.items()),
                "F (p)": f"{F:.1f} ({p:.2g})",
                "top two: z (p)": f"{z:.2f} ({top_p:.2g})",
            }
        )
    return lines


def markdown(lines: list[dict]) -> str:
    if not lines:
        return "No rows were run."
    head = [{"seconds": "time a row"}.get(name, name).capitalize() for name in lines[0]]
    head = [name.upper() if name.upper() in PEERS else name for name in head]
    rows = [head, ["---"] * len(head), *(line.values() for line in lines)]
    cells = ([str(cell).replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def build(facts: list[dict], scores: pd.DataFrame, tests: pd.DataFrame) -> dict[str, str]:
    sections = {
        "models": models(facts),
        "summary": summary(scores),
        "ratios": ratios(scores),
        "ranges": ranges(scores),
        "greedy-beam": side_by_side(scores, ["greedy", "beam"]),
        **{f"beam-{peer}": side_by_side(scores, ["beam", peer]) for peer in PEERS},
        "wilcoxon": wilcoxon_tally(tests),
        "friedman": friedman_tests(scores),
    }
    return {name: markdown(lines) for name, lines in sections.items()}


def fill(page: str, run: str, tables: dict[str, str]) -> str:
    """`page` with each block from `<!-- RUN/TABLE -->` to `<!-- end -->` brought up to date."""
    block = rf"(<!-- {re.escape(run)}/(\S+) -->\n).*?(<!-- end -->)"
    return re.sub(block, lambda m: f"{m[1]}\n{tables[m[2]]}\n\n{m[3]}", page, flags=re.DOTALL)

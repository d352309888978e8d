"""The study's results as Markdown, from the scores of single rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from .significance import friedman, mean_ranks, post_hoc, wilcoxon

TESTED = ["precision", "recall", "stability"]
FIGURES = ["precision", "recall", "coverage", "stability", "terms", "over-fitted", "seconds"]
ALPHA = 0.05


def duration(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("s", 1), ("ms", 1e-3)) if seconds >= s), ("µs", 1e-6))
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


FORMATS = {"terms": "{:.1f}".format, "over-fitted": "{:.1%}".format, "seconds": duration}


def show(figure: str, value: float) -> str:
    return FORMATS.get(figure, "{:.3f}".format)(value)


def same_rows(scores: pd.DataFrame, method: str) -> pd.DataFrame:
    """Every method's scores on the rows that `method` finished."""
    return scores.merge(scores.loc[scores.method == method, ["data", "row"]])


def paired(scores: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A column for each method, on the rows that all of them finished."""
    return scores.pivot(index=["data", "row"], columns="method", values=measure).dropna()


def means(scores: pd.DataFrame) -> list[dict]:
    """A line for each kind of row and method. Each data set counts equally."""
    lines = []
    for kind, of_kind in scores.groupby("kind"):
        for method, part in of_kind.groupby("method", sort=False):
            mean = part.groupby("data")[FIGURES].mean().mean()
            head = {"rows": f"{len(part):,} {kind}", "method": method}
            lines.append(head | {figure: show(figure, mean[figure]) for figure in FIGURES})
    return lines


def data_sets(facts: Sequence[dict], scores: pd.DataFrame) -> list[dict]:
    """A line for each data set: its model, and the two searches on its flagged rows."""
    flagged = scores[scores.kind == "flagged"]
    lines = []
    for case in facts:
        part = flagged[flagged.data == case["data"]]
        mean = part.groupby("method")[FIGURES].mean().reindex(["default", "greedy"])
        lines.append(
            {
                "data": case["data"],
                "trees": case["trees"],
                "accuracy": show("accuracy", case["accuracy"]),
                "default's `fit`": duration(case["fit"]),
                "flagged rows": part.row.nunique(),
            }
            | {
                figure: " / ".join(show(figure, value) for value in mean[figure])
                for figure in ("precision", "recall", "terms")
            }
        )
    return lines


def verdict(gains: pd.Series) -> str:
    """The mean gain with its p over the data sets, then the verdicts of each one's rows."""
    by_data = gains.groupby("data")
    tests = [wilcoxon(of_data) for _, of_data in by_data]
    count = Counter(lead if p < ALPHA else 0 for lead, p in tests)
    _, p = wilcoxon(by_data.mean())
    return f"{by_data.mean().mean():+.3f} (p = {p:.2g}); {count[1]} / {count[0]} / {count[-1]}"


def wilcoxon_tests(scores: pd.DataFrame) -> list[dict]:
    """The default against each other method, on that method's rows."""
    lines = []
    for kind, part in scores.groupby("kind"):
        for rival in part.method[part.method != "default"].unique():
            line = {"rows": kind, "default against": rival}
            for measure in TESTED:
                both = paired(part[part.method.isin(["default", rival])], measure)
                line[measure] = verdict(both["default"] - both[rival])
            lines.append(line)
    return lines


def friedman_tests(scores: pd.DataFrame) -> list[dict]:
    """Friedman's test on the rows that every method finished, then the top two, as in the paper."""
    lines = []
    for kind, part in scores.groupby("kind"):
        for measure in TESTED:
            wide = paired(part, measure)
            if len(wide) < 2:
                continue
            ranks = mean_ranks(wide).sort_values(kind="stable")
            (F, p), (z, top_p) = friedman(wide), post_hoc(wide, *ranks.index[:2])
            lines.append(
                {
                    "rows": f"{len(wide):,} {kind}",
                    "measure": measure,
                    "mean ranks": ", ".join(f"{name} {rank:.2f}" for name, rank in ranks.items()),
                    "F (p)": f"{F:.1f} ({p:.2g})",
                    "top two: z (p)": f"{z:.2f} ({top_p:.2g})",
                }
            )
    return lines


def markdown(lines: list[dict]) -> str:
    if not lines:
        return "No rows were run."
    head = [{"seconds": "time a row"}.get(name, name).capitalize() for name in lines[0]]
    rows = [head, ["---"] * len(head), *(line.values() for line in lines)]
    cells = ([str(cell).replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def report(facts: Sequence[dict], scores: pd.DataFrame) -> str:
    status = Counter(status for case in facts for status in case["statuses"])
    parts = [
        "### All explained rows",
        "Each figure is the mean of the data sets' means.",
        markdown(means(scores[scores.method != "Anchors"])),
        "### The rows that Anchors explained",
        f"Anchors finished {status['done']} rows, ran out of time on {status['time-out']} "
        f"and failed on {status['error']}.",
        markdown(means(same_rows(scores[scores.method != "surrogate"], "Anchors"))),
        "### Flagged rows in each data set",
        "A pair of figures is default / greedy.",
        markdown(data_sets(facts, scores)),
        "### Are the differences more than chance?",
        "Each cell gives the default's mean gain, with the p of Wilcoxon's test over the data "
        "sets.\nIt then counts the data sets that the default won / left undecided / lost, "
        "by the same test over their rows.",
        markdown(wilcoxon_tests(scores)),
        "Friedman's test ranks the methods on each row that all of them explained. Rank 1 is best.",
        markdown(friedman_tests(scores)),
    ]
    return "\n\n".join(parts)

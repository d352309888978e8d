"""One chart a run: each method's mean on each case."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from .tables import case_means

# Okabe and Ito's colours, and a shape each, so that colour is never the only cue.
STYLES = {
    "beam": ("#0072B2", "o"),
    "greedy": ("#56B4E9", "s"),
    "surrogate": ("#888888", "x"),
    "Anchors": ("#D55E00", "^"),
    "LORE": ("#009E73", "D"),
    "reference": ("#CC79A7", "+"),
}
PANELS = {
    "coverage": "Coverage",
    "precision": "Precision",
    "stability": "Stability",
    "terms": "Terms",
    "seconds": "CPU seconds a row",
}
PAPER = {"coverage": (0.15, 0.68), "precision": (0.80, 0.99)}  # the range of its means


def draw(scores: pd.DataFrame, title: str, path: Path) -> None:
    means = case_means(scores)
    algorithms, names = means.algorithm.unique(), list(means.data.unique())
    height = 1 + len(algorithms) * (0.5 + 0.36 * len(names))
    figure = Figure(figsize=(11, height), layout="constrained")
    grid = figure.subplots(len(algorithms), len(PANELS), sharex="col", sharey=True, squeeze=False)
    legend = {}
    for axes, algorithm in zip(grid, algorithms, strict=True):
        axes[0].set_ylabel(algorithm)
        for ax, (panel, label) in zip(axes, PANELS.items(), strict=True):
            for i, (method, (colour, marker)) in enumerate(STYLES.items()):
                part = means[(means.algorithm == algorithm) & (means.method == method)]
                # The reference's rules are greedy's; only its time is its own.
                if len(part) and (method != "reference" or panel == "seconds"):
                    y = part.data.map(names.index) + (i - 2.5) * 0.11
                    legend[method] = ax.scatter(part[panel], y, 20, colour, marker=marker, zorder=3)
            if panel in PAPER:
                legend["the paper's range"] = ax.axvspan(*PAPER[panel], color="#FBF0D0", zorder=0)
            ax.set(title=label, ylim=(len(names) - 0.5, -0.5))
            ax.set_xscale("log" if panel == "seconds" else "linear")
            ax.set_yticks(range(len(names)), names)
            ax.set_yticks([i + 0.5 for i in range(len(names))], minor=True)
            ax.grid(axis="y", which="minor", color="#DDDDDD")
            ax.tick_params(axis="y", which="both", length=0)
    figure.suptitle(title)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=7, frameon=False)
    figure.savefig(path, dpi=90)

"""Plots of explanations. Each draws on the Axes that it is given, or a new one, and returns it."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from itertools import compress, cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.levels import plain
from .._data.source import Source
from .._results import reason
from .._results.batch_data import BatchData
from .._results.explanation_data import ExplanationData
from .._results.leading import Basis, Leading
from .._results.wording import Wording, agreeing_text, cases, leading_text, percent, points
from .._runtime.extras import require
from ..summary import distinct_rules
from ._axis import FeatureAxis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 5000
# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
SOUND, OTHER, WEAK, GREY = COLOURS[0], COLOURS[1], "#b06a00", "#8a929c"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # "$" in a name is no formula


def plot_contrasts(
    explanation: ExplanationData,
    ax: Axes | None = None,
    *,
    display_names: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> Axes:
    """A bar for each term: how precision changes when that term alone is reversed (Eq. 9)."""
    terms, contrasts = explanation.rule.terms, _contrasts(explanation)
    wording = Wording(display_names, units)
    labels = [_wrap(wording.condition(term), 34) for term in terms]
    lines = max((label.count("\n") for label in labels), default=0)
    ax = _axes(ax, 8, 1.9 + (0.42 + 0.12 * lines) * max(len(terms), 1))
    sizes = [100 * (contrast or 0) for contrast in contrasts]
    weak = {"facecolor": "none", "edgecolor": WEAK, "hatch": "////"}
    style: dict[str, Any] = {"color": SOUND} if explanation.status == "reached" else weak
    ax.barh(range(len(terms)), sizes, height=0.6, **style)
    ax.axvline(0, color=GREY, linewidth=1, clip_on=False)
    ax.grid(axis="x", alpha=0.25)
    ax.set_axisbelow(True)
    for y, (contrast, space) in enumerate(zip(contrasts, explanation.counterfactuals, strict=True)):
        note = "unknown"
        if contrast is not None:
            note = f"{points(contrast)}\n{agreeing_text(space)} agree"
        ax.annotate(
            note, (1, y), (6, 0), ax.get_yaxis_transform(), "offset points", va="center", size=9
        )
    if not terms:
        ax.text(0.5, 0.5, "The rule has no conditions", ha="center", transform=ax.transAxes)
    ax.set_yticks(range(len(terms)), labels, **LITERAL)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlim=(-100, 1.1 * max([0, *sizes])), ylim=(max(len(terms), 1) - 0.5, -0.5))
    ax.set_xlabel("Change in precision among other cases\nthat fail only this condition (points)")
    _title(ax, explanation, wording)
    return ax


def plot_rule(
    explanation: ExplanationData,
    X: Any,
    predictions: Any = None,
    features: Sequence[str | int] | None = None,
    ax: Axes | None = None,
    *,
    display_names: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> Axes:
    """The rule's box and its counterfactual spaces, over the rows of `X` (the paper's Fig. 3).

    `predictions` are the model's labels for `X`. `features` names one or two columns, or gives
    their positions; by default they are the two whose terms have the largest contrasts.
    """
    source, terms, contrasts = Source(X), explanation.rule.terms, explanation.contrasts
    wording = Wording(display_names, units)
    if features is None:
        ranked = sorted(range(len(terms)), key=lambda i: contrasts[i] or 0)
        features = list(dict.fromkeys(terms[i].feature for i in ranked))[:2]
    features = [features] if isinstance(features, str | int) else list(features)
    agrees = _agreement(explanation, predictions, source.n_rows)
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(source.n_rows)[:MAX_POINTS])
    sample = source.take(rows)
    passes = np.ones((len(terms), len(rows)), dtype=bool)
    for i, term in enumerate(terms):
        passes[i] = term.covers(sample.native)
    x, y = (
        FeatureAxis(feature, explanation, sample, passes, rng)
        for feature in [*features, None, None][:2]
    )
    if len(features) not in (1, 2) or (len(features) == 2 and x.name == y.name):
        raise ValueError(
            f"The features to plot are {features}; expected one or two different columns. "
            "Name them with features=[...]."
        )
    ax = _axes(ax, 8, 7 if y.name else 4.6)
    key = _draw_spaces(ax, explanation, wording, x, y)

    # A row inside the box may still fail a term on some third feature.
    in_plane = np.delete(passes, x.terms + y.terms, axis=0).all(axis=0)
    layers = [(~in_plane, "Fails a condition on another feature", GREY, ".", 0.4)]
    if agrees is None:
        layers.append((in_plane, "Case", SOUND, "o", 0.6))
    else:
        same = _wrap(f"Model decides {explanation.class_name}", 40)
        layers.append((in_plane & agrees[rows], same, SOUND, "o", 0.6))
        layers.append((in_plane & ~agrees[rows], "Model decides otherwise", OTHER, "^", 0.8))
    for shown, label, colour, marker, alpha in layers:
        if shown.any():
            look: dict[str, Any] = {"color": colour, "marker": marker, "alpha": alpha, "lw": 0}
            key.append(ax.scatter(x.places[shown], y.places[shown], 20, label=label, **look))
    if x.own is not None and y.own is not None:
        star: dict[str, Any] = {"marker": "*", "color": "gold", "edgecolor": "black", "zorder": 5}
        key.append(ax.scatter(x.own, y.own, 240, label="This case", **star))
    elif x.own is not None or (y.name and y.own is not None):  # the rule knows only one of them
        line, place = (ax.axhline, y.own) if x.own is None else (ax.axvline, x.own)
        key.append(line(place or 0, color="goldenrod", linewidth=2, label="This case"))

    ax.set(xlim=x.limits, ylim=y.limits)
    for axis, shown_on in ((x, ax.xaxis), (y, ax.yaxis)):
        shown_on.set_label_text(_wrap(wording.heading(axis.name), 60), **LITERAL)
        if axis.ticks is not None:
            labels = [_wrap(label, 16) for label in axis.ticks.values()]
            shown_on.set_ticks(list(axis.ticks), labels, **LITERAL)
    if x.ticks and sum(map(len, x.ticks.values())) > 60:
        ax.tick_params(axis="x", labelrotation=90)
    sampled = f"{len(rows):,} of {source.n_rows:,} cases drawn" if source.n_rows > len(rows) else ""
    _legend(ax, key, title=sampled)
    _title(ax, explanation, wording)
    return ax


def plot_batch(batch: BatchData[Any], ax: Axes | None = None) -> Axes:
    """Each rule's coverage against its leading precision. A larger mark stands for more rows."""
    ax = _axes(ax, 8, 5.6)
    first, of_row = distinct_rules(batch)
    examples = list(batch[first])
    drawn = np.array([reason.has_evidence(one) for one in examples], dtype=bool)
    leads = [Leading.of(one) for one in compress(examples, drawn)]
    marks = np.column_stack(
        [
            batch.class_index[first][drawn],
            batch.status[first][drawn] != "reached",
            np.array([leading.counts.coverage for leading in leads]),
            np.array([leading.precision for leading in leads]),
        ]
    )
    counts = np.bincount(of_row, minlength=len(first))[drawn]
    areas = 14 + 260 * counts / counts.max(initial=10)
    key = []
    for label, colour, marker in zip(np.unique(batch.class_index), cycle(COLOURS), cycle("o^sDv")):
        for is_weak in (False, True):
            shown = (marks[:, 0] == label) & (marks[:, 1] == is_weak)
            if shown.any():
                name = f"{batch.class_names[label]}{', weak rule' * is_weak}"
                look: dict[str, Any] = {"marker": marker, "edgecolor": colour, "clip_on": False}
                look |= {"facecolor": "none"} if is_weak else {"facecolor": colour, "alpha": 0.6}
                look["label"] = _wrap(f"{cases(int(counts[shown].sum()))}: {name}", 40)
                key.append(ax.scatter(marks[shown, 2], marks[shown, 3], areas[shown], **look))
    ax.set_xlim(left=0)
    ax.set_ylim(min(ax.get_ylim()[0], 0.9) if key else 0, max(ax.get_ylim()[1], 1.005))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%" * bool(share < 1.0001))
    ax.set_xlabel("Coverage: cases that meet the rule")
    bases = " or ".join(basis for basis in Basis if any(one.basis is basis for one in leads))
    ax.set_ylabel(f"Precision: of those, the model decides the same\n({bases or 'no figures'})")
    lines = [f"The rules of {cases(len(batch))}"]
    if n_left := len(batch) - counts.sum():
        lines[0] += f" ({n_left:,} with no rule or no figures are not drawn)"
    lines += [_wrap(note, 80) for note in reason.disclosures(batch.provenance)]
    ax.set_title("\n".join(lines), loc="left", pad=12, size=11, **LITERAL)
    ax.grid(alpha=0.25)
    if key:
        for handle in _legend(ax, key).legend_handles:
            handle.set_sizes([45])
    return ax


def _agreement(explanation: ExplanationData, predictions: Any, n_rows: int) -> Any:
    if predictions is None:
        return None
    labels = np.asarray(predictions)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"predictions has shape {labels.shape}; expected one label for each of the {n_rows} "
            "rows of X. Pass model.predict(X)."
        )
    return labels.astype(object) == plain(explanation.prediction)


def _draw_spaces(
    ax: Axes, explanation: ExplanationData, wording: Wording, x: FeatureAxis, y: FeatureAxis
) -> list[Any]:
    """Shade where no term fails (the rule) and where just one does. Returns the legend's keys."""
    rectangle = require("matplotlib.patches", "plot").Rectangle
    spaces: dict[tuple[int, ...], list[Any]] = {}
    for across, up in product(x.bands, y.bands):
        if len(fails := across.fails + up.fails) > 1:
            continue
        look: dict[str, Any] = {"facecolor": (GREY, 0.16), "edgecolor": GREY, "linestyle": ":"}
        if not fails:
            look = {"facecolor": (SOUND, 0.1), "edgecolor": SOUND, "linewidth": 2, "zorder": 0.9}
            if explanation.status != "reached":
                look |= {"facecolor": (WEAK, 0.1), "edgecolor": WEAK, "linestyle": "--"}
        size = across.end - across.start, up.end - up.start
        box = ax.add_patch(rectangle((across.start, up.start), *size, **{"zorder": 0.8} | look))
        spaces.setdefault(fails, []).append(box)
    key = []
    for fails, boxes in sorted(spaces.items()):
        box = max(boxes, key=lambda box: box.get_width() * box.get_height())
        key.append(box)
        box.set_label("The rule")
        for i in fails:
            contrast, term = _contrasts(explanation)[i], explanation.rule.terms[i]
            change = "unknown" if contrast is None else points(contrast)
            box.set_label(
                _wrap(f"{i + 1}: fails only {wording.condition(term)}", 48) + f"\n({change})"
            )
            disc = {"boxstyle": "circle", "facecolor": "white", "edgecolor": GREY}
            mid_x, mid_y = box.get_center()
            ax.text(mid_x, mid_y, str(i + 1), ha="center", va="center", c="k", bbox=disc)
    return key


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        figure = pyplot.figure(figsize=(width, height), layout="constrained")
        figure.get_layout_engine().set(w_pad=0.12, h_pad=0.12)
        ax = figure.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _contrasts(explanation: ExplanationData) -> Sequence[float | None]:
    known = reason.has_evidence(explanation)
    return explanation.contrasts if known else [None] * len(explanation.rule.terms)


def _title(ax: Axes, explanation: ExplanationData, wording: Wording) -> None:
    """The leading figure, and then the reference figure, from which the contrasts start."""
    status = f" ({reason.status_text(explanation).lower()})" * (explanation.status != "reached")
    lines = [_wrap(f"Model decision: {explanation.class_name}", 55) + status]
    leading, reference = Leading.of(explanation), explanation.reference
    if not reason.has_evidence(explanation):
        lines.append(_wrap(reason.why_text(explanation, wording), 60))
    else:
        lines.append(f"Precision {leading_text(leading)}")
        if leading.basis is not Basis.REFERENCE and reference.n_covered:
            counts = agreeing_text(reference)
            lines.append(f"On reference cases {percent(reference.precision)} ({counts})")
    lines += [_wrap(note, 60) for note in reason.disclosures(explanation.provenance, wording)]
    ax.set_title("\n".join(lines), loc="left", size=11, **LITERAL)


def _legend(ax: Axes, key: list[Any], **options: Any) -> Any:
    """Below the axis label, where it hides no data."""
    transforms = require("matplotlib.transforms", "plot")
    drop = (ax.xaxis.get_tightbbox().height + 6) / ax.figure.dpi  # type: ignore[union-attr]
    below = ax.transAxes + transforms.ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    legend = ax.legend(handles=key, ncols=2, frameon=False, fontsize=9, **place | options)
    for text in legend.get_texts():
        text.set(**LITERAL)
    return legend


def _wrap(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=4, placeholder=" …")

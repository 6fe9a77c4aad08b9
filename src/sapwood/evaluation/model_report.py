"""A saved model or predictor as one HTML page."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sapwood.evaluation.pages import COLOURS, embedded, fill, picture, styled

_MOST_COLUMNS = 15
# Each score's title and format, and whether more is better.
_SCORES = {
    "roc_auc": ("AUC", ".3f", True),
    "average_precision": ("average precision", ".3f", True),
    "log_loss": ("log loss", ".3f", False),
    "accuracy": ("accuracy", ".1%", True),
    "balanced_accuracy": ("balanced accuracy", ".1%", True),
    "rmse": ("RMSE", ".4g", False),
    "mae": ("MAE", ".4g", False),
    "r2": ("R²", "z.3f", True),
}
_CONSTANT: dict[str, Any] = {"color": "#666666", "linestyle": "--", "linewidth": 1.2}

Figures = dict[str, Any]


@dataclass(frozen=True)
class Findings:
    facts: dict[str, str]
    classes: list[Any] | None
    importances: list[tuple[str, float]]  # the largest first
    plan: list[dict[str, str]]
    live: Figures | None
    held_out: Figures | None  # in the same shape
    calibration: list[Figures]


def render(name: str, found: Findings) -> str:
    live, classes, bins = found.live, found.classes, found.calibration
    held_out = found.held_out
    style = ",.5g" if classes is None else ".1%"
    if classes is None:
        meaning = "their predicted value"
    elif len(classes) == 2:
        meaning = f"their probability of {classes[1]!r}"
    else:
        meaning = "the probability of their likeliest class"
    with styled():
        return fill(
            "model_report.html",
            name=name,
            facts=found.facts,
            classifies=classes is not None,
            live=live,
            live_scores=live and _scores(live),
            over_time=live and _over_time(live["history"], classes),
            held_out=held_out,
            held_out_scores=held_out and _scores(held_out),
            meaning=meaning,
            calibration=[
                (f"{each['rows']:,}", f"{each['predicted']:{style}}", f"{each['actual']:{style}}")
                for each in bins
            ],
            calibration_chart=bins and _calibration(bins, classes is not None),
            importances=found.importances[:_MOST_COLUMNS],
            more_columns=len(found.importances[_MOST_COLUMNS:]),
            plan=found.plan,
        )


def _scores(figures: Figures) -> list[dict[str, Any]]:
    shown = []
    for name, (title, style, more_is_better) in _SCORES.items():
        value, constant = figures.get(name), figures["baseline"].get(name)
        if value is not None and constant is not None:  # alone, a score can flatter
            is_worse = value <= constant if more_is_better else value >= constant
            texts = {"value": format(value, style), "constant": format(constant, style)}
            shown.append({"title": title, "is_worse": is_worse, **texts})
    return shown


def _axes(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5, height), layout="constrained")
    return figure, figure.add_subplot()


def _over_time(history: list[Figures], classes: list[Any] | None) -> dict[str, str]:
    if not history:
        return {}
    names = ["rmse", "mae"] if classes is None else ["roc_auc", "accuracy", "log_loss"]
    names = [name for name in names if any(point.get(name) is not None for point in history)]
    if "roc_auc" in names:  # with two classes, accuracy says little
        names = [name for name in names if name != "accuracy"]
    times = np.array([point["time"] for point in history], "datetime64[s]")
    baselines = [point["baseline"] for point in history]
    charts = {}
    for name in names:
        figure, axes = _axes(3)
        own, constant = (np.array([p.get(name) for p in ps], float) for ps in (history, baselines))
        marker = "." if len(history) < 20 else None
        axes.plot(times, own, label="model", color=COLOURS[0], marker=marker)
        axes.plot(times, constant, label="constant", marker=marker, **_CONSTANT)
        if len(times) == 1:  # or the axis would span four years
            axes.set_xlim(times[0] - 60, times[0] + 60)
        axes.set_ylabel(title := _SCORES[name][0])
        figure.legend(loc="outside upper left", ncols=2, frameon=False)
        charts[title] = embedded(picture(figure))
    return charts


def _calibration(bins: list[Figures], in_percent: bool) -> str:
    figure, axes = _axes(3.9)
    predicted, actual = ([each[name] for each in bins] for name in ("predicted", "actual"))
    span = [min(predicted + actual), max(predicted + actual)]
    axes.plot(span, span, **_CONSTANT)
    axes.plot(predicted, actual, color=COLOURS[0], marker="o", markersize=4)
    axes.set(xlabel="predicted", ylabel="actual")
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    for axis in [axes.xaxis, axes.yaxis] if in_percent else []:
        axis.set_major_formatter(PercentFormatter(1))
    return embedded(picture(figure))

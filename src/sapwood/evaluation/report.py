"""An evaluation as one HTML page."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from sapwood.evaluation.pages import COLOURS, embedded, fill, picture, styled
from sapwood.evaluation.prequential import Evaluation
from sapwood.evaluation.rules import Baseline
from sapwood.evaluation.summary import summary
from sapwood.model.base import Model
from sapwood.model.interface import Handle
from sapwood.table.batch import Floats

_RULE_LINES = 500

Models = Mapping[str, Model[Any]]
Results = Mapping[str, Evaluation]


def tree_picture(model: Model[Any], format: str = "svg") -> bytes:
    """The contents of a picture file. For commands only: it takes pyplot off the screen."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    with styled(format):
        figure = model.plot().figure
        assert isinstance(figure, Figure)
        try:
            return picture(figure, format)
        finally:
            plt.close(figure)


def _chart(
    results: Results,
    colours: Mapping[str, str],
    curve: Callable[[pa.Table], Floats],
    label: str,
    style: str,
    width: float = 10,
    scale: str = "linear",
) -> str:
    with styled(), np.errstate(all="ignore"):
        figure = Figure(figsize=(width, 3.6), layout="constrained")
        axes = figure.add_subplot()
        for name, result in results.items():
            axes.plot(
                result.history["rows"].to_numpy(),
                curve(result.history),
                label=name,
                color=colours[name],
                linestyle="--" if name == "no-change" else "-",
                linewidth=1.4,
                marker="." if len(result.history) < 20 else None,
            )
        axes.set(xlabel="rows", ylabel=label, yscale=scale, xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(int(width), integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: style.format(value)))
        if scale == "log":
            low, high = np.log10(axes.get_ylim())
            axes.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
            axes.yaxis.set_minor_formatter(NullFormatter())
        figure.legend(
            loc="outside upper left",
            ncols=int(width * 0.8),
            frameon=False,
            columnspacing=1,
            handlelength=1.5,
        )
        return embedded(picture(figure))


def _column(name: str, factor: float = 1) -> Callable[[pa.Table], Floats]:
    return lambda history: np.asarray(history[name].to_numpy() * factor, dtype=np.float64)


def _mean_latency(history: pa.Table) -> Floats:
    seconds, rows = (np.diff(_column(name)(history), prepend=0) for name in ("seconds", "rows"))
    return 1e6 * seconds / rows


def _final_tree(name: str, model: Model[Any], nodes: int) -> dict[str, Any]:
    rules = model.export_text().split("\n")[:-1]
    return {
        "name": name,
        "model": " ".join(repr(model).split()),
        "nodes": nodes,
        "forest": Handle(model).is_ensemble,
        "picture": embedded(tree_picture(model)),
        "rules": "\n".join(rules[:_RULE_LINES]),
        "more_rules": max(len(rules) - _RULE_LINES, 0),
    }


def render(
    data: str, target: str, models: Models, results: Results, window: int, delay: int | str
) -> str:
    first = next(iter(results.values()))
    classifies = "accuracy" in first.scores
    colours = {name: COLOURS[i % len(COLOURS)] for i, name in enumerate(results)}
    colours["no-change"] = "#666666"
    trees = {name: result for name, result in results.items() if result.nodes}
    score, factor, label, style = (
        ("window_accuracy", 100, "accuracy", "{:g}%")
        if classifies
        else ("window_mae", 1, "mean absolute error", "{:,.6g}")
    )
    charts = {"score": _chart(results, colours, _column(score, factor), label, style)}
    if trees:
        slowest, number = _column("slowest", 1e6), "{:,.8g}"
        charts["mean"] = _chart(trees, colours, _mean_latency, "mean, µs", number, 5, "log")
        charts["slowest"] = _chart(trees, colours, slowest, "slowest row, µs", number, 5, "log")
        charts["size"] = _chart(trees, colours, _column("nodes"), "nodes", number)

    return fill(
        "report.html",
        data=data,
        target=target,
        rows=first.rows,
        classifies=classifies,
        window=window,
        delay=delay,
        table=summary(results),
        charts=charts,
        trees=[
            _final_tree(name, models[name], result.nodes)
            for name, result in trees.items()
            if not isinstance(models[name], Baseline)
        ],
    )

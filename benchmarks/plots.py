"""The plots of what `guarantees.py` and `tuning.py` measure."""

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from benchmarks.page import duration, show

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#666666"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sapwood",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "lines.markersize": 4,
}


def frame(ax, ticks, xlabel, ylabel):
    ax.set(xscale="log", yscale="log", xlabel=xlabel, ylabel=ylabel)
    ax.set_xticks(ticks)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_locator(NullLocator())


def latency(found):
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    ax = figure.subplots()
    for schedule, colour in (("amortized", ORANGE), ("worst-case", BLUE)):
        for measure, line in (("slowest", "o-"), ("mean", "o--")):
            times = [one[measure] * 1e3 for one in found[schedule]]
            ax.plot(found["sizes"], times, line, color=colour, label=f"{schedule}, {measure}")
    frame(ax, found["sizes"], "rows held", "one update (ms)")
    figure.legend(loc="outside right center")
    return figure


def price(found):
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    cost, regret = figure.subplots(1, 2)
    epsilons = found["epsilons"]
    regret.plot(epsilons, found["bounds"], color=GREY, label="the bound, 2ε/(1 − ε)")
    for name, colour in (("flipping", ORANGE), ("sliding", BLUE)):
        cost.plot(epsilons, [one["mean"] * 1e6 for one in found[name]], "o-", color=colour)
        for measure, line, nodes in (
            ("regret", "o-", "any node"),
            ("regret of large nodes", "o--", "large nodes"),
        ):
            values = [one[measure] or float("nan") for one in found[name]]
            regret.plot(epsilons, values, line, color=colour, label=f"{name}, {nodes}")
    frame(cost, epsilons, "epsilon", "mean update (µs)")
    cost.yaxis.set_major_locator(mpl.ticker.LogLocator(subs=(1, 2, 5)))
    frame(regret, epsilons, "epsilon", "largest regret seen (Gini)")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def draw(found, folder):
    with mpl.rc_context(STYLE):
        for part, plot, name in (("scaling", latency, "latency"), ("price", price, "epsilon")):
            if part in found:
                plot(found[part]).savefig(
                    folder / f"guarantees-{name}.svg", metadata={"Date": None}
                )


# Each method's label, and the side of its point on which that stands.
LABELS = {
    "normal": ("sapwood", (-1, -1)),
    "high": ('sapwood, effort="high"', (0, -1)),
    "plain": ("sapwood, plain", (0, 1)),
    "CatBoost": ("CatBoost", (0, 1)),
    "LightGBM": ("LightGBM", (1, 0)),
    "Optuna": ("LightGBM\nafter Optuna", (0, -1)),
    "Perpetual": ("Perpetual", (1, 0)),
}


@mpl.rc_context(STYLE | {"font.size": 11})
def loss_against_time(points, tables):
    """`points` has each method's seconds, and its loss over CatBoost's."""
    drawing = Figure(figsize=(7.8, 4.5), layout="constrained")
    drawing.get_layout_engine().set(w_pad=0.15, h_pad=0.15)
    ax = drawing.subplots()
    ours = [method for method in ("plain", "normal", "high") if method in points]
    ax.axhline(1, color=GREY, linewidth=0.8, linestyle=(0, (4, 4)))
    ax.plot(*zip(*map(points.get, ours), strict=True), color=BLUE, linewidth=1.5, alpha=0.3)
    for method, point in points.items():
        (label, (across, up)), colour = LABELS[method], BLUE if method in ours else GREY
        ax.plot(*point, "o", color=colour, markersize=11, markeredgecolor="white")
        ax.annotate(
            label,
            point,
            (across * (6 if up else 10), up * (4 if across else 9)),
            textcoords="offset points",
            ha=("center", "left", "right")[across],
            va=("center", "bottom", "top")[up],
            color=colour if method in ours else "#333333",
            weight="bold" if method == "normal" else "normal",
        )
    ax.set(xscale="log", xlabel="CPU time of a fit", ylabel="test loss over CatBoost's")
    ax.margins(0.13)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: duration(seconds)))
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.tick_params(length=0, pad=6, labelcolor=GREY)
    ax.set_title(
        f"Geometric means over {tables} tables. Lower left is better.",
        loc="left",
        size=11,
        color=GREY,
    )
    show(drawing, "loss-against-time", "Test loss against CPU time")

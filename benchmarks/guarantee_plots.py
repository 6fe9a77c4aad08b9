"""The two plots of docs/guarantees.md, from the figures that `guarantees.py` measured."""

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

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

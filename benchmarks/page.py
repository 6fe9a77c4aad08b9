"""Writes the performance page and its plots from the benchmarks' results."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

COLOURS = {
    "FuDyADT": "#1b7837",
    "FuDy-WC": "#2166ac",
    "scikit-learn": "#e08214",
    "LightGBM": "#762a83",
}


def figure(number, digits=3):
    """That many significant digits, with thousands separated."""
    rounded = float(f"{number:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds * 1e6)} µs"


def share(seconds, whole, name="F"):
    return f"{name}/{figure(whole / seconds)} ({duration(seconds)})"


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(":")[1].strip() for line in lines if "model name" in line), "unknown")
    names = "scikit-learn", "LightGBM", "xgboost-cpu", "river"
    peers = ", ".join(f"{name} {version(name)}" for name in names)
    return f"{os.cpu_count()} cores ({model}), with Python {platform.python_version()}, {peers}"


def save(drawing, path):
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sapwood"}):
        drawing.savefig(path, metadata={"Date": None})


def plot_refitting(streams, path):
    drawing = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, (stream, found) in zip(
        drawing.subplots(1, len(streams)), streams.items(), strict=True
    ):
        for name, colour in COLOURS.items():
            points = [(run["seconds"], 100 * run["accuracy"]) for run in found[name]]
            axes.semilogx(*zip(*points, strict=True), "o-", color=colour, label=name, markersize=4)
        if found["previous label"] > 0.1:
            axes.axhline(
                100 * found["previous label"], color="grey", ls=":", label="previous label"
            )
        axes.set(title=stream, xlabel="CPU seconds")
    drawing.axes[0].set_ylabel("accuracy, %")
    drawing.legend(
        *drawing.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=5,
        frameon=False,
    )
    save(drawing, path)


def plot_window(found, path):
    bars = {
        "scikit-learn, refit": (found["F"], "scikit-learn"),
        "LightGBM, refit one binned tree": (found["LightGBM"], "LightGBM"),
        "sapwood, refit": (found["fit"], "FuDy-WC"),
        "FuDy-WC, slowest update": (found["worst-case"]["slowest"], "FuDy-WC"),
        "FuDy-WC, mean update": (found["worst-case"]["mean"], "FuDy-WC"),
        "FuDyADT, mean update": (found["amortized"]["mean"], "FuDyADT"),
    }
    seconds, owners = zip(*bars.values(), strict=True)
    drawing = Figure(figsize=(8, 2.6), layout="constrained")
    axes = drawing.subplots()
    drawn = axes.barh(list(bars), seconds, color=[COLOURS[name] for name in owners], log=True)
    axes.bar_label(drawn, [duration(value) for value in seconds], padding=3)
    axes.set(
        xlim=(min(seconds) / 3, max(seconds) * 4),
        xlabel=f"CPU seconds to take in one changed row of {found['rows']:,}",
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    save(drawing, path)


def break_even(found):
    """The rows between scikit-learn's refits at which it takes the time of FuDyADT's defaults."""
    ours = next(run for run in found["FuDyADT"] if run["setting"] == 0.1)
    busiest = found["scikit-learn"][-1]
    return busiest["setting"] * busiest["seconds"] / ours["seconds"]


def rewrite(page, pattern, new):
    """Replace the one passage that holds a figure, in a page that is otherwise written by hand."""
    text, count = re.subn(pattern, new, page.read_text(), flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"{page.name} has {count} passages that match {pattern!r}")
    page.write_text(text)


def write_page(results, docs):
    plot_window(results["window"], docs / "images" / "window.svg")
    plot_refitting(results["refitting"], docs / "images" / "refitting.svg")
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {
        "figure": figure,
        "duration": duration,
        "share": share,
        "percent": "{:.1%}".format,
    }
    template = environment.from_string(Path(__file__).with_name("performance.md.jinja").read_text())
    text = template.render(results=results, machine=machine(), break_even=break_even)
    (docs / "performance.md").write_text(text)
    rewrite(docs / "choosing.md", r"\| Model \| Adult.*?(?=\n\n)", results["choosing"])
    adult = results["forests"]["adult"]
    for rows, words in ((1, "a single deletion costs"), (100, "after a hundred")):
        cost = adult[f"default forest, refresh after {rows} / fit"]
        rewrite(docs / "erasure.md", rf"(?<={words} )[\d.]+%?", f"{cost:.0%}")

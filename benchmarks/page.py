"""How figures are written: their units, Markdown tables and plots, and their places in the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def figure(number, digits=3):
    """That many significant digits, with thousands separated."""
    rounded = float(f"{number:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 10 ** (digits - 1) else f"{rounded:,g}"


def duration(seconds):
    seconds = float(f"{seconds:.3g}")
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds * 1e6)} µs"


def megabytes(number):
    return f"{figure(number)} MB"


def report(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    report(*cells)
    print("|" + "---|" * len(cells))


def show(drawing, name, description):
    """Save a plot among the docs' images, and print the Markdown that shows it."""
    import matplotlib as mpl

    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sapwood"}):
        drawing.savefig(DOCS / "images" / f"{name}.svg", metadata={"Date": None})
    print(f"![{description}](images/{name}.svg)\n")


def fill(page, name, text):
    """Replace what stands between `<!-- name -->` and the next `<!-- end -->`, and nothing else."""
    start, end = f"<!-- {name} -->", "<!-- end -->"
    pattern = f"{re.escape(start)}((?!<!--).)*{end}"
    new = f"{start}\n\n{text.strip()}\n\n{end}"
    whole, count = re.subn(pattern, lambda _: new, page.read_text(), flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"{page.name} has {count} places for {name}, and needs one")
    page.write_text(whole)

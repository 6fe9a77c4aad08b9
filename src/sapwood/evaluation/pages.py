"""What the reports share. Each is one HTML page that needs no other file, network or script."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

import sapwood

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser has letters that Matplotlib's font lacks
    "svg.hashsalt": "sapwood",
    "text.usetex": False,
    "date.converter": "concise",
    "timezone": "UTC",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
}
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b"]


@contextmanager
def styled(format: str = "svg") -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        if format == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def picture(figure: Figure, format: str = "svg") -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=format, dpi=150, metadata={"Date": None} if format == "svg" else {})
    return file.getvalue()


def embedded(svg: bytes) -> str:
    # As an image, nothing in it can act on the page.
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def fill(template: str, **values: Any) -> str:
    """The page from a template in this folder. All text is escaped."""
    folder = resources.files("sapwood.evaluation")  # an editable install has no real folder
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: folder.joinpath(name).read_text("utf-8")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values, version=sapwood.__version__)

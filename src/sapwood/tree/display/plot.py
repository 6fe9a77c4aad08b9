"""A tree drawn from left to right, so that names have room. A big tree shows its heaviest part."""

import heapq
import math
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.textpath import text_to_path

from sapwood.tree.display.outline import Box, outline
from sapwood.tree.structure import TreeView

# Lengths are in points, at the full size of the font.
_FONT = 9.0
_ROW, _BOX, _PAD, _GAP = 34.0, 28.0, 5.0, 16.0
_TYPICAL_WIDTH = 165.0
_SMALLEST_SCALE = 0.7  # given axes show fewer nodes rather than smaller letters
_LEGIBLE_SCALE = 0.62  # what rules that are wider than typical may shrink the letters to
_ROWS, _DEPTH = 24, 5  # shown unless a depth is asked for
_LIGHT = 0.005  # in a tree that does not fit, a node with less of the weight gets no box
_MOST_ROWS, _MOST_DEPTH = 512, 40  # beyond them Matplotlib's canvas would not hold the picture


def plot_tree(tree: TreeView, ax: Axes | None = None, max_depth: int | None = None) -> Axes:
    """Without `ax`, a new figure is made in the size that the tree needs."""
    rows, depth = (_ROWS, _DEPTH) if ax is None else _room(ax)
    if max_depth is not None:
        boxes = outline(tree, _MOST_ROWS, min(max_depth, _MOST_DEPTH), widest=_MOST_ROWS)
    else:
        boxes = _heaviest(tree, rows, depth)
        # Long rules, such as sets of categories, leave room for fewer levels.
        while ax is not None and depth > 1 and _LEGIBLE_SCALE * _columns(boxes)[1] > _size(ax)[0]:
            boxes = _heaviest(tree, rows, depth := depth - 1)
    height = _stack(boxes)
    edges, width = _columns(boxes)
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(width / 72, height / 72), layout="none").add_axes((0, 0, 1, 1))
    across, down = _size(ax)
    scale = min(across / width, down / height, 1.3)
    spare_x, spare_y = (across / scale - width) / 2, (down / scale - height) / 2
    ax.set(xlim=(-spare_x, width + spare_x), ylim=(height + spare_y, -spare_y))
    ax.set_axis_off()
    _draw(ax, tree, boxes, edges, scale)
    return ax


def _heaviest(tree: TreeView, rows: int, depth: int) -> list[Box]:
    """The boxes of the whole tree if it fits, and otherwise those of its heavy nodes."""
    boxes = outline(tree, rows, depth, widest=12)
    heavy = outline(tree, rows, depth, 12, _LIGHT) if len(boxes) < len(tree.nodes) else []
    return heavy if len(heavy) > 1 else boxes


def _size(ax: Axes) -> tuple[float, float]:
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def _room(ax: Axes) -> tuple[int, int]:
    across, down = (length / _SMALLEST_SCALE for length in _size(ax))
    rows, depth = int(down / _ROW), round(across / _TYPICAL_WIDTH) - 1
    return min(max(rows, 2), _MOST_ROWS), min(max(depth, 1), _MOST_DEPTH)


def _stack(boxes: list[Box]) -> float:
    """Give each end box a row and centre the others on their children. Gives the height."""
    height, pending = _PAD, [boxes[0]]
    while pending:
        box = pending.pop()
        pending += reversed(box.children)
        if not box.children:
            box.y, height = height + _ROW / 2, height + _ROW
    for box in reversed(boxes):
        if box.children:
            box.y = (box.children[0].y + box.children[-1].y) / 2
    return height + _PAD


def _width(text: str, weight: str = "normal") -> float:
    font = FontProperties(size=_FONT, weight=weight)
    width: float = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
    return width * 1.09  # hinting widens small letters


def _columns(boxes: list[Box]) -> tuple[list[tuple[float, float]], float]:
    """The left and right edge of the boxes at each depth, and the picture's width."""
    widths = [0.0] * (max(box.depth for box in boxes) + 1)
    for box in boxes:
        widths[box.depth] = max(widths[box.depth], _width(box.title, "bold"), _width(box.detail))
    edges, left = [], _PAD
    for width in widths:
        edges.append((left, left + width + 2 * _PAD))
        left = edges[-1][1] + _GAP
    ends = [edges[box.depth][1] + _PAD + _width(box.more) for box in boxes if box.hidden]
    return edges, max([edges[-1][1], *ends]) + _PAD


def _fills(tree: TreeView, boxes: list[Box]) -> list[tuple[float, ...]]:
    """A class's colour, deeper the purer the node is; for a regressor, blue (low) to red."""
    answers = {box.index: tree.answer(box.index) for box in boxes if box.index is not None}
    fills: dict[int | None, tuple[float, ...]] = {}
    halves = [answer[0] / 2 for answer in answers.values() if answer]  # whose range is finite
    low, high = min(halves, default=0.0), max(halves, default=0.0)
    for index, answer in answers.items():
        if tree.classes is None:
            share = (answer[0] / 2 - low) / (high - low) if high > low else 0.5
            colour, strength = colormaps["coolwarm"](share), 0.6
        elif answer:
            first, second, *_ = [*heapq.nlargest(2, answer), 0.0]
            colour = colormaps["tab10"](answer.index(first) % 10)
            strength = 0.06 + 0.44 * (first - second)
        else:
            continue
        fills[index] = tuple(1 - strength * (1 - float(part)) for part in colour[:3])
    return [fills.get(box.index, (1.0, 1.0, 1.0)) for box in boxes]


def _draw(
    ax: Axes, tree: TreeView, boxes: list[Box], edges: list[tuple[float, float]], scale: float
) -> None:
    # Users' names are text, whatever dollar signs they hold.
    style: dict[str, Any] = {"parse_math": False, "usetex": False, "va": "center_baseline"}
    style.update(fontsize=_FONT * scale, color="#1a1a1a", in_layout=False)
    lines, thicknesses = [], []
    heaviest = max(tree.nodes[box.index].weight for box in boxes if box.index is not None) or 1.0
    for box, fill in zip(boxes, _fills(tree, boxes), strict=True):
        left, right = edges[box.depth]
        frame = FancyBboxPatch(
            (left, box.y - _BOX / 2), right - left, _BOX, "round,pad=0,rounding_size=4", zorder=2
        )
        dashes = "--" if box.hidden or box.passed or box.index is None else "-"
        frame.set(facecolor=fill, edgecolor="#777777", linewidth=0.7 * scale, linestyle=dashes)
        ax.add_artist(frame)
        ax.text(left + _PAD, box.y - 6, box.title, fontweight="bold", **style)
        ax.text(left + _PAD, box.y + 5.5, box.detail, **style)
        if box.hidden:
            ax.text(right + _PAD, box.y, box.more, **{**style, "color": "#666666"})
        for child in box.children:
            bend = right + _GAP / 2
            lines.append([(right, box.y), (bend, box.y), (bend, child.y), (right + _GAP, child.y)])
            weight = 0.0 if child.index is None else tree.nodes[child.index].weight
            thicknesses.append(scale * (0.5 + 2.5 * math.sqrt(weight / heaviest)))
    links = LineCollection(lines, linewidths=thicknesses, colors="#999999", zorder=1)
    ax.add_collection(links, autolim=False)

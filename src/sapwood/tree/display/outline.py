"""The part of a tree that is worth showing, as labelled boxes: its heaviest nodes."""

import heapq
from dataclasses import dataclass, field, replace

from sapwood.tree.display.text import condition, outcome
from sapwood.tree.structure import TreeView

_LONGEST_LINE = 44


@dataclass
class Box:
    index: int | None  # None for the box that stands for a node's lighter branches
    depth: int
    title: str
    detail: str
    children: list["Box"] = field(default_factory=list)
    hidden: int = 0  # nodes below it that are not drawn
    passed: int = 0  # nodes left out between it and its children
    y: float = 0.0  # where a plot puts it

    @property
    def more(self) -> str:
        return f"+{self.hidden:,} node{'s' * (self.hidden > 1)}" if self.hidden else ""


def outline(tree: TreeView, rows: int, depth: int, widest: int, light: float = 0.0) -> list[Box]:
    """The boxes to draw, parents first: the heaviest nodes are opened while there is room.

    A node with less than the share `light` of the weight gets no box, and a split that only sets
    such nodes aside is passed over.
    """
    least = light * tree.nodes[0].weight
    sizes = [1] * len(tree.nodes)
    for index in range(len(tree.nodes) - 1, 0, -1):
        sizes[tree.parents[index]] += sizes[index]
    boxes = [Box(0, 0, "all rows", _outcome(tree, 0), hidden=sizes[0] - 1)]
    waiting, spare = [(0.0, 0, boxes[0])], rows - 1
    while waiting and spare:
        _, top, box = heapq.heappop(waiting)
        index, heavy = _next_fork(tree, top, least)
        if not heavy or box.depth >= depth:
            continue
        children = tree.nodes[index].children
        room = min(spare + 1, widest)
        branches = sorted(range(len(children)), key=lambda b: -tree.nodes[children[b]].weight)
        shown = heavy if heavy == len(children) <= room else min(heavy, room - 1)
        for branch in sorted(branches[:shown]):
            child = children[branch]
            title = "… " * (index != top) + _condition(tree, index, branch)
            new = Box(child, box.depth + 1, title, _outcome(tree, child))
            new.hidden = sizes[child] - 1
            box.children.append(new)
            heapq.heappush(waiting, (-tree.nodes[child].weight, child, new))
        if rest := branches[shown:]:
            weight = sum(tree.nodes[children[branch]].weight for branch in rest)
            title = f"{len(rest):,} more branches"
            box.children.append(Box(None, box.depth + 1, title, f"weight {weight:,.7g}"))
        box.hidden, box.passed = 0, sizes[top] - sizes[index]
        box.detail += f", +{box.passed:,} light" * (box.passed > 0)
        boxes += box.children
        spare -= len(box.children) - 1
    return boxes


def _next_fork(tree: TreeView, index: int, least: float) -> tuple[int, int]:
    """The first node from here down with several children of this weight, and how many; or 0."""
    while True:
        heavy = [child for child in tree.nodes[index].children if tree.nodes[child].weight >= least]
        if len(heavy) != 1 or not least:
            return index, len(heavy)
        index = heavy[0]


def _shortened(text: str) -> str:
    half = _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[: half - 4]}…{text[-half - 3 :]}"


def _outcome(tree: TreeView, index: int) -> str:
    return _shortened(outcome(tree, index))


def _condition(tree: TreeView, index: int, branch: int) -> str:
    test = tree.nodes[index].test
    assert test is not None
    if test.threshold is not None and tree.form(test.column):
        test = replace(test, threshold=round(test.threshold, 0 if abs(test.threshold) > 60 else 6))
    elif test.threshold is not None:
        digits = min(max(len(f"{abs(test.threshold):.0f}") + 1, 5), 15)
        test = replace(test, threshold=float(f"{test.threshold:.{digits}g}"))
    return _shortened(condition(tree, test, branch))

"""The top of a tree as nested, foldable HTML, without scripts."""

from collections.abc import Sequence
from html import escape

from sapwood.tree.display.outline import Box, outline
from sapwood.tree.structure import TreeView

_ROWS, _DEPTH, _WIDEST, _OPEN_DEPTH = 128, 12, 24, 2


def tree_html(trees: Sequence[TreeView]) -> str:
    tree = trees[0]
    heading = f"nodes: {len(tree.nodes):,}, depth: {max(tree.depths):,}"
    if len(trees) > 1:
        heading = f"the first of {len(trees):,} trees; {heading}"
    body = _html(outline(tree, _ROWS, _DEPTH, _WIDEST)[0])
    return f'<div style="font: 13px/1.6 monospace; margin-top: .5em"><i>{heading}</i>{body}</div>'


def _html(box: Box) -> str:
    """The outline's depth bounds this recursion."""
    line = f"<b>{escape(box.title)}</b> &rarr; {escape(box.detail)} <i>{box.more}</i>"
    line = line.replace("$", "<span>$</span>")  # or a notebook typesets "$x$" as a formula
    if not box.children:
        return f'<div style="padding-left: 1.1em">{line}</div>'
    return (
        f"<details{' open' * (box.depth < _OPEN_DEPTH)}>"
        f'<summary style="display: list-item; cursor: pointer">{line}</summary>'
        '<div style="margin-left: .3em; padding-left: 1.2em; border-left: 1px solid #8886">'
        f"{''.join(map(_html, box.children))}</div></details>"
    )

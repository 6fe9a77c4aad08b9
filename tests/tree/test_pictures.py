import io
import re
from itertools import combinations
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import pytest
from matplotlib.figure import Figure

from sapwood.tree.display.notebook import tree_html
from sapwood.tree.display.outline import outline
from sapwood.tree.display.plot import plot_tree
from sapwood.tree.structure import NodeView, SplitView, TreeView
from tests.tree.snapshots import LEAVES, chain, fan, random_tree

BIG = random_tree(1, 10)
TREES = {
    "big": BIG,
    "means": random_tree(2, 4, classes=None),
    "stream": random_tree(3, 3, stream=True),
    "deep": chain(2000),
    "wide": fan(300, "a very long name " * 30),
    **LEAVES,
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize("size", [None, (7, 4)])
def test_text_is_legible_and_stays_inside_its_box(name, size):
    given = size and plt.figure(figsize=size).add_axes((0, 0, 1, 1))
    ax = plot_tree(TREES[name], given)
    assert given is None or ax is given
    frames = [patch.get_window_extent() for patch in ax.patches]
    assert not any(a.overlaps(b) for a, b in combinations(frames, 2))
    for text in ax.texts:
        homes = [ax.bbox] if text.get_text().startswith("+") else frames
        corners = text.get_window_extent().corners()
        assert any(home.padded(1).count_contains(corners) == 4 for home in homes)
        assert text.get_fontsize() >= 5.5


@pytest.mark.parametrize("rows", [2, 7, 24, 10_000])
def test_every_node_is_shown_or_counted(rows):
    boxes = outline(BIG, rows, 40, 12)
    assert len(boxes) + sum(box.hidden for box in boxes) == len(BIG.nodes)
    assert sum(not box.children for box in boxes) == min(rows, (len(BIG.nodes) + 1) // 2)


def test_the_heaviest_branches_are_the_ones_shown():
    titles = [box.title for box in outline(fan(300), 24, 5, 3)]
    assert titles == ["all rows", "city == 'c298'", "city == 'c299'", "298 more branches"]


def test_a_big_tree_spends_no_box_on_single_rows():
    # Twelve splits each set one row aside, before the one that matters.
    nodes = []
    for n in range(12):
        nodes += [
            NodeView(2012 - n, 0.0, SplitView(0, 1, n), (2 * n + 1, 2 * n + 2)),
            NodeView(1, 9.0),
        ]
    nodes += [
        NodeView(2000, 0.0, SplitView(0, 1, 50), (25, 26)),
        NodeView(900, 1.0),
        NodeView(1100, 2.0),
    ]
    texts = [text.get_text() for text in plot_tree(TreeView(nodes, ["x"], None, "gini")).texts]
    assert texts[::2] == ["all rows", "… x <= 50", "… x > 50 or missing"]
    assert texts[1::2] == ["0 (weight 2,012), +24 light", "1 (weight 900)", "2 (weight 1,100)"]


@pytest.mark.parametrize("depth", [0, 2, 6])
def test_a_depth_limit_shows_all_nodes_down_to_it(depth):
    assert len(plot_tree(BIG, max_depth=depth).patches) == sum(d <= depth for d in BIG.depths)


def test_a_huge_depth_limit_still_fits_a_canvas():
    figure = plot_tree(chain(2000), max_depth=2000).figure
    assert max(figure.get_size_inches()) * figure.dpi < 2**16


@pytest.mark.parametrize("name", ["$x$", r"$\nope$", "<script>", "a&b"])
def test_names_stay_text(name):
    figure, svg = Figure(), io.StringIO()
    plot_tree(fan(2, name), figure.add_subplot())
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    page = re.sub(" open|&rarr;", "", tree_html([fan(2, name)]))
    for markup in svg.getvalue(), page:
        assert f"{name} == 'c1'" in "".join(ElementTree.fromstring(markup).itertext())
    assert "$x$" not in page


@pytest.mark.parametrize("name", TREES)
def test_the_notebook_display_is_bounded(name):
    page = tree_html([TREES[name]])
    assert f"nodes: {len(TREES[name].nodes):,}" in page
    assert len(page) < 100_000

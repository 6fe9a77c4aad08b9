"""Path-dependent Shapley values of flat trees (Lundberg et al., 2020), by quadrature.

Let each column be known with probability t. A row follows the tests of the known columns, and at
the others it divides as the training weight did. Its chance to reach a leaf is then a product, with
a factor for each column on the way: `cover * (1 - t) + t` if the row passes all that column's
tests, and `cover * (1 - t)` if not, where `cover` is the share of the weight that passes them.

A column's Shapley value is the integral over t of what knowing it adds to the expected answer
(Owen, 1972). That is a polynomial, so Gauss-Legendre quadrature gives it from a few values of t. As
in Linear TreeShap (Yu et al., 2022), products go down the tree and sums come back up, and an edge
takes back what an earlier edge of its column was given. Products only shrink, and nothing is
divided by a cover, so deep trees and empty branches lose no precision.
"""

from libc.math cimport M_PI, cos, sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc

from sapwood.kernels.intrinsics cimport vectorized
from sapwood.tree.flattening cimport FlatNode, split_of
from sapwood.tree.split cimport Split, count_branches, follow

import numpy as np


cdef enum:
    LANES = 16      # rows that go through a tree together
    FEW_ROWS = 4    # below this, they go one by one
    POINTS = 8      # values of t in one pass through a tree
    DEEPEST = 4096  # in a deeper tree rows go one by one, which takes less memory for each level

cdef struct Point:
    double t
    double weight
    double failing  # the slope of a row that fails a column's tests; see `Level`

# A branch of a split. Rows that end at a stream tree's inner node take the branch -1, to a leaf.
cdef struct Edge:
    double share     # of the split's weight
    double cover     # the product of the shares of this column's edges, down to this one
    double value     # of the leaf that it leads to, or 0
    int32_t below    # the inner node that it leads to, or -1
    int32_t branch, column
    int32_t level    # 1 for the root's edges
    int32_t earlier  # the level of the last edge above it that has its column, or 0

# An inner node on the way down, while edges are listed.
cdef struct Visit:
    double cover, reach  # as an edge's; and the share of the root's weight that comes here
    double total, stopping  # the weight of all its branches, and of the branch -1
    int32_t node, next_branch, branches, earlier
    Py_ssize_t first_edge

cdef struct Tree:
    const FlatNode* nodes
    const int32_t* sets
    const double* values
    Visit* visits    # room for those on one path
    int32_t* levels  # by column, the level of its last edge on that path, or 0
    Edge* edges      # in preorder, after one that leads to the root
    Py_ssize_t edge_count
    int32_t depth, degree  # the most edges, and the most distinct columns, on the way to a leaf

# The last edge that a pass has taken at one depth. Each row has a lane.
cdef struct Level:
    const Edge* edge
    double[POINTS] inverse  # 1 over the column's factor, for a row that passes all its tests
    double[POINTS] slope    # what knowing the column adds to that factor, over the factor
    double* passes    # by lane: 1 if the row passes all the column's tests so far, or else 0
    double* taken     # by lane: the row's branch at the node below
    double* products  # by point and lane: the chance to come here
    double* sums      # by point and lane: the leaves' values below, times their chances

# Rows, and their Shapley values, a column after another.
cdef struct Block:
    const double* x
    double* out
    Py_ssize_t rows


def shapley_values(flat, const double[::1] values, const double[::1] factors, rows):
    """Each row's values by column, and then the base, for the sum of the trees times `factors`.

    `values` has each node's answer. `rows` are encoded, and have every column that a tree tests.
    """
    cdef Py_ssize_t index, count = len(rows), width = rows.shape[1]
    cdef Py_ssize_t padded = count if count < FEW_ROWS else (count + LANES - 1) // LANES * LANES
    cdef double[:, ::1] x = np.zeros((width + 1, padded)), out = np.zeros((width + 1, padded))
    cdef const unsigned char[::1] nodes = flat.nodes.view(np.uint8)
    cdef const int32_t[::1] roots = flat.roots, sets = np.append(flat.sets, np.int32(0))
    cdef Py_ssize_t size = np.diff(flat.roots, append=len(flat.nodes)).max() + 1
    cdef unsigned char[::1] edges = np.empty(2 * size * sizeof(Edge), np.uint8)
    cdef unsigned char[::1] visits = np.empty(size * sizeof(Visit), np.uint8)
    cdef int32_t[::1] levels = np.zeros(width + 1, np.int32)
    cdef Py_ssize_t most = count_points(width) + 1
    cdef unsigned char[::1] rules = np.zeros(most * most * sizeof(Point), np.uint8)
    cdef Tree tree
    cdef double base = 0
    if not count:
        return out.base.T
    tree.nodes, tree.sets, tree.values = <const FlatNode*>&nodes[0], &sets[0], &values[0]
    tree.edges, tree.visits, tree.levels = <Edge*>&edges[0], <Visit*>&visits[0], &levels[0]
    x.base[:width, :count] = rows.T
    with nogil:
        for index in range(roots.shape[0]):
            if factors[index]:
                base += list_edges(&tree, roots[index], factors[index])
                add_tree(&tree, <Point*>&rules[0], Block(&x[0, 0], &out[0, 0], padded))
    out[width, :] = base
    return out.base[:, :count].T


def sum_of_leaves(flat, const double[::1] values, const double[::1] factors, row, double start):
    """What one row's values add up to, rounded as a prediction's sum from `start` is."""
    cdef const unsigned char[::1] nodes = flat.nodes.view(np.uint8)
    cdef const int32_t[::1] roots = flat.roots, sets = np.append(flat.sets, np.int32(0))
    cdef const double[::1] x = np.array(row, np.float64)
    cdef int32_t index, node, branch
    cdef Split split
    cdef Tree tree
    tree.nodes, tree.sets = <const FlatNode*>&nodes[0], &sets[0]
    for index in range(roots.shape[0]):
        node = roots[index]
        while tree.nodes[node].column >= 0:
            split = split_of(&tree.nodes[node], tree.sets)
            branch = follow(&split, x[split.column])
            if branch < 0:
                break
            node = tree.nodes[node].first_child + branch
        start += factors[index] * values[node]
    return start


# Quadrature

cdef inline int32_t count_points(Py_ssize_t degree) noexcept nogil:
    """Half the degree is exact. The error with n points is also under about exp(-4 n² / degree),
    since each factor is a mean of 0, 1, t and 1 - t, so fewer points do for a high degree.
    """
    return min((degree + 1) // 2, <Py_ssize_t>sqrt(12.0 * degree))


cdef const Point* gauss_legendre(Point* rules, int32_t count) noexcept nogil:
    """The rule with this many points in (0, 1). `rules` keeps those that were made before."""
    cdef Point* points = rules + <Py_ssize_t>count * (count - 1) // 2
    cdef double x, lower, value, derivative = 1, weight
    cdef int32_t at, degree, _
    for at in range(0 if points.weight else count):
        x = cos(M_PI * (at + 0.75) / (count + 0.5))
        for _ in range(6):  # Newton's method, on Legendre's polynomial
            lower, value = 1, x
            for degree in range(2, count + 1):
                lower, value = value, ((2 * degree - 1) * x * value - (degree - 1) * lower) / degree
            derivative = count * (lower - x * value) / ((1 - x) * (1 + x))
            x -= value / derivative
        weight = 1 / ((1 - x) * (1 + x) * derivative * derivative)
        points[at] = Point((1 - x) / 2, weight, -2 / (1 + x))
    return points


# A tree's edges

cdef inline Visit visit_of(
    const Tree* tree, int32_t index, double cover, double reach
) noexcept nogil:
    cdef const FlatNode* node = &tree.nodes[index]
    cdef Split split = split_of(node, tree.sets)
    cdef int32_t branch, branches = count_branches(&split)
    cdef bint stops = node.missing < 0
    cdef double stopping, total = 0
    for branch in range(branches):
        total += tree.nodes[node.first_child + branch].weight
    stopping = max(node.weight - total, 0) if stops else 0
    total += stopping
    return Visit(cover, reach, total, stopping, index, -stops, branches, 0, tree.edge_count)


cdef double list_edges(Tree* tree, int32_t root, double factor) noexcept nogil:
    """List the edges that lead to a value other than 0, and give the tree's mean value."""
    cdef Visit* visits = tree.visits
    cdef int32_t* levels = tree.levels
    cdef const FlatNode* node
    cdef Visit* visit
    cdef int32_t branch, child, level = 1, degree = 0
    cdef double weight, share, cover, value, mean = 0
    cdef bint is_leaf
    tree.edges[0] = Edge(1, 1, 0, root, 0, 0, 0, 0)
    tree.edge_count, tree.depth, tree.degree = 1, 0, 0
    if tree.nodes[root].column < 0:
        return factor * tree.values[root]
    visits[0] = visit_of(tree, root, 1, 1)
    while level:
        visit = &visits[level - 1]
        node, branch = &tree.nodes[visit.node], visit.next_branch
        if levels[node.column] != level:  # the visit begins
            visit.earlier, levels[node.column] = levels[node.column], level
            degree += not visit.earlier
        if branch == visit.branches:  # the visit ends
            levels[node.column] = visit.earlier
            degree -= not visit.earlier
            tree.edge_count -= tree.edge_count == visit.first_edge
            level -= 1
            continue
        visit.next_branch += 1
        child = visit.node if branch < 0 else node.first_child + branch
        weight = visit.stopping if branch < 0 else tree.nodes[child].weight
        share = weight / visit.total if visit.total else 1.0 / (visit.branches + (node.missing < 0))
        cover = visits[visit.earlier].cover * share
        is_leaf = branch < 0 or tree.nodes[child].column < 0
        value = factor * tree.values[child] if is_leaf else 0
        if is_leaf and not value:
            continue
        tree.edges[tree.edge_count] = Edge(
            share, cover, value, -1 if is_leaf else child, branch, node.column, level, visit.earlier
        )
        tree.edge_count += 1
        if is_leaf:
            mean += visit.reach * share * value
            tree.depth, tree.degree = max(tree.depth, level), max(tree.degree, degree)
        else:
            visits[level] = visit_of(tree, child, cover, visit.reach * share)
            level += 1
    return mean


# Rows' values

cdef int add_tree(const Tree* tree, Point* rules, Block block) except -1 nogil:
    if not tree.depth:
        return 0
    cdef int32_t count = count_points(tree.degree), level, part, size
    cdef const Point* points = gauss_legendre(rules, count)
    cdef int lanes = LANES if block.rows >= FEW_ROWS and tree.depth <= DEEPEST else 1
    cdef size_t room = min(count, <int32_t>POINTS) * lanes, stride = 2 * (lanes + room)
    cdef Level* levels = <Level*>malloc((tree.depth + 1) * (sizeof(Level) + 8 * stride))
    cdef Level* each
    cdef Py_ssize_t _
    if not levels:
        raise MemoryError
    for level in range(tree.depth + 1):
        each = &levels[level]
        each.passes = <double*>(levels + tree.depth + 1) + level * stride
        each.taken, each.products = each.passes + lanes, each.passes + 2 * lanes
        each.sums = each.products + room
    for _ in range(block.rows // lanes):
        for part in range((count + POINTS - 1) // POINTS):
            size = min(count - part * POINTS, <int32_t>POINTS)
            pass_through(tree, points + part * POINTS, size, levels, block, lanes)
        block.x, block.out = block.x + lanes, block.out + lanes
    free(levels)
    return 0


cdef vectorized pass_through(
    const Tree* tree, const Point* points, int count, Level* levels, Block block, int lanes
) noexcept nogil:
    # The compiler unrolls the loops over lanes where it knows their number.
    if lanes == LANES:
        walk(tree, points, count, levels, block, LANES)
    else:
        walk(tree, points, count, levels, block, 1)


cdef inline void walk(
    const Tree* tree, const Point* points, int count, Level* levels, Block block, int lanes
) noexcept nogil:
    cdef const Edge* edge
    cdef Py_ssize_t index, at
    cdef int32_t level, next_level
    cdef Split split
    for at in range(count):
        levels.inverse[at], levels.slope[at] = 1, 0
    for at in range(count * lanes):
        levels.products[at], levels.sums[at] = 1, 0
    for at in range(lanes):
        levels.passes[at] = 1
    for index in range(tree.edge_count):
        edge = &tree.edges[index]
        if index:
            descend(edge, points, count, levels, lanes)
        if edge.below >= 0:
            split = split_of(&tree.nodes[edge.below], tree.sets)
            choose_branches(split, block, levels[edge.level].taken, lanes)
            continue
        next_level = edge[1].level if index + 1 < tree.edge_count else 1
        for level in range(edge.level, next_level - 1, -1):
            ascend(levels[level].edge, points, count, levels, block, lanes)


cdef inline void choose_branches(Split split, Block block, double* taken, int lanes) noexcept nogil:
    cdef const double* x = block.x + split.column * block.rows
    cdef Py_ssize_t lane
    for lane in range(lanes):
        taken[lane] = follow(&split, x[lane])


cdef inline void descend(
    const Edge* edge, const Point* points, int count, Level* levels, int lanes
) noexcept nogil:
    """Replace the column's factor in the products by the one that has this edge's test too."""
    cdef Level* here = &levels[edge.level]
    cdef const Level* above = here - 1
    cdef const Level* earlier = &levels[edge.earlier]
    cdef double[LANES] passes, fails_here, failed_before, products
    cdef double unknown, factor, if_passes, if_fails, value = edge.value
    cdef Py_ssize_t at, lane
    here.edge = edge
    for lane in range(lanes):
        passes[lane] = earlier.passes[lane] if above.taken[lane] == edge.branch else 0
        fails_here[lane] = earlier.passes[lane] - passes[lane]
        failed_before[lane] = (1 - earlier.passes[lane]) * edge.share
    for lane in range(lanes):
        here.passes[lane] = passes[lane]
    for at in range(count):
        unknown = edge.cover * (1 - points[at].t)
        factor = unknown + points[at].t
        if_passes, if_fails = factor * earlier.inverse[at], unknown * earlier.inverse[at]
        here.inverse[at] = 1 / factor
        here.slope[at] = (1 - edge.cover) * here.inverse[at]
        for lane in range(lanes):
            products[lane] = above.products[at * lanes + lane] * (
                passes[lane] * if_passes + fails_here[lane] * if_fails + failed_before[lane]
            )
        for lane in range(lanes):
            here.products[at * lanes + lane] = products[lane]
        for lane in range(lanes):
            here.sums[at * lanes + lane] = products[lane] * value


cdef inline void ascend(
    const Edge* edge, const Point* points, int count, Level* levels, Block block, int lanes
) noexcept nogil:
    """Give the column its part of the leaves below this edge, and hand their sums upward."""
    cdef const Level* here = &levels[edge.level]
    cdef const Level* earlier = &levels[edge.earlier]
    cdef double* above = levels[edge.level - 1].sums
    cdef double[LANES] passing, failing, sums
    cdef double if_passes, if_fails
    cdef Py_ssize_t at, lane
    for lane in range(lanes):
        passing[lane] = failing[lane] = 0
    for at in range(count):
        if_passes = points[at].weight * (here.slope[at] - earlier.slope[at])
        if_fails = points[at].weight * (points[at].failing - earlier.slope[at])
        for lane in range(lanes):
            sums[lane] = here.sums[at * lanes + lane]
            passing[lane] += sums[lane] * if_passes
            failing[lane] += sums[lane] * if_fails
        for lane in range(lanes):
            above[at * lanes + lane] += sums[lane]
    for lane in range(lanes):
        sums[lane] = earlier.passes[lane] * (passing[lane] if here.passes[lane] else failing[lane])
    for lane in range(lanes):
        block.out[edge.column * block.rows + lane] += sums[lane]

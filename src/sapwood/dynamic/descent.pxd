"""Predicting: one walk down a tree."""

from libc.stdint cimport uint32_t

from sapwood.kernels.exact cimport exact_value
from sapwood.kernels.intrinsics cimport prefetch
from sapwood.splitting.node cimport Node, Tree
from sapwood.splitting.tally cimport Share
from sapwood.tree.split cimport Split, branch


cdef enum:
    ABREAST = 8
    TREES_ABREAST = 64


cdef inline const Node* speaker(const Node* node) noexcept nogil:
    """An empty leaf answers with its nearest ancestor that has rows."""
    while not node.tally.rows and node.parent:
        node = node.parent
    return node


cdef inline const Node* walk(const Node* node, const double* x) noexcept nogil:
    while node.children[0]:
        node = node.children[branch(&node.split, x[node.split.column])]
    return speaker(node)


cdef inline const Node* plain_child(const Node* node, const double* x) noexcept nogil:
    """In a tree without sets of categories. With no test for one, the compiler needs no jump."""
    cdef const Split* split = &node.split
    cdef double value = x[split.column]
    return node.children[
        (value < split.low) | (value > split.high) | ((value != value) & split.missing)
    ]


cdef inline void walk_abreast(
    const Tree* tree, const double* x, size_t width, const Node** ends
) noexcept nogil:
    """ABREAST rows at once, so that their cache misses overlap and no branch is mispredicted."""
    cdef const Node* node
    cdef const Node* child
    cdef size_t row, moving = <size_t>tree.root.children[0], levels = tree.rule.max_depth
    for row in range(ABREAST):
        ends[row] = tree.root
        prefetch(x + (row + ABREAST) * width)  # the next call's rows
    while moving and levels:
        moving, levels = 0, levels - 1
        if tree.rule.tries_subsets:
            for row in range(ABREAST):
                node = ends[row]
                child = node.children[branch(&node.split, x[row * width + node.split.column])]
                ends[row], moving = child if child else node, moving | <size_t>child
        else:
            for row in range(ABREAST):
                child = plain_child(ends[row], x + row * width)
                ends[row], moving = child if child else ends[row], moving | <size_t>child
    for row in range(ABREAST):
        ends[row] = speaker(ends[row])
        prefetch(ends[row].tally.shares)


cdef inline void walk_trees(const Node** nodes, int count, const double* x) noexcept nogil:
    """One row down many trees at once, from `nodes`, which become the nodes that answer."""
    cdef const Node* child
    cdef int[TREES_ABREAST] lanes
    cdef int i, lane, kept, moving = count
    for i in range(count):
        lanes[i] = i
    while moving:
        kept = 0
        for i in range(moving):
            lane = lanes[i]
            child = nodes[lane].children[branch(&nodes[lane].split, x[nodes[lane].split.column])]
            prefetch(child)
            nodes[lane] = child if child else nodes[lane]
            lanes[kept] = lane
            kept += child != NULL
        moving = kept
    for i in range(count):
        nodes[i] = speaker(nodes[i])
        prefetch(&nodes[i].tally.weight)
        prefetch(nodes[i].tally.shares)


cdef inline void add_shares(const Node* node, double* out) noexcept nogil:
    """Add each class's probability at its code."""
    cdef double weight = exact_value(&node.tally.weight)
    cdef const Share* share
    cdef uint32_t i
    for i in range(node.tally.room):
        share = &node.tally.shares[i]
        # A class without rows adds 0 anywhere, which is cheaper than a mispredicted branch.
        out[(share.tag - 1) * (share.rows > 0)] += exact_value(&share.weight) / weight

"""Predicting: one walk down a tree."""

from libc.stdint cimport uint32_t

from sapwood.kernels.exact cimport exact_value
from sapwood.kernels.intrinsics cimport prefetch
from sapwood.splitting.node cimport Node
from sapwood.splitting.tally cimport Share
from sapwood.tree.split cimport branch


cdef enum:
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

"""PLASTIC's restructuring (Heyden et al., 2024): a node changes its test and keeps its subtree."""

from sapwood.incremental.nodes cimport Node, Tree
from sapwood.incremental.proposals cimport Test


# Make an inner node ask `test`. After a failed allocation (-1) the tree is valid, if half done.
cdef int restructure(Tree* tree, Node* node, Test test) noexcept nogil

# Its steps, for tests. The walks from `node` must all end at `test` before the second.
cdef int decouple(Tree* tree, Node* node, Test test) noexcept nogil
cdef int reorder_and_rebuild(Tree* tree, Node* node, Test test) noexcept nogil
cdef int tidy(Tree* tree, Node* node) noexcept nogil

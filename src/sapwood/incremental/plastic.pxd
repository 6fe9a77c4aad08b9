"""PLASTIC's restructuring (Heyden et al., 2024): a node changes its test and keeps its subtree."""

from sapwood.incremental.nodes cimport StreamNode, TreeState
from sapwood.incremental.proposals cimport StreamTest


# Make an inner node ask `test`. After a failed allocation (-1) the tree is valid, if half done.
cdef int restructure(TreeState* tree, StreamNode* node, StreamTest test) noexcept nogil

# Its steps, for tests. The walks from `node` must all end at `test` before the second.
cdef int decouple(TreeState* tree, StreamNode* node, StreamTest test) noexcept nogil
cdef int reorder_and_rebuild(TreeState* tree, StreamNode* node, StreamTest test) noexcept nogil
cdef int tidy(TreeState* tree, StreamNode* node) noexcept nogil

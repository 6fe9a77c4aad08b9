"""PLASTIC's restructuring (Heyden et al., 2024): a node changes its test and keeps its subtree."""

from sapwood.incremental.nodes cimport StreamNode, TreeState
from sapwood.incremental.proposals cimport StreamTest


# Make an inner node ask `test`. After a failed allocation (-1) the tree is valid, if half done.
cdef int restructure(TreeState* tree, StreamNode* node, StreamTest test) noexcept nogil

# Its two main steps, for tests. The second needs every path down from `node` to end at `test`,
# which is what the first brings about.
cdef int decouple(TreeState* tree, StreamNode* node, StreamTest test) noexcept nogil
cdef int reorder_and_rebuild(TreeState* tree, StreamNode* node, StreamTest test) noexcept nogil

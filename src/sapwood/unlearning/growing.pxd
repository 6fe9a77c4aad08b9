"""Changing a tree's shape. Whatever fails, the leaves still hold the rows that they held."""

from sapwood.splitting.node cimport Node, Tree
from sapwood.tree.split cimport Split
from sapwood.unlearning.job cimport Job


# Change only the node's test. It gets its own copy of a subset.
cdef int set_split(const Tree* tree, Node* node, const Split* split) except -1 nogil
# Make a leaf of an inner node.
cdef int prune(Job* job, Node* node) except -1 nogil
# Give a node this split, and new subtrees. Its rows must be the job's.
cdef int regrow(Job* job, Node* node, const Split* split) except -1 nogil
# Grow the tree anew, from its leaves' rows and the updates that wait. It trusts nothing else.
cdef int regrow_tree(Job* job) except -1 nogil
# Free two subtrees, either of which may be NULL.
cdef void free_pair(Tree* tree, Node** pair) noexcept nogil

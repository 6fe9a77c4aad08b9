"""A tree as plain values, from which it continues exactly as the original would."""

from sapwood.incremental.nodes cimport TreeState


cdef dict tree_state(TreeState* tree)
# Fill an empty tree that has its settings and layout. Every value is checked as it is read;
# after an error the tree is fit only to be cleared.
cdef int tree_restore(TreeState* tree, object state) except -1

"""Keeping a tree within its memory."""

from sapwood.incremental.nodes cimport TreeState


# Leave observers to the most promising nodes only; prune if the nodes alone are too many.
cdef int ration(TreeState* tree) noexcept nogil


cdef inline int keep_cap(TreeState* tree) noexcept nogil:
    """Call after each row."""
    if (
        tree.until_review == 1
        or tree.node_memory.bytes + tree.features.observer_memory.bytes > tree.settings.max_bytes
    ):
        return ration(tree)
    tree.until_review -= tree.until_review > 0
    return 0

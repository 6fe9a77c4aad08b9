"""FuDyADT (Bressan, Damay and Sozio, 2023): rebuild a subtree as soon as its root is too stale."""

# Under evenly spread updates all nodes fall due together. A root that goes a little early spares
# its descendants the rebuilds that it would throw away.
cdef double ROOT_LEAD = 0.75


cdef int fudy_adt(Tree* tree, uint32_t slot) except -1 nogil:
    """Restore the promises after an update to this row was counted."""
    cdef double epsilon = tree.rule.epsilon
    cdef Node* node = tree.root
    cdef Node* highest = tree.root
    cdef int64_t size = 1
    if is_small(tree, node) or not is_past(node, ROOT_LEAD * epsilon):
        while node and not is_past(node, epsilon):
            node = child_for(tree, node, slot)
        if not node:
            return 0
    while size < node.witness_rows:
        size *= 2
    while highest.witness_rows > size:
        highest = child_for(tree, highest, slot)
    return rebuild(tree, highest, SUBTREE)

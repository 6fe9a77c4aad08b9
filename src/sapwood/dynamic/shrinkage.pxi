"""Hierarchical shrinkage (Agarwal et al., 2022): an answer that leans on the nodes above it.

It starts as the root's own answer. Each step down the path then adds the change from parent to
child, scaled by 1 / (1 + shrinkage / the parent's weight). Only current totals go into it.
"""

cdef enum:
    CLASSES_ABREAST = 16


# Live and frozen trees take the same steps, so that their answers agree to the last bit.

cdef inline double step_scale(const Node* node, double shrinkage) noexcept nogil:
    return 1 / (1 + shrinkage / exact_value(&node.parent.tally.weight))


cdef inline double step_mean(double above, const Node* node, double shrinkage) noexcept nogil:
    """The node's answer, given its parent's."""
    cdef double change = tally_mean(&node.tally) - tally_mean(&node.parent.tally)
    return above + change * step_scale(node, shrinkage)


cdef inline double step_share(double above, double change, double scale) noexcept nogil:
    return min(max(above + change * scale, 0.0), 1.0)  # which only rounding could leave


cdef inline double class_weight(const Node* node, uint32_t label) noexcept nogil:
    cdef const Share* share = probe(node.tally.shares, node.tally.room, label + 1)
    return exact_value(&share.weight) if share else 0


cdef inline double own_share(const Node* node, uint32_t label) noexcept nogil:
    return class_weight(node, label) / exact_value(&node.tally.weight)


# One row, from a root that has rows

cdef inline const Node* next_with_rows(const Node* node, const double* x) noexcept nogil:
    if not node.children[0]:
        return NULL
    node = node.children[branch(&node.split, x[node.split.column])]
    return node if node.tally.rows else NULL


cdef inline double shrunk_mean(const Node* root, const double* x, double shrinkage) noexcept nogil:
    cdef double answer = tally_mean(&root.tally)
    cdef const Node* node = next_with_rows(root, x)
    while node:
        answer = step_mean(answer, node, shrinkage)
        node = next_with_rows(node, x)
    return answer


cdef inline void add_shrunk_shares(
    const Node* root, const double* x, double shrinkage, double* out
) noexcept nogil:
    """Add each class's probability at its code. One walk serves several classes."""
    cdef uint32_t[CLASSES_ABREAST] labels
    cdef double[CLASSES_ABREAST] answers, shares
    cdef uint32_t lane, count, place = 0
    cdef const Node* node
    cdef double share, scale
    while place < root.tally.room:
        count = 0
        while place < root.tally.room and count < CLASSES_ABREAST:
            if root.tally.shares[place].rows:
                labels[count] = root.tally.shares[place].tag - 1
                answers[count] = shares[count] = own_share(root, labels[count])
                count += 1
            place += 1
        node = next_with_rows(root, x)
        while node:
            scale = step_scale(node, shrinkage)
            for lane in range(count):
                share = own_share(node, labels[lane])
                answers[lane] = step_share(answers[lane], share - shares[lane], scale)
                shares[lane] = share
            node = next_with_rows(node, x)
        for lane in range(count):
            out[labels[lane]] += answers[lane]

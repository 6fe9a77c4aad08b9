"""`shrinkage="auto"` in dynamic models. A forest needs far less of it than a single tree."""


cdef inline bint weighs_repeats(const Node* root) noexcept nogil:
    """Whether the weights look like counts of repeated rows: small, and whole in total.

    Any others say how much a row matters, and not how much evidence it is.
    """
    cdef double weight = exact_value(&root.tally.weight)
    return root.tally.rows < weight <= 4.0 * root.tally.rows and weight == floor(weight)


cdef inline double rows_at(const Node* node, bint repeats) noexcept nogil:
    return exact_value(&node.tally.weight) if repeats else node.tally.rows


cdef inline void smooth_shares(
    const Node* root, const double* x, const Lexicon* labels, double* out
) noexcept nogil:
    """A single tree's probabilities, as model/smoothing.pxd has them. The root has rows."""
    cdef Descent descent
    cdef const Node* node = root
    cdef const Node* last = root
    cdef int32_t majority = -1
    cdef bint repeats = weighs_repeats(root)
    if not start_descent(&descent, out, labels.size):
        return
    while node:
        add_shares(node, descent.own)
        pass_node(&descent, rows_at(node, repeats))
        last, node = node, next_with_rows(node, x)
    if last != root:
        majority = tally_majority(&last.tally, labels).tag - 1
    end_descent(&descent, majority)


cdef inline void overall_shares(const TreeSet* forest, int32_t classes, double* out) noexcept nogil:
    """The mean of the roots' shares, which vote as one more tree. `out` comes zeroed."""
    cdef int32_t index, voters = 0
    for index in range(forest.count):
        if forest.trees[index].root.tally.rows:
            add_shares(forest.trees[index].root, out)
            voters += 1
    for index in range(classes if voters else 0):
        out[index] /= voters

"""The weight that a stream model counts as one row, so that the weights' unit decides nothing.

A tree's periods and bounds are about rows. So it learns each weight divided by `unit`, which is 1
until the weights are clearly of another size.
"""

cdef struct Units:
    double unit
    bint follows  # a model that was stored without units keeps the unit 1
    double rows, total, logarithms  # of the weights so far


cdef Units new_units() noexcept nogil:
    return Units(1, True, 0, 0, 0)


cdef double note_weight(Units* units, double weight) noexcept nogil:
    """Take in a weight above 0. Gives the factor, mostly 1, by which to `rescale` the trees."""
    units.rows += 1
    units.total += weight
    if weight == 1 and units.unit == 1:
        return 1
    units.logarithms += log(weight)
    return follow_weights(units, weight) if units.follows else 1


cdef double in_rows(const Units* units, double weight) noexcept nogil:
    # The cap is for weights that span hundreds of powers of ten.
    return weight if units.unit == 1 else min(weight / units.unit, 1e200)


cdef double follow_weights(Units* units, double weight) noexcept nogil:
    # A few huge weights raise the mean, and a few tiny ones lower the geometric mean. So only the
    # first can show that the unit is too large, and only the second that it is too small.
    cdef double former = units.unit, mean = units.total / units.rows
    cdef double typical = weight if units.rows == 1 else exp(units.logarithms / units.rows)
    if typical <= 2 and mean >= 0.5:
        units.unit = 1
    elif typical > 4.001 * former:  # past rounding, so that weights of exactly 4 stay counts
        units.unit = typical
    elif mean < former / 4:
        units.unit = max(mean, DBL_MIN)
    return min(former / units.unit, DBL_MAX)


cdef inline void scale(double* weight, double factor) noexcept nogil:
    if weight[0] > 0:
        weight[0] = max(weight[0] * factor, DBL_MIN)


cdef void rescale_observers(Observers* observers, double factor) noexcept nogil:
    cdef Gaussian* gaussian
    cdef Tally* tally
    cdef Py_ssize_t i, k
    for k in range(observers.classes.count):
        for i in range(observers.n_numeric):
            gaussian = &observers.gaussians[k][i]
            scale(&gaussian.weight, factor)
            scale(&gaussian.squares, factor)
    for i in range(observers.n_tallies):
        tally = &observers.tallies[i]
        for k in range(<Py_ssize_t>(tally.values.count + 1) * tally.stride):
            scale(&tally.cells[k], factor)


cdef void rescale(TreeState* tree, double factor) noexcept nogil:
    cdef Walk walk = walk_from(tree.root, True)
    cdef StreamNode* node
    cdef Py_ssize_t k
    while step(&walk):
        if not walk.leaving:
            node = walk.node
            for k in range(node.counts.labels.count):
                scale(&node.counts.weights[k], factor)
            scale(&node.clock, factor)
            scale(&node.n, factor)
            node.bayes_lead *= factor
            rescale_observers(&node.observers, factor)


cdef dict units_state(const Units* units):
    """What is added to a saved state, and back from that state."""
    if not units.follows:
        return {}
    return {"units": [units.unit, units.rows, units.total, units.logarithms]}


cdef Units read_units(state) except *:
    if "units" not in state:
        return Units(1, False, 0, 0, 0)
    if type(state["units"]) is not list or len(state["units"]) != 4:
        raise ValueError("the saved unit of weight is damaged")
    unit, rows, total, logarithms = state["units"]
    return Units(
        number("the unit of weight", unit, "(0, inf)"),
        True,
        number("the count of rows", rows, "[0, inf)"),
        number("the total weight", total, "[0, inf)"),
        number("the weights' logarithms", logarithms, "(-inf, inf)"),
    )

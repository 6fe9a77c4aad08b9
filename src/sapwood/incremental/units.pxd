"""The weight that a stream model counts as one row, so that the weights' unit decides nothing.

A tree's periods and bounds are about rows. So it learns each weight divided by `unit`, which is 1
until the weights are clearly of another size.
"""

from libc.math cimport log

from sapwood.incremental.nodes cimport TreeState


cdef struct Units:
    double unit
    bint follows  # a model that was stored without units keeps the unit 1
    double rows, total, logarithms  # of the weights so far


cdef inline Units new_units() noexcept nogil:
    return Units(1, True, 0, 0, 0)


cdef double follow_weights(Units* units, double weight) noexcept nogil


cdef inline double note_weight(Units* units, double weight) noexcept nogil:
    """Take in a weight above 0. Gives the factor, mostly 1, by which to `rescale` the trees."""
    units.rows += 1
    units.total += weight
    if weight == 1 and units.unit == 1:
        return 1
    units.logarithms += log(weight)
    return follow_weights(units, weight) if units.follows else 1


cdef inline double in_rows(const Units* units, double weight) noexcept nogil:
    # The cap is for weights that span hundreds of powers of ten.
    return weight if units.unit == 1 else min(weight / units.unit, 1e200)


cdef void rescale(TreeState* tree, double factor) noexcept nogil
# What is added to a saved state, and back from that state.
cdef dict units_state(const Units* units)
cdef Units read_units(state) except *

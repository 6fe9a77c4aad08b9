"""Turning a node's rows into the integers that the gains add up. It can pause anywhere.

Weights are scaled to sum to about 2^61, and targets are centred on the node's mean first. Each
row's integers depend on that row and on exact totals alone, never on the order of the rows.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t

from sapwood.splitting.node cimport Node, Tree
from sapwood.splitting.runs cimport Runs
from sapwood.splitting.scan cimport Scan


cdef struct Weigher:
    # The build's rows, by id
    double* weights
    double* targets
    uint32_t* labels
    bint all_unit       # every weight is 1
    int32_t few_labels  # how many labels there are; 0 if they are more than FEW_LABELS
    # Filled in for the scan, by id
    int64_t* int_weights
    int64_t* sizes
    int64_t* int_targets
    uint32_t* classes
    size_t class_room   # of `Totals.by_class`
    # The node
    Runs* runs          # NULL unless the ids are kept together by label
    bint unit
    double lowest       # target, or in a classifier weight
    double highest
    double centre
    double reach        # of the targets from the centre
    double weight
    int exponent        # weights are scaled by 2 to this power
    double stretch      # and targets, where weights are 1, by this
    double size_unit
    int32_t present     # classes
    int64_t squares

# In this order. The `_rows` steps take the node's ids in as many pieces as the budget needs.
cdef void tally_begin(Weigher* weigher) noexcept nogil
cdef int tally_rows(
    Weigher* weigher, const Tree* tree, Node* node, const uint32_t* ids, int32_t count
) noexcept nogil
# In place of `tally_rows`, where there are `runs`.
cdef int tally_runs(
    Weigher* weigher, const Tree* tree, Node* node, const uint32_t* ids
) noexcept nogil
cdef void tally_end(Weigher* weigher, const Tree* tree, Node* node) noexcept nogil
cdef bint may_split(const Weigher* weigher, const Tree* tree, const Node* node) noexcept nogil
# Gives 1 if `weigh_rows` is needed, 0 if not, and -1 if memory ran out.
cdef int weigh_begin(
    Weigher* weigher, const Tree* tree, const Node* node, Scan* scan
) noexcept nogil
cdef void weigh_rows(
    Weigher* weigher, const Tree* tree, Node* node, Scan* scan, const uint32_t* ids, int32_t count
) noexcept nogil
# Gives whether the node has rows enough to split.
cdef bint weigh_end(Weigher* weigher, const Tree* tree, const Node* node, Scan* scan) noexcept nogil
cdef bint gains_enough(const Weigher* weigher, const Tree* tree, const Scan* scan) noexcept nogil

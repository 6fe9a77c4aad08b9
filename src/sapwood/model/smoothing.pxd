"""One tree's probabilities under `shrinkage="auto"`.

The answer starts as the root's shares. At each node on the way down it moves towards that node's
own, the further the more rows the node has and the more clearly it differs from its parent. The
last node's majority always stays the likeliest class, so no prediction changes.

Live and frozen trees take the same steps, and no sum runs over the classes. So their answers agree
to the last bit, however the labels are numbered. Every array has a place for each label's code.
"""

from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset


cdef enum:
    FEW_ROWS = 10       # a node of so many rows is trusted half
    CLEAR_SIGNAL = 25   # so is one five standard errors from its parent, which chance seldom gives
    LEAST_DOUBT = 100   # the root keeps a say of 1 / (this + the last node's rows)
    STACK_CLASSES = 64

# One row's way down a live tree. It points into itself, so it must not be copied.
cdef struct Descent:
    double* answer
    double* root
    double* above
    double* own  # zeroed, for the caller to fill with the next node's shares
    double rows_above
    int32_t classes
    double[3 * STACK_CLASSES] room


cdef inline void step_towards(
    double* answer, const double* above, const double* own, int32_t classes,
    double rows_above, double rows,
) noexcept nogil:
    cdef double change, trust, signal = 0
    cdef int32_t k
    for k in range(classes):
        change = own[k] - above[k]
        signal = max(signal, change * change / max(above[k] * (1 - above[k]), 1e-12))
    # The largest squared z-score of a class, between this node's rows and its parent's others.
    signal = min(signal * rows * rows_above / max(rows_above - rows, 1.0), 1e100) / CLEAR_SIGNAL
    trust = signal * signal * rows / ((signal * signal + 1) * (rows + FEW_ROWS))
    for k in range(classes):
        answer[k] += trust * (own[k] - answer[k])


cdef inline void conclude_at(
    double* answer, const double* root, int32_t classes, double rows, int32_t majority
) noexcept nogil:
    """For a node below the root, where the row ends."""
    cdef double raised, scale, rival = 0, doubt = 1 / (LEAST_DOUBT + rows)
    cdef int32_t k
    for k in range(classes):
        answer[k] += doubt * (root[k] - answer[k])
        rival = max(rival, answer[k] if k != majority else 0)
    raised = 1.001 * rival  # a lead that single precision keeps too
    if answer[majority] < raised:
        scale, answer[majority] = 1 / (1 + raised - answer[majority]), raised
        for k in range(classes):
            answer[k] *= scale


cdef inline bint start_descent(Descent* descent, double* answer, int32_t classes) noexcept nogil:
    """False if memory ran out."""
    descent.root = descent.room
    if classes > STACK_CLASSES:
        descent.root = <double*>malloc(3 * sizeof(double) * classes)
    if not descent.root:
        return False
    descent.above, descent.own = descent.root + classes, descent.root + 2 * classes
    descent.answer, descent.classes, descent.rows_above = answer, classes, -1
    memset(descent.own, 0, classes * sizeof(double))
    return True


cdef inline void pass_node(Descent* descent, double rows) noexcept nogil:
    """Take in the node whose shares are in `own`."""
    cdef size_t size = descent.classes * sizeof(double)
    if descent.rows_above < 0:
        memcpy(descent.root, descent.own, size)
        memcpy(descent.answer, descent.own, size)
    else:
        step_towards(
            descent.answer, descent.above, descent.own, descent.classes, descent.rows_above, rows
        )
    descent.above, descent.own, descent.rows_above = descent.own, descent.above, rows
    memset(descent.own, 0, size)


cdef inline void end_descent(Descent* descent, int32_t majority) noexcept nogil:
    """`majority` is that of the last node, or -1 if that was the root."""
    if majority >= 0:
        conclude_at(descent.answer, descent.root, descent.classes, descent.rows_above, majority)
    if descent.classes > STACK_CLASSES:
        free(descent.root)

"""A fit from start to end: its memory, its rows, and the scores before any tree.

`FIT` and `FIT_TREES` in the .pyx file list its steps.
"""

from libc.stdint cimport int32_t, uint32_t

from sapwood.boosting.job cimport Fit
from sapwood.kernels.carving cimport Workspace
from sapwood.kernels.memory cimport Pool


# The caller zeroes `fit` and sets the fields under "Given". This takes O(columns) steps; the rows
# are read later, as they were at the result's cursor and tick. The workspace of an earlier fit is
# used again if its size suits, because new pages are slow at their first touch.
cdef int fit_begin(Fit* fit, Workspace* workspace, Pool* pool, int32_t threads) noexcept nogil
# Call this whether the fit is done or not. The result stays with the caller.
cdef void fit_end(Fit* fit) noexcept nogil

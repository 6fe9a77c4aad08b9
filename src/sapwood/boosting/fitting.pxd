"""A fit from start to end: its memory, its rows, and the scores before any tree.

`FIT` and `FIT_TREES` in the .pyx file list its steps. Their code is in `bins/`, `fit/` and
`growing/`; read `fit/passes.pxi` first.
"""

from libc.stdint cimport int32_t, int64_t

from sapwood.boosting.job cimport Fit
from sapwood.kernels.carving cimport Workspace
from sapwood.kernels.memory cimport Pool


# The caller zeroes `fit` and sets the fields under "Given". This takes O(columns) steps; the rows
# are read later, as they were at the result's cursor and tick. The workspace of an earlier fit is
# used again if its size suits, because new pages are slow at their first touch.
cdef int fit_begin(Fit* fit, Workspace* workspace, Pool* pool, int32_t threads) noexcept nogil
# Do `budget` of the work, or a little more. Gives 1 when the fit is done, 0 if it is paused, and -1
# if memory ran out.
cdef int fit_run(Fit* fit, int64_t budget) noexcept nogil
# The same without a budget, in threads if there are several lanes. It heeds Ctrl-C.
cdef int fit_finish(Fit* fit) except -1 nogil
# Call this whether the fit is done or not. The result stays with the caller.
cdef void fit_end(Fit* fit) noexcept nogil

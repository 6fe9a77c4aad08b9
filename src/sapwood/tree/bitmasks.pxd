cimport cython
from libc.stdint cimport int32_t, uint64_t


cdef enum:
    MASK_WORDS = 16
    MASK_BYTES = 128
    MASK_ROWS = 1024

# One bit for each row of a block: row r has bit r // MASK_BYTES of byte r % MASK_BYTES.
cdef struct Mask:
    uint64_t[MASK_WORDS] words

# The values that splits compare one column with, in order.
cdef struct Scale:
    int32_t column
    int32_t is_categorical
    int32_t first_value
    int32_t count


@cython.final
cdef class MaskScorer:
    cdef const Scale* scales
    cdef const double* values
    cdef const int32_t* terms       # node after node, the masks whose rows take child 0
    cdef const int32_t* first_term  # by node
    cdef const int32_t* roots
    cdef const int32_t* trees       # those that add something, output by output
    cdef const int32_t* outputs     # of those trees, and then -1
    cdef const int32_t* first_child
    cdef const double* answers      # by node
    cdef int32_t scale_count, mask_count, tree_count
    cdef list owners

    # Add the trees' answers for up to MASK_ROWS rows to `raw`, which has `outputs` for each row.
    cdef int add_scores(
        self, const double* x, int rows, Py_ssize_t width, double* raw, Py_ssize_t outputs
    ) except -1 nogil

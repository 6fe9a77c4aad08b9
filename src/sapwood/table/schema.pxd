"""A model's columns and labels, and the one-row path from Python values to numbers.

An encoded row is `layout.width` doubles: a number, a category's code, NaN where the value is
missing, or -1 for a category that was never learned. A target is a number or a label's code.

Learning takes two steps, so that a refused row changes nothing: `check_example` raises or fills
`row`, `target` and `weight`; `adopt_example` then adds whatever was new, and completes them.
"""

cimport cython
from libc.stdint cimport int32_t, uint64_t

from sapwood.table.cells cimport Kind
from sapwood.table.vocabulary cimport Lexicon, Vocabulary


cdef struct ColumnLayout:
    Kind kind
    Lexicon* categories  # NULL unless the kind is CATEGORY

# What a learner may read without the GIL. Columns are only ever appended, and a kind changes only
# from UNTYPED. The `columns` array moves when it grows; the lexicons never do.
cdef struct Layout:
    int32_t width
    ColumnLayout* columns
    Lexicon* labels  # NULL for regression

cdef enum Purpose:
    PREDICT
    CHECK
    ADOPT


@cython.final
cdef class Schema:
    cdef Layout layout
    cdef double* row
    cdef double target
    cdef double weight
    cdef bint novel  # whether the example just checked brings anything new

    cdef readonly list names         # strings; indexes where columns have no names
    cdef readonly dict positions
    cdef readonly list vocabularies  # by column; None unless it holds categories
    cdef readonly Vocabulary labels  # None for regression
    cdef readonly bint defined       # whether the first columns are known
    cdef readonly bint adds_columns
    cdef readonly uint64_t call      # counts learning calls; see `Vocabulary.find`
    cdef public object label_dtype   # of the first array of labels

    cdef readonly list features  # the names of the user's columns: `names` but the parts of dates
    cdef readonly list sources   # where the features are among the encoded columns
    # For the columns whose labels were not strings: each label as text, and its column's name. A
    # frame with no string among its labels has its columns named 0, 1, 2 and so on.
    cdef readonly dict headings
    cdef public bint is_partial  # whether learned categories are left out, as from a predictor
    cdef public bint is_tidied   # whether its text came from files, so later text is tidied alike
    cdef list declared           # as categories, by name or by index
    cdef object mask             # what they were declared by, if that was a mask
    cdef dict forms_by_column
    cdef bytearray flags         # by column; see flags.pxi

    # By column: the kind of part, its date's column, and the column that it subtracts.
    cdef readonly dict parts
    cdef bytearray packed_parts  # the same, as an array of `Part`
    cdef object undivided        # see `divide_dates`
    cdef bint has_new_dates      # whose parts are yet to be added

    cdef bint recycles
    cdef list recent_keys            # the last dict's keys, which the next one likely shares
    cdef int32_t* recent_columns

    cdef int read_row(self, object x, Purpose purpose) except -1
    # As `read_row`, but into the caller's row, so that threads can predict without a lock. NULL
    # stands for the schema's own row, which moves when a column is added.
    cdef int read_into(self, object x, double* row, Purpose purpose) except -1
    cdef int check_example(self, object x, object y, object weight) except -1
    cdef int adopt_example(self, object x, object y) except -1
    cdef int read_dict(self, dict x, double* row, Purpose purpose) except -1
    cdef int read_sequence(self, object x, double* row, Purpose purpose) except -1
    cdef int read_cell(self, int32_t column, object value, double* row, Purpose purpose) except -1
    cdef int32_t place_key(self, object key, object value, Purpose purpose) except -2

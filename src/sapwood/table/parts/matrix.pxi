# Turning columns into a matrix of rows. NumPy would pass over the whole matrix for each column.

cdef enum:
    BLOCK_BYTES = 1 << 14  # of the matrix, which stay in the cache while each column is written
    FEWEST_ROWS = 32       # in a block


@cython.final
cdef class Source:
    """One column: doubles, integers, or indexes into `by_index`, whose last entry stands for -1."""

    cdef object cells  # which owns what `first` points into
    cdef const char* first
    cdef Py_ssize_t step
    cdef bint is_whole
    cdef const double[::1] by_index

    def __init__(self, cells, by_index=None):
        self.by_index = None if by_index is None else np.array(by_index, dtype=np.float64)
        self.is_whole = by_index is not None or cells.dtype == np.int64
        self.cells = np.require(cells, np.int64 if self.is_whole else np.float64, "A")
        self.first = <const char*><size_t>self.cells.__array_interface__["data"][0]
        (self.step,) = self.cells.strides

    def first_infinity(self):
        """The first row with an infinity, or None."""
        if self.is_whole or not (is_infinite := np.isinf(self.cells)).any():
            return None
        return int(is_infinite.argmax())

    cdef bint has_missing(self, Py_ssize_t rows) noexcept:
        cdef Py_ssize_t row
        if not self.is_whole:
            for row in range(rows):
                if isnan((<const double*>(self.first + row * self.step))[0]):
                    return True
        elif self.by_index is not None:
            for row in range(rows):
                if (<const int64_t*>(self.first + row * self.step))[0] < 0:
                    return True
        return False

    cdef int write(
        self, double* out, Py_ssize_t stride, Py_ssize_t start, Py_ssize_t rows
    ) except -1:
        cdef Py_ssize_t row, step = self.step
        cdef const char* cells = self.first + start * step
        cdef size_t place, places
        cdef const double* by_index
        for row in range(0, rows, 8):  # the processor cannot foresee so many columns' next blocks
            prefetch(cells + (rows + row) * step)
        if not self.is_whole:
            for row in range(rows):
                out[row * stride] = (<const double*>(cells + row * step))[0]
        elif self.by_index is None:
            for row in range(rows):
                out[row * stride] = (<const int64_t*>(cells + row * step))[0]
        else:
            by_index, places = &self.by_index[0], self.by_index.shape[0]
            for row in range(rows):
                place = (<const int64_t*>(cells + row * step))[0]
                place = places - 1 if place == <size_t>-1 else place
                if place >= places:
                    raise IndexError("a column has an index beyond its values")
                out[row * stride] = by_index[place]
        return 0


@cython.final
cdef class Columns:
    """A matrix that is not written until a slice of its rows is asked for."""

    cdef Py_ssize_t rows
    cdef list sources

    def __init__(self, Py_ssize_t rows, list sources not None):
        self.rows, self.sources = rows, [None] * len(sources)
        for column, source in enumerate(sources):
            self.replace(column, source)

    def replace(self, column, Source source not None):
        if len(source.cells) != self.rows:
            raise ValueError("a column does not fit the table")
        self.sources[column] = source

    def append(self, Source source not None):
        self.sources.append(source)
        self.replace(len(self.sources) - 1, source)

    def numbers(self, column):
        """The values of a column that does not hold categories."""
        return (<Source>self.sources[column]).cells.astype(np.float64, copy=False)

    def with_missing(self):
        """The columns that have a missing value."""
        return [at for at, each in enumerate(self.sources) if (<Source>each).has_missing(self.rows)]

    def __len__(self):
        return self.rows

    def __getitem__(self, slice rows not None):
        cdef Py_ssize_t column, row = 0, width = len(self.sources), start, stop
        cdef Py_ssize_t block = max(BLOCK_BYTES // (8 * width + 1), <int>FEWEST_ROWS)
        start, stop, _ = rows.indices(self.rows)
        cdef double[:, ::1] matrix = np.empty((max(stop - start, 0), width))
        while start + row < stop:
            for column in range(width):
                (<Source>self.sources[column]).write(
                    &matrix[row, column], width, start + row, min(block, stop - start - row)
                )
            row += block
        return matrix.base


def in_order_of_arrival(const int64_t[:] indexes not None, Py_ssize_t count):
    """The indexes from 0 to `count` - 1 that occur, in the order in which they first do."""
    cdef unsigned char[::1] is_seen = np.zeros(count, dtype=np.uint8)
    cdef Py_ssize_t row
    order = []
    for row in range(indexes.shape[0]):
        if 0 <= indexes[row] < count and not is_seen[indexes[row]]:
            is_seen[indexes[row]] = True
            order.append(indexes[row])
            if len(order) == count:
                break
    return order

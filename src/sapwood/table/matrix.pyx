"""Writing columns into a matrix of rows. NumPy would pass over the whole matrix for each column."""

from libc.stdint cimport int64_t

import numpy as np


cdef enum:
    BLOCK_BYTES = 1 << 17  # of the matrix, which stay in the cache while each column is written


cdef class Source:
    """One column: doubles, integers, or indexes into `by_index`, whose last entry stands for -1."""

    cdef const double[:] doubles
    cdef const int64_t[:] integers
    cdef const double[::1] by_index
    cdef Py_ssize_t rows

    def __init__(self, cells, by_index=None):
        self.doubles, self.integers, self.rows = None, None, len(cells)
        self.by_index = None if by_index is None else np.array(by_index, dtype=np.float64)
        if by_index is None and cells.dtype != np.int64:
            self.doubles = np.require(cells, np.float64, "A")
        else:
            self.integers = np.require(cells, np.int64, "A")

    cdef int write(
        self, double* out, Py_ssize_t stride, Py_ssize_t start, Py_ssize_t stop
    ) except -1:
        cdef const int64_t[:] integers = self.integers
        cdef const double[:] doubles = self.doubles
        cdef const double[::1] by_index = self.by_index
        cdef Py_ssize_t row
        cdef size_t index
        if integers is None:
            for row in range(start, stop):
                out[row * stride] = doubles[row]
        elif by_index is None:
            for row in range(start, stop):
                out[row * stride] = integers[row]
        else:
            for row in range(start, stop):
                index = by_index.shape[0] - 1 if integers[row] == -1 else integers[row]
                if index >= <size_t>by_index.shape[0]:
                    raise IndexError("a column has an index beyond its values")
                out[row * stride] = by_index[index]
        return 0


def write_columns(double[:, ::1] matrix not None, dict sources not None):
    """Fill the columns that `sources` has, by position."""
    cdef Py_ssize_t column, start = 0, rows = matrix.shape[0], width = matrix.shape[1]
    cdef Py_ssize_t block = max(BLOCK_BYTES // (8 * width + 1), 256)
    cdef Source source
    for column, source in sources.items():
        if source is None or source.rows != rows or not 0 <= column < width:
            raise ValueError("a column does not fit the table")
    while start < rows:
        for column, source in sources.items():
            source.write(&matrix[0, column], width, start, min(start + block, rows))
        start += block


def in_order_of_arrival(const int64_t[:] indexes not None, Py_ssize_t count):
    """The indexes from 0 to `count` - 1 in the order in which they first occur, or else last."""
    cdef unsigned char[::1] is_seen = np.zeros(count, dtype=np.uint8)
    cdef Py_ssize_t row
    order = []
    for row in range(indexes.shape[0]):
        if 0 <= indexes[row] < count and not is_seen[indexes[row]]:
            is_seen[indexes[row]] = True
            order.append(indexes[row])
            if len(order) == count:
                break
    return order + np.flatnonzero(np.asarray(is_seen) == 0).tolist()

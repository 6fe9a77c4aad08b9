"""Encoded rows as matrices of doubles, a piece at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.table.cells import Columns

Floats = NDArray[np.float64]
Cells = NDArray[Any] | Columns

_PIECE = 1 << 18  # values; a copy of this size stays in the cache
_BLOCK = 1024  # rows, which compiled trees answer together


def _is_ready(cells: Cells) -> bool:
    if isinstance(cells, Columns):
        return False
    return cells.dtype == np.float64 and cells.flags.c_contiguous and cells.flags.aligned


def as_doubles(matrix: NDArray[Any]) -> Floats:
    return matrix if _is_ready(matrix) else matrix.astype(np.float64, order="C")


def pieces(cells: Cells, start: int, stop: int) -> Iterator[tuple[slice, Floats]]:
    """These rows in turn, so that a table of another type or layout is never copied whole."""
    step = stop - start
    if step > _BLOCK and not _is_ready(cells):
        step = max(_PIECE // max(cells[:1].size, 1) // _BLOCK, 1) * _BLOCK
    for row in range(start, stop, max(step, 1)):
        part = slice(row, min(row + step, stop))
        yield part, as_doubles(cells[part])

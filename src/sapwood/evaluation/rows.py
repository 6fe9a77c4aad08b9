"""Examples from any table or stream, in one form that can be cut and joined."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from sapwood.table.alignment import check_aligned
from sapwood.table.batch import flattened, read_column
from sapwood.table.columns import Column, Frame, as_frame
from sapwood.table.slicing import cut_column, cut_frame, join_columns, join_frames
from sapwood.table.wording import suggest

_ROWS_GATHERED = 2048


@dataclass(frozen=True)
class Examples:
    """Rows with their targets and times, as they were given and before any model checks them."""

    X: Frame
    y: Column
    times: Column | None = None
    categorical: frozenset[Any] = frozenset()  # the columns that pandas held as categories
    weights: Column | None = None  # for learning; a score counts each row once

    def __len__(self) -> int:
        return self.X.rows

    def cut(self, start: int, stop: int) -> "Examples":
        part = slice(start, stop)
        times = None if self.times is None else cut_column(self.times, part)
        weights = None if self.weights is None else cut_column(self.weights, part)
        X, y = cut_frame(self.X, part), cut_column(self.y, part)
        return Examples(X, y, times, self.categorical, weights)


def join(parts: Sequence[Examples]) -> Examples:
    if len(parts) == 1:
        return parts[0]
    X, y = join_frames([part.X for part in parts]), join_columns([part.y for part in parts])
    times, weights = _joined([p.times for p in parts]), _joined([p.weights for p in parts])
    return Examples(X, y, times, parts[-1].categorical, weights)


def _joined(columns: list[Column | None]) -> Column | None:
    given = [column for column in columns if column is not None]
    return join_columns(given) if given else None


class Backlog:
    """Rows that wait for their labels, oldest first."""

    def __init__(self) -> None:
        self.parts: deque[Examples] = deque()
        self.rows = 0

    def push(self, examples: Examples) -> None:
        self.parts.append(examples)
        self.rows += len(examples)

    def pop(self, count: int) -> list[Examples]:
        """Remove this many of the oldest rows, and give them in their parts."""
        taken = []
        self.rows -= count
        while count:
            part = self.parts.popleft()
            if len(part) > count:
                self.parts.appendleft(part.cut(count, len(part)))
                part = part.cut(0, count)
            taken.append(part)
            count -= len(part)
        return taken


def is_one_table(X: Any, y: Any) -> bool:
    """Whether X is a whole table, and not a stream of batches."""
    if not (y is None or isinstance(y, str)):
        return True
    if isinstance(X, list | tuple):
        first: Any = next(iter(X[0].values()), None) if X and isinstance(X[0], Mapping) else []
        return np.ndim(first) == 0  # dicts of single values are rows, not batches
    frame = nw.from_native(X, pass_through=True)
    return isinstance(X, pa.RecordBatch | Mapping | np.ndarray) or frame is not X


def examples_of(X: Any, y: Any, times: Any = None, weights: Any = None) -> Examples:
    """The examples in one table.

    `y` and `times` hold values or name a column. Without `y`, the target is the last column.
    """
    check_aligned(X=X, y=y, times=times, sample_weight=weights)
    frame = as_frame(X)
    if frame.rows == 0 and (y is None or isinstance(y, str)):
        return Examples(frame, np.empty(0))
    if times is not None:
        frame, times = _take(frame, times, "times")
    if weights is not None:
        frame, weights = _take(frame, weights, "sample_weight")
    if y is None:
        if not frame.names or frame.sparse_keys:
            raise ValueError("X has no last named column to take as the target; pass y")
        y = str(frame.names[-1])
    types = X.dtypes.items() if hasattr(X, "iloc") else ()
    categorical = frozenset(name for name, dtype in types if dtype.name == "category")
    return Examples(*_take(frame, y, "y"), times, categorical, weights)


def _take(frame: Frame, given: Any, place: str) -> tuple[Frame, Column]:
    """The frame and one more column, which is taken out of the frame if `given` names it."""
    if not isinstance(given, str):
        return frame, read_column(flattened(given), place, frame.rows)
    names, columns = list(map(str, frame.names or [])), list(frame.columns)
    if given not in names:
        raise ValueError(f"{place}: there is no column {given!r}{suggest(given, names)}")
    at = names.index(given)
    others = [name for index, name in enumerate(frame.names or []) if index != at]
    taken = columns.pop(at)
    return replace(frame, columns=columns, names=others, matrix=None), taken


def batches_of(stream: Any, y: str | None, times: Any) -> Iterator[Examples]:
    if not isinstance(stream, Iterable) or isinstance(stream, str | bytes):
        raise TypeError(
            f"X must be a table or a stream of batches, not {stream!r:.60}; "
            "sapwood.streams.read opens a file or a built-in stream"
        )
    if not (times is None or isinstance(times, str)):
        raise TypeError("with a stream of batches, times must be the name of a column")
    for are_rows, items in groupby(stream, _is_one_row):
        for batch in _gathered(items) if are_rows else items:
            X, targets = batch if _is_pair(batch) else (batch, y)
            yield examples_of(X, targets, times)


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2


def _is_one_row(item: Any) -> bool:
    """As in river's data sets: a dict, and its one target."""
    if not (_is_pair(item) and isinstance(item[0], Mapping)):
        return False
    return np.ndim(item[1]) == 0 and np.ndim(next(iter(item[0].values()), 0)) == 0


def _gathered(rows: Iterator[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
    while pairs := list(islice(rows, _ROWS_GATHERED)):
        yield [x for x, _ in pairs], [y for _, y in pairs]

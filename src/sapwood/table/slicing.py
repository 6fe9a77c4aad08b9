"""Cutting columns and frames into runs of rows, and joining them again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.table.columns import Coded, Column, Frame, as_values, object_array, with_used_levels


def cut_column(column: Column, part: slice) -> Column:
    return (
        with_used_levels(column.indexes[part], column.levels)
        if isinstance(column, Coded)
        else column[part]
    )


def cut_frame(X: Frame, part: slice) -> Frame:
    columns = [cut_column(column, part) for column in X.columns]
    matrix = None if X.matrix is None else X.matrix[part]
    absent = {name: lacking[part] for name, lacking in X.absent.items()}
    return replace(X, rows=len(range(X.rows)[part]), columns=columns, matrix=matrix, absent=absent)


def join_columns(columns: Sequence[Column]) -> Column:
    """The columns one after another. Columns of different types become one of objects."""
    arrays = [column for column in columns if not isinstance(column, Coded)]
    if len(arrays) == len(columns) and len({array.dtype for array in arrays}) == 1:
        return np.concatenate(arrays)
    if arrays:
        return object_array(value for column in columns for value in as_values(column))
    indexes, levels = [], list[Any]()
    for column in columns:
        assert isinstance(column, Coded)
        indexes.append(np.where(column.indexes < 0, -1, column.indexes + len(levels)))
        levels += column.levels
    return with_used_levels(np.concatenate(indexes), levels)


def join_frames(frames: Sequence[Frame]) -> Frame:
    """The rows of all the frames. A column that a frame lacks is missing there."""
    by_name = [dict(zip(X.names or range(len(X.columns)), X.columns, strict=True)) for X in frames]
    names = list({name: None for columns in by_name for name in columns})
    parts = [(columns, np.full(X.rows, None)) for columns, X in zip(by_name, frames, strict=True)]
    joined = [join_columns([own.get(name, missing) for own, missing in parts]) for name in names]
    rows, last = sum(X.rows for X in frames), frames[-1]
    return Frame(rows, joined, last.names and names, None, last.sparse_keys, last.headings)

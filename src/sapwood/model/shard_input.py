"""Asking a sharded ensemble: its rows in a form that each shard reads, and the answers' mean.

Under `unknown_features="add"` a new column reaches a shard only with that shard's next row, so a
shard's columns are the first few of the ensemble's.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.table.alignment import names_in_row
from sapwood.table.pieces import Floats
from sapwood.table.schema import Schema

if TYPE_CHECKING:
    from sapwood.table.columns import Column, Frame

# A shard's weight, its labels, and a column for each. A regressor has the one label None.
Answer = tuple[float, list[Any], Floats]


def by_position(ensemble: Schema, frame: "Frame") -> "Frame":
    """Put the columns in the ensemble's order and drop their names, so no shard matches again."""
    from sapwood.table.columns import as_date_seconds  # loading a predictor must not import Arrow
    from sapwood.table.matching import in_order

    frame = in_order(ensemble, frame)
    if frame.names is not None and (ensemble.named or frame.sparse_keys or not ensemble.names):
        given = dict(zip(frame.names, frame.columns, strict=True))
        missing = np.full(frame.rows, np.nan)
        columns = [given.get(name, missing) for name in ensemble.names]
        frame = replace(frame, columns=columns, matrix=None)
    if "date" in (forms := ensemble.forms):  # an older shard knows its dates only as numbers
        columns = [
            as_dates(as_date_seconds(column, "X")) if form == "date" else column
            for column, form in zip(frame.columns, forms, strict=True)
        ]
        frame = replace(frame, columns=columns, matrix=None)
    return replace(frame, names=None, headings=None, sparse_keys=False)


def as_dates(seconds: "Column") -> "Column":
    """Seconds since 1970 in a form that no shard can take for anything else."""
    return np.asarray(np.rint(np.asarray(seconds) * 1e6).astype("datetime64[us]"))


def frame_for(shard: Schema, frame: "Frame") -> "Frame":
    """What `by_position` gave, without the columns that this shard has not met."""
    width = len(shard.features)
    if len(frame.columns) == width:
        return frame
    return replace(frame, columns=frame.columns[:width], matrix=None)


def row_for(shard: Schema, x: Any) -> Any:
    """One row for this shard. It ignores a name that it has not met, but not a value too many."""
    width = len(shard.features)
    if len(x) <= width or isinstance(x, Mapping) or (shard.named and names_in_row(x)):
        return x
    by_label = hasattr(x, "iloc") and shard.matches_by_label(x.index)
    return x if by_label else list(x)[:width]


def answer_of(weight: float, shard: Any, rows: "Frame") -> Answer:
    """`shard` is a model or a predictor."""
    if hasattr(shard, "classes_"):
        return weight, shard.classes_.tolist(), shard.predict_proba(rows)
    return weight, [None], shard.predict(rows)[:, None]


def mean_answer(answers: Iterable[Answer], places: dict[Any, int]) -> Floats:
    """The weighted mean of at least one answer. `places` gives each label's column in it."""
    sums: Any = 0.0
    total = 0.0
    for weight, labels, answer in answers:
        own = np.zeros((len(answer), len(places)))
        own[:, [places[label] for label in labels]] = answer
        sums, total = sums + weight * own, total + weight
    return np.asarray(sums / total)

"""Refusing an upsert that would wipe a stored value by leaving it out. A null clears it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.rows import Keys, RowStore
from sapwood.table.batch import Batch
from sapwood.table.errors import InColumn, RowValueError

_LEFT_OUT = (
    "it is left out, but the row that this one replaces has a value there; give the whole row, "
    "with a null for a value that is to be cleared"
)


def check_row(store: RowStore, x: Any, slot: int) -> None:
    """Check one row that is to replace the one in this slot."""
    if isinstance(x, Mapping):
        schema = store.schema
        given = {*schema.names_for(list(x)), *map(str, x)}
        values = store.read(np.array([slot], dtype=np.uint32))[1][0]
        for name, is_missing in zip(schema.features, np.isnan(values[schema.sources]), strict=True):
            if not is_missing and name not in given:
                raise RowValueError(_LEFT_OUT, InColumn(name))


def check_rows(
    store: RowStore, batch: Batch, keys: Keys, slots: NDArray[np.uint32], has_weights: bool
) -> None:
    """Check a batch whose keys are held in these slots, or not at all where a slot is 0."""
    if not len(batch):
        return
    names = store.schema.names + batch.new_names
    absent = {at: lacks for at in range(len(names)) if (lacks := batch.absent(at)).any()}
    if has_weights and not absent:
        return
    held = np.flatnonzero(slots)
    _, values, _, weights, _ = store.read(slots[held], given_weights=True)
    if not has_weights and (weights != 1).any():
        at = int(np.argmax(weights != 1))
        cause = f"it is left out, but the row that this one replaces weighs {weights[at]:g}"
        raise RowValueError(f"{cause}; give the weights", "sample_weight", int(held[at]))
    repeats, earlier = _repeats(keys) if absent else ([], [])
    for column, lacks in absent.items():
        had_value = np.zeros(len(batch), dtype=bool)
        if column < values.shape[1]:
            had_value[held] = ~np.isnan(values[:, column])
        if repeats:
            had_value[repeats] = ~np.isnan(batch.values[earlier, column])
        if (wipes := lacks & had_value).any():
            raise RowValueError(_LEFT_OUT, InColumn(names[column]), int(wipes.argmax()))


def _repeats(keys: Keys) -> tuple[list[int], list[int]]:
    """The rows that replace an earlier row of their own batch, and those earlier rows."""
    last: dict[Any, int] = {}
    pairs = {}
    for row, key in enumerate(keys.array().tolist()):
        if key in last:
            pairs[row] = last[key]
        last[key] = row
    return [*pairs], [*pairs.values()]

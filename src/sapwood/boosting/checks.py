"""Refusing rows that boosting cannot learn, before anything changes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.boosting.settings import BoostingSettings
from sapwood.table.alignment import names_in_row
from sapwood.table.batch import Batch, Floats
from sapwood.table.cells import Kind, kind_of
from sapwood.table.errors import RowValueError
from sapwood.table.schema import Schema

MAX_CLASSES = 1000  # each has a tree in every round


def check_batch(settings: BoostingSettings, batch: Batch) -> None:
    schema = batch.schema
    check_targets(settings, batch.targets)
    if schema.labels is not None:
        arriving = [coded.levels for coded in (batch.new_labels, batch.announced) if coded]
        new = {label for levels in arriving for label in levels if schema.labels.find(label) < 0}
        check_class_room(settings, schema, len(new))
    if settings.monotonic:
        names = [*schema.features, *batch.new_names]
        new_kinds = {at: kind for at, (kind, _) in batch.new_kinds.items()}
        kinds = [new_kinds.get(at, schema.kind(at)) for at in _encoded(schema, names)]
        _check_constraints(settings, schema, names, kinds)


def check_targets(settings: BoostingSettings, targets: Floats, in_batch: bool = True) -> None:
    if (too_low := targets < settings.loss.lowest_target).any():
        row = int(too_low.argmax())
        cause = f"{settings.loss.needs}, got {targets[row]}"
        raise RowValueError(cause, "y", row if in_batch else None)


def check_class_room(settings: BoostingSettings, schema: Schema, new_classes: int) -> None:
    assert schema.labels is not None
    if not new_classes:
        return
    if len(schema.labels) + new_classes > 2 and any(settings.monotonic.values()):
        raise ValueError("monotonic_cst is for two classes, and these rows would make more")
    if len(schema.labels) + new_classes > MAX_CLASSES:
        total = schema.labels.count_kept() + new_classes
        if total > MAX_CLASSES:
            raise ValueError(f"{total:,} classes; the limit for boosting is {MAX_CLASSES:,}")


def check_row_types(settings: BoostingSettings, schema: Schema, x: Any) -> bool:
    """Check the types that one row would give to constrained columns.

    Gives whether later rows need the check too: whether such a column has no type yet.
    """
    labelled = names_in_row(x) if schema.named else None
    cells = x if isinstance(x, Mapping) else dict(zip(labelled or schema.features, x, strict=True))
    names = [*schema.features, *(name for name in cells if name not in schema.positions)]
    kinds = [
        kind_of(cells.get(name)) if schema.kind(at) == Kind.UNTYPED else schema.kind(at)
        for at, name in zip(_encoded(schema, names), names, strict=True)
    ]
    _check_constraints(settings, schema, names, kinds)
    columns = [_column(settings, name, schema.features) for name in settings.monotonic]
    return any(at is None or schema.kind(schema.sources[at]) == Kind.UNTYPED for at in columns)


def _encoded(schema: Schema, names: list[str | int]) -> list[int]:
    """Where the schema's features, and new ones after them, stand among the encoded columns."""
    return [*schema.sources, *range(len(schema.names), len(names) + len(schema.parts))]


def _check_constraints(
    settings: BoostingSettings, schema: Schema, names: list[str | int], kinds: Sequence[int]
) -> None:
    if settings.monotonic_length not in (None, len(names)) and not schema.adds_columns:
        raise ValueError(
            f"monotonic_cst lists {settings.monotonic_length} columns, but there are {len(names)}"
        )
    for place, label in enumerate(settings.monotonic_index):
        if label in names and names.index(label) != place:
            raise ValueError(
                f"monotonic_cst is a Series, which is read in order, but it has {label!r} in "
                "another place than X has; pass its to_dict() to match by name"
            )
    for name, direction in settings.monotonic.items():
        at = _column(settings, name, names)
        if at is None and not schema.adds_columns:
            raise ValueError(f"monotonic_cst: {schema.unknown_column(name)}")
        if at is None or not direction:
            continue
        if kinds[at] == Kind.CATEGORY or schema.is_declared(names[at], _encoded(schema, names)[at]):
            raise ValueError(
                f"monotonic_cst: the column {names[at]!r} holds categories, which have no order"
            )


def _column(settings: BoostingSettings, name: str | int, names: Sequence[str | int]) -> int | None:
    """A dict of constraints gives a column's name, or else its index. A list gives indexes."""
    if settings.monotonic_length is None and name in names:
        return names.index(name)
    return name if isinstance(name, int) and 0 <= name < len(names) else None


def directions(settings: BoostingSettings, names: Sequence[str | int]) -> NDArray[np.int8]:
    """For each feature: 1 if predictions must rise with it, -1 if they must fall, or 0."""
    found = np.zeros(len(names), dtype=np.int8)
    for name, direction in settings.monotonic.items():
        if (at := _column(settings, name, names)) is not None:
            found[at] = direction
    return found

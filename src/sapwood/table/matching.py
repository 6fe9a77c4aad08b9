"""Finds a model's columns in a frame: by name, by label or by order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood.table.alignment import with_known_names
from sapwood.table.columns import Column, Frame
from sapwood.table.schema import Schema


class Match(NamedTuple):
    columns: list[Column | None]  # in the model's order; None for a part, or if the frame lacks it
    new_names: list[str | int]  # of the last few columns, which the model is to add
    lacking: dict[int, NDArray[np.bool_]]  # by column, the rows that did not mention it


def match(schema: Schema, frame: Frame, owner: str, learning: bool) -> Match:
    if not schema.defined:
        if not frame.columns and not (frame.sparse_keys and schema.adds_columns):
            raise ValueError(
                f"X has 0 feature(s) (shape=({frame.rows}, 0)) while a minimum of 1 is required."
            )
        schema.define(frame.names or list(range(len(frame.columns))), frame.headings)
    names = _names_by_label(frame, schema) if schema.headings else None
    if names is None and (schema.named or frame.sparse_keys or not schema.names):
        names = frame.names and with_known_names(frame.names, schema.features)
    if names is None:
        if len(frame.columns) != len(schema.features):
            raise ValueError(
                f"X has {len(frame.columns)} features, but {owner} is expecting "
                f"{len(schema.features)} features as input"
            )
        return Match(_spread(schema, list(frame.columns)), [], {})
    given = dict(zip(names, frame.columns, strict=True))
    if len(given) < len(names):
        twice = next(name for name in given if names.count(name) > 1)
        raise ValueError(f"there are two columns named {twice!r}")
    unknown = [name for name in given if name not in schema.positions]
    if unknown and not schema.adds_columns:
        raise schema.unknown_column(unknown[0])
    absent = [name for name in schema.features if name not in given]
    if absent and not (frame.sparse_keys or schema.adds_columns):
        raise ValueError(f"X lacks the column {absent[0]!r}; give it as missing values if unknown")
    new_names, lacking = unknown if learning else [], {}
    if learning:
        schema.check_room(len(unknown))
        lacking = {schema.positions[n]: np.broadcast_to(True, frame.rows) for n in absent}
        for own, name in zip(frame.names or (), names, strict=False):
            if own in frame.absent and name in schema.positions:
                lacking[schema.positions[name]] = frame.absent[own]
    columns = [given.get(name) for name in schema.features + new_names]
    return Match(_spread(schema, columns), new_names, lacking)


def _spread(schema: Schema, features: list[Column | None]) -> list[Column | None]:
    for column in schema.parts:
        features.insert(column, None)
    return features


def _names_by_label(frame: Frame, schema: Schema) -> list[str | int] | None:
    """The model's names for a frame's columns; None if they are to be matched by order.

    This is for a model that was fitted on a frame whose column labels were not strings.
    """
    labels = frame.names or frame.headings or []
    has_names = frame.names and (schema.named or frame.sparse_keys)
    if not (has_names or schema.matches_by_label(labels)):
        return None
    absent = sorted(schema.headings.keys() - map(str, labels))
    if absent and not (frame.sparse_keys or schema.adds_columns):
        raise ValueError(f"X lacks the column {absent[0]}; give it as missing values if unknown")
    return schema.names_for(labels)


def in_order(schema: Schema, frame: Frame) -> Frame:
    """Give a checked frame's columns the names that they have in this schema."""
    names = _names_by_label(frame, schema) if schema.headings else None
    return frame if names is None else Frame(frame.rows, frame.columns, names, sparse_keys=True)

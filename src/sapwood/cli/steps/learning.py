"""Teaches a model the rows of a table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sapwood.cli.columns import Source, open_source
from sapwood.cli.console import say
from sapwood.cli.models import check_times, expected_by
from sapwood.cli.options import Reading
from sapwood.cli.steps.keys import (
    check_key_column,
    check_spelling,
    holds_text,
    key_type,
    warn_of_positions,
)
from sapwood.model.base import Model
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.table.conventions import Conventions
from sapwood.table.roles import Roles
from sapwood.table.wording import quote

Counts = tuple[int, int, int]  # rows added, replaced and left unchanged


def fit(model: Model[Any], source: Source) -> None:
    if isinstance(model, KeyedModel) and model.window is None:
        X, y, keys, times = source.split(rows := source.stream.read_all())
        with source.located():
            model.fit(X, y, source.weights(rows), keys=keys, times=times)
    else:
        _learn(model, source, replaces=False)
        if isinstance(model, KeyedModel):
            model.refresh()
    _remember(model, source)


def upsert(
    model: Model[Any], data: str, flags: Roles, reading: Reading, test: Callable[[Source], None]
) -> Counts:
    """`test` sees the table once it is checked, before any of it is learned."""
    expected, keys = expected_by(model, flags), key_type(model)
    source = open_source(data, flags, reading, expected, keys, holds=holds_text(model))
    key = source.roles.key_column
    if key in source.stream.schema.names and not source.features:
        raise ValueError(
            f"{source.name} has none of the model's features; --upsert replaces whole rows, so "
            "give all their columns, even to correct a label"
        )
    source = source.labelled()
    if keys is str and key is None:
        if source.roles.key:
            raise ValueError("the model's keys span several columns; change the table it follows")
        raise ValueError("the model's rows have keys; name the column that holds them with --key")
    for name in source.unknown_to(expected):
        raise ValueError(
            f"{source.name}: the model has no column {quote(name)}; leave it out with --drop, "
            "or say what it is with --key, --time, --weight or --target"
        )
    check_times(model, source.roles.time)
    if key is not None and isinstance(model, KeyedModel):
        warn_of_positions(model)
        check_key_column(model, flags, source.stream.schema.names)
    if keys is str and key is not None and key not in source.options.text:
        column = pa.chunked_array(
            [b[key] for b in source.stream], source.stream.schema.field(key).type
        )
        with source.located():
            check_spelling(model, column, key)
    if isinstance(model, KeyedModel) and key is None:
        say("note: the model has no key column (--key), so every row is added as a new one")
    elif key is not None and not isinstance(model, KeyedModel):
        say("note: a stream tree cannot replace a row, so every row is learned as a new one")
    test(source)
    counts = _learn(model, source, replaces=key is not None)
    _remember(model, source)
    return counts


def _remember(model: Model[Any], source: Source) -> None:
    """Keep what this table adds to the model's record of its files. What it has, stays."""
    metadata = model.metadata_
    conventions = Conventions.saved(metadata).over(source.options.found())
    conventions = replace(conventions, text_keys=key_type(model) is str)
    roles = Roles.saved(metadata).over(source.roles)
    metadata.update(roles.metadata() | conventions.metadata())
    if dates := source.date_columns():
        metadata["date_columns"] = list(dict.fromkeys([*metadata.get("date_columns", []), *dates]))


def _learn(model: Model[Any], source: Source, replaces: bool) -> Counts:
    def learn(batch: pa.RecordBatch) -> Counts:
        (X, y, keys, times), weights = source.split(batch), source.weights(batch)
        if not isinstance(model, KeyedModel):
            model.partial_fit(X, y, sample_weight=weights)
        elif replaces:
            return KeyedHandle(model).upsert(X, y, weights, keys, times)
        else:
            model.insert(X, y, weights, keys=keys, times=times)
        return len(batch), 0, 0

    counts = source.each("updating" if replaces else "learning", learn)
    added, replaced, unchanged = map(sum, zip((0, 0, 0), *counts, strict=True))
    return added, replaced, unchanged

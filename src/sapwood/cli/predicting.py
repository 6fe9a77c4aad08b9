"""A saved model's answers for the rows of a table."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sapwood.cli.columns import Source
from sapwood.cli.console import counted, say
from sapwood.model.base import Classifier, Regressor
from sapwood.table.types import Expected
from sapwood.table.wording import listed

_CELLS = 2**20  # probabilities held at once


def features_for(expected: Expected, source: Source) -> list[str]:
    """The table's columns to give the model."""
    given, width = source.features, len(expected.schema.names)
    if expected.features is None and len(given) != width:
        raise ValueError(
            f"the model takes {counted(width, 'column')} without names, in "
            f"order, but {source.name} has {len(given)}; leave the others out with --drop"
        )
    if unused := source.unknown_to(expected):
        say(f"note: {source.name}: the model does not use {listed(unused, 8)}")
    return [name for name in given if name not in unused]


def predictions(
    model: Classifier[Any] | Regressor[Any], source: Source, features: list[str], proba: bool
) -> Iterator[pa.RecordBatch]:
    """Batches of one schema, of which the first is empty."""
    classes = model.classes_.tolist() if hasattr(model, "classes_") else None
    kind = pa.float64() if classes is None else pa.array(classes).type
    fields = [("prediction", kind), *((f"p_{c}", pa.float64()) for c in classes or () if proba)]
    keys = [name for name in source.roles.key if name in source.stream.schema.names]
    for key in keys:
        name = "key" if key in dict(fields) else key
        fields.insert(0, (name, source.stream.schema.field(key).type))
    schema = pa.schema(fields)

    def answer(batch: pa.RecordBatch) -> pa.RecordBatch:
        X = batch.select(features)
        arrays = [pa.array(model.predict(X), kind), *(model.predict_proba(X).T if proba else ())]
        return pa.record_batch([*map(batch.column, keys), *arrays], schema=schema)

    yield pa.RecordBatch.from_pylist([], schema)
    yield from source.each("predicting", answer, max(_CELLS // len(fields), 1))

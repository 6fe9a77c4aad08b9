"""A saved model's answers for the rows of a table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

import sapwood
from sapwood.cli.columns import Source, open_source
from sapwood.cli.models import expected_by
from sapwood.cli.options import Reading
from sapwood.model.base import Model
from sapwood.model.predictor import Predictor
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.table.roles import Roles
from sapwood.table.wording import counted, listed

Answerer = Model[Any] | Predictor
CELLS = 2**20  # probabilities held at once


def load(path: str) -> Answerer:
    model: Answerer = sapwood.load(path)
    if isinstance(model, Model) and not model.__sklearn_is_fitted__():
        raise ValueError(f"{path} has not learned any rows yet")
    return model


def open_for(
    model: Answerer, data: str, flags: Roles, reading: Reading, labelled: bool
) -> tuple[Source, list[str]]:
    """A table to answer, and its columns to give the model."""
    expected = expected_by(model, flags)
    roles = expected.roles
    unused = list(filter(None, [roles.time, roles.weight, None if labelled else roles.target]))
    # Scoring looks keys up, while predicting only copies them.
    key_type = KeyedHandle(model).key_type if labelled and isinstance(model, KeyedModel) else None
    source = open_source(data, flags, reading, expected, str if key_type is str else None, unused)
    for name in flags.key:
        source.require("--key", name)
    if labelled:
        key = tuple(name for name in roles.key if name in source.stream.schema.names)
        source = replace(source, roles=Roles(roles.target, key, drop=roles.drop)).labelled()

    given, width = source.features, len(expected.schema.features)
    if expected.features is None and len(given) != width:
        raise ValueError(
            f"the model takes {counted(width, 'column')} without names, in "
            f"order, but {source.name} has {len(given)}; leave the others out with --drop"
        )
    if unknown := source.unknown_to(expected):
        source.note(f"the model does not use {listed(unknown, 8)}")
    return source, [name for name in given if name not in unknown]


def predictions(
    model: Answerer, source: Source, features: list[str], proba: bool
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
    yield from source.each("predicting", answer, max(CELLS // len(fields), 1))

"""A saved model's answers for the rows of a table."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import sapwood
from sapwood.cli.columns import Source, open_source
from sapwood.cli.models import expected_by
from sapwood.cli.options import Reading
from sapwood.model.base import Model
from sapwood.model.predictor import Predictor, PredictorHandle
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.table.roles import Roles
from sapwood.table.wording import counted, listed

Answerer = Model[Any] | Predictor
CELLS = 2**20  # numbers held at once


class Addition(NamedTuple):
    """Further columns of the output, made from a batch of rows and their predictions."""

    fields: list[tuple[str, pa.DataType]]
    arrays: Callable[[pa.RecordBatch, NDArray[Any]], Iterable[Any]]
    cells: int  # how many numbers it holds for each row meanwhile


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


def additions(model: Answerer, proba: bool, interval: float | None, reasons: int) -> list[Addition]:
    """What these flags add to each prediction. One that the model cannot serve is refused."""
    if reasons < 0:
        raise ValueError(f"--reasons must be 0 or more, not {reasons}")
    return [
        *([_probabilities(model)] if proba else []),
        *([] if interval is None else [_bounds(model, interval)]),
        *([_reasons(model, reasons)] if reasons else []),
    ]


def _probabilities(model: Answerer) -> Addition:
    if not hasattr(model, "classes_"):
        raise ValueError("--proba needs a classifier, and this model is a regressor")
    fields = [(f"p_{label}", pa.float64()) for label in model.classes_.tolist()]
    return Addition(fields, lambda X, _: model.predict_proba(X).T, len(fields))


def _bounds(model: Answerer, coverage: float) -> Addition:
    predictor = model if isinstance(model, Predictor) else model.freeze(forget=False)
    try:
        table = PredictorHandle(predictor).error_table()
        table.bounds(np.zeros(0), coverage)
    except (TypeError, ValueError) as error:
        raise ValueError(f"--interval: {error}") from None
    fields = [("lower", pa.float64()), ("upper", pa.float64())]
    return Addition(fields, lambda _, predicted: table.bounds(predicted, coverage).T, 2)


def _reasons(model: Answerer, count: int) -> Addition:
    """The columns with the largest Shapley values, for the predicted class. 0 is no reason."""
    predictor = model if isinstance(model, Predictor) else model.freeze(forget=False)
    schema = PredictorHandle(predictor).schema
    headings = {name: heading for heading, name in schema.headings.items()}
    names = np.array([headings.get(name, str(name)) for name in schema.features], object)
    places = {
        label: at for at, label in enumerate(getattr(model, "classes_", np.array([])).tolist())
    }
    count = min(count, len(names))

    def arrays(X: pa.RecordBatch, predicted: NDArray[Any]) -> Iterator[pa.Array]:
        values, rows = predictor.shap_values(X)[:, :-1], np.arange(len(X))
        if len(places) > 1:
            by_class = np.stack([-values, values], axis=2) if len(places) == 2 else values
            values = by_class[rows, :, [places[label] for label in predicted.tolist()]]
        for columns in np.argsort(-abs(values), axis=1, kind="stable")[:, :count].T:
            own = values[rows, columns]
            yield pa.array(names[columns], pa.string(), mask=own == 0)
            yield pa.array(own, mask=own == 0)

    kinds = [("reason", pa.string()), ("contribution", pa.float64())]
    fields = [(f"{name}_{rank + 1}", kind) for rank in range(count) for name, kind in kinds]
    return Addition(fields, arrays, len(names) * max(len(places), 1))


def predictions(
    model: Answerer, source: Source, features: list[str], added: list[Addition]
) -> Iterator[pa.RecordBatch]:
    """Batches of one schema, of which the first is empty."""
    kind = pa.array(model.classes_.tolist()).type if hasattr(model, "classes_") else pa.float64()
    fields = [("prediction", kind), *(field for each in added for field in each.fields)]
    keys = [name for name in source.roles.key if name in source.stream.schema.names]
    for key in keys:
        name = "key" if key in dict(fields) else key
        fields.insert(0, (name, source.stream.schema.field(key).type))
    schema = pa.schema(fields)

    def answer(batch: pa.RecordBatch) -> pa.RecordBatch:
        X = batch.select(features)
        predicted = model.predict(X)
        arrays = [pa.array(predicted, kind)]
        arrays += [array for each in added for array in each.arrays(X, predicted)]
        return pa.record_batch([*map(batch.column, keys), *arrays], schema=schema)

    yield pa.RecordBatch.from_pylist([], schema)
    cells = 1 + sum(each.cells for each in added)
    yield from source.each("predicting", answer, max(CELLS // cells, 1))

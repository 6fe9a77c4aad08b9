"""A dynamic model's trees and rows in the user's terms."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from sapwood.dynamic import snapshot
from sapwood.dynamic.inputs import NO_TIME
from sapwood.dynamic.predictor import Predictor
from sapwood.table.batch import Floats
from sapwood.table.forms import Form, as_arrow
from sapwood.table.schema import Schema
from sapwood.table.vocabulary import Vocabulary
from sapwood.tree.structure import Node, Test, Tree


def describe_trees(engine: Predictor, along: Floats | None = None) -> list[Tree]:
    return [_describe_tree(engine, index, along) for index in range(engine.settings.tree_count)]


def _describe_tree(engine: Predictor, index: int, along: Floats | None) -> Tree:
    schema, labels = engine.schema, engine.schema.labels
    fields = snapshot.read_nodes(engine, index, along)[
        ["column", "missing", "low", "high"]
    ].tolist()
    tallies = snapshot.read_tallies(engine, index, along)
    places = {} if labels is None else {code: at for at, code in enumerate(labels.codes())}
    classes = None if labels is None else [labels.value(code) for code in places]
    nodes: list[Node] = []
    subtrees: list[int] = []  # the tops of those finished, going backwards through the preorder
    for at in reversed(range(len(fields))):
        weight, value = tallies[at]
        if classes is not None:
            value = {
                classes[places[code]]: value[code] for code in sorted(value, key=places.__getitem__)
            }
        if fields[at][0] < 0:
            nodes.append(Node(weight, value))
        else:
            children = (subtrees.pop(), subtrees.pop())
            nodes.append(Node(weight, value, _describe_test(schema, *fields[at]), children))
        subtrees.append(at)
    criterion, share = engine.settings.criterion, float(tallies[0][0] > 0)
    return Tree(nodes[::-1], [*schema.names], classes, criterion, share, forms=schema.forms)


def _describe_test(schema: Schema, column: int, missing: int, low: float, high: float) -> Test:
    if low == -math.inf:
        return Test(column, missing, None if high == math.inf else high)
    vocabulary = schema.vocabularies[column]
    assert vocabulary is not None
    return Test(column, missing, categories=(vocabulary.value(int(low)),), codes=(int(low),))


def describe_rows(engine: Predictor) -> pa.Table:
    schema = engine.schema
    keys, values, targets, weights, times = snapshot.read_rows(engine)
    features = {
        name if isinstance(name, str) else f"x{name}": _decoded(column, vocabulary, form)
        for name, column, vocabulary, form in zip(
            schema.names, values.T, schema.vocabularies, schema.forms, strict=True
        )
    }

    def own(name: str) -> str:
        return own(f"_{name}") if name in features else name

    columns = {own("key"): _arrow(keys), **features}
    columns[own("target")] = _decoded(targets, schema.labels)
    columns[own("weight")] = pa.array(weights)
    if engine.settings.window_micros or (times != NO_TIME).any():
        columns[own("time")] = pa.array(times, pa.timestamp("us"), mask=times == NO_TIME)
    return pa.table(columns)


def describe_row(engine: Predictor, slot: int) -> tuple[dict[Any, Any], Any]:
    schema = engine.schema
    _, values, targets, _, _ = snapshot.read_rows(engine, np.array([slot], dtype=np.uint32))

    def decoded(number: float, vocabulary: Vocabulary | None) -> Any:
        if math.isnan(number):
            return None
        return number if vocabulary is None else vocabulary.value(int(number))

    row = map(decoded, values[0].tolist(), schema.vocabularies)
    return dict(zip(schema.names, row, strict=True)), decoded(float(targets[0]), schema.labels)


def _decoded(numbers: Floats, vocabulary: Vocabulary | None, form: Form | None = None) -> pa.Array:
    if vocabulary is None:
        return as_arrow(numbers, form)
    missing = np.isnan(numbers)
    codes = pa.array(np.where(missing, 0, numbers).astype(np.int64), mask=missing)
    return _arrow(vocabulary.values()).take(codes)


def _arrow(values: Any) -> pa.Array:
    """Integers beside strings become a union; what Arrow has no type for becomes text."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        if not all(
            type(value) is str or (type(value) is int and abs(value) < 2**63) for value in values
        ):
            return pa.array([None if value is None else str(value) for value in values])
    return pa.UnionArray.from_sparse(
        pa.array([isinstance(value, str) for value in values]).cast(pa.int8()),
        [
            pa.array([None if isinstance(value, str) else value for value in values], pa.int64()),
            pa.array([value if isinstance(value, str) else None for value in values], pa.string()),
        ],
    )

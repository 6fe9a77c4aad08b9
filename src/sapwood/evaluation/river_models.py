"""A model of river's, evaluated through its one-row calls."""

from time import perf_counter
from typing import Any

import numpy as np
from river import base, compose

from sapwood.evaluation.rules import Baseline, Rule
from sapwood.evaluation.turn import Turn
from sapwood.table.cells import Kind, kind_of
from sapwood.table.columns import Coded, Column, Frame, as_values
from sapwood.table.schema import Schema


def _plain_values(column: Column) -> list[Any]:
    if not isinstance(column, Coded) and column.dtype.kind in "Mm":
        return list(column.astype(f"{column.dtype.char}8[us]").tolist())
    return as_values(column)


def _is_missing(value: Any) -> bool:
    return type(value).__hash__ is not None and kind_of(value) == Kind.UNTYPED


def _as_dicts(X: Frame) -> list[dict[Any, Any]]:
    """In river, a missing value is an absent key."""
    rows: list[dict[Any, Any]] = [{} for _ in range(X.rows)]
    for name, column in zip(X.names or range(len(X.columns)), X.columns, strict=True):
        for row, value in zip(rows, _plain_values(column), strict=True):
            if not _is_missing(value):
                row[name] = value
    return rows


class _OneRowCalls(Rule):
    def __init__(self, schema: Schema, estimator: Any) -> None:
        self.estimator = estimator

    def play(self, turn: Turn) -> None:
        estimator, labels = self.estimator, self.schema.labels
        rows = _as_dicts(turn.examples.X)
        y = turn.batch.targets.tolist() if labels is None else _plain_values(turn.examples.y)
        codes = {} if labels is None else {labels.value(code): code for code in turn.codes}
        taken = 0
        for place, seen in enumerate([*turn.seen.tolist(), turn.learned]):
            began = perf_counter()
            for row in range(taken, seen):
                estimator.learn_one(rows[row], y[row])
            turn.charge(place - 1, began)
            if place == len(turn.seen):
                return
            taken, x, began = seen, rows[turn.first + place], perf_counter()
            answer = estimator.predict_one(x)
            proba = {} if turn.proba is None else estimator.predict_proba_one(x)
            turn.charge(place, began)
            if answer is not None:
                turn.answers[place] = answer if labels is None else codes.get(answer, np.nan)
            for label in proba.keys() & codes:
                assert turn.proba is not None
                turn.proba[place, turn.places[codes[label]]] = proba[label]

    def count_nodes(self) -> int:
        return int(getattr(self.estimator, "n_nodes", None) or 0)


class _RiverModel(Baseline):
    def __init__(self, estimator: Any) -> None:
        self.leave_features_alone()
        self.estimator = last = estimator
        while isinstance(last, compose.Pipeline):
            last = list(last.steps.values())[-1]
        # The base class has the method too, but only to say that it is not implemented.
        method = getattr(type(last), "predict_proba_one", None)
        self.has_probabilities = method is not base.Classifier.predict_proba_one

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}  # a learner copies its parameters, and a trained model is large

    def _make_core(self, schema: Schema) -> Rule:
        return _OneRowCalls(schema, self.estimator)


def from_river(estimator: Any) -> Baseline:
    if not isinstance(estimator, base.Classifier | base.Regressor):
        raise TypeError(f"{type(estimator).__name__} is neither a river classifier nor a regressor")
    return _RiverModel(estimator).for_task(isinstance(estimator, base.Classifier))

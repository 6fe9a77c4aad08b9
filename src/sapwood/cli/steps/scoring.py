"""How well a saved model answers labelled rows."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.cli.columns import Source
from sapwood.cli.steps.keys import held
from sapwood.cli.steps.predicting import CELLS, Answerer
from sapwood.evaluation.metrics import CLASS_OUTCOME, VALUE_OUTCOME, ClassScores, ValueScores
from sapwood.evaluation.summary import SCORES
from sapwood.table.columns import Coded, as_coded, as_column, as_numbers
from sapwood.table.errors import RowValueError, UnlabelledError

# These rows have no order, so there is no temporal kappa. A line has room for a longer name.
SHOWN = {name: look for name, look in SCORES.items() if name != "temporal_kappa"}
SHOWN["balanced_accuracy"] = "balanced accuracy", ".2%"


class Scorer:
    """Adds up scores over tables. The model may learn between them."""

    def __init__(self, classifies: bool) -> None:
        self.rows = self.held = 0  # rows scored, and rows given whose keys the model holds
        self._scores = ClassScores(probabilities=True) if classifies else ValueScores()
        self._numbers: dict[Any, int] = {}  # of the labels, from 1

    def add(self, model: Answerer, source: Source, features: list[str], only_new: bool) -> None:
        """With `only_new`, leave out the rows that the model holds, whose labels it has seen."""
        classes = model.classes_.tolist() if isinstance(self._scores, ClassScores) else []

        def score(batch: pa.RecordBatch) -> None:
            X, y = batch.select(features), as_column(batch[source.roles.target], "y")
            if isinstance(self._scores, ClassScores):
                outcomes = self._class_outcomes(as_coded(y, "y"), classes, model, X)
            else:
                outcomes = np.zeros(len(batch), VALUE_OUTCOME)
                outcomes["truth"], outcomes["guess"] = as_numbers(y, "y"), model.predict(X)
                _refuse(np.isnan(outcomes["truth"]), "the target is missing (NaN)", UnlabelledError)
                _refuse(np.isinf(outcomes["truth"]), "infinity is not allowed")
            is_held = np.zeros(len(batch), bool)
            if (key := source.roles.key_column) in batch.schema.names:
                has_key = pc.is_valid(batch[key]).to_numpy(zero_copy_only=False)
                is_held[has_key] = held(model, batch[key].drop_null())
            outcomes = outcomes[~is_held] if only_new else outcomes
            self._scores.add(outcomes)
            self.rows, self.held = self.rows + len(outcomes), self.held + int(is_held.sum())

        for _ in source.each("scoring", score, max(CELLS // max(len(classes), 1), 1)):
            pass

    def _class_outcomes(self, truth: Coded, classes: list[Any], model: Answerer, X: Any) -> Any:
        _refuse(truth.indexes < 0, "the label is missing", UnlabelledError)
        assert isinstance(self._scores, ClassScores)
        numbers, places = self._numbers, {label: place for place, label in enumerate(classes)}
        for label in [*classes, *truth.levels]:
            numbers.setdefault(label, len(numbers) + 1)
        guesses, proba = as_coded(as_column(model.predict(X), "y"), "y"), model.predict_proba(X)
        outcomes = np.zeros(len(truth), CLASS_OUTCOME)
        outcomes["truth"] = truth.spread([numbers[label] for label in truth.levels])
        outcomes["guess"] = np.nan_to_num(guesses.spread([numbers[g] for g in guesses.levels]))
        place = truth.spread([places.get(label, -1) for label in truth.levels]).astype(np.intp)
        outcomes["p_truth"] = np.where(place < 0, 0, proba[np.arange(len(truth)), place])
        outcomes["positive"], outcomes["p_positive"] = place == 1, proba[:, -1]
        if len(numbers) != 2 or len(classes) != 2:
            self._scores.area = None
        return outcomes

    def values(self) -> dict[str, float | None]:
        """Each score; None where it is undefined."""
        found = self._scores.values()
        return {n: found[n] if math.isfinite(found[n]) else None for n in SHOWN if n in found}

    def as_text(self) -> dict[str, str]:
        """The scores that are defined, under their names for people."""
        defined = {name: value for name, value in self.values().items() if value is not None}
        return {SHOWN[name][0]: format(value, SHOWN[name][1]) for name, value in defined.items()}


def _refuse(bad: Any, cause: str, kind: type[RowValueError] = RowValueError) -> None:
    if bad.any():
        raise kind(cause, "y", int(bad.argmax()))

"""The predictor of a sharded ensemble."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sapwood.model.explaining.explanation import (
    Explanation,
    checked_label,
    default_label,
    mean_explanation,
)
from sapwood.model.explaining.shapley import explained_labels
from sapwood.model.predictor.single import Predictor
from sapwood.model.shard_input import answer_of, by_position, frame_for, mean_answer, row_for
from sapwood.table.pieces import Floats

if TYPE_CHECKING:
    from sapwood.table.columns import Frame


class MeanPredictor(Predictor):
    """The weighted mean of one or more other predictors, each with its own categories and classes.

    Its own learner has no trees. It checks rows, and lists all the classes.
    """

    __slots__ = ("_members",)

    _members: list[tuple[float, Predictor]]

    def _shares(self, X: Any) -> Iterator[tuple[float, Predictor, "Frame"]]:
        """Each member's weight, the member, and the rows as it takes them."""
        from sapwood.table.columns import as_frame

        frame = as_frame(X)
        self._encode(frame)  # this checks the rows
        frame = by_position(self._core.schema, frame)
        for weight, member in self._members:
            yield weight, member, frame_for(member._core.schema, frame)

    def _mean(self, X: Any) -> Floats:
        classes = [None] if self._core.schema.labels is None else self.classes_.tolist()
        answers = (answer_of(weight, member, rows) for weight, member, rows in self._shares(X))
        return mean_answer(answers, {label: place for place, label in enumerate(classes)})

    def _shap_values(self, X: Any, labels: list[Any] | None = None) -> Floats:
        labels = explained_labels(self._core.schema)
        total: Any = 0.0
        for weight, member, rows in self._shares(X):
            unmet = self.n_features_in_ - member.n_features_in_
            total += weight * np.insert(member._shap_values(rows, labels), [-1] * unmet, 0, axis=1)
        return np.asarray(total / sum(weight for weight, _ in self._members))

    def predict(self, X: Any) -> NDArray[Any]:
        mean = self._mean(X)
        return mean[:, 0] if self._core.schema.labels is None else self.classes_[mean.argmax(1)]

    def predict_proba(self, X: Any) -> Floats:
        if self._core.schema.labels is None:
            return super().predict_proba(X)
        return self._mean(X)

    def predict_one(self, x: Any) -> Any:
        if self._core.schema.labels is not None:
            return max((proba := self.predict_proba_one(x)), key=proba.__getitem__)
        super().predict_one(x)  # this checks the row
        total = 0.0
        for weight, member in self._members:
            total += weight * member.predict_one(row_for(member._core.schema, x))
        return total / sum(weight for weight, _ in self._members)

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        super().predict_proba_one(x)  # this checks the row, and refuses a regressor
        labels = self._core.schema.labels
        assert labels is not None
        sums = {labels.value(code): 0.0 for code in labels.codes()}
        for weight, member in self._members:
            row = row_for(member._core.schema, x)
            for label, probability in member.predict_proba_one(row).items():
                sums[label] += weight * probability
        total = sum(weight for weight, _ in self._members)
        return {label: value / total for label, value in sums.items()}

    def _explain(self, x: Any, label: Any, with_paths: bool) -> Explanation:
        schema, is_summed = self._core.schema, self._members[0][1]._core.trees().is_summed
        self._core.encode_row(x)  # this checks the row
        label = checked_label(schema, label)
        if label is None and schema.labels is not None:
            label = default_label(list(self.predict_proba_one(x)), self.predict_one(x), is_summed)
        parts = []
        for weight, member in self._members:
            own, row = member._core.schema.labels, row_for(member._core.schema, x)
            knows = own is None or own.find(label) >= 0
            parts.append((weight, member._explain(row, label, with_paths) if knows else None))
        return mean_explanation(label, parts, is_summed)

    def _contents(self, for_file: bool) -> dict[str, Any]:
        members = [[weight, member._contents(for_file)] for weight, member in self._members]
        return {**super()._contents(for_file), "members": members}

"""A model's answers without the model. Loading one imports neither scikit-learn nor Arrow."""

import copy
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sapwood.model.frozen import FrozenLearner
from sapwood.model.learner import Learner
from sapwood.model.shard_input import by_position, frame_for, row_for
from sapwood.persistence import format as file_format
from sapwood.persistence.overwriting import check_holds_no_model, writing_alone
from sapwood.persistence.trees import pack_trees, unpack_trees
from sapwood.persistence.values import storable_metadata, storable_schema
from sapwood.table.schema import Schema
from sapwood.tree.detaching import detach, schema_from
from sapwood.tree.explanation import Explanation, explain, explain_raw_score, mean_explanation
from sapwood.tree.flat import FlatTrees
from sapwood.tree.flattening import no_trees

if TYPE_CHECKING:
    from sapwood.table.batch import Floats

Made = TypeVar("Made", bound="Predictor")


class Predictor:
    """A model as it was when `model.freeze()` was called, for predicting only.

    It answers exactly as the model did. It holds no rows, no keys and only the categories that its
    trees test. It never changes, so threads share it without a lock. It can be pickled, or saved
    for `sapwood.load`.

    Examples
    --------
    >>> import sapwood
    >>> model = sapwood.DynamicTreeClassifier().fit([{"age": 20}, {"age": 60}], ["no", "yes"])
    >>> model.freeze().save("churn.sapwood")
    >>> sapwood.load("churn.sapwood").predict_one({"age": 55})
    'yes'
    """

    __slots__ = ("__weakref__", "_is_ensemble", "_learner", "_metadata", "_origin")

    _learner: FrozenLearner
    _origin: str  # the name of the model's class
    _is_ensemble: bool
    _metadata: dict[str, Any]

    def __init__(self) -> None:
        raise TypeError("a Predictor comes from model.freeze() or sapwood.load()")

    def __repr__(self) -> str:
        return f"<Predictor of a {self._origin}, {self.n_features_in_} columns>"

    def _encode(self, X: Any) -> "Floats":
        from sapwood.table.batch import read_rows

        return read_rows(self._learner.schema, X, self._origin)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row of a table.

        Parameters
        ----------
        X : table
            An array, a data frame, an Arrow table or a list of dicts, with the model's columns.

        Returns
        -------
        ndarray of shape (rows,)
            The likeliest label, or the predicted value, of each row.
        """
        from sapwood.table.batch import decode_labels

        schema, answers = self._learner.schema, self._learner.predict(self._encode(X))
        return answers if schema.labels is None else decode_labels(schema, answers)

    def predict_proba(self, X: Any) -> "Floats":
        """Give each row's probabilities. A regressor raises TypeError.

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.
        """
        return self._learner.predict_proba(self._encode(X))

    def predict_log_proba(self, X: Any) -> "Floats":
        """Give the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The logarithms, which are -inf where a probability is 0.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict_one(self, x: Any) -> Any:
        """Predict one row.

        Parameters
        ----------
        x : dict, sequence or 1-D array
            The row. A column that a dict lacks is missing.

        Returns
        -------
        label or float
            The likeliest label, or the predicted value.
        """
        return self._learner.predict_one(x)

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """Give one row's probabilities. A regressor raises TypeError.

        Parameters
        ----------
        x : dict, sequence or 1-D array
            As for `predict_one`.

        Returns
        -------
        dict
            `{label: probability}`, in the order of `classes_`.
        """
        return self._learner.predict_proba_one(x)

    def explain(self, x: Any, *, label: Any = None) -> Explanation:
        """Say why one row gets its prediction, as the model's `explain` did.

        Parameters
        ----------
        x : dict, sequence or 1-D array
            As for `predict_one`.
        label : optional
            The class to explain, in a classifier.

        Returns
        -------
        Explanation
            The rules that the row meets, and each column's part in the answer.
        """
        return explain_row(self._learner, x, label, self._is_ensemble)

    @property
    def classes_(self) -> NDArray[Any]:
        """A classifier's labels, in order."""
        from sapwood.table.batch import sorted_labels

        if self._learner.schema.labels is None:
            raise AttributeError("a regressor has no classes")
        return sorted_labels(self._learner.schema)

    @property
    def n_features_in_(self) -> int:
        """How many columns a row has."""
        return len(self._learner.schema.features)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns' names, if they have any."""
        return feature_names(self._learner.schema)

    @property
    def metadata_(self) -> dict[str, Any]:
        """A copy of the model's `metadata_`, without the feed's position, which can name rows."""
        return self._metadata

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the predictor to a file for `sapwood.load`. A kill leaves the old file or the new.

        Parameters
        ----------
        path : str or path
            The file to write or replace.
        overwrite : bool, default False
            Replace the file even if it holds a model. By default that is a ValueError.
        """
        storable_metadata(self._metadata)
        with writing_alone(path):
            if not overwrite:
                check_holds_no_model(path, "pass overwrite=True")
            file_format.save(path, self._contents(for_file=True))

    def _contents(self, for_file: bool) -> dict[str, Any]:
        schema = self._learner.schema
        return {
            "class": "Predictor",
            "model": self._origin,
            "ensemble": self._is_ensemble,
            "metadata": self._metadata,
            "schema": storable_schema(schema.state()) if for_file else schema.state(),
            "ignores_unknown": schema.adds_columns,
            "trees": pack_trees(self._learner.flatten()),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_predictor, (self._contents(for_file=False),)


class MeanPredictor(Predictor):
    """The weighted mean of other predictors, each with its own categories and classes.

    Its own learner has no trees. It checks rows, lists all classes, and answers without members.
    """

    __slots__ = ("_members",)

    _members: list[tuple[float, Predictor]]

    def _mean(self, X: Any) -> "Floats":
        from sapwood.table.columns import as_frame

        frame, labels = as_frame(X), self._learner.schema.labels
        places = {code: at for at, code in enumerate([0] if labels is None else labels.codes())}
        mean = np.zeros((len(self._encode(frame)), len(places)))
        frame = by_position(self._learner.schema, frame)
        for weight, member in self._members:
            rows = frame_for(member._learner.schema, frame)
            if labels is None:
                mean[:, 0] += weight * member.predict(rows)
            else:
                columns = [places[labels.find(label)] for label in member.classes_]
                mean[:, columns] += weight * member.predict_proba(rows)
        return mean / sum(weight for weight, _ in self._members)

    def predict(self, X: Any) -> NDArray[Any]:
        if not self._members:
            return super().predict(X)
        mean = self._mean(X)
        return mean[:, 0] if self._learner.schema.labels is None else self.classes_[mean.argmax(1)]

    def predict_proba(self, X: Any) -> "Floats":
        if not self._members or self._learner.schema.labels is None:
            return super().predict_proba(X)
        return self._mean(X)

    def predict_one(self, x: Any) -> Any:
        if self._members and self._learner.schema.labels is not None:
            return max((proba := self.predict_proba_one(x)), key=proba.__getitem__)
        alone = super().predict_one(x)  # this checks the row
        if not self._members:
            return alone
        total = 0.0
        for weight, member in self._members:
            total += weight * member.predict_one(row_for(member._learner.schema, x))
        return total / sum(weight for weight, _ in self._members)

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        alone, labels = super().predict_proba_one(x), self._learner.schema.labels  # checks the row
        if not self._members or labels is None:
            return alone
        sums = {labels.value(code): 0.0 for code in labels.codes()}
        for weight, member in self._members:
            row = row_for(member._learner.schema, x)
            for label, probability in member.predict_proba_one(row).items():
                sums[label] += weight * probability
        total = sum(weight for weight, _ in self._members)
        return {label: value / total for label, value in sums.items()}

    def explain(self, x: Any, *, label: Any = None) -> Explanation:
        if not self._members:
            return super().explain(x, label=label)
        is_summed = any(
            each._learner.flatten().combination == "summed" for _, each in self._members
        )
        if label is None and self._learner.schema.labels is not None:
            labels = list(self.predict_proba_one(x))
            label = labels[1] if is_summed and len(labels) == 2 else self.predict_one(x)
        self._learner.encode_row(x)  # this checks the row
        label = _checked_label(self._learner.schema, label)
        parts = []
        for weight, member in self._members:
            own, row = member._learner.schema.labels, row_for(member._learner.schema, x)
            knows = own is None or own.find(label) >= 0
            parts.append((weight, member.explain(row, label=label) if knows else None))
        return mean_explanation(label, parts, is_summed)

    def _contents(self, for_file: bool) -> dict[str, Any]:
        members = [[weight, member._contents(for_file)] for weight, member in self._members]
        return {**super()._contents(for_file), "members": members}


def _checked_label(schema: Schema, label: Any) -> Any:
    """The label as the model spells it."""
    if label is None:
        return None
    if schema.labels is None:
        raise ValueError("a regressor has no labels to explain")
    classes = [schema.labels.value(code) for code in schema.labels.codes()]
    if label not in classes:
        raise ValueError(f"unknown label {label!r}; the classes are {classes!r:.200}")
    return classes[classes.index(label)]


def _made(
    kind: type[Made], learner: FrozenLearner, origin: str, is_ensemble: bool, metadata: Any
) -> Made:
    predictor = object.__new__(kind)
    predictor._learner, predictor._origin = learner, origin
    predictor._is_ensemble, predictor._metadata = is_ensemble, metadata
    return predictor


def _public_part(metadata: dict[str, Any]) -> dict[str, Any]:
    return copy.deepcopy({name: value for name, value in metadata.items() if name != "feed"})


def freeze_learner(learner: Learner) -> FrozenLearner:
    """A copy that shares nothing with the learner, which must not change during this call."""
    flat = learner.flatten()
    return FrozenLearner(detach(flat, learner.schema), flat)


def make_predictor(
    flat: FlatTrees, schema: Schema, origin: str, is_ensemble: bool, metadata: dict[str, Any]
) -> Predictor:
    learner = FrozenLearner(detach(flat, schema), flat)
    return _made(Predictor, learner, origin, is_ensemble, _public_part(metadata))


def average_predictors(
    schema: Schema,
    members: Sequence[tuple[float, Predictor]],
    origin: str,
    metadata: dict[str, Any],
) -> Predictor:
    """The mean of predictors with these weights. The schema has their columns and labels."""
    flat = no_trees(schema)
    learner = FrozenLearner(detach(flat, schema), flat)
    mean = _made(MeanPredictor, learner, origin, True, _public_part(metadata))
    mean._members = _voters([(float(weight), member) for weight, member in members if weight])
    return mean


def restore_predictor(contents: dict[str, Any]) -> Predictor:
    """The predictor in a file's or a pickle's contents, all of which are checked."""
    origin, is_ensemble, metadata = contents["model"], contents["ensemble"], contents["metadata"]
    if (type(origin), type(is_ensemble), type(metadata)) != (str, bool, dict):
        raise ValueError("its description is damaged")
    schema = schema_from(contents["schema"], contents["ignores_unknown"] is True)
    learner = FrozenLearner(schema, unpack_trees(contents["trees"], schema))
    if "members" not in contents:
        return _made(Predictor, learner, origin, is_ensemble, metadata)
    mean = _made(MeanPredictor, learner, origin, is_ensemble, metadata)
    mean._members = [(weight, restore_predictor(each)) for weight, each in contents["members"]]
    for weight, member in mean._members:
        own, labels = member._learner.schema, schema.labels
        names = schema.features[: len(own.features)] if own.adds_columns else schema.features
        fits = own.features == names and (own.labels is None) == (labels is None)
        if labels is not None and own.labels is not None:
            known = [label for label in own.labels.values() if label is not None]
            fits &= bool(known) and set(known) <= set(labels.values())
        if not (fits and type(weight) in (int, float) and 0 < weight <= sys.float_info.max):
            raise ValueError("a member does not match the others")
    mean._members = _voters(mean._members)
    return mean


def _voters(members: list[tuple[float, Predictor]]) -> list[tuple[float, Predictor]]:
    return [(weight, each) for weight, each in members if each._learner.flatten().has_answer]


class PredictorHandle:
    """What the layers above may ask of a predictor, beyond its public calls."""

    def __init__(self, predictor: Predictor) -> None:
        self.schema, self.origin = predictor._learner.schema, predictor._origin
        self.classifies, self.is_ensemble = self.schema.labels is not None, predictor._is_ensemble
        members = predictor._members if isinstance(predictor, MeanPredictor) else []
        holders = [member for _, member in members] or [predictor]
        self.n_trees = sum(len(each._learner.flatten().roots) for each in holders)


def explain_row(learner: Learner, x: Any, label: Any, is_ensemble: bool) -> Explanation:
    if learner.schema.labels is None and label is not None:
        raise ValueError("a regressor has no labels to explain")
    row = learner.encode_row(x)
    trees, prediction = learner.trees(row), learner.answer_one(x, False)
    if trees.is_summed:
        return explain_raw_score(trees, row, prediction, label)
    if learner.schema.labels is not None:
        label, prediction = prediction if label is None else label, learner.answer_one(x, True)
    return explain(trees, row, prediction, label, is_ensemble)


def feature_names(schema: Schema) -> NDArray[np.object_]:
    if not schema.named:
        raise AttributeError("the model's columns have no names")
    return np.array(schema.features, dtype=object)

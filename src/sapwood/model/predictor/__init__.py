"""A model's answers without the model. Loading one imports neither scikit-learn nor Arrow."""

import copy
import copyreg
import sys
from collections.abc import Sequence
from typing import Any, TypeVar

from sapwood.model.explaining.explanation import Explanation
from sapwood.model.intervals import ErrorTable, restore_table
from sapwood.model.learner import FrozenLearner, Learner
from sapwood.model.predictor.mean import MeanPredictor
from sapwood.model.predictor.single import Predictor as Predictor
from sapwood.persistence.trees import unpack_trees
from sapwood.table.schema import Schema
from sapwood.tree.detaching import detach, schema_from
from sapwood.tree.flat import FlatTrees
from sapwood.tree.flattening import no_trees

Made = TypeVar("Made", bound=Predictor)


def _made(
    kind: type[Made], learner: FrozenLearner, origin: str, is_ensemble: bool, metadata: Any
) -> Made:
    predictor = object.__new__(kind)
    predictor._learner, predictor._origin = learner, origin
    predictor._is_ensemble, predictor._metadata = is_ensemble, metadata
    predictor._errors = None
    return predictor


def _public_part(metadata: dict[str, Any]) -> dict[str, Any]:
    return copy.deepcopy({name: value for name, value in metadata.items() if name != "feed"})


def freeze_learner(learner: Learner) -> FrozenLearner:
    """A copy that shares nothing with the learner, which must not change during this call."""
    if isinstance(learner, FrozenLearner):
        return learner
    flat = learner.flatten()
    return FrozenLearner(detach(flat, learner.schema), flat)


def make_predictor(
    flat: FlatTrees,
    schema: Schema,
    origin: str,
    is_ensemble: bool,
    metadata: dict[str, Any],
    errors: ErrorTable | None = None,
) -> Predictor:
    learner = FrozenLearner(detach(flat, schema), flat)
    predictor = _made(Predictor, learner, origin, is_ensemble, _public_part(metadata))
    predictor._errors = errors
    return predictor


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
        predictor = _made(Predictor, learner, origin, is_ensemble, metadata)
        if (errors := contents.get("errors")) is not None:
            predictor._errors = restore_table(errors)
        return predictor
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


def _reduce(predictor: Predictor) -> tuple[Any, ...]:
    return restore_predictor, (predictor._contents(for_file=False),)


copyreg.pickle(Predictor, _reduce)
copyreg.pickle(MeanPredictor, _reduce)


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
        self._predictor, self.has_intervals = predictor, predictor._errors is not None

    def contributions(self, x: Any) -> Explanation:
        """The row's explanation without an ensemble's paths, which take most of its time."""
        return self._predictor._explain(x, None, with_paths=False)

    def error_table(self) -> ErrorTable:
        """What makes intervals of predictions. It raises as `predict_interval` does."""
        return self._predictor._error_table()

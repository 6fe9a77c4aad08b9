"""A model's answers without the model. Loading one imports neither scikit-learn nor Arrow."""

import copy
import copyreg
import sys
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from sapwood.model.explaining.explanation import Explanation
from sapwood.model.intervals import ErrorTable, restore_table
from sapwood.model.learner import FrozenLearner
from sapwood.model.predictor.mean import MeanPredictor
from sapwood.model.predictor.shares import Shares, recoded
from sapwood.model.predictor.single import Predictor as Predictor
from sapwood.model.predictor.summary import Summary, gains_of, restore_summary
from sapwood.persistence.trees import unpack_trees
from sapwood.table.schema import Schema
from sapwood.tree.detaching import detach, schema_from
from sapwood.tree.flat import FlatTrees
from sapwood.tree.flattening import no_trees
from sapwood.tree.importance import feature_importances

Made = TypeVar("Made", bound=Predictor)


def _made(
    kind: type[Made], learner: FrozenLearner, origin: str, is_ensemble: bool, metadata: Any
) -> Made:
    predictor = object.__new__(kind)
    predictor._core, predictor._origin = learner, origin
    predictor._is_ensemble, predictor._metadata = is_ensemble, metadata
    predictor._errors, predictor._summary = None, Summary([], [], [])
    predictor._codes = None
    return predictor


def _public_part(metadata: dict[str, Any]) -> dict[str, Any]:
    return copy.deepcopy({name: value for name, value in metadata.items() if name != "feed"})


def make_predictor(
    flat: FlatTrees,
    schema: Schema,
    origin: str,
    is_ensemble: bool,
    metadata: dict[str, Any],
    errors: ErrorTable | None = None,
    shares: Sequence[Shares | None] = (),
    plan: Sequence[dict[str, Any]] = (),
) -> Predictor:
    by_column = zip(schema.sources, shares, strict=False)
    common = {column: own.codes for column, own in by_column if own and own.codes}
    learner = FrozenLearner(detach(flat, schema, common), flat)
    predictor = _made(Predictor, learner, origin, is_ensemble, _public_part(metadata))
    predictor._errors = errors
    predictor._codes = [
        [] if own is None or listed is None else [*map(own.find, listed.values())]
        for own, listed in zip(schema.vocabularies, learner.schema.vocabularies, strict=True)
    ]
    shares = recoded(list(shares), schema, learner.schema)
    predictor._summary = Summary(shares, list(plan), gains_of(flat, schema))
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
    weighted = [(float(weight), member) for weight, member in members if weight]
    return _mean_of(weighted, learner, origin, _public_part(metadata))


def _mean_of(
    members: list[tuple[float, Predictor]], learner: FrozenLearner, origin: str, metadata: Any
) -> Predictor:
    voters = [(weight, each) for weight, each in members if each._core.flatten().has_answer]
    if not voters:  # the learner has no trees, and so says that there is no answer
        return _made(Predictor, learner, origin, True, metadata)
    mean = _made(MeanPredictor, learner, origin, True, metadata)
    mean._members = voters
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
        if (codes := contents.get("codes")) is not None:
            predictor._codes = _checked_codes(codes, schema)
        if (errors := contents.get("errors")) is not None:
            predictor._errors = restore_table(errors)
        if "summary" in contents:
            predictor._summary = restore_summary(contents["summary"], schema)
        return predictor
    members = [(weight, restore_predictor(each)) for weight, each in contents["members"]]
    for weight, member in members:
        own, labels = member._core.schema, schema.labels
        names = schema.features[: len(own.features)] if own.adds_columns else schema.features
        fits = own.features == names and (own.labels is None) == (labels is None)
        if labels is not None and own.labels is not None:
            known = [label for label in own.labels.values() if label is not None]
            fits &= bool(known) and set(known) <= set(labels.values())
        if not (fits and type(weight) in (int, float) and 0 < weight <= sys.float_info.max):
            raise ValueError("a member does not match the others")
    return _mean_of(members, learner, origin, metadata)


def _checked_codes(codes: Any, schema: Schema) -> list[list[int]]:
    counts = [0 if each is None else len(each.values()) for each in schema.vocabularies]
    are_codes = all(type(code) is int and 0 <= code < 2**31 for own in codes for code in own)
    if not are_codes or [*map(len, codes)] != counts:
        raise ValueError("its codes for categories are damaged")
    return [*map(list, codes)]


def _reduce(predictor: Predictor) -> tuple[Any, ...]:
    return restore_predictor, (predictor._contents(for_file=False),)


copyreg.pickle(Predictor, _reduce)
copyreg.pickle(MeanPredictor, _reduce)


class PredictorHandle:
    """What the layers above may ask of a predictor, beyond its public calls."""

    def __init__(self, predictor: Predictor) -> None:
        self.schema, self.origin = predictor._core.schema, predictor._origin
        self.classifies, self.is_ensemble = self.schema.labels is not None, predictor._is_ensemble
        members = predictor._members if isinstance(predictor, MeanPredictor) else []
        holders = [member for _, member in members] or [predictor]
        self.n_trees = sum(len(each._core.flatten().roots) for each in holders)
        self._predictor, self.has_intervals = predictor, predictor._errors is not None
        # Keys are spread over shards at random, so one shard's rows stand for all.
        self._typical = max(members, key=lambda each: each[0])[1] if members else predictor
        self._holders, self.typical_schema = holders, self._typical._core.schema
        self.shares, self.plan = self._typical._summary.shares, predictor._summary.plan

    def encode_typical(self, x: dict[Any, Any]) -> list[float]:
        """The row as `typical_schema` encodes it, which is the one that `shares` describe."""
        return self._typical._core.encode_row(x)

    def categories(self, feature: int) -> set[Any]:
        """Those that the predictor lists, as it spells them."""
        schemas = [each._core.schema for each in self._holders]
        found = [own.vocabularies[own.sources[feature]] for own in schemas if own.sources[feature:]]
        return {value for each in found if each is not None for value in each.values()}

    def importances(self) -> list[float]:
        """The model's `feature_importances_`; for shards, the mean of theirs."""
        total = np.zeros(len(self.schema.features))
        for each in self._holders:
            own, trees = np.array(each._summary.gains), each._core.trees()
            if len(trees) and not len(own):
                own = each._core.schema.by_feature(feature_importances(trees))
            total[: len(own)] += own / (own.sum() or 1)
        return list((total / (total.sum() or 1)).tolist())

    def contributions(self, x: Any) -> Explanation:
        """The row's explanation without an ensemble's paths, which take most of its time."""
        return self._predictor._explain(x, None, with_paths=False)

    def error_table(self) -> ErrorTable:
        """What makes intervals of predictions. It raises as `predict_interval` does."""
        return self._predictor._error_table()

"""What the tests of the guarantees share."""

import numpy as np

from sapwood import DynamicTreeClassifier, DynamicTreeRegressor
from tests.oracles.greedy import weight_of

CRITERIA = ["gini", "entropy", "squared_error"]
SCHEDULES = ["worst-case", "amortized"]


def kind_for(criterion):
    return DynamicTreeRegressor if criterion == "squared_error" else DynamicTreeClassifier


def make(criterion, **parameters):
    return kind_for(criterion)(criterion=criterion, **parameters)


def check_promises(model, judge, tree=None):
    """Promises 1 and 2, and that the clocks which `audit` reports tell the truth.

    The model only names a moment for each node. The judge's own diary must bear it out.
    `tree` is the model's `to_dict()`, if the caller has it already.
    """
    places = list(judge.places(tree or model.to_dict()))
    clocks = model._core.nodes(0)
    judge.check_current(places)
    witnesses = judge.check_witnesses(places, clocks["stale_rows"].tolist())
    claimed = clocks[["witness_rows", "witness_weight", "stale_weight"]].tolist()
    for index, (rows, stale) in witnesses.items():
        assert claimed[index][:2] == (len(rows), weight_of(rows))
        assert abs(claimed[index][2] - stale) <= 1e-12 * stale
    assert model.n_rows_ == len(judge.diary.held)
    return places, witnesses


def shadows_of(model):
    """The depth and the round of each shadow under way."""
    return model._core.shadows(0)


def noisy_rows(count, seed=0, width=4):
    rng = np.random.default_rng(seed)
    X = rng.random((count, width))
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + 0.2 * rng.standard_normal(count) > 0.75).astype(int)

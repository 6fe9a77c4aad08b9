"""`feasible`, and the limits that it needs. test_hostile.py holds Definition 1.1 under updates."""

import datetime as dt
import math
import pickle
import random

import numpy as np
import pytest
from sklearn.base import clone

import sapwood
from sapwood import DynamicTreeClassifier, DynamicTreeRegressor
from tests.dynamic.checks import noisy_rows
from tests.oracles.greedy import weight_of
from tests.oracles.witness import Diary


def entropy_model(max_rows=5, **parameters):
    return DynamicTreeClassifier.feasible(
        0.2, 0.1, criterion="entropy", max_rows=max_rows, **parameters
    )


def test_the_parameters_follow_from_the_bound():
    model = DynamicTreeClassifier.feasible(0.2, 0.1, schedule="amortized")
    assert (model.epsilon, model.min_gain) == (pytest.approx(1 / 22), 0.1)
    assert (model.max_depth, model.schedule) == (None, "amortized")
    assert DynamicTreeClassifier.feasible(0.2, 0.01).epsilon == pytest.approx(1 / 201)
    assert DynamicTreeRegressor.feasible(2, 1, label_range=(7, 10)).epsilon == pytest.approx(1 / 11)
    assert DynamicTreeRegressor.feasible(2, 1, label_range=1.5).epsilon == pytest.approx(1 / 11)
    plain = 0.1 / (10 + math.log2(math.e) + 0.2)
    assert 0.99 * plain < entropy_model(1024).epsilon < plain


@pytest.mark.parametrize(
    ("kind", "arguments", "error", "message"),
    [
        (DynamicTreeClassifier, {"alpha": 0}, ValueError, "alpha"),
        (DynamicTreeClassifier, {"alpha": 1.5}, ValueError, "alpha"),
        (DynamicTreeClassifier, {"beta": math.nan}, ValueError, "beta"),
        (DynamicTreeClassifier, {"criterion": "entropy"}, ValueError, "max_rows"),
        (DynamicTreeClassifier, {"max_rows": 0}, ValueError, "max_rows"),
        (DynamicTreeClassifier, {"min_samples_leaf": 2}, ValueError, "min_samples_leaf"),
        (DynamicTreeClassifier, {"epsilon": 0.1}, TypeError, "chooses epsilon"),
        (DynamicTreeRegressor, {}, ValueError, "label_range"),
        (DynamicTreeRegressor, {"label_range": (2, 1)}, ValueError, "label_range"),
        (DynamicTreeRegressor, {"label_range": (0, 1, 2)}, ValueError, "label_range"),
        (DynamicTreeRegressor, {"label_range": (0, math.inf)}, ValueError, "label_range"),
        (DynamicTreeRegressor, {"label_range": -1}, ValueError, "label_range"),
    ],
)
def test_bad_arguments(kind, arguments, error, message):
    with pytest.raises(error, match=message):
        kind.feasible(**{"alpha": 0.2, "beta": 0.1, **arguments})


@pytest.mark.parametrize(("alpha", "beta"), [(0.2, 0.1), (0.03, 0.001), (0.1, 0.7), (1, 1)])
def test_the_audit_names_a_promise_at_least_as_strong(alpha, beta):
    X, y = noisy_rows(60)
    for model in [
        DynamicTreeClassifier.feasible(alpha, beta),
        DynamicTreeClassifier.feasible(alpha, beta, criterion="entropy", max_rows=60),
        DynamicTreeRegressor.feasible(alpha, beta, label_range=(0, 1)),
    ]:
        audit = model.fit(X, y).audit()
        assert audit.ok
        assert audit.feasibility[0] == alpha
        assert audit.feasibility[1] <= beta * (1 + 1e-12)
    assert DynamicTreeClassifier(min_gain=0.05).fit(X, y).audit().feasibility is None


def with_rows_of(stale, fresh):
    """A model with one's splits and the other's rows, whose clocks deny any change."""
    learned, nodes = fresh._learned(), stale._learned()["core"]
    learned["core"].update(nodes=nodes["nodes"], tree_sizes=nodes["tree_sizes"])
    model = clone(fresh)
    model._relearn(learned)
    return model


@pytest.mark.parametrize(
    ("before", "now"),
    [([0, 0, 0, 0], [0, 0, 1, 1]), ([0, 1, 0, 1], [0, 0, 1, 1]), ([0, 1, 0, 1], [1, 1, 1, 1])],
    ids=["must split", "must split better", "must be a leaf"],
)
def test_the_audit_fails_a_tree_that_is_not_feasible(before, now):
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    stale, fresh = (DynamicTreeClassifier.feasible(0.2, 0.1).fit(X, y) for y in (before, now))
    assert fresh.audit().ok
    assert not with_rows_of(stale, fresh).audit().ok


def saved(model, folder):
    model.save(folder / "model.sapwood")
    return sapwood.load(folder / "model.sapwood")


@pytest.mark.parametrize(
    "copy",
    [
        lambda model, _: clone(model).fit([[0], [1]], [0, 1]),
        lambda model, _: pickle.loads(pickle.dumps(model)),
        saved,
    ],
    ids=["clone", "pickle", "save"],
)
def test_the_limits_survive_a_copy(copy, tmp_path):
    for model, message in [
        (entropy_model(2), "max_rows"),
        (DynamicTreeRegressor.feasible(0.2, 0.1, label_range=(0, 1)), "label_range"),
    ]:
        other = copy(model.fit([[0], [1]], [0, 1]), tmp_path)
        assert other.get_params() == model.get_params()
        assert other.audit().feasibility == model.audit().feasibility
        with pytest.raises(ValueError, match=message):
            other.learn_one([2], 2)


X_NEW, Y_NEW = [{"a": "new"}] * 2, [1, 7]
PATHS = {
    "fit": lambda model: model.fit(X_NEW * 2, Y_NEW * 2),
    "partial_fit": lambda model: model.partial_fit(X_NEW, Y_NEW),
    "insert": lambda model: model.insert(X_NEW, Y_NEW),
    "upsert": lambda model: model.upsert(X_NEW, Y_NEW, [1, 2], keys=[0, "other"]),
    "learn_one": lambda model: model.learn_one(X_NEW[0], 7, weight=2),
    "one upsert": lambda model: model._core.upsert_one(X_NEW[0], 7, 3, 0, None, False),
    "a feed's check": lambda model: model._core.upsert_one(X_NEW[0], 7, 3, 0, None, True),
    "test-then-train": lambda model: model._update(
        lambda core: core.test_then_train(model._read(core, X_NEW, Y_NEW), 0, 0, False)
    ),
}


@pytest.mark.parametrize("path", PATHS)
def test_input_beyond_a_limit_changes_nothing(path):
    for model, message in [
        (entropy_model(3), "max_rows is 3"),
        (DynamicTreeRegressor.feasible(0.2, 0.1, label_range=1), "7.0 is outside label_range"),
    ]:
        before = pickle.dumps(model.fit([{"a": "p"}, {"a": "q"}], [0, 1]))
        with pytest.raises(ValueError, match=message):
            PATHS[path](model)
        assert pickle.dumps(model) == before


def test_a_fraction_of_a_row_is_refused_under_max_rows():
    model = entropy_model().fit([[0], [1], [2]], [0, 1, 1], [1, 0, 2.5])
    with pytest.raises(ValueError, match="0 or at least 1"):
        model.learn_one([0], 0, weight=0.5)


def test_saved_rows_beyond_the_limit_are_refused():
    learned = entropy_model(3).fit([[0], [1], [2]], [0, 1, 1])._learned()
    learned["parameters"] = {**learned["parameters"], "max_rows": 2}
    with pytest.raises(ValueError, match="max_rows"):
        entropy_model()._relearn(learned)


@pytest.mark.parametrize("window", [None, 6, "8s"])
def test_exactly_the_batches_that_would_pass_max_rows_are_refused(window):
    rng, refused = random.Random(0), 0
    diary = Diary(window_time=8) if window == "8s" else Diary(window)
    model = entropy_model(9, window=window)
    for now in range(400):
        keys = [rng.randrange(12) for _ in range(rng.choice([1, 1, 2, 5]))]
        weights = [rng.choice([0.0, 1.0, 1.0, 1.0, 3.0]) for _ in keys]
        times = [now - rng.choice([0, 0, 3, 12]) for _ in keys]
        if rng.random() < 0.5 and (window != "8s" or diary.held.keys() >= set(keys)):
            times = [None] * len(keys)
        trial, peak = pickle.loads(pickle.dumps(diary)), 0
        for key, weight, time in zip(keys, weights, times, strict=True):
            trial.put(key, ({0: now}, 0, weight), time)
            peak = max(peak, weight_of(trial.rows))
        stamps = None if times[0] is None else [dt.timedelta(seconds=time) for time in times]
        try:
            if len(keys) == 1:
                model._core.upsert_one([now], 0, weights[0], keys[0], stamps and stamps[0], False)
            else:
                model.upsert(
                    np.full((len(keys), 1), now), [0] * len(keys), weights, keys=keys, times=stamps
                )
        except ValueError:
            assert peak > 9
            refused += 1
        else:
            assert peak <= 9
            diary, trial.updates = trial, []
    assert 20 < refused < 300

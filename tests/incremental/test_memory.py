import pickle

import numpy as np
import pytest

from sapwood.incremental.core import StreamLearner
from sapwood.incremental.options import Options
from sapwood.table.batch import read_examples
from sapwood.table.schema import Schema
from tests.allocations import memory_for
from tests.incremental.samples import KINDS, depth_of, make, numbers_of, restless, shifting, train

each_kind = pytest.mark.parametrize("kind", KINDS)


def held(model):
    return model._core.count_bytes()


def noisy(rows):
    rng = np.random.default_rng(0)
    X = rng.random((rows, 10))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + 0.15 * rng.standard_normal(rows) > 0.75


@each_kind
def test_the_cap_holds_and_learning_goes_on(kind):
    X, y = noisy(200_000)
    cap, settings = 0.05, {"grace_period": 50, "tie_threshold": 0.1}
    free, capped = make(kind, **settings).fit(X, y), make(kind, max_memory_mb=cap, **settings)
    splits = []
    for start in range(0, len(y), 2000):
        capped.partial_fit(X[start : start + 2000], y[start : start + 2000])
        assert held(capped) <= cap * 2**20
        splits.append(capped.events_["splits"])
    assert held(free) > 4 * cap * 2**20
    assert splits[-1] > splits[len(splits) // 2]
    assert capped.score(X, y) > free.score(X, y) - 0.02


@each_kind
def test_the_cap_holds_after_every_row(kind):
    model = restless(kind, max_memory_mb=0.015, max_multiway=None)
    for row, (x, y, _) in enumerate(shifting(0, rows=3000)):
        model.learn_one([*x, f"id {row}", f"batch {row // 20}"], y)
        assert held(model) <= 0.015 * 2**20
    assert model.events_["splits"] > 0


@each_kind
def test_a_cap_too_small_for_anything_leaves_the_majority(kind):
    model = restless(kind, max_memory_mb=1e-9).fit(*noisy(500))
    assert [node["weight"] for node in model.to_dict()["nodes"]] == [500]


@each_kind
def test_a_failed_allocation_leaves_a_usable_model(kind):
    rows, failures = list(shifting(1, rows=600)), 0
    for period in (3, 7, 19, 47, 101):
        model = restless(kind, max_depth=4, leaf_prediction="adaptive", max_memory_mb=0.06)
        train(model, [(x, y, 0) for x, y, _ in rows])
        for row, (x, y, _) in enumerate(rows):
            with memory_for(row * 13 % period) as attempt:
                model.learn_one(x, y)
            if not attempt.ran_out:
                continue
            failures += 1
            if failures % 4 == 0:  # restoring checks the whole tree
                copy = pickle.loads(pickle.dumps(model))
                assert copy.predict_proba_one(x) == model.predict_proba_one(x)
            has_rows = model.to_dict()["nodes"][0]["weight"] > 0
            assert sum(model.predict_proba_one(x).values()) == pytest.approx(int(has_rows))
        assert depth_of(train(model, rows)) <= 4
        assert model.events_["splits"] > 0
        # Nothing has leaked: emptied, the tree counts no bytes.
        model._core._clear()
        assert held(model) == 0
    assert failures > 50


def test_every_failure_within_a_restructuring():
    model, rows = restless("plastic", max_depth=4), list(shifting(2))
    tried = 0
    for x, y, _ in rows:
        saved, count = pickle.dumps(model), model._core and model.events_["restructurings"]
        model.learn_one(x, y)
        if count is None or model.events_["restructurings"] == count or tried > 400:
            continue
        for allowed in range(10_000):
            copy = pickle.loads(saved)
            with memory_for(allowed) as attempt:
                copy.learn_one(x, y)
            if not attempt.ran_out:
                break
            tried += 1
            train(pickle.loads(pickle.dumps(copy)), rows[:20])
            copy._core._clear()
            assert held(copy) == 0
        assert numbers_of(copy) == numbers_of(model)
    assert tried > 300


def test_a_seeded_subset_of_the_columns():
    X, y = noisy(5000)

    def grown(seed, subset, cut=None):
        core = StreamLearner(Schema(True), Options(grace_period=50), subset, seed)
        core.learn(read_examples(core.schema, X[:cut], y[:cut]))
        if cut:
            state, core = core.state(), StreamLearner(core.schema, Options(grace_period=50), subset)
            core.restore(state)
            core.learn(read_examples(core.schema, X[cut:], y[cut:]))
        return core.trees()[0]

    trees = [grown(seed, 3) for seed in range(12)]
    assert len({tree.nodes[0].test and tree.nodes[0].test.column for tree in trees}) >= 3
    assert trees == [grown(seed, 3, cut=1234) for seed in range(12)]
    assert grown(1, 10) == grown(2, 0)

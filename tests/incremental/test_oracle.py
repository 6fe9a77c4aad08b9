from collections import Counter
from functools import cache

import numpy as np
import pytest

from sapwood.incremental.core import _trace
from tests.incremental.samples import KINDS, assert_same_tree, restless, shifting
from tests.oracles.stream_tree import Adwin, StreamTree

SEEDS = {"ht": 4, "efdt": 6, "efhat": 6, "plastic": 14, "plastic-a": 6}


@cache
def run_beside_oracle(kind, seed):
    model = restless(
        kind,
        shrinkage=0,
        max_depth=[3, 6, 20][seed % 3],
        max_branch_length=[5, 2, 3, 5, 20, 5, 1][seed % 7],
        max_multiway=[4, None, 2, 4, 4][seed % 5],
        leaf_prediction={1: "naive-bayes", 3: "adaptive"}.get(seed, "majority"),
    )
    oracle = StreamTree(kind, **model.get_params())
    for row, (x, y, weight) in enumerate(shifting(seed, weighted=seed % 2)):
        model.learn_one(x, y, weight=weight)
        oracle.learn(x, y, weight)
        if row % 25 == 24:
            assert_same_tree(model, oracle)
            odds = oracle.odds(x)
            expected = {y: odds.get(y, 0) / sum(odds.values()) for y in model.classes_}
            assert model.predict_proba_one(x) == pytest.approx(expected, abs=1e-9), row
    assert model.events_ == oracle.events
    return oracle.cases + oracle.events


@pytest.mark.parametrize(("kind", "seed"), [(k, s) for k in KINDS for s in range(SEEDS[k])])
def test_the_same_tree_as_the_oracle_all_along(kind, seed):
    assert run_beside_oracle(kind, seed)["splits"] > 0


@pytest.mark.parametrize(
    ("kind", "rules"),
    [
        ("efdt", "revisions, exception"),
        ("efhat", "swaps, discard"),
        ("plastic-a", "restructurings, background, restart, swaps"),
        (
            "plastic",
            "own threshold, leaf, limit, same, threshold, one child, in to ==, == to ==, "
            "unreachable, fall back, agreed, too deep",
        ),
    ],
)
def test_those_runs_use_every_rule(kind, rules):
    used = sum((run_beside_oracle(kind, seed) for seed in range(SEEDS[kind])), Counter())
    assert [rule for rule in rules.split(", ") if not used[rule]] == []


def errors_at(rates, seed=0):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.random(1500) < rate for rate in rates]).tolist()


def test_adwin_matches_the_oracle():
    errors, oracle = errors_at([0.2, 0.5, 0.1, 0, 1]), Adwin(0.002)
    assert _trace(errors, 0.002) == [(oracle.add(e), oracle.width, oracle.mean) for e in errors]


def test_adwin_cuts_where_river_does():
    drift = pytest.importorskip("river.drift")
    errors, peer = errors_at([0.2, 0.5]), drift.ADWIN(0.002)
    for row, (alarm, _, _) in enumerate(_trace(errors, 0.002)):
        peer.update(errors[row])
        if alarm or peer.drift_detected:
            break
    assert (alarm, peer.drift_detected) == (True, True)
    assert 1500 < row < 1700


def test_only_a_rise_is_an_alarm():
    steps = _trace(errors_at([0.6, 0.1]), 0.002)
    assert not any(alarm for alarm, _, _ in steps)
    assert steps[-1][1] < 1700
    assert steps[-1][2] == pytest.approx(0.1, abs=0.03)

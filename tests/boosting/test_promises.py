"""The four promises, after every step of seeded random histories, against the plain oracle."""

import copy
import random

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import sapwood
from sapwood.boosting import booster
from tests.oracles.boosting import Ensemble

LOSSES = ["two", "many", "squared_error", "absolute_error", "poisson", "quantile"]
SCHEDULES = ["worst-case", "amortized"]


def splits_of(model):
    """For each node in order of growth: None in a leaf, or its column, test and missing side."""
    ensemble, found = booster.read_ensemble(model._core), []
    nodes, sets = ensemble["nodes"], ensemble["sets"]
    for child, column, missing, subset, low, high in (node.item()[:6] for node in nodes):
        test = None if high == np.inf else high
        if subset >= 0 or (child and low == high):
            codes = sets[subset + 1 : subset + 1 + sets[subset]] if subset >= 0 else [low]
            test = {model._core.schema.vocabularies[column].value(int(code)) for code in codes}
        found.append((column, test, missing == 0) if child else None)
    return found


def answers(model, X):
    if model.predict_one(X[0]) is None:  # no row has any weight
        return []
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


class Machine:
    """A model, and a record of every change to its rows from which any witness can be made."""

    def __init__(self, loss, schedule, seed):
        self.rng = rng = random.Random(f"{loss} {seed}")
        self.loss, self.labels = loss, ["a", "b"] if loss == "two" else ["a", "b", "c"]
        parameters = {
            "n_estimators": 3,
            "learning_rate": rng.choice([0.3, 0.7]),
            "max_leaf_nodes": rng.choice([3, 5]),
            "max_depth": rng.choice([None, 2]),
            "min_samples_leaf": rng.choice([2, 5]),
            "l2_regularization": rng.choice([0.0, 1.0]),
            "max_bins": rng.choice([6, 255]),
            "epsilon": [0.6, 0.3, 0.9, 0.0][seed % 4],
            "responsiveness": rng.choice([1.0, 3.0]),
            "window": rng.choice([None, 50]),
            "monotonic_cst": {0: rng.choice([1, -1])} if seed % 2 and loss != "many" else None,
            "schedule": schedule,
            "random_state": 0,
        }
        if loss in ("two", "many"):
            self.model = sapwood.DynamicBoostingClassifier(**parameters)
        else:
            quantile = 0.75 if loss == "quantile" else None
            self.model = sapwood.DynamicBoostingRegressor(
                loss=loss, quantile=quantile, **parameters
            )
        self.parameters = self.model.get_params()
        self.rows, self.changes, self.next_key = {}, [], 0
        self.oracle, self.witness, self.replayed = None, None, 0
        self.shadows = self.stale_steps = 0
        self.probes = [self.row()[0] for _ in range(12)] + [[1.0, "new", None]]

    def row(self):
        rng = self.rng
        x = [rng.randrange(40) / 4, rng.choice("pqrstuv"), rng.randrange(3) * 1.0]
        signal = x[0] / 5 + (x[1] in "prs") + rng.gauss(0, 0.6)
        x = [None if rng.random() < 0.08 else value for value in x]
        if self.loss in ("two", "many"):
            y = self.labels[min(max(int(signal * len(self.labels) / 3), 0), len(self.labels) - 1)]
        else:
            y = float(max(round(3 * signal), 0)) if self.loss == "poisson" else signal
        return x, y, rng.choice([1.0, 1.0, 1.0, 0.5, 2.0, 0.0])

    def note(self, key, row):
        """An upsert is a delete and then an insert, and a window then drops its oldest row."""
        if row == self.rows.get(key):
            return
        for change, changed in ((None, self.rows.get(key)), (row, row)):
            if changed and changed[2]:
                self.changes.append((key, change))
        if row:
            self.rows[key] = row
        else:
            del self.rows[key]
        if len(self.rows) > (self.parameters["window"] or np.inf):
            self.note(next(iter(self.rows)), None)

    def put(self, keys):
        rows = [self.row() for _ in keys]
        self.model.upsert(*map(list, zip(*rows, strict=True)), keys=keys)
        for key, row in zip(keys, rows, strict=True):
            self.note(key, row)

    def new_keys(self, count):
        self.next_key += count
        return list(range(self.next_key - count, self.next_key))

    def step(self):
        rng, model, choice = self.rng, self.model, self.rng.random()
        if choice < 0.4 or len(self.rows) < 3:
            (key,), (x, y, weight) = self.new_keys(1), self.row()
            model.learn_one(x, y, weight=weight, key=key)
            self.note(key, (x, y, weight))
        elif choice < 0.7:
            model.delete_one(key := rng.choice(list(self.rows)))
            self.note(key, None)
        elif choice < 0.82:
            self.put(rng.sample(list(self.rows), 2))
        elif choice < 0.88:
            self.put(self.new_keys(rng.choice([3, 12])))
        elif choice < 0.9 and self.loss in ("two", "many") and not model.monotonic_cst:
            self.labels[rng.randrange(len(self.labels))] = f"late {self.next_key}"
        elif choice < 0.95:
            before = answers(model, self.probes)
            self.model = copy.deepcopy(model)  # as saved and loaded, but without forgetting
            assert np.array_equal(answers(self.model, self.probes), before)
        elif choice < 0.965:
            self.check_refresh()

    def check_refresh(self):
        """Promise 4."""
        keys = self.rng.sample(list(self.rows), len(self.rows))
        X, y, weights = map(list, zip(*(self.rows[key] for key in keys), strict=True))
        fresh = clone(self.model).fit(X, y, weights, keys=keys)
        assert splits_of(self.model.refresh()) == splits_of(fresh)
        assert np.array_equal(answers(self.model, self.probes), answers(fresh, self.probes))
        assert self.model.audit().exact

    def check(self):
        stale = booster.read_ensemble(self.model._core)["stale_rows"]
        if len(self.changes) - stale != self.witness:
            self.witness = self.replayed = len(self.changes) - stale
            rows = dict(self.changes[: self.witness])
            self.oracle = Ensemble({k: row for k, row in rows.items() if row}, self.parameters)
            self.moved = 0.0
        oracle = self.oracle
        for key, row in self.changes[self.replayed :]:
            self.moved += (row or oracle.rows[key])[2]
            oracle.insert(key, row) if row else oracle.delete(key)
        self.replayed = len(self.changes)

        # Promise 1
        epsilon = self.parameters["epsilon"] * (1 + 1e-12)
        assert stale <= epsilon * len(oracle.w)
        assert self.moved <= epsilon * oracle.w.sum()
        assert splits_of(self.model) == [
            node.split and (node.split.column, node.split.test, node.split.missing_left)
            for tree in oracle.trees
            for node in tree
        ]
        # Promise 2
        for x in self.probes if len(oracle.w) else []:
            if is_classifier(self.model):
                found, expected = self.model.predict_proba_one(x), oracle.predict(x)
                expected = {label: expected.get(label, 0) for label in found}
            else:
                found, expected = self.model.predict_one(x), oracle.predict(x)
            assert found == pytest.approx(expected, rel=1e-6, abs=1e-6)
        self.shadows += booster.has_shadow(self.model._core)
        self.stale_steps += stale > 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_step_keeps_the_promises(loss, schedule, seed):
    machine = Machine(loss, schedule, seed)
    if seed:  # or else it starts from empty
        machine.put(machine.new_keys(45))
    epsilon = machine.parameters["epsilon"]
    for step in range(90 if epsilon else 10):
        machine.step()
        machine.check()
        if step % 15 == 0:
            assert machine.model.audit().ok
    assert (machine.stale_steps > 20) == (epsilon > 0)
    assert (machine.shadows > 0) == (schedule == "worst-case" and epsilon > 0)

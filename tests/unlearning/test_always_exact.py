"""After every change, the forest is the one that a fresh fit makes of the rows held."""

import copy

import numpy as np
import pytest
from sklearn.base import clone

import sapwood
from tests.oracles.drawn import drawn_trees
from tests.unlearning.tables import (
    COLUMNS,
    CRITERIA,
    EXTREMES,
    draw_row,
    forest,
    fresh_fit,
    numbers,
    table,
)


class Machine:
    """Makes random changes to a model, and keeps its own record of the rows that it should hold."""

    def __init__(self, model, draw, size, seed=0, columns=COLUMNS):
        self.model, self.draw, self.size, self.columns = model, draw, size, columns
        self.rng, self.made = np.random.default_rng(seed), size
        self.rows = {key: draw(self.rng) for key in range(size)}
        model.fit(**table(self.rows, columns))

    def held(self, count):
        keys = list(self.rows)
        return [keys[at] for at in self.rng.choice(len(keys), min(count, len(keys)), replace=False)]

    def new_key(self):
        self.made += 1
        return self.made if self.made % 3 else f"key {self.made}"

    def learn_one(self):
        x, y, weight = self.rows[key := self.new_key()] = self.draw(self.rng)
        self.model.learn_one(x, y, weight=weight, key=key)

    def delete_one(self):
        [key] = self.held(1)
        self.model.delete_one(key)
        del self.rows[key]

    def upsert(self):
        count = self.rng.choice([1, 1, 3, self.size // 12])
        keys = [*self.held(count), *(self.new_key() for _ in range(count // 2))]
        changes = {key: self.draw(self.rng) for key in keys}
        self.model.upsert(**table(changes, self.columns))
        self.rows.update(changes)

    def delete(self):
        keys = self.held(self.rng.choice([2, 5, self.size // 12]))
        self.model.delete(keys)
        self.rows = {key: row for key, row in self.rows.items() if key not in keys}

    def delete_a_category(self):
        value = self.rows[self.held(1)[0]][0].get("town", "none")
        keys = [key for key, row in self.rows.items() if row[0].get("town") == value]
        self.model.delete(keys[:5])
        self.rows = {key: row for key, row in self.rows.items() if key not in keys[:5]}

    def refresh(self):
        self.model.refresh()

    def reload(self):
        self.model = copy.deepcopy(self.model)  # as pickling does, but without a refresh

    def steps(self, count):
        growing = [self.learn_one] * 12 + [self.upsert] * 4
        others = [self.delete_one] * 12 + [self.delete, self.delete_a_category, self.refresh]
        for step in range(count):
            calls = growing if len(self.rows) < self.size // 2 else growing + others
            (self.reload if step % 197 == 196 else calls[self.rng.integers(len(calls))])()
            yield

    def check(self):
        assert self.model.to_dict() == fresh_fit(self.model, self.rows, self.columns).to_dict()


CASES = {
    "two classes": ({}, {"missing": 0}),
    "missing values": ({"n_thresholds": 16}, {"missing": 0.2}),
    "one threshold": ({"n_thresholds": 1, "max_features": 1}, {}),
    "rare classes": ({"max_features": 2}, {"classes": 6}),
    "a few weights": ({"min_samples_split": 12}, {"weights": (1,) * 100 + (0, 0.1, 2.5)}),
    "wild weights": ({"min_samples_leaf": 4}, {"weights": (1e-12, 0.1, 0.3, 1, 7) * 9 + (1e9,)}),
    "sizes": ({"min_samples_leaf": 5, "min_gain": 0.01, "max_features": 6}, {"classes": 3}),
    "subsets": ({"categorical_splits": "subset", "max_features": 2}, {}),
    "subsets of more": ({"categorical_splits": "subset"}, {"classes": 4, "weights": (1, 0.1)}),
}


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("case", CASES)
def test_every_step_ends_at_a_fresh_fit(criterion, case):
    parameters, kind = CASES[case]
    model = forest(criterion, 2, max_samples=1, max_depth=4, **parameters)
    machine = Machine(model, lambda rng: draw_row(rng, criterion, **kind), 300)
    for _ in machine.steps(60):
        machine.check()
    assert machine.model.audit().ok


@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_step_ends_at_the_oracles_trees(criterion):
    model = forest(criterion, 2, max_depth=3, n_thresholds=2)
    machine = Machine(model, lambda rng: draw_row(rng, criterion, weights=(1, 1, 2)), 80)
    for _ in machine.steps(15):
        assert machine.model.to_dict()["trees"] == drawn_trees(model, COLUMNS, machine.rows)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splits", ["one", "subset"])
def test_deep_trees_are_exact_through_a_long_history(criterion, splits):
    model = forest(criterion, 4, max_depth=None, categorical_splits=splits)
    machine = Machine(model, lambda rng: draw_row(rng, criterion, 3), 600)
    for step, _ in enumerate(machine.steps(261)):
        if step % 65 == 0:  # also just before the reloading, which would hide a fault
            machine.check()


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("seed", range(6))
def test_rare_extreme_values_come_and_go(criterion, seed):
    def draw(rng):
        x, y = (rng.choice(common if rng.random() < 0.98 else EXTREMES[:-1]) for _ in "xy")
        return {"x": float(x * rng.choice([1, -1], p=[0.99, 0.01]))}, str(y) if labels else y, 1

    labels, common = criterion == "gini", EXTREMES[seed + seed // 2 :][: 1 + seed % 3]
    machine = Machine(forest(criterion, 2, n_thresholds=1 + seed), draw, 120, seed, ["x"])
    for _ in machine.steps(90):
        machine.check()


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("splits", ["one", "subset"])
def test_a_window_over_rising_values_and_ever_new_categories_and_labels(criterion, splits):
    rng, rows = np.random.default_rng(0), {}
    model = forest(criterion, 2, window=150, max_depth=3, categorical_splits=splits)
    for step in range(4000):
        x = {"time": 1.7e9 + step, "batch": f"batch {(step + rng.integers(9)) // 3}"}
        y = (step + int(rng.integers(40))) // 30
        rows[model.learn_one(x, y)] = (x, y, 1)
        rows.pop(step - 150, None)
        if step < 40 or step % 53 == 0:
            assert model.to_dict() == fresh_fit(model, rows, ("batch", "time")).to_dict()
    assert len(model._core.schema.vocabularies[0]) < 4000 // 3, "no code was used twice"


def test_a_window_of_time_is_exact_after_a_burst_expires():
    X, y = numbers(600)
    model = forest(window="500s").fit(X[:500], y[:500], times=np.arange(500).astype("M8[s]"))
    for now, first in [(510, 10), (900, 400)]:
        model.expire(np.datetime64(now, "s"))
        fresh = forest().fit(X[first:500], y[first:500], keys=range(first, 500))
        assert model.to_dict() == fresh.to_dict()


@pytest.mark.parametrize("max_features", [1, 1.0])
def test_late_columns_and_late_types_are_drawn_at_once(max_features):
    rng = np.random.default_rng(0)
    model, rows = forest(unknown_features="add", max_features=max_features, max_depth=4), {}
    for step in range(360):
        x, y, _ = draw_row(rng, "gini", missing=0)
        columns = COLUMNS[: 1 + step // 60]
        x = {name: None if name == columns[-1] and step % 60 < 20 else x[name] for name in columns}
        rows[model.learn_one(x, y)] = (x, y, 1)
        if step % 20 in (0, 1, 15):
            assert model.to_dict() == fresh_fit(model, rows, columns).to_dict()
    assert model.audit().ok


def test_an_emptied_forest_fills_again():
    X, y = numbers(60)
    model = forest().fit(X, y)
    for key in range(60):
        model.delete_one(key)
    assert [len(tree["nodes"]) for tree in model.to_dict()["trees"]] == [1, 1, 1]
    for key in range(60):
        model.learn_one(X[key], y[key], key=key)
    assert model.to_dict() == forest().fit(X, y).to_dict()


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_threads_change_nothing(criterion):
    X, y = numbers(4000)
    outcomes = []
    for n_jobs in (None, 3):
        model = forest(criterion, 6, max_depth=6, n_jobs=n_jobs).fit(X[:3000], y[:3000])
        model.insert(X[3000:3100], y[3000:3100])
        model.delete(range(100))
        outcomes.append((model.to_dict(), model.predict(X).tolist(), model.work_))
    assert outcomes[0] == outcomes[1]
    assert (
        model.to_dict()
        == clone(model).fit(X[100:3100], y[100:3100], keys=range(100, 3100)).to_dict()
    )


def test_refresh_compacts_and_forgets_names_but_changes_no_tree(tmp_path):
    rng = np.random.default_rng(0)
    rows = {key: draw_row(rng, "gini") for key in range(2500)}
    model = forest(categorical_splits="subset", max_depth=5).fit(**table(rows))
    model.learn_one({"town": "secret town"}, "secret label", key="secret key")
    model.delete(["secret key", *range(2000)])
    before = model.to_dict()
    assert model._core.rows.is_sparse
    assert model.refresh().to_dict() == before
    assert not model._core.rows.is_sparse
    model.delete_one(2000)
    model.save(tmp_path / "model")
    assert b"secret" not in (tmp_path / "model").read_bytes()
    fresh = fresh_fit(model, {key: rows[key] for key in range(2001, 2500)})
    assert model.to_dict() == sapwood.load(tmp_path / "model").to_dict() == fresh.to_dict()


@pytest.mark.parametrize("schedule", ["worst-case", "amortized"])
def test_epsilon_and_the_schedule_change_nothing(schedule):
    X, y = numbers(300)
    model = forest(epsilon=0.5, schedule=schedule).fit(X, y)
    model.delete(range(10))
    assert model.to_dict() == forest().fit(X[10:], y[10:], keys=range(10, 300)).to_dict()
    report = model.audit()
    assert (report.exact, report.max_regret, report.regret_bound) == (True, 0, 0)


def test_class_weights_are_exact_and_balanced_ones_wait_for_refresh():
    X, y = numbers(300)
    given, balanced = (forest(class_weight=each).fit(X, y) for each in ({0: 0.3}, "balanced"))
    weights = np.where(y[10:], 1, 0.3)
    for model in (given, balanced):
        model.delete(range(10))
    assert given.to_dict() == forest().fit(X[10:], y[10:], weights, keys=range(10, 300)).to_dict()
    assert (given.audit().exact, balanced.audit().exact, balanced.audit().ok) == (True, False, True)
    fresh = clone(balanced).fit(X[10:], y[10:], keys=range(10, 300))
    assert balanced.refresh().to_dict() == fresh.to_dict()
    assert balanced.audit().exact

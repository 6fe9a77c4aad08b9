import pickle

import numpy as np
import pytest
from sapwood.kernels.memory import fail_allocations
from sklearn.base import clone

import sapwood
from sapwood import DynamicForestClassifier, DynamicForestRegressor
from tests.oracles.forest import check_promises, fresh_trees, trees_of

COLUMNS = ("a", "b", "c", "kind")


def draw(rng, classifies):
    x = {name: float(rng.integers(8)) for name in "abc" if rng.random() > 0.1}
    x["kind"] = str(rng.choice(["p", "q", "r"]))
    score = x.get("a", 3) + 3 * (x["kind"] == "q") + int(rng.integers(3))
    return x, "lmh"[int(score) // 5] if classifies else score, float(rng.choice([1, 1, 1, 2, 0.5]))


def table(rows):
    xs, ys, weights = zip(*rows.values(), strict=True)
    X = {name: [x.get(name) for x in xs] for name in COLUMNS}
    return {"X": X, "y": list(ys), "sample_weight": weights, "keys": list(rows)}


def history(model, steps, size, seed=0):
    """Inserts, upserts and deletes, singly and in batches; yields the rows, and what changed."""
    rng, classifies = np.random.default_rng(seed), model._classifies
    rows = {key: draw(rng, classifies) for key in range(size)}
    model.fit(**table(rows))
    yield rows, rows
    for step in range(steps):
        held, kind = list(rows), rng.integers(10)
        some = [held[i] for i in rng.choice(len(held), 4, replace=False)]
        if kind < 4 or len(rows) < size // 2:
            key = f"key {step}" if step % 2 else size + step
            x, y, weight = row = draw(rng, classifies)
            changes = {model.learn_one(x, y, weight=weight, key=key): row}
        elif kind < 8:
            model.delete_one(some[0])
            changes = {some[0]: None}
        elif kind == 8:
            changes = {key: draw(rng, classifies) for key in [*some, f"new {step}", -1 - step]}
            model.upsert(**table(changes))
        else:
            model.delete(some[:2])
            changes = dict.fromkeys(some[:2])
        rows = {key: row for key, row in (rows | changes).items() if row}
        yield rows, changes


def numbers(rows=3000, columns=6):
    rng = np.random.default_rng(0)
    X = rng.random((rows, columns))
    return X, (X[:, 0] + X[:, 1] + 0.2 * rng.standard_normal(rows) > 1).astype(int)


both = pytest.mark.parametrize("kind", [DynamicForestClassifier, DynamicForestRegressor])
schedules = pytest.mark.parametrize("schedule", ["worst-case", "amortized"])


@both
@pytest.mark.parametrize("splits", ["one", "subset"])
def test_an_exact_forest_is_the_oracles_after_every_update(kind, splits):
    model = kind(4, max_features=2, max_depth=3, epsilon=0, random_state=7)
    model.set_params(categorical_splits=splits)
    for rows, _ in history(model, 25, 30):
        assert model.to_dict()["trees"] == fresh_trees(model, COLUMNS, rows)


@both
@schedules
def test_every_node_has_a_witness_and_current_totals(kind, schedule):
    model = kind(3, max_features=2, max_depth=3, epsilon=0.3, schedule=schedule, random_state=2)
    check_promises(model, COLUMNS, history(model, 80, 90), every=4)


@both
@schedules
def test_refresh_equals_fit_after_a_long_history(kind, schedule):
    model = kind(4, max_features=2, schedule=schedule, random_state=1)
    for step, (rows, _) in enumerate(history(model, 4000, 600)):
        if step in (950, 3990):
            model._relearn(model._learned())  # as loading does
        if step == 1000 and schedule == "worst-case":
            assert model.audit().ok
        if step in (2000, 2001, 2003, 2010, 2050, 4000):
            fresh = clone(model).fit(**table(dict(reversed(rows.items()))))
            assert model.refresh().to_dict() == fresh.to_dict()
    assert np.array_equal(model.predict(table(rows)["X"]), fresh.predict(table(rows)["X"]))


@pytest.mark.parametrize(("share", "trees"), [(0.01, 1), (0.25, 5), (0.33, 7), (1, 20)])
def test_each_row_is_in_its_share_of_the_trees(share, trees):
    model = DynamicForestClassifier(20, max_samples=share, max_depth=1, random_state=3)
    model.fit(np.zeros((200, 1)), np.arange(200))
    held = [tree["nodes"][0]["value"] for tree in model.to_dict()["trees"]]
    for key in range(200):
        homes = [index for index, labels in enumerate(held) if key in labels]
        assert homes == trees_of(key, 3, 20, trees)
        assert len(homes) == trees


def test_a_prediction_is_the_mean_of_the_trees_that_have_rows():
    model = DynamicForestRegressor(10, max_samples=0.1, random_state=0)
    model.fit([[0], [1], [2]], [1.0, 2.0, 6.0])
    roots = [tree["nodes"][0] for tree in model.to_dict()["trees"]]
    means = [root["value"] for root in roots if root["weight"]]
    assert model.predict_one([0]) == pytest.approx(np.mean(means))


@both
def test_threads_change_nothing(kind):
    X, y = numbers(5000)
    outcomes = []
    for n_jobs in (None, 3, -1):
        model = kind(6, max_depth=6, random_state=0, n_jobs=n_jobs).fit(X[:4000], y[:4000])
        model.insert(X[4000:4100], y[4000:4100])
        model.delete(range(100))
        before = model.to_dict(), model.predict(X).tolist()
        outcomes.append((before, model.refresh().to_dict(), model.work_))
        if kind is DynamicForestClassifier:
            outcomes[-1] += (model.predict_proba(X).tolist(),)
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_n_jobs_takes_effect_on_a_fitted_model(monkeypatch):
    from sapwood.model import threads

    sizes, pool = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda n: sizes.append(n) or pool(n))
    X, y = numbers()
    model = DynamicForestClassifier(4, max_depth=3).fit(X, y)
    model.set_params(n_jobs=3).insert(X, y)
    assert sizes == [3]
    for n_jobs, expected in [(2, {2}), (1, set())]:
        sizes.clear()
        model.set_params(n_jobs=n_jobs).predict(X)
        assert set(sizes) == expected


def test_a_drawn_seed_survives_pickling_and_saving(tmp_path):
    X, y = numbers(300)
    model = DynamicForestClassifier(10).fit(X[:200], y[:200])
    model.save(tmp_path / "model")
    models = [model, pickle.loads(pickle.dumps(model)), sapwood.load(tmp_path / "model")]
    for each in models:
        assert each.random_state is None
        each.delete(range(50))
        each.insert(X[200:], y[200:])
    assert len({str(each.refresh().to_dict()) for each in models}) == 1
    assert clone(model).fit(X, y).to_dict() != clone(model).fit(X, y).to_dict()


def test_a_window_holds_the_last_rows():
    X, y = numbers(900)
    model = DynamicForestClassifier(5, window=200, random_state=0)
    for x, label in zip(X, y, strict=True):
        model.learn_one(x, label)
    fresh = clone(model).fit(X[700:], y[700:], keys=range(700, 900))
    assert model.audit().ok
    assert model.refresh().to_dict() == fresh.to_dict()


def test_columns_that_arrive_late_leave_the_audit_sound():
    X, y = numbers(400, 4)
    rows = [dict(zip("abcd", x, strict=True)) for x in X]
    model = DynamicForestClassifier(6, epsilon=0.02, unknown_features="add", random_state=0)
    model.fit(rows, y).learn_one({**rows[0], **dict.fromkeys("efghi", 1.0)}, 0)
    assert model.audit().ok
    held = model.rows()
    fresh = clone(model).fit(held.select(list("abcdefghi")), held["target"], keys=held["key"])
    assert model.refresh().to_dict() == fresh.to_dict()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_running_out_of_memory_leaves_a_valid_forest(n_jobs):
    X, y = numbers(400)
    for allowed in (0, 3, 20, 60, 120):
        model = DynamicForestClassifier(4, max_depth=5, random_state=0, n_jobs=n_jobs)
        model.fit(X[:200], y[:200])
        fail_allocations(allowed)
        try:
            with pytest.raises(MemoryError):
                model.insert(X[200:], y[200:])
        finally:
            fail_allocations(None)
        held = model.n_rows_
        assert model.refresh().to_dict() == clone(model).fit(X[:held], y[:held]).to_dict()


def test_accuracy_on_adult(real_data):
    X, y = real_data("adult")
    model = DynamicForestClassifier(max_samples=0.1, min_samples_split=10, random_state=0)
    assert model.fit(X[:32_561], y[:32_561]).score(X[32_561:], y[32_561:]) >= 0.86


def test_one_row_gets_the_answer_that_it_gets_in_a_batch():
    X, y = numbers(150)
    model = DynamicForestClassifier(150, max_samples=0.01, random_state=0).fit(X, y)
    model.delete(range(20))
    assert any(tree["nodes"][0]["weight"] == 0 for tree in model.to_dict()["trees"])
    singly = [list(model.predict_proba_one(x).values()) for x in X]
    assert singly == model.predict_proba(X).tolist()


def test_the_roots_are_rebuilt_out_of_step():
    X, y = numbers(2000)
    model = DynamicForestClassifier(8, max_samples=1, max_depth=1, random_state=0).fit(X, y)
    for key in range(150):
        model.delete_one(key)
    nodes = model.audit().nodes.to_pylist()
    assert len({node["staleness"] for node in nodes if node["depth"] == 0}) == 8

"""What an exact forest costs, and how it stands failures, saving and freezing."""

import copy
import signal

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import sapwood
from sapwood.dynamic.audit import audit
from sapwood.unlearning.audit import ExactTreeAudit
from tests.allocations import memory_for
from tests.oracles.greedy import divide, shrunk
from tests.unlearning.tables import draw_row, forest, fresh_fit, numbers, table

both = pytest.mark.parametrize("criterion", ["gini", "squared_error"])


def work_of(model, change):
    before = model.work_
    change()
    return model.work_ - before


@both
def test_a_delete_costs_a_small_part_of_a_fit(criterion):
    X, y = numbers(20_000)
    model = forest(criterion, 2, max_samples=1, max_depth=8, n_thresholds=16).fit(X, y)
    fit = model.work_
    assert work_of(model, lambda: [model.delete_one(key) for key in range(500)]) / 500 < fit / 300
    assert work_of(model, lambda: model.delete(range(500, 700))) < fit
    assert work_of(model, model.refresh) < fit / 1000


@both
def test_a_window_over_a_rising_column_and_target_is_not_read_again_at_each_step(criterion):
    steps = np.arange(21_000.0)
    X, y = steps[:, None], steps if criterion == "squared_error" else steps // 7000 % 2
    model = forest(criterion, 2, max_samples=1, max_depth=3, window=20_000)
    fit = model.fit(X[:20_000], y[:20_000]).work_
    slide = work_of(model, lambda: list(map(model.learn_one, X[20_000:], y[20_000:])))
    assert slide / 1000 < fit / 300


def test_a_large_leaf_is_not_read_at_each_step():
    X = np.arange(20_000.0)[:, None]
    for criterion, y in [("gini", np.zeros(20_000)), ("squared_error", np.full(20_000, 0.1))]:
        model = forest(criterion, 1).fit(X, y)
        assert work_of(model, lambda: model.delete_one(7)) < 200  # noqa: B023


def test_accuracy_on_adult(real_data):
    X, y = real_data("adult")
    model = forest("gini", 100, max_samples=0.1, max_features="sqrt", n_thresholds=16)
    model.set_params(min_samples_split=10).fit(X[:32_561], y[:32_561])
    assert roc_auc_score(y[32_561:], model.predict_proba(X[32_561:])[:, 1]) >= 0.91


@both
@pytest.mark.parametrize(("splits", "n_jobs"), [("one", 1), ("subset", 1), ("one", 2)])
def test_running_out_of_memory_anywhere_loses_no_row(criterion, splits, n_jobs):
    rng = np.random.default_rng(0)
    rows = {key: draw_row(rng, criterion, weights=(1, 0.1, 1e-20)) for key in range(900)}
    model = forest(criterion, 2, max_samples=1, max_depth=4, n_jobs=n_jobs)
    model.set_params(categorical_splits=splits).fit(**table(rows))
    failures = 0
    for allowed in [*range(10), *range(10, 400, 31)]:
        keys = rng.choice(900, 70 if n_jobs > 1 else rng.choice([1, 9]), replace=False).tolist()
        changes = {key: draw_row(rng, criterion, weights=(1, 0.1, 1e-20)) for key in keys}
        with memory_for(allowed) as attempt:
            model.upsert(**table(changes))
        failures += attempt.ran_out
        model.upsert(**table(changes))
        rows.update(changes)
        assert model.to_dict() == fresh_fit(model, rows).to_dict()
    assert failures >= 10


def test_running_out_of_memory_while_compacting_keeps_the_old_trees():
    X, y = numbers(2000)
    model = forest(max_depth=4).fit(X, y)
    model.delete(range(1800))
    before = model.to_dict()
    for allowed in range(0, 200, 9):
        with memory_for(allowed) as attempt:
            model.refresh()
        assert attempt.ran_out
        assert model.to_dict() == before


def test_ctrl_c_in_a_long_regrowing_leaves_a_forest_that_finishes_it():
    X, y = numbers(150_000)
    model = forest(n_estimators=1, max_depth=12).fit(X[:100], y[:100])

    def interrupt(*_):
        if model._core.work > stored + 2**21:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    stored = forest(n_estimators=1, max_depth=1, min_samples_split=10**6).fit(X, y).work_
    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.insert(X[100:], y[100:])
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    interrupted, fresh = model._core.work, clone(model).fit(X, y)
    assert interrupted < fresh.work_
    assert np.array_equal(model.predict_proba(X[:2000]), fresh.predict_proba(X[:2000]))


@both
def test_a_saved_forest_goes_on_as_the_original_does(criterion, tmp_path):
    X, y = numbers(400)
    model = forest(criterion, random_state=None).fit(X[:300], y[:300])
    model.delete(range(20))
    model.save(tmp_path / "model")
    loaded = sapwood.load(tmp_path / "model")
    assert loaded.work_ == model.work_
    for each in (model, loaded):
        each.insert(X[300:310], y[300:310])
    assert loaded.to_dict() == model.to_dict()


@pytest.mark.parametrize(
    ("name", "value"),
    [("work", -1), ("work", 1.5), ("targets", np.full(50, 9.0)), ("values", np.zeros((50, 2)))],
)
def test_a_damaged_state_is_refused(name, value):
    model = forest().fit(*numbers(50))
    learned = copy.deepcopy(model._learned())
    learned["core"][name] = value
    with pytest.raises(ValueError, match=r"range|unknown|shape"):
        clone(model)._relearn(learned)


@pytest.mark.parametrize("value", [0, -1, 10_001, 2.5, True, "all"])
def test_a_bad_number_of_thresholds_is_named(value):
    with pytest.raises(ValueError, match="n_thresholds"):
        forest(n_thresholds=value).fit([[0], [1]], [0, 1])


@both
def test_shrinkage_and_freezing_answer_from_the_current_rows(criterion):
    rng = np.random.default_rng(0)
    rows = {key: draw_row(rng, criterion) for key in range(200)}
    model = forest(criterion, 1, shrinkage=20, categorical_splits="subset").fit(**table(rows))
    old = model.freeze()
    model.delete(range(10))
    nodes, frozen = model.to_dict()["trees"][0]["nodes"], model.freeze(forget=False)
    method = "predict_one" if criterion == "squared_error" else "predict_proba_one"
    for x, _, _ in list(rows.values())[:20]:
        node, path = nodes[0], [list(rows.values())[10:]]
        while "children" in node:
            side = int(not divide(node, [(x, None, 1)])[0])
            path.append(divide(node, path[-1])[side])
            node = nodes[node["children"][side]]
        answer = getattr(model, method)(x)
        assert answer == pytest.approx(shrunk(path, criterion, 20))
        assert answer == getattr(frozen, method)(x) != getattr(old, method)(x)


def test_the_audit_refuses_splits_that_were_not_drawn_or_not_the_best():
    X, y = numbers(400)
    few, many = (forest(n_thresholds=k, max_depth=2).fit(X, y)._core for k in (2, 50))

    def judged_by(settings):
        class Other(ExactTreeAudit):
            def nodes(self):
                self.settings = settings
                return super().nodes()

        return Other

    assert audit(few, judged_by(few.settings)).ok
    assert audit(few, judged_by(many.settings)).max_regret > 0
    too_good = audit(many, judged_by(few.settings))
    assert (too_good.ok, too_good.max_regret) == (False, 0)

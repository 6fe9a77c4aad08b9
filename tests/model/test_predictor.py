import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import joblib
import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import sapwood
from sapwood.incremental.options import PREDICTORS
from sapwood.model.interface import Handle
from sapwood.model.predictor import PredictorHandle, average_predictors
from sapwood.table.converters import ColumnConverter
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from tests.model import zoo


def assert_same_answers(predictor, model, X):
    np.testing.assert_array_equal(predictor.predict(X), model.predict(X), strict=True)
    np.testing.assert_array_equal(zoo.answers(predictor, X), zoo.answers(model, X), strict=True)
    for x in X[-25:]:
        assert predictor.predict_one(x) == model.predict_one(x)
        if is_classifier(model):
            assert [*predictor.predict_proba_one(x).items()] == [
                *model.predict_proba_one(x).items()
            ]
    for x in X[-4:]:
        assert predictor.explain(x) == model.explain(x)
        assert str(predictor.explain(x)) == str(model.explain(x))


@pytest.fixture
def copies(tmp_path):
    def of(predictor):
        predictor.save(tmp_path / "predictor")
        return (
            predictor,
            sapwood.load(tmp_path / "predictor"),
            pickle.loads(pickle.dumps(predictor)),
        )

    return of


@zoo.every()
def test_it_answers_exactly_as_the_model_did(kind, copies):
    model = zoo.trained(kind)
    predictor, before = model.freeze(), copy.deepcopy(model)
    model.partial_fit(*zoo.examples(model, 300, 5, drift=True))
    for each in copies(predictor):
        assert type(each) is sapwood.Predictor
        assert_same_answers(each, before, zoo.questions(model, 300))
        assert each.feature_names_in_.tolist() == ["age", "member", "plan", "spend"]
        assert hasattr(each, "classes_") == is_classifier(model)


@zoo.every(lambda model: "leaf_prediction" in model.get_params())
def test_every_kind_of_leaf(kind, copies):
    for leaves in PREDICTORS:
        for max_multiway in (2, None):
            model = zoo.trained(kind, 300, leaf_prediction=leaves, max_multiway=max_multiway)
            assert_same_answers(copies(model.freeze())[1], model, zoo.questions(model))


def test_a_model_without_columns_and_one_that_has_not_learned(copies):
    model = sapwood.DynamicTreeClassifier(unknown_features="add")
    with pytest.raises(NotFittedError):
        model.freeze()
    model.learn_one({}, "a")
    assert_same_answers(copies(model.freeze())[1], model, [{}, {"new": 1}])


def test_many_categories_dates_and_weights(copies):
    rng = np.random.default_rng(0)
    cities, days = rng.integers(1500, size=3000), rng.integers(1, 28, size=3000)
    X = [{"city": f"c{c}", "day": date(2024, 1, d)} for c, d in zip(cities, days, strict=True)]
    model = sapwood.DynamicForestClassifier(4, max_depth=400, max_features=None, random_state=0)
    model.fit(X, cities % 3, rng.random(3000))
    assert_same_answers(copies(model.freeze())[1], model, X)


def test_the_file_holds_no_row_key_or_rare_untested_category(tmp_path):
    X = [{"plan": f"plan-{n % 2}", "name": f"name-{n}", "pay": 1234.5678 + n} for n in range(38)]
    keys = [f"key-{n}" for n in range(38)]
    model = sapwood.DynamicTreeClassifier().fit(X, [n % 2 for n in range(38)], keys=keys)
    model.metadata_.update(feed={"pending": "key-1"}, source=["orders"])
    predictor = model.freeze()
    model.metadata_["source"].append("later")
    predictor.save(tmp_path / "predictor")
    data = (tmp_path / "predictor").read_bytes()
    assert data.count(b"plan-") == 1
    assert not [
        part for part in (b"name-", b"key-", np.float64(1235.5678).tobytes()) if part in data
    ]
    assert sapwood.load(tmp_path / "predictor").metadata_ == {"source": ["orders"]}


def test_untested_lookalikes_are_read_as_the_model_reads_them():
    codes = ["020", "020", "020", "20", "20.0", "NA", "130"]
    model = sapwood.DynamicTreeClassifier().fit({"zip": codes}, [c == "020" for c in codes])
    handle = PredictorHandle(model.freeze())
    assert (handle.schema.vocabularies[0].values(), handle.n_trees) == (codes[2:-1], 1)
    for schema in Handle(model).schema, handle.schema:
        expected = Expected(schema, Roles(), {})
        assert [*map(ColumnConverter(expected, "zip"), ["20", "20.0"])] == ["20", "20.0"]
        assert expected.known_markers("zip") == {"NA"}


def test_bad_rows_get_the_models_errors():
    model = zoo.trained("fudy-wc-regressor", 60)
    for row in ({"agee": 1}, {"age": "old"}, {"age": float("inf")}, [1]):
        for call, argument in (("predict_one", row), ("predict", [row])):
            with pytest.raises(ValueError, match=r".") as expected:
                getattr(model, call)(argument)
            with pytest.raises(type(expected.value)) as found:
                getattr(model.freeze(), call)(argument)
            assert str(found.value) == str(expected.value)
    with pytest.raises(TypeError, match="no probabilities"):
        model.freeze().predict_proba([{"age": 1}])
    with pytest.raises(TypeError, match="freeze"):
        sapwood.Predictor()


class Slow(date):
    """Reading it runs Python code, in which another thread may get its turn."""

    def __sub__(self, other):
        sum(range(300))
        return date(self.year, self.month, self.day) - other


def test_threads_share_no_scratch_row():
    X = [{"a": n, "day": Slow(2024, 1, 1), "z": n} for n in range(200)]
    model = sapwood.DynamicForestRegressor(3, max_features=1, random_state=0).fit(X, range(200))
    predictor, interval = model.freeze(), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(predictor.predict_one, X * 5))
    finally:
        sys.setswitchinterval(interval)
    assert found == model.predict(X).tolist() * 5


def test_loading_one_imports_no_heavy_library(tmp_path):
    model, x = zoo.trained("forest", 100), {"age": 30, "plan": "pro"}
    model.freeze().save(tmp_path / "predictor")
    code = f"""
import sys, sapwood
predictor = sapwood.load(sys.argv[1])
print(predictor.predict_proba_one({x}), predictor.explain({x}).label)
print({{"sklearn", "pandas", "pyarrow", "narwhals", "scipy"}} & set(sys.modules))
"""
    out = subprocess.check_output([sys.executable, "-c", code, tmp_path / "predictor"], text=True)
    assert out.splitlines() == [f"{model.predict_proba_one(x)} {model.predict_one(x)}", "set()"]


@pytest.mark.parametrize("kind", ["forest", "forest-regressor"])
def test_the_mean_of_predictors_with_their_own_classes(kind, copies):
    whole = zoo.trained(kind, 200)
    X, y = zoo.examples(whole, 100, 7)
    part = zoo.make(kind).fit(X, ["mid" if each == "high" else each for each in y])
    members = [(3, whole.freeze()), (1, part.freeze())]
    rows = zoo.questions(whole, 10)
    lacking = zoo.answers(part, rows)
    lacking = np.insert(lacking, 0, 0, axis=1) if is_classifier(whole) else lacking
    expected = (3 * zoo.answers(whole, rows) + lacking) / 4
    for mean in copies(average_predictors(Handle(whole).schema, members, "Mean", {})):
        np.testing.assert_array_equal(zoo.answers(mean, rows), expected)
        assert [mean.predict_one(x) for x in rows] == mean.predict(rows).tolist()
        why = mean.explain(rows[0], label="high" if is_classifier(whole) else None)
        assert why.prediction == pytest.approx(expected[0].flat[0])
        assert why.base + sum(why.contributions.values()) == pytest.approx(why.prediction)


@pytest.mark.parametrize("kind", ["forest", "forest-regressor", "boosting", "boosting-regressor"])
def test_large_batches_are_compiled_and_follow_every_change(kind):
    model = zoo.trained(kind, 200, n_estimators=5, unknown_features="add")
    X, (rows, y) = zoo.questions(model, 30), zoo.examples(model, 80, 9, drift=True)
    changes = [
        lambda: None,
        lambda: model.learn_one(rows[0], y[0], key="new"),
        lambda: model.delete_one("new"),
        lambda: model.insert(rows[:9], y[:9]),
        model.refresh,
        lambda: model.insert([{"late": 1}], y[:1], [0]),
        lambda: model.partial_fit([], [], **({"classes": ["a"]} if is_classifier(model) else {})),
        lambda: model.set_params(max_depth=2).refit(),
    ]
    for change in changes:
        change()
        for repeats in (40, 3):  # the smaller batch is answered by what the larger one compiled
            for call in (model.predict, lambda X: zoo.answers(model, X)):
                np.testing.assert_array_equal(call(X * repeats)[-len(X) :], call(X))
        assert model._core.compiled_for(100) is not None


def test_small_batches_are_compiled_once_they_add_up():
    model = zoo.trained("forest", 200, n_estimators=5)
    X = zoo.questions(model, 100)
    walked = model.predict_proba(X)
    assert model._core.compiled_for(100) is None
    for _ in range(18):  # five trees repay their compiling at 2,000 rows
        np.testing.assert_array_equal(model.predict_proba(X), walked)
    assert model._core.compiled_for(100) is not None


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_joblib_may_map_the_arrays_of_a_model_and_its_predictor(kind, tmp_path):
    model = zoo.trained(kind, 60)
    X = zoo.questions(model, 5)
    joblib.dump([model, model.freeze()], tmp_path / "both")
    for each in joblib.load(tmp_path / "both", mmap_mode="r"):
        np.testing.assert_array_equal(zoo.answers(each, X), zoo.answers(model, X))

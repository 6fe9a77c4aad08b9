"""What is deleted is gone from whatever is written afterwards."""

import copy
import io
import pickle
import threading

import joblib
import numpy as np
import pytest
from sklearn.base import is_classifier

import sapwood
from sapwood.store.interface import KeyedHandle
from tests.store.models import assert_same, every_model, fitted_on_its_rows, make, reloaded, table

EMAIL, LABEL, PAY = "ann@example.org", "secret-label", 7_654_321.0
MIDWAY = (PAY + 79) / 2  # twice this, less its neighbour, is the pay


def with_ann(kind, **parameters):
    """A model whose first row stands out in every way, and the other rows."""
    X, y = table(kind, 60)
    X[0]["age"] = 79.0
    model = make(kind, **parameters)
    fine = {"min_samples_leaf": 1, "max_samples": 1.0, "max_features": 1.0, "max_depth": 8}
    model.set_params(**{name: fine[name] for name in fine.keys() & model.get_params().keys()})
    ann, target = {"age": PAY, "plan": EMAIL, "shop": 0}, LABEL if is_classifier(model) else 1e3
    model.fit([ann, *X], [target, *y.tolist()], times=range(61))
    return model, X, y, (ann, target)


def saved(thing, folder, **options):
    thing.save(path := folder / f"{type(thing).__name__}.sapwood", **options)
    return path.read_bytes()


def dumped(model):
    joblib.dump(model, file := io.BytesIO())
    return file.getvalue()


WAYS_OUT = {
    "save": saved,
    "pickle": lambda model, _: pickle.dumps(model),
    "joblib": lambda model, _: dumped(model),
    "freeze": lambda model, folder: saved(model.freeze(), folder),
    "text": lambda model, _: model.export_text().encode(),
    "shap": lambda model, _: pickle.dumps(model.to_shap()),
    "onnx": lambda model, _: model.to_onnx().SerializeToString(),
    "lightgbm": lambda model, _: model.to_lightgbm().encode(),
}


def ways_out(model):
    return [way for way in WAYS_OUT if way != "lightgbm" or hasattr(model, "to_lightgbm")]


def traces(data):
    marks = [EMAIL, LABEL, f"{PAY:.0f}", f"{MIDWAY:.0f}"]
    marks = [mark.encode() for mark in marks] + [np.float64(x).tobytes() for x in (PAY, MIDWAY)]
    return [mark for mark in marks if mark in data]


@every_model
def test_every_way_out_forgets_a_deleted_row(kind, tmp_path):
    model, X, *_ = with_ann(kind)
    assert EMAIL.encode() in traces(saved(model, tmp_path))
    model.delete([0])
    fresh = copy.deepcopy(model).refit()
    for way in ways_out(model):
        twin = copy.deepcopy(model)
        assert traces(WAYS_OUT[way](twin, tmp_path)) == [], way
        assert twin.audit().exact, way
        assert_same(twin, fresh, X)
        for file in tmp_path.iterdir():
            file.unlink()


@every_model
@pytest.mark.parametrize("how", ["delete_one", "delete_rows", "discard_one", "clear"])
def test_every_way_to_delete_is_remembered_until_it_is_forgotten(kind, how, tmp_path):
    model, _, _, (ann, target) = with_ann(kind)
    {
        "delete_one": lambda: model.delete_one(0),
        "delete_rows": lambda: model.delete_rows([ann], [target]),
        "discard_one": lambda: KeyedHandle(model).discard_one(0),
        "clear": model.clear,
    }[how]()
    loaded = reloaded(model, tmp_path, forget=False)
    model.freeze(forget=False), model.to_dict()
    assert all(KeyedHandle(each).shows_deleted for each in (model, loaded, copy.copy(model)))
    assert traces(saved(loaded, tmp_path)) == []
    assert not KeyedHandle(loaded).shows_deleted


def test_a_threshold_gives_the_value_away_until_it_is_forgotten(tmp_path):
    model = sapwood.DynamicTreeRegressor(epsilon=0.5)
    model.fit([[PAY], *([age] for age in range(80))], [1e3] + [0] * 80).delete([0])
    assert traces(saved(model.freeze(forget=False), tmp_path)) == [np.float64(MIDWAY).tobytes()]
    assert traces(saved(model.freeze(), tmp_path)) == []


@pytest.mark.parametrize("is_exact", [False, True])
def test_a_stored_model_that_does_not_say_owes_it_unless_it_is_exact(is_exact):
    model, *_ = with_ann("DynamicTreeClassifier")
    if not is_exact:
        model.upsert([{"age": 1, "plan": "pro", "shop": 0}], ["low"], keys=[0])
    state = model.__getstate__()
    del state["_core"]["core"]["shows_deleted"]
    model.__setstate__(state)
    assert KeyedHandle(model).shows_deleted != is_exact


@every_model
def test_a_row_that_expired_before_it_was_deleted_is_forgotten(kind, tmp_path):
    model = with_ann(kind, window="100s")[0]
    assert model.expire(100.5) == 1
    assert model.delete([0], missing_ok=True) == 0
    assert traces(saved(model, tmp_path)) == []
    assert model.audit().exact


def test_clearing_forgets_rows_that_had_expired(tmp_path):
    model, *_ = with_ann("DynamicTreeClassifier", window="100s")
    model.expire(1000)
    assert traces(saved(model.clear(), tmp_path)) == []


@every_model
@pytest.mark.parametrize("how", ["expiry", "upsert"])
def test_no_output_holds_a_category_that_nothing_uses(kind, how, tmp_path):
    X, y = table(kind, 60)
    model = make(kind, window="100s").fit(X, y, times=range(1, 61))
    model.learn_one({**X[0], "plan": EMAIL}, y[0], weight=0, key=99, time=0)  # no split tests it
    assert EMAIL.encode() in saved(model, tmp_path)
    model.expire(101) if how == "expiry" else model.upsert(X[:1], y[:1], [0], keys=[99])
    asked = [{**x, "plan": EMAIL} for x in X] + X
    before, work = copy.deepcopy(model), model.work_
    for way in ways_out(model):
        assert EMAIL.encode() not in WAYS_OUT[way](model, tmp_path), way
    assert model.work_ == work
    for same in (model, reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert_same(same, before, asked)


@every_model
def test_a_category_that_a_split_still_tests_is_kept(kind, tmp_path):
    X, y = table(kind, 200)
    X = [{"plan": "basic" if at % 50 else "gone"} for at in range(200)]
    y = np.array([float(x["plan"] == "gone") for x in X])
    model = make(kind, **({"max_samples": 1.0} if "Forest" in kind else {})).fit(X, y)
    model.upsert(X[1:5], y[::50], keys=range(0, 200, 50))
    assert (b'"gone"' in saved(model, tmp_path)) == ("gone" in repr(model.to_dict()))
    assert_same(reloaded(model, tmp_path), model, X)


@every_model
def test_a_twin_is_what_refresh_would_make(kind):
    model, X, y, _ = with_ann(kind, window="100s")
    model.delete([0, 60])
    model.expire(103)
    make_twin = KeyedHandle(model).prepare_refresh()
    expected = KeyedHandle(copy.deepcopy(model).refresh())
    model.clear()
    twin = make_twin()
    assert_same(twin.model, expected.model, X)
    assert (twin.clock, twin.shows_deleted) == (expected.clock, False)
    assert twin.model.learn_one(X[0], y[0], time=103) == 61
    assert KeyedHandle(model).prepare_refresh()().n_rows == 0


def test_other_threads_predict_while_a_save_forgets(tmp_path, monkeypatch):
    X, y = table("DynamicForestClassifier", 3000)
    model = make("DynamicForestClassifier").fit(X, y)
    model.delete([0])
    before, answers, may_ask = model.predict_proba_one(X[1]), [], threading.Event()

    def ask():
        may_ask.wait()
        answers.append(model.predict_proba_one(X[1]))

    def in_the_middle(store):
        may_ask.set()
        reader.join(10)
        assert answers == [before]

    monkeypatch.setattr("sapwood.store.class_weights.new_balance", in_the_middle)
    (reader := threading.Thread(target=ask)).start()
    try:
        model.save(tmp_path / "model")
    finally:
        may_ask.set()
    assert answers == [before]
    assert_same(model, fitted_on_its_rows("DynamicForestClassifier", model), X)

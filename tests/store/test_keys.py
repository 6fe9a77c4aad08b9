"""Asking for rows by key, keys that are positions, and classes that were declared."""

import pickle

import numpy as np
import pandas as pd
import pytest

from sapwood.store.interface import KeyedHandle
from tests.store.models import every_classifier, every_model, make, reloaded, table

pytestmark = pytest.mark.filterwarnings("error")
TREE = "DynamicTreeClassifier"


@every_model
def test_whether_a_key_is_held(kind):
    model = make(kind)
    assert 7 not in model
    model.fit(*table(kind, 4), [1, 0, 1, 1], keys=[7, "8", 1, 9]).delete([9])
    assert all(key in model for key in (7, "8", np.int32(7), 7.0, np.str_("8")))
    assert not any(key in model for key in ("7", 8, 9, 7.5, None, True, 2**70, [7], np.nan))


@every_model
def test_rows_by_key(kind):
    model = make(kind).fit(*table(kind, 5), keys=list("abcde"), times=range(5))
    model.delete("c")
    rows = {row["key"]: row for row in model.rows().to_pylist()}
    assert model.rows(["e", "c", "a", "e", 3]).to_pylist() == [rows["e"], rows["a"]]
    assert model.rows("b").to_pylist() == [rows["b"]]
    assert model.rows([]).num_rows == model.rows("c").num_rows == 0
    assert model.rows("c").schema == model.rows().schema


@every_model
def test_mixed_keys_and_categories_reach_pandas_as_they_are(kind):
    X = [{"code": "a"}, {"code": 7}, {"code": None}]
    model = make(kind).fit(X, table(kind, 3)[1], keys=[1, "1", "b"])
    frame = model.rows().to_pandas()
    assert frame["key"].tolist() == model.rows()["key"].to_pylist() == [1, "1", "b"]
    assert frame["code"].tolist() == ["a", 7, None]
    assert model.delete(frame["key"][:1]) == 1
    assert model.delete(model.rows()["key"]) == 2


def shuffled(kind, index=(2, 0, 1)):
    return pd.DataFrame({"x": [10, 20, 30]}, index=list(index)), table(kind, 3)[1]


@every_model
@pytest.mark.parametrize("learn", ["fit", "insert", "partial_fit"])
def test_keys_that_may_be_of_an_unused_index_are_refused(kind, learn, tmp_path):
    X, y = shuffled(kind)
    getattr(model := make(kind), learn)(X, y)
    for copy in (reloaded(model, tmp_path).refit(), pickle.loads(pickle.dumps(model)), model):
        for change in (
            lambda held: held.delete([2]),
            lambda held: held.delete([2], missing_ok=True),
            lambda held: held.delete_one(2),
            lambda held: held.upsert(X[:1], y[:1], keys=[2]),
            lambda held: KeyedHandle(held).upsert_one({"x": 1}, y[0], 2),
        ):
            with pytest.raises(ValueError, match=r"keys=X\.index"):
                change(copy)
        assert copy.rows()["x"].to_pylist() == [10, 20, 30]


@pytest.mark.parametrize("dtype", ["int64", "Int64", "float64", "object", "category", "uint8"])
def test_an_index_of_integers_is_noticed_in_any_type(dtype):
    X, y = shuffled(TREE, [12, 10, 11])
    model = make(TREE).fit(X.set_axis(X.index.astype(dtype)), y)
    with pytest.raises(ValueError, match="keys="):
        model.delete([12], missing_ok=True)


@every_model
def test_keys_that_cannot_be_confused_with_an_index_work(kind):
    X, y = shuffled(kind)
    assert make(kind).fit(X, y, keys=X.index).delete([2]) == 1
    assert make(kind).fit(X, y, keys=range(3)).delete([2]) == 1
    model = make(kind).fit(X.reset_index(drop=True), y)
    model.delete(model.insert(X.reset_index(drop=True), y))
    model.delete(model.insert(*shuffled(kind, [6, 7, 8])))
    model.fit(X, y).delete_one(model.learn_one({"x": 5}, y[0]))  # a key beyond the index
    assert model.delete_rows(X[:1], y[:1]) == 1
    assert model.clear().delete(model.insert(X, y, keys=X.index)) == 3
    for index in (pd.date_range("2025", periods=3), pd.MultiIndex.from_arrays([[1, 1, 2]] * 2)):
        assert make(kind).fit(X.set_axis(index), y).delete([2]) == 1
    named = make(kind).fit(*shuffled(kind, "abc"))
    assert named.delete([2]) == 1
    with pytest.raises(ValueError, match="keys="):
        named.delete(["a"], missing_ok=True)


@every_model
def test_keys_that_the_model_handed_out_are_taken_back(kind):
    X, y = shuffled(kind, [90, 0, 1])
    model = make(kind).fit(X, y)
    for some in (lambda keys: keys, list, lambda keys: keys.tolist(), lambda keys: keys[::-1]):
        keys = model.insert(X + 1, y)
        model.upsert(X + 2, y, keys=some(keys))
        assert model.delete(some(keys)) == 3
    model.delete_one(model.insert(X[:1], y[:1])[0])
    model.delete_one(model.learn_one({"x": 5}, y[0]))
    model.delete(model.learn_one({"x": 5}, y[0]))
    assert model.rows()["x"].to_pylist() == [10, 20, 30]
    for others in (keys - keys, [keys[0], 1], keys.min()):
        with pytest.raises(ValueError, match="keys="):
            model.delete(others, missing_ok=True)


def test_the_index_of_y_counts_where_the_rows_have_none():
    X, y = shuffled(TREE)
    model = make(TREE).fit(X.to_numpy(), pd.Series(y, index=X.index))
    with pytest.raises(ValueError, match="keys="):
        model.delete([2])


def test_a_refused_frame_leaves_no_mark():
    model = make(TREE, window="1d").fit({"x": [1]}, ["a"], times=[0])
    with pytest.raises(ValueError, match="needs a time"):
        model.insert(*shuffled(TREE))
    assert model.delete([0]) == 1


@every_model
@pytest.mark.parametrize(
    ("held", "given"), [(7, "7"), (7, "8"), (7, " 07.0"), ("-7", -7), ("a", 7)]
)
def test_a_key_of_the_other_type_is_refused(kind, held, given):
    X, y = table(kind, 1)
    handle = KeyedHandle(model := make(kind).fit(X, y, keys=[held]))
    for call in (
        lambda: model.delete([given], missing_ok=True),
        lambda: model.delete([held, given]),
        lambda: model.delete_one(given),
        lambda: model.upsert(X, y, keys=[given]),
        lambda: model.insert(X, y, keys=np.array([given])),
        lambda: model.learn_one(X[0], y[0], key=given),
        lambda: handle.upsert_one(X[0], y[0], given),
        lambda: handle.check_one(X[0], y[0], given),
        lambda: handle.discard_one(given),
    ):
        with pytest.raises(ValueError, match="but the keys held are"):
            call()
    assert model.rows()["key"].to_pylist() == [held]


def test_among_keys_of_both_types_only_a_twin_is_refused():
    X, y = table(TREE, 2)
    model = make(TREE).fit(X, y, keys=[7, "8"])
    for key in ("7", 8):
        for call in (model.rows, lambda keys: model.delete(keys, missing_ok=True)):
            with pytest.raises(ValueError, match="is held; give it as"):
                call([key])
    assert model.delete(model.insert(X, y, keys=["9", 10])) == 2
    # Neither a name nor a number beyond 64 bits can be meant for an integer.
    assert make(TREE).fit(X, y).insert(X, y, keys=["ann", str(2**63)]).size == 2


@pytest.mark.parametrize("call", ["fit", "insert", "upsert"])
@pytest.mark.parametrize("argument", ["keys", "times"])
def test_a_series_in_another_order_is_refused(call, argument):
    X, y = shuffled(TREE)
    column, learn = pd.Series([5, 6, 7]), getattr(model := make(TREE), call)
    with pytest.raises(ValueError, match=f"{argument}: .*another order"):
        learn(X, y, **{"keys": range(3), argument: column})
    learn(X, y, **{"keys": range(3), argument: column[X.index]})
    assert model.n_rows_ == 3


def test_whether_keys_were_given_is_kept(tmp_path):
    X, y = table(TREE, 2)
    for keys in (None, [5, 6]):
        one_by_one = make(TREE)
        one_by_one.learn_one(X[0], y[0], key=keys and keys[0])
        for model in (make(TREE).fit(X, y, keys=keys), one_by_one):
            model.upsert(X, y, keys=[8, 9])
            assert KeyedHandle(reloaded(model, tmp_path).refit()).keys_are_given is bool(keys)


@every_classifier
@pytest.mark.parametrize("seen_before", [False, True])
def test_declared_classes_stay(kind, seen_before, tmp_path):
    model = make(kind, class_weight="balanced")
    if seen_before:
        model.delete(model.insert([[5], [6]], [0, 1]))
    model.partial_fit([[0], [1]], [0, 0], classes=[0, 1])
    model.delete_one(model.learn_one([2], 2))
    for copy in (reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)), model):
        assert copy.refresh().classes_.tolist() == [0, 1]
        assert copy.predict_proba([[0]]).shape == (1, 2)
        assert copy.refit().classes_.tolist() == [0, 1]
        assert copy.clear().refresh().classes_.tolist() == [0, 1]
    assert model.fit([[0]], [0]).classes_.tolist() == [0]


@every_model
def test_the_version_changes_with_the_rows_alone(kind):
    X, y = table(kind, 3)
    handle = KeyedHandle(model := make(kind).fit(X, y))
    version = handle.version
    model.upsert(X, y, keys=range(3))
    model.delete([9], missing_ok=True)
    assert handle.version == version
    model.upsert(X[:1], y[:1], keys=[1])
    assert len({version, handle.version, KeyedHandle(model.refit()).version}) == 3

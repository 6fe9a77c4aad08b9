"""Asking for rows by key, keys that are positions, and classes that were declared."""

import pickle

import numpy as np
import pandas as pd
import pytest

from sapwood.store.interface import KeyedHandle
from tests.store.models import every_classifier, every_model, make, reloaded, table

pytestmark = pytest.mark.filterwarnings("error")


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
def test_positions_taken_for_an_index_are_said_once(kind, learn, tmp_path):
    X, y = shuffled(kind)
    getattr(model := make(kind), learn)(X, y)
    for change in (
        lambda copy: copy.delete([2]),
        lambda copy: copy.delete_one(2),
        lambda copy: copy.upsert(X[:1], y[:1], keys=[2]),
    ):
        copy = reloaded(model, tmp_path).refit()
        with pytest.warns(UserWarning, match=r"positions.*keys=X\.index") as caught:
            change(copy)
        assert [warning.filename for warning in caught] == [__file__]
        copy.delete([0])


@every_model
def test_no_warning_where_keys_cannot_be_confused(kind):
    X, y = shuffled(kind)
    make(kind).fit(X, y, keys=X.index).delete([2])
    model = make(kind).fit(X.reset_index(drop=True), y)
    model.delete(model.insert(X.reset_index(drop=True), y))
    model.delete(model.insert(*shuffled(kind, [6, 7, 8])))
    named = make(kind).fit(*shuffled(kind, "abc"))
    named.delete([2])
    with pytest.warns(UserWarning, match="positions"):
        named.delete(["a"], missing_ok=True)


@every_model
@pytest.mark.parametrize(("held", "given"), [(7, "7"), ("-7", -7)])
def test_a_held_key_in_the_other_type_is_said(kind, held, given):
    X, y = table(kind, 1)
    model = make(kind).fit(X, y, keys=[held])
    assert model.delete([8, "8", "07", "x"], missing_ok=True) == 0
    with pytest.warns(UserWarning, match=f"{given!r} is not the key {held!r}"):
        assert model.delete([given], missing_ok=True) == 0
    with pytest.warns(UserWarning, match=f"{given!r} is not the key {held!r}"):
        model.upsert(X, y, keys=[given])
    assert model.delete([given, held]) == 2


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

"""Whatever carries names or labels is matched by them, or refused."""

import sqlite3
from collections import namedtuple
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from sapwood import DynamicTreeClassifier, HoeffdingTreeClassifier
from sapwood.table.batch import read_examples
from sapwood.table.schema import Schema

TABLE = pd.DataFrame({"a": [3.0, 1.0, 2.0, 0.0], "b": [0.0, 5.0, 0.0, 5.0], "y": [1, 0, 1, 0]})
SORTED = TABLE.sort_values("a")
X = SORTED[["a", "b"]]


@pytest.mark.parametrize("kind", [DynamicTreeClassifier, HoeffdingTreeClassifier])
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("rows", "y", "weights", "place"),
    [
        (X, TABLE["y"], None, "y"),
        (X, TABLE[["y"]], None, "y"),
        (X, SORTED["y"], TABLE["a"], "sample_weight"),
        (X.to_numpy(), SORTED["y"], TABLE["a"], "sample_weight"),
        (dict(X.items()), TABLE["y"], None, "y"),
        ({"a": X["a"], "b": TABLE["b"]}, [0, 0, 1, 1], None, "column 'b'"),
        (X.set_axis(list("pqrs")), TABLE["y"].set_axis(list("qrst")), None, "y"),
    ],
)
def test_indexes_that_disagree_are_refused(kind, call, rows, y, weights, place):
    model = kind()
    with pytest.raises(ValueError, match=rf"^{place}: its index .*to_numpy"):
        getattr(model, call)(rows, y, sample_weight=weights)
    assert not model.__sklearn_is_fitted__()


def test_an_index_that_agrees_or_says_nothing_is_taken():
    part = SORTED.iloc[:3]
    rebuilt = pd.DataFrame(part[["a", "b"]].to_numpy())  # as after a scaler
    for rows, y in [(X, SORTED["y"]), (X, SORTED["y"].to_numpy()), (rebuilt, part["y"])]:
        assert DynamicTreeClassifier().fit(rows, y).predict(rows).tolist() == list(y)


def test_a_set_is_no_column():
    with pytest.raises(TypeError, match="y is a set"):
        DynamicTreeClassifier().fit([[1], [2]], {"p", "q"})


def test_rows_with_names_are_matched_by_them():
    model = DynamicTreeClassifier().fit(X, SORTED["y"])
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        fetched = database.execute("SELECT 0.0 AS b, 3.0 AS a").fetchone()
    for row in [namedtuple("Row", "b a")(0.0, 3.0), fetched, pd.Series({"b": 0.0, "a": 3.0})]:
        assert model.encode([row]).tolist() == [[3, 0]]
        assert model.predict_one(row) == model.freeze().predict_one(row) == 1
    with pytest.raises(ValueError, match="unknown column 'c'"):
        model.predict_one(namedtuple("Row", "a c")(0, 0))
    with pytest.raises(ValueError, match="has 1 values"):
        model.predict_one(namedtuple("Row", "a")(0))
    with pytest.raises(ValueError, match="row 0 of X has no names"):
        model.predict([[3.0, 0.0], fetched])


def test_named_tuples_give_a_model_its_names_in_their_order():
    rows = list(X[["b", "a"]].itertuples(index=False))
    whole, single = DynamicTreeClassifier().fit(rows, [0, 0, 1, 1]), DynamicTreeClassifier()
    single.learn_one(rows[0], 0)
    for model in (whole, single):
        np.testing.assert_array_equal(model.encode(X), rows)


def test_a_field_that_pandas_renamed_goes_by_its_place():
    frame = X.rename(columns={"a": "capital-gain"})
    model = DynamicTreeClassifier().fit(frame, SORTED["y"])
    rows = list(frame.itertuples(index=False))
    assert model.predict(rows).tolist() == list(map(model.predict_one, rows)) == [0, 0, 1, 1]
    with pytest.raises(ValueError, match="unknown column '_1'"):
        model.predict_one(next(frame.iloc[:, ::-1].itertuples(index=False)))


def test_a_batch_tells_absent_from_null():
    schema = Schema(True)
    read_examples(schema, [{"a": 1, "b": 2, "c": 3}], [0]).adopt()
    batch = read_examples(schema, [{"a": 1, "b": None}, {"a": 2}], [0, 0])
    absent = [batch.absent(column).tolist() for column in range(3)]
    assert absent == [[False, False], [False, True], [True, True]]


def test_a_series_mask_must_be_in_the_columns_order():
    mask = pd.Series({"a": False, "b": True})
    model = DynamicTreeClassifier(categorical_features=mask)
    assert set(model.fit(X, SORTED["y"]).encode(X)[:, 1]) == {0, 1}
    with pytest.raises(ValueError, match="has 'a' where X has 'b'"):
        model.fit(X[["b", "a"]], SORTED["y"])

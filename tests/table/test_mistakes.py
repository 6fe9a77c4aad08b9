"""Columns and values that must not be mixed up in silence."""

import pickle
import warnings
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sapwood
from sapwood import DynamicTreeClassifier
from sapwood.table.errors import RowError

LABELS = [
    [2023, 2024],
    [0, 1],
    [1, 0],
    [0.5, 1.5],
    ["a", 2024],
    [2.5, "a"],
    pd.to_datetime(["2023-01-01", "2024-01-01"]),
    pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]),
]


def saved(model, folder):
    model.save(folder / "m", overwrite=True)
    return sapwood.load(folder / "m")


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(list(labels)))
def test_names_of_any_type_are_matched(labels, tmp_path):
    X = pd.DataFrame([[0, 9], [9, 0]], columns=labels)
    swapped = X.iloc[:, ::-1]
    model = DynamicTreeClassifier().fit(X, ["p", "q"])
    copies = [
        saved(model, tmp_path),
        pickle.loads(pickle.dumps(model)),
        saved(model.freeze(), tmp_path),
    ]
    for each in [model, *copies]:
        for rows in (X, swapped, X.to_numpy(), swapped.to_dict("records")[:2]):
            if isinstance(rows, list) and not all(isinstance(n, str | int) for n in rows[0]):
                continue  # the keys of a table of dicts must be strings or integers
            assert each.predict(rows).tolist() == ["p", "q"]
        assert each.predict_one(swapped.iloc[0]) == "p"
        assert each.predict_one(swapped.iloc[0].to_dict()) == "p"
    model.upsert(swapped, ["q", "p"], keys=[0, 1])
    assert model.refit().predict(swapped).tolist() == model.predict(X).tolist() == ["q", "p"]


def test_labels_that_only_partly_match_are_refused():
    model = DynamicTreeClassifier().fit(
        pd.DataFrame([[0, 9], [9, 0]], columns=[2023, 2024]), [0, 1]
    )
    with pytest.raises(ValueError, match="lacks the column 2023"):
        model.predict(pd.DataFrame([[0, 9]], columns=[2024, 2025]))
    assert model.predict(pa.table({"2024": [9], "2023": [0]})).tolist() == [0]


def test_frames_without_labels_in_common_still_go_by_order():
    rows = [[0, 9], [9, 0]]
    for first, later in [([2023, 2024], None), (None, [1, 2]), (["a", "b"], [1, 0])]:
        model = DynamicTreeClassifier().fit(pd.DataFrame(rows, columns=first), [0, 1])
        assert model.predict(pd.DataFrame(rows, columns=later)).tolist() == [0, 1]
    model = DynamicTreeClassifier().fit(rows, [0, 1])
    assert model.predict(pd.DataFrame(rows, columns=[1, 0])).tolist() == [0, 1]


BIG = [2**53, 2**53 + 1]
IDS = {
    "int": BIG,
    "int64": np.array(BIG),
    "uint64": np.array([2**64 - 1, 2**64 - 2], np.uint64),
    "with nulls": pa.array([*BIG, None]),
    "decimal": list(map(Decimal, BIG)),
    "decimal128": pa.array([10**30, 10**30 + 1], pa.decimal128(38)),
    "fraction": list(map(Fraction, BIG)),
    "128 bits": [2**127, 2**127 + 1],
    "negative": [-(2**127), -(2**127) - 2**70],
}


@pytest.mark.parametrize("name", IDS)
def test_large_ids_stay_apart_as_categories(name, tmp_path):
    X = {"id": IDS[name]}
    y = list(range(len(X["id"])))
    model = DynamicTreeClassifier(categorical_features=["id"]).fit(X, y)
    for each in (
        model,
        saved(model, tmp_path),
        saved(model.freeze(), tmp_path),
        saved(model, tmp_path).refit(),
    ):
        assert each.predict(X).tolist() == y


def test_a_batch_in_which_no_category_is_known_gets_a_warning():
    model = DynamicTreeClassifier().fit({"plan": ["basic", "plus", "pro"]}, [0, 1, 1])
    with pytest.warns(UserWarning, match="none of the values in column 'plan'"):
        model.predict({"plan": ["gold", "silver"] * 5})
    for each in (model, model.freeze()):
        with pytest.raises(ValueError, match="'Basic' is only another spelling of 'basic'"):
            each.predict({"plan": ["Basic", "Plus"] * 5})
    with warnings.catch_warnings(action="error"):
        model.predict({"plan": ["new"] * 5})
        model.predict({"plan": ["new", "plus"] * 5})
        model.freeze().predict({"plan": ["plus", "pro"] * 5})  # known, though it tests neither


@pytest.mark.parametrize(
    ("X", "y", "kind", "where"),
    [
        ({"a": [1, "x"]}, [0, 1], ValueError, ("a", 1)),
        ({"a": ["x", [2]]}, [0, 1], TypeError, ("a", 1)),
        ({"a": [1, 2]}, [None, 1], ValueError, (None, 0)),
    ],
)
def test_an_error_carries_its_column_and_row(X, y, kind, where):
    with pytest.raises(kind) as caught:
        DynamicTreeClassifier().fit(X, y)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, RowError)
        assert (error.column, error.row) == where
        assert str(error) == f"{error.place}, row {error.row}: {error.cause}"

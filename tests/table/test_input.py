"""What users may pass, seen through a dynamic tree."""

import datetime as dt
import enum
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from sapwood import DynamicTreeClassifier, DynamicTreeRegressor

rng = np.random.default_rng(0)
N = 120
COLUMNS = {
    "a": [None if i % 7 == 0 else float(v) for i, v in enumerate(rng.random(N))],
    "b": [None if i % 5 == 0 else str(v) for i, v in enumerate(rng.choice(["x", "é", ""], N))],
    "c": [None if i % 11 == 0 else bool(v) for i, v in enumerate(rng.integers(0, 2, N))],
    "d": [None if i % 13 == 0 else int(v) for i, v in enumerate(rng.integers(0, 9, N))],
    "e": [dt.datetime(2024, 1, 1) + dt.timedelta(seconds=v * 1e7) for v in rng.random(N)],
    "f": [dt.date(2024, 1, 1) + dt.timedelta(days=int(v)) for v in rng.integers(0, 90, N)],
}
DICTS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
LABELS = rng.choice(["no", "yes", "maybe"], N).tolist()
TABLES = {
    "columns": lambda: COLUMNS,
    "dicts without missing keys": lambda: [
        {k: v for k, v in reversed(row.items()) if v is not None} for row in DICTS
    ],
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas on Arrow": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": lambda: pd.DataFrame(COLUMNS).astype({"b": "category"}),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars categorical": lambda: pl.DataFrame(COLUMNS).cast({"b": pl.Categorical}),
    "polars enum": lambda: pl.DataFrame(COLUMNS).cast({"b": pl.Enum(["unused", "é", "x", ""])}),
    "Arrow table": lambda: pa.concat_tables([pa.table(COLUMNS)[:50], pa.table(COLUMNS)[50:]]),
    "Arrow batch": lambda: pa.record_batch(COLUMNS),
}


@pytest.fixture(scope="module")
def reference():
    model = DynamicTreeClassifier(epsilon=0)
    for row, label in zip(DICTS, LABELS, strict=True):
        model.learn_one(row, label)
    assert {node.get("feature") for node in model.to_dict()["nodes"]} == {*COLUMNS, None}
    return model


@pytest.mark.parametrize("kind", TABLES)
def test_every_container_gives_the_same_model(kind, reference):
    X = TABLES[kind]()
    model = DynamicTreeClassifier().fit(X, LABELS)
    assert model.to_dict() == reference.to_dict()
    assert model.rows().to_pylist() == reference.rows().to_pylist()
    assert reference.predict(X).tolist() == [reference.predict_one(row) for row in DICTS]
    assert model.feature_names_in_.tolist() == list(COLUMNS)


@pytest.mark.parametrize("wrap", [list, lambda rows: np.array(rows, dtype=object), pd.DataFrame])
def test_columns_without_names_go_by_position(wrap, reference):
    rows = [list(row.values()) for row in DICTS]
    model = DynamicTreeClassifier().fit(wrap(rows), LABELS)
    assert not hasattr(model, "feature_names_in_")
    assert model.to_dict()["nodes"][0]["feature"] == "abcdef".index(
        reference.to_dict()["nodes"][0]["feature"]
    )
    assert [model.predict_proba_one(row) for row in rows] == [
        reference.predict_proba_one(row) for row in rows
    ]


def test_a_frame_is_matched_by_name(reference):
    frame = pd.DataFrame(COLUMNS)
    expected = reference.predict(frame).tolist()
    assert reference.predict(frame[frame.columns[::-1]]).tolist() == expected
    assert [reference.predict_one(row) for _, row in frame.iterrows()] == expected
    with pytest.raises(ValueError, match="lacks the column 'c'"):
        reference.predict(frame.drop(columns="c"))


@pytest.mark.parametrize(
    "y",
    [
        [True, False],
        [7, -3],
        [2**70, 2**70 + 1],
        [1.0, 2.0],
        ["a\0", "a"],
        [dt.date(2024, 1, 1), dt.date(2023, 1, 1)],
        list(enum.Enum("Colour", "red green")),
        list(enum.IntEnum("Size", "small large")),
    ],
)
def test_labels_come_back_as_they_came(y):
    model = DynamicTreeClassifier().fit([[0], [1]], y)
    for found in (model.predict([[0], [1]]).tolist(), [model.predict_one([x]) for x in (0, 1)]):
        assert [(type(label), label) for label in found] == [(type(label), label) for label in y]
    assert model.score([[0], [1], [1]], [y[0], y[1], y[0]], sample_weight=[1, 2, 1]) == 0.75


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "bool", "U1", "object"])
def test_an_array_of_labels_keeps_its_dtype(dtype):
    y = np.array([1, 0]).astype(dtype if dtype != "object" else "U1").astype(dtype)
    model = pickle.loads(pickle.dumps(DynamicTreeClassifier().fit([[0], [1]], y)))
    assert model.classes_.dtype == model.predict([[0]]).dtype == y.dtype


def test_a_late_label_that_does_not_fit_the_dtype_widens_it():
    model = DynamicTreeClassifier().fit([[0]], np.array([1], dtype=np.int8))
    model.learn_one([1], 1000)
    assert model.classes_.tolist() == [1, 1000]


def test_numbers_keep_float64_precision():
    X = [[1.7e9], [np.nextafter(1.7e9, 2e9)]]
    assert DynamicTreeClassifier().fit(X, ["a", "b"]).predict(X).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("first", "later", "threshold"),
    [
        (
            dt.datetime(1970, 1, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=1))),
            np.datetime64(2, "s"),
            1,
        ),
        (dt.time(0, 1), dt.time(0, 3), 120),
        (dt.timedelta(seconds=1), pd.Timedelta(seconds=2), 1.5),
        (Decimal("1.5"), np.float32(2.5), 2),
    ],
)
def test_dates_and_times_are_seconds(first, later, threshold):
    root = DynamicTreeClassifier().fit([[first], [later]], [0, 1]).to_dict()["nodes"][0]
    assert root["threshold"] == threshold


@pytest.mark.parametrize("declared", [["zip"], [0], [True]])
def test_categorical_features_makes_numbers_categories(declared):
    X = pd.DataFrame({"zip": [2**60, 2**60 + 1, 2**60 + 2]})
    model = DynamicTreeClassifier(categorical_features=declared).fit(X, [0, 1, 0])
    assert model.to_dict()["nodes"][0]["category"] == 2**60 + 1


def test_categories_match_by_value():
    model = DynamicTreeClassifier(categorical_features=[0]).fit([[1], [2]], ["one", "two"])
    ones = [1, 1.0, np.int8(1), True]
    assert [model.predict_one([value]) for value in ones] == ["one"] * 4
    assert model.predict_one(["1"]) == "one"


def test_intervals_from_pandas_cut_are_categories():
    X = pd.DataFrame({"age": pd.cut([5, 30, 70], [0, 18, 65, 99])})
    model = DynamicTreeClassifier().fit(X, [0, 1, 0])
    assert model.to_dict()["nodes"][0]["category"] == pd.Interval(18, 65)


def test_masked_cells_are_missing():
    X = np.ma.masked_equal([[1.0], [1.0], [9.0]], 9.0)
    root = DynamicTreeClassifier().fit(X, [0, 0, 1]).to_dict()["nodes"][0]
    assert root.keys() == {"weight", "value", "feature", "children", "missing"}


def test_unknown_features_can_be_added():
    model = DynamicTreeClassifier(unknown_features="add", epsilon=0)
    for _ in range(200):
        model.learn_one({"a": 1}, "old")
    assert model.predict_one({"a": 1, "z": "new"}) == "old"
    assert model.n_features_in_ == 1
    model.learn_one({"z": "new", "b": 2, "a": 1}, "new")
    model.insert(pd.DataFrame({"y": [1.5]}), ["newer"])
    assert model.feature_names_in_.tolist() == ["a", "b", "z", "y"]
    assert model.predict([{"a": 1}, {"a": 1, "b": 2}, {"y": 1.5, "q": 0}]).tolist() == [
        "old",
        "new",
        "newer",
    ]
    assert model.delete_rows([{"a": 1}], ["old"]) == 1


GOOD = {"n": 1.0, "c": "new"}
REFUSED = {
    "infinity": ({"n": np.inf, "c": "new"}, "new", 1, "'n'.*infinity"),
    "infinite category": ({"n": 1, "c": -np.inf}, "new", 1, "'c'.*infinity"),
    "text among numbers": ({"n": "ten", "c": "new"}, "new", 1, "'n'.*expected a number, got 'ten'"),
    "huge integer": ({"n": 10**400, "c": "new"}, "new", 1, "'n'.*too large"),
    "complex": ({"n": 1j, "c": "new"}, "new", 1, "'n'.*Complex"),
    "misspelt column": ({"nn": 1, "c": "new"}, "new", 1, "'nn'.*nearest known name is 'n'"),
    "missing label": (GOOD, None, 1, "y.*missing"),
    "NaN label": (GOOD, np.nan, 1, "y.*missing"),
    "number among text labels": (GOOD, 1, 1, "y.*mix"),
    "negative weight": (GOOD, "new", -1, "weight"),
    "NaN weight": (GOOD, "new", np.nan, "weight"),
    "infinite weight": (GOOD, "new", np.inf, "weight"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_is_named_and_changes_nothing(case):
    x, y, weight, message = REFUSED[case]
    model = DynamicTreeClassifier().fit(
        [{"n": 0, "c": "a", "u": None}, {"n": 1, "c": "b"}], ["p", "q"]
    )
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn_one({**x, "u": "typed"}, y, weight=weight)
    with pytest.raises(ValueError, match=message) as raised:
        model.insert([{**GOOD, "u": "typed"}, x], ["r", y], [1, weight])
    assert "row 1" in str(raised.value) or case == "misspelt column"
    assert pickle.dumps(model) == before


def test_a_refused_first_call_leaves_the_model_unfitted():
    model = DynamicTreeRegressor()
    with pytest.raises(ValueError, match="infinity"):
        model.learn_one({"a": np.inf}, 1)
    assert model.predict_one({"b": 1}) is None
    model.learn_one({"b": 1}, 2)
    assert model.feature_names_in_.tolist() == ["b"]


@pytest.mark.parametrize(
    ("X", "y", "error", "message"),
    [
        (scipy.sparse.eye(2).tocsr(), [0, 1], TypeError, "sparse"),
        (pl.LazyFrame({"a": [0, 1]}), [0, 1], TypeError, "lazy"),
        ([[0, 1], [2]], [0, 1], ValueError, "differ in length"),
        ({"a": [0, 1], "b": [0]}, [0, 1], ValueError, "differ in length"),
        (pa.table([[0, 1], [0, 1]], ["a", "a"]), [0, 1], ValueError, "two columns named 'a'"),
        ([[0], [1]], [0], ValueError, "y has 1 values, but X has 2 rows"),
        ([[0], [1]], [0.5, 1], ValueError, "continuous"),
        ([[0], [[1]]], [0, 1], TypeError, "row 1.*list"),
        (np.zeros((1, 10_001)), [0], ValueError, "limit is 10,000"),
        (np.zeros((65_536, 1)), np.arange(65_536), ValueError, "limit is 65,535"),
    ],
)
def test_a_malformed_table_is_refused(X, y, error, message):
    with pytest.raises(error, match=message):
        DynamicTreeClassifier().fit(X, y)


def test_the_users_arrays_are_not_written_to_or_kept():
    X, y = np.array([[-0.0], [1.0]]), np.array([0.0, 1.0])
    model = DynamicTreeRegressor().fit(X, y)
    assert np.signbit(X[0, 0])
    X[:], y[:] = 5, 5
    assert model.refresh().predict([[0], [1]]).tolist() == [0, 1]


def test_a_row_with_names_is_matched_as_its_table_would_be():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "x"]})
    named = DynamicTreeClassifier().fit(frame, [0, 1])
    backwards = frame[["b", "a"]]
    assert named.predict_one(backwards.iloc[1]) == 1
    assert named.predict_one(backwards.to_records(index=False)[1]) == 1
    unnamed = DynamicTreeClassifier().fit(frame.to_numpy(), [0, 1])
    assert unnamed.predict_one(frame.iloc[1]) == 1
    with pytest.raises(ValueError, match=r"X\.iloc\[i\]"):
        named.explain(frame[:1])


def test_a_mask_must_be_as_long_as_the_columns():
    with pytest.raises(ValueError, match="masks 3 columns, not 2"):
        DynamicTreeClassifier(categorical_features=[False, True, False]).fit([[1, 2]], [0])


def test_records_and_lists_of_rows_give_their_table_s_model():
    frame = pd.DataFrame({"b": ["x", "y", "x"], "a": [1.0, 2.0, 3.0]})
    expected = DynamicTreeClassifier().fit(frame, [0, 1, 2])
    records = np.array([*frame.itertuples(index=False)], [("b", "U1"), ("a", "f8")])
    frozen = frame.to_records(index=False)
    frozen.flags.writeable = False
    for X in (records, frozen, list(records), [row for _, row in frame.iterrows()]):
        assert DynamicTreeClassifier().fit(X, [0, 1, 2]).rows() == expected.rows()
    assert expected.predict([frame[["a", "b"]].iloc[2]]).tolist() == [2]


def test_a_list_of_rows_of_nanosecond_dates_is_in_seconds():
    X = np.array([["1970-01-02"], ["1970-01-03"]], "M8[ns]")
    model = DynamicTreeClassifier().fit(list(X), [0, 1])
    assert model.encode(list(X)).tolist() == [[86400], [172800]]


def test_wide_integers_and_one_numpy_weight():
    X = pl.DataFrame({"a": pl.Series([1, 2**70], dtype=pl.Int128)})
    rows = DynamicTreeClassifier().fit(X, [0, 1], np.float32(2)).rows().to_pydict()
    assert (rows["a"], rows["weight"]) == ([1, 2**70], [2, 2])


@pytest.mark.parametrize(
    ("X", "message"), [({"a": 1}, "X is one row"), ("a.csv", "a list of rows, got 'a.csv'")]
)
def test_what_is_no_table_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        DynamicTreeClassifier().fit(X, [0])


@pytest.mark.parametrize("window", [np.timedelta64(3600 * 10**9, "ns"), pd.Timedelta("1h"), "1H"])
def test_spellings_of_an_hour(window):
    model = DynamicTreeClassifier(window=window).fit([[0]] * 3, [0] * 3, times=[0, 1, 3601])
    assert model.n_rows_ == 2


@pytest.mark.parametrize("window", [np.timedelta64("NaT", "s"), dt.timedelta.max, -dt.timedelta(1)])
def test_what_is_no_window(window):
    with pytest.raises(ValueError, match="window must be"):
        DynamicTreeClassifier(window=window).fit([[0]], [0], times=[0])


def test_a_time_in_milliseconds_does_not_empty_the_window():
    model = DynamicTreeClassifier(window="30d").fit([[0]], [0], times=[1_700_000_000])
    with pytest.raises(ValueError, match="is in seconds"):
        model.learn_one([1], 1, time=1_700_000_000_000)
    assert model.n_rows_ == 1


@pytest.mark.parametrize("number", [-1, 2**53 + 1, 2**63 - 1, 2**63, -(2**70)])
def test_an_integer_in_one_row_is_the_nearest_float(number):
    model = DynamicTreeClassifier().fit([{"a": 0.5}], [0])
    model.learn_one({"a": number}, 1)
    model.learn_one([number], 1)
    assert model.rows()["a"].to_pylist()[1:] == [float(number)] * 2


def test_an_empty_time_or_weight_is_called_missing():
    X, y = [[0], [1]], ["a", "b"]
    with pytest.raises(ValueError, match="times, row 1: the time is missing"):
        DynamicTreeClassifier(window="1d").fit(X, y, times=np.array(["2024", "NaT"], "M8[us]"))
    with pytest.raises(ValueError, match="sample_weight, row 1: the weight is missing"):
        DynamicTreeClassifier().fit(X, y, [1, None])

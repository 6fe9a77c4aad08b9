"""A value in another type than it was learned in is matched, or refused."""

import datetime as dt
import io
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sapwood import DynamicTreeClassifier, DynamicTreeRegressor, HoeffdingTreeClassifier
from sapwood.model.interface import Handle
from sapwood.model.predictor import PredictorHandle

DAY = dt.datetime(2024, 1, 2)


@pytest.mark.parametrize(
    ("learned", "given"),
    [
        (["10", "20"], [10, np.float64(20)]),
        (["010", "1.5"], [10, 1.5]),
        ([10, 20], ["10", "20.0"]),
        ([True, False], ["True", "f"]),
        (["True", "false"], [True, np.False_]),
        (["2024-01-02", "x"], [DAY.date(), "x"]),
        (["2024-01-02", "x"], [20240102, "x"]),
        ([DAY, DAY.replace(day=3)], ["2024-01-02", "2024-01-03T00:00"]),
    ],
)
def test_a_category_in_another_type(learned, given):
    model = DynamicTreeRegressor(categorical_features=["c"]).fit({"c": learned}, [1.0, 2.0])
    for each in (model, model.freeze(), pickle.loads(pickle.dumps(model))):
        assert each.predict({"c": given}).tolist() == [1, 2]
        assert [each.predict_one({"c": value}) for value in given] == [1, 2]
    model.insert({"c": [*given, None]}, [1.0, 2.0, 3.0])
    model.learn_one({"c": given[1]}, 2.0)
    held = model.rows()["c"].to_pylist()
    assert held == [*held[:2], *held[:2], None, held[1]]


def test_one_batch_merges_what_single_rows_would():
    values, single = ["10", 10, 7, "7", "x"], DynamicTreeClassifier()
    for value in values:
        single.learn_one({"c": value}, 0)
    for model in (single, DynamicTreeClassifier().fit({"c": values}, [0] * 5)):
        assert model.encode({"c": values}).ravel().tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize("kind", [DynamicTreeClassifier, HoeffdingTreeClassifier])
@pytest.mark.parametrize(
    ("learned", "given", "cause"),
    [
        (["07", "007"], 7, "7 fits the known codes '007', '07'"),
        (["7", "07"], 7, "fits the known codes"),
        ([True, False], "yes", "expected true or false"),
        ([20240102, 20240103], DAY, "not seconds"),
        ([np.nan, 1704153600000], DAY.date(), "not seconds"),
        ([19724, 19725], DAY, "not seconds"),
        ([DAY, DAY], dt.timedelta(3), "as dates, but got the duration"),
        ([dt.time(9), dt.time(10)], DAY, "as times, but got the date"),
        ([DAY, DAY], 19724, "may count days"),
        ([DAY, DAY], 1704153600000, "may count days"),
        ([DAY, DAY], 20241332, "may count days"),
    ],
)
def test_a_value_in_doubt_is_refused(kind, learned, given, cause):
    model = kind().fit({"c": learned}, [0, 1])
    before = pickle.dumps(model)
    for call in (
        lambda: model.predict({"c": [given]}),
        lambda: model.predict_one({"c": given}),
        lambda: model.partial_fit({"c": [given]}, [0]),
        lambda: model.learn_one({"c": given}, 0),
    ):
        with pytest.raises(ValueError, match=f"column 'c'.*{cause}"):
            call()
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("given", [20240102, 20240102.0, 20240102000000, 1704153600])
def test_a_number_in_a_column_of_dates(given):
    model = DynamicTreeRegressor().fit({"on": [dt.datetime(1970, 2, 1), DAY]}, [1.0, 2.0])
    for rows in ({"on": [given]}, np.array([[given]]), pd.DataFrame({"on": [given]})):
        assert model.encode(rows).tolist() == [[1704153600]]
    assert model.predict_one([given]) == 2


def test_a_date_fits_a_column_of_seconds_only():
    days = pd.DataFrame({"on": [None, DAY]})
    model = DynamicTreeRegressor().fit({"on": [1e9, 1704153600]}, [1.0, 2.0])
    assert model.predict(days)[1] == 2
    with pytest.raises(ValueError, match=r"row 1: .*not seconds"):
        model.fit({"on": np.float16([2023, 2024])}, [1.0, 2.0]).predict(days)


def test_a_first_batch_mixes_dates_and_numbers_as_single_rows_would():
    model = DynamicTreeClassifier().fit({"on": [DAY, 20240102]}, [0, 1])
    assert model.rows()["on"].to_pylist() == [DAY, DAY]
    with pytest.raises(ValueError, match=r"row 1: .*not seconds"):
        model.fit({"on": [20240102, DAY]}, [0, 1])


@pytest.mark.parametrize("make", [list, pd.Series, lambda cells: pa.array(map(str, cells))])
@pytest.mark.parametrize("spell", [str, float])
def test_a_stray_word_does_not_make_numbers_categories(make, spell):
    X = {"income": make(["unknown", *(spell(7 * n) for n in range(1, 40))])}
    with pytest.raises(ValueError, match=r"'income', row 0: 'unknown'.*categorical_features"):
        DynamicTreeClassifier().fit(X, [0, 1] * 20)
    assert DynamicTreeClassifier(categorical_features=["income"]).fit(X, [0, 1] * 20).n_rows_ == 40


@pytest.mark.parametrize("kind", [DynamicTreeClassifier, HoeffdingTreeClassifier])
def test_a_first_stray_word_is_found_one_row_at_a_time(kind):
    model, declared = kind(), kind(categorical_features=["income"])
    for income in ["unknown", *range(24)]:
        for each in model, declared:
            each.learn_one({"income": income}, 0)
    declared.learn_one({"income": 99}, 0)
    with pytest.raises(ValueError, match=r"'income'.*'unknown' came first"):
        model.learn_one({"income": 99}, 0)


def test_codes_and_declared_categories_may_have_a_word():
    codes = ["none", *(f"{code:05}" for code in range(9990, 10029))]
    sizes = pd.Categorical(["none", *map(str, range(39))])
    model = DynamicTreeClassifier().fit(pd.DataFrame({"zip": codes, "size": sizes}), [0, 1] * 20)
    assert model.rows()["zip"].to_pylist() == codes


def test_a_category_column_that_arrow_backs():
    file = io.BytesIO()
    pd.DataFrame({"plan": pd.Categorical(["a", "b", None]), "y": list("pqr")}).to_parquet(file)
    frame = pd.read_parquet(file, dtype_backend="pyarrow")
    model = DynamicTreeClassifier().fit(frame[["plan"]], frame["y"])
    assert model.predict({"plan": ["a", "b", None]}).tolist() == ["p", "q", "r"]


@pytest.mark.parametrize("kind", [DynamicTreeClassifier, HoeffdingTreeClassifier])
def test_the_columns_with_missing_values_are_known_to_every_copy(kind):
    model = kind(unknown_features="add").fit(pd.DataFrame({"a": [1, 2], "b": ["x", None]}), [0, 1])
    assert Handle(model).schema.learned_missing == [1]
    model.learn_one({"a": 1, "b": "x", "late": 1}, 0)
    copy = pickle.loads(pickle.dumps(model))
    assert PredictorHandle(copy.freeze()).schema.learned_missing == [1, 2]
    copy.learn_one({"b": "x", "late": 1}, 0)
    assert Handle(copy).schema.learned_missing == [0, 1, 2]
    assert Handle(kind().fit(np.array([[1, np.nan]]), [0])).schema.learned_missing == [1]

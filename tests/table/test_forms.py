"""Dates, times and durations are shown as they came."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sapwood
from sapwood.table.forms import Seconds, as_text

DAYS = [None, dt.date(2024, 3, 19), dt.date(2024, 3, 20), dt.date(2024, 3, 21)]
LABELS = ["old", "old", "old", "new"]
RULE = "joined > 2024-03-20 12:00"
TABLES = {
    "dicts": lambda: [{"joined": day} for day in DAYS],
    "NumPy": lambda: {"joined": np.array(DAYS, "M8[D]")},
    "pandas": lambda: pd.DataFrame({"joined": pd.to_datetime(DAYS)}),
    "zoned": lambda: {"joined": pd.Series(pd.to_datetime(DAYS, utc=True)).dt.tz_convert("+09:00")},
    "polars": lambda: pl.DataFrame({"joined": DAYS}),
    "Arrow": lambda: pa.table({"joined": DAYS}),
}


def assert_shows_dates(model):
    assert RULE in model.export_text()
    assert model.explain({"joined": DAYS[3]}).path == [RULE]
    assert RULE in model._repr_html_().replace("&gt;", ">")
    assert model.to_dict()["nodes"][0]["threshold"] == 1710936000
    midnights = [day and dt.datetime.combine(day, dt.time()) for day in DAYS]
    assert model.rows()["joined"].to_pylist() == midnights


@pytest.mark.parametrize("kind", TABLES)
def test_dates_are_shown_as_dates(kind, tmp_path):
    sapwood.DynamicTreeClassifier().fit(TABLES[kind](), LABELS).save(tmp_path / "model")
    assert_shows_dates(sapwood.load(tmp_path / "model"))


def test_one_row_at_a_time_gives_the_same_and_a_refused_row_sets_no_form():
    model = sapwood.DynamicTreeClassifier(epsilon=0)
    model.learn_one({"joined": None}, "old")
    with pytest.raises(ValueError, match="already held"):
        model.insert([{"joined": dt.time(9)}], ["old"], keys=[0])
    for day, label in zip(DAYS[1:], LABELS[1:], strict=True):
        model.learn_one({"joined": day}, label)
    assert_shows_dates(model)


def test_a_stream_tree_shows_dates():
    X = {"joined": np.tile(np.array(["2024-01-01", "2024-12-31"], "M8[D]"), 300)}
    model = sapwood.EFDTClassifier().fit(X, [0, 1] * 300)
    assert model.export_text().startswith("joined <= 2024-")


def test_rows_can_be_given_back_unchanged():
    X = {
        "at": [dt.datetime(2024, 3, 20, 1, 2, 3, 456789), dt.datetime(1901, 1, 1, 0, 0, 0, 1)],
        "clock": [dt.time(9, 30), dt.time(23, 59, 59, 999999)],
        "until": [dt.datetime.min, dt.datetime.max],
        "wait": [dt.timedelta(days=-3, microseconds=1), None],
    }
    model = sapwood.DynamicTreeRegressor().fit(X, [0, 1])
    rows = model.rows().select(list(X))
    assert rows.to_pydict() == X
    assert model.delete_rows(rows, [0, 1]) == 2


def test_a_number_that_is_no_date_stays_a_number():
    joined = [dt.date(1970, 1, 1), Seconds(1e300)]  # a feed's dates may be past the year 9999
    model = sapwood.DynamicTreeClassifier().fit({"joined": joined}, [0, 1])
    assert "joined > 5e+299" in model.export_text()
    assert model.rows()["joined"].to_pylist() == [0, 1e300]


@pytest.mark.parametrize(
    ("seconds", "form", "text"),
    [
        (1710892800, "date", "2024-03-20"),
        (1710892860.5, "date", "2024-03-20 00:01:00.500000"),
        (-1, "date", "1969-12-31 23:59:59"),
        (0, "time", "00:00"),
        (34215, "time", "09:30:15"),
        (129600, "duration", "1d12h"),
        (-90.25, "duration", "-1m30.25s"),
        (10, "duration", "10s"),
        (0, "duration", "0s"),
    ],
)
def test_spelling(seconds, form, text):
    assert as_text(seconds, form) == text

"""One wrong time cannot empty a window in silence, and there is a way back."""

import datetime as dt
import pickle
import warnings

import numpy as np
import pytest

import sapwood
from sapwood.store.interface import KeyedHandle
from tests.store.models import assert_same, every_model, make, reloaded, table

pytestmark = pytest.mark.filterwarnings("error")
DAY = dt.timedelta(days=1)
START = dt.datetime(2025, 3, 1)
TIMES = [START + n * DAY / 2 for n in range(40)]
TODAY = dt.datetime.now()
TYPO = TODAY + 10_000 * DAY


def windowed(kind):
    X, y = table(kind, 40)
    return make(kind, window="30d").fit(X, y, times=TIMES), X, y


@every_model
def test_a_mistyped_year_is_refused_and_changes_nothing(kind):
    model, X, y = windowed(kind)
    before, new = pickle.dumps(model), {**X[0], "plan": "new"}
    calls = {
        "time: ": lambda: model.learn_one(new, y[0], time=TYPO),
        "time: 2": lambda: KeyedHandle(model).check_one(new, y[0], 7, TYPO),
        "times, row 1": lambda: model.insert([new, new], y[:2], times=[TIMES[-1], TYPO]),
        "times, row 0": lambda: model.upsert([new], y[:1], keys=[0], times=[TYPO]),
        "times, row 39": lambda: model.fit(X, y, times=[*TIMES[1:], TYPO]),
        # As the first row it would expire nothing, but have all the others dropped.
        "times, row 0: ": lambda: model.fit(X, y, times=[TYPO, *TIMES[1:]]),
    }
    for place, call in calls.items():
        with pytest.raises(ValueError, match=f"^{place}.*over a year past.*expire"):
            call()
    assert pickle.dumps(model) == before


@every_model
def test_expire_says_that_a_far_time_is_meant(kind, tmp_path):
    model, X, y = windowed(kind)
    assert model.expire(TYPO) == 40
    model.insert(X[:3], y[:3], times=[TYPO, TYPO + DAY, TYPO])
    model = reloaded(model, tmp_path).refit()
    model.learn_one(X[0], y[0], time=TYPO + 2 * DAY)
    assert model.n_rows_ == 4


@every_model
def test_far_times_that_harm_no_row_are_taken(kind):
    X, y = table(kind, 40)
    steps = [TODAY + n * 300 * DAY for n in range(40)]
    assert make(kind, window="1000d").fit(X, y, times=steps).n_rows_ == 4
    assert make(kind, window="99999d").fit(X[:2], y[:2], times=[START, TYPO]).n_rows_ == 2
    assert make(kind, window=5).fit(X[:2], y[:2], times=[START, TYPO]).n_rows_ == 2
    model = make(kind, window="30d").fit(X[:1], y[:1], times=[START])
    model.upsert(X[:1], y[:1], keys=[0], times=[TYPO])
    assert model.rows()["time"].to_pylist() == [TYPO]


@every_model
@pytest.mark.parametrize("singly", [False, True])
def test_a_nearer_mistake_warns_and_can_be_undone(kind, singly):
    model, X, y = windowed(kind)

    def add(key, time):
        if singly:
            return model.learn_one(X[0], y[0], key=key, time=time)
        return model.insert(X[:1], y[:1], keys=[key], times=[time])

    with pytest.warns(UserWarning, match="dated 2025-12-01, expired 40 of the 40") as caught:
        add("typo", dt.datetime(2025, 12, 1))
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match="1 row was dropped as too old.*2025-12-01"):
        add("late", TIMES[-1])
    assert model.rows()["key"].to_pylist() == ["typo"]
    model.delete("typo")
    model.refit()
    add("late", TIMES[-1])
    assert model.rows()["key"].to_pylist() == ["late"]


@every_model
def test_only_more_than_half_warns(kind):
    model, X, y = windowed(kind)
    model.learn_one(X[0], y[0], time=TIMES[20] + 30 * DAY)
    assert model.n_rows_ == 21
    with pytest.warns(UserWarning, match="expired 11 of the 21"):
        model.learn_one(X[0], y[0], time=TIMES[31] + 30 * DAY)


@every_model
def test_a_batch_warns_once_of_each_loss(kind):
    X, y = table(kind, 40)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make(kind, window="30d").fit(X, y, times=[*TIMES[:9], START + 99 * DAY, *TIMES[10:]])
    first, second = (str(warning.message) for warning in caught)
    assert "expired 9 of the 9" in first
    assert "30 rows were dropped" in second


@every_model
def test_clear_resets_the_clock(kind):
    model, X, y = windowed(kind)
    model.expire(TYPO)
    model.clear().insert(X, y, times=TIMES)
    assert model.n_rows_ == 40


@every_model
def test_refit_takes_the_clock_back_to_the_latest_time_held(kind):
    model, X, y = windowed(kind)
    model.expire(TIMES[-1] + 25 * DAY)
    model.refit().learn_one(X[0], y[0], time=TIMES[0])
    with pytest.warns(UserWarning, match="too old"):
        model.learn_one(X[0], y[0], time=TIMES[-1] - 31 * DAY)


@every_model
def test_a_window_set_later_is_guarded_too(kind):
    X, y = table(kind, 40)
    model = make(kind).fit(X, y, times=[*TIMES[1:], TYPO])
    with pytest.raises(ValueError, match="over a year past"):
        model.set_params(window="30d").refit()
    model.delete([39])
    assert model.refit().n_rows_ == 39


@every_model
def test_expire_before_the_first_row_is_remembered(kind):
    X, y = table(kind, 40)
    model = make(kind, window="30d")
    assert model.expire(TIMES[10] + 30 * DAY) == model.expire(START) == 0
    with pytest.raises(ValueError, match="needs a time"):
        model.learn_one({"other": 1}, y[0])
    cleared = pickle.loads(pickle.dumps(model)).clear()
    with pytest.warns(UserWarning, match="10 rows were dropped"):
        model.insert(X, y, times=TIMES)
    cleared.insert(X, y, times=TIMES)
    assert (model.n_rows_, cleared.n_rows_) == (30, 40)


@every_model
def test_a_long_fit_under_a_window_is_a_fit_of_the_rows_kept(kind):
    rows = 2**15 + 3  # the store has the learner catch up after 2**15 rows
    X, y = table(kind, 1000)
    X, y = (X * 33)[:rows], ([*y] * 33)[:rows]
    kept = make(kind).fit(X[-700:], y[-700:], keys=range(rows - 700, rows))
    assert_same(make(kind, window=700).fit(X, y), kept, X[:100])


@pytest.mark.parametrize("schedule", ["worst-case", "amortized"])
def test_a_burst_of_expiries_costs_about_one_fit_at_most(schedule, real_data):
    X, y = real_data("diamonds", 20_000)  # in order of price, so the oldest rows crowd together
    times = np.arange(len(y)).astype("datetime64[s]")
    for share in (0.01, 0.025, 0.045):
        model = sapwood.DynamicTreeRegressor(max_depth=None, window="20000s", schedule=schedule)
        fit = model.fit(X, y, times=times).work_
        model.insert(X[:1], y[:1], times=[20_000 * (1 + share)])
        assert model.n_rows_ == 20_001 - round(20_000 * share)
        assert model.work_ - fit < 1.4 * fit

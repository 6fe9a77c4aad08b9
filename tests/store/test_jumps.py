"""One wrong time does not empty a window."""

import datetime as dt

import numpy as np
import pytest

from sapwood.store.interface import KeyedHandle
from sapwood.store.window import WindowJumpError
from tests.store.models import every_model, make, table

TREE, DAY = "DynamicTreeRegressor", 86_400
START = 1_600_000_000
TIMES = START + np.arange(200) * DAY // 3
AHEAD = int(TIMES[-1]) + 365 * DAY


def fitted(times, window="90d"):
    return make(TREE, window=window).fit(*rows(len(times)), times=times)


def rows(count):
    return np.zeros((count, 1)), np.zeros(count)


@every_model
def test_a_row_that_would_expire_most_is_refused_on_every_way_in(kind):
    X, y = table(kind)
    handle = KeyedHandle(model := make(kind, window="90d").fit(X, y, times=TIMES))
    for call in (
        lambda: model.learn_one(X[0], y[0], time=AHEAD),
        lambda: model.insert(X[:3], y[:3], times=[TIMES[-1], AHEAD, TIMES[-1]]),
        lambda: model.insert(X * 2, [*y, *y], times=[AHEAD] * 400),
        lambda: model.upsert(X[:1], y[:1], keys=[0], times=[AHEAD]),
        lambda: handle.upsert_one(X[0], y[0], 0, AHEAD),
        lambda: handle.check_one(X[0], y[0], 0, AHEAD),
    ):
        with pytest.raises(WindowJumpError, match="with expire"):
            call()
    assert (model.n_rows_, handle.clock) == (200, TIMES[-1] * 10**6)
    model.expire(AHEAD)
    model.learn_one(X[0], y[0], time=AHEAD)
    assert model.n_rows_ == 1


@pytest.mark.parametrize("at", [0, 70, 199])
@pytest.mark.parametrize("wrong", [1, 20])
def test_a_fit_refuses_it_wherever_it_stands(at, wrong):
    times = np.insert(TIMES, at, [AHEAD] * wrong)
    model = make(TREE, window="90d")
    for learn in (model.fit, model.insert):
        with pytest.raises(ValueError, match=f"times, row {at}: .*200 of the 200.*expire"):
            learn(*rows(len(times)), times=times)
    with pytest.raises(WindowJumpError):
        KeyedHandle(model).check_fit_times(times)


@pytest.mark.parametrize("window", [None, "900d"])
def test_a_new_window_is_judged_as_a_fit_is(window):
    model = fitted([*TIMES, AHEAD], window).set_params(window="90d")
    with pytest.raises(WindowJumpError):
        model.refit()
    assert model.expire(AHEAD) == 0
    assert model.refit().n_rows_ == 1


@pytest.mark.filterwarnings("ignore:.*too old|one row")
def test_a_fit_trusts_a_time_that_was_given_to_expire():
    for model in (make(TREE, window="90d"), fitted(TIMES)):
        model.expire(AHEAD)
        assert model.fit(*rows(201), times=[*TIMES, AHEAD]).n_rows_ == 1


@pytest.mark.filterwarnings("ignore:one row")
@pytest.mark.parametrize("batch", [False, True])
def test_the_rule_is_over_half_of_a_hundred_or_more(batch):
    for held in (99, 100, 101):
        for expired in (49, 50, 51, 52):
            model, time = fitted(np.arange(held), "200s"), 200 + expired
            try:
                model.insert(*rows(1), times=[time]) if batch else model.learn_one(
                    [0], 0, time=time
                )
            except WindowJumpError:
                assert model.n_rows_ == held
            is_refused = held >= 100 and 2 * expired > held
            assert model.n_rows_ == (held if is_refused else held + 1 - expired)


@pytest.mark.filterwarnings("ignore:.*too old|one row")
@pytest.mark.parametrize("order", ["sorted", "reversed", "shuffled"])
def test_a_long_history_is_ordinary_even_with_a_gap(order):
    days = np.append(np.arange(3000), 6000 + np.arange(1000)) / 4
    days = {"sorted": days, "reversed": days[::-1]}.get(
        order, np.random.default_rng(0).permutation(days)
    )
    assert fitted(START + days * DAY).n_rows_ == 361


def test_a_batch_may_move_the_window_far_by_small_steps():
    model = fitted(TIMES)
    model.insert(*rows(2000), times=TIMES[-1] + np.arange(2000) * DAY // 3)
    assert model.n_rows_ == 271


@pytest.mark.filterwarnings("ignore:one row")
def test_rows_that_all_get_new_times_are_not_lost():
    model = fitted(TIMES)
    model.upsert(*rows(200), keys=range(200), times=TIMES + 365 * DAY)
    assert model.n_rows_ == 200


def test_a_date_in_digits_is_not_taken_for_seconds():
    model = fitted([dt.date(2025, 1, 1)])
    for call in (
        lambda: fitted([20250101, 20250102]),
        lambda: model.learn_one([0], 0, time=20250102),
        lambda: model.expire(20250102),
    ):
        with pytest.raises(ValueError, match="looks like a date"):
            call()
    counter = fitted([20250000])
    counter.learn_one([0], 0, time=20250101)
    assert counter.n_rows_ == 2


def test_a_time_that_would_shut_out_today_is_refused_among_few_rows():
    now = dt.datetime.now(dt.UTC).timestamp()
    model, wrong = fitted([now - DAY, now + 60]), now + 300 * DAY
    for call in (
        lambda: model.learn_one([0], 0, time=wrong),
        lambda: model.insert(*rows(2), times=[wrong, now]),
        lambda: fitted([now, wrong]),
    ):
        with pytest.raises(WindowJumpError, match="expire"):
            call()
    model.learn_one([0], 0, time=now + 30 * DAY)
    assert model.n_rows_ == 3
    model.expire(wrong)
    model.learn_one([0], 0, time=wrong)
    assert fitted([wrong, wrong + DAY]).n_rows_ == 2  # it expires nothing

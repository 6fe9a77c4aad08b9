"""A window of time in an evaluation: real gaps are believed, and one wrong time is refused."""

import numpy as np
import pyarrow as pa
import pytest

import sapwood

DAY = 86_400


def history(days):
    x = np.random.default_rng(0).random(len(days))
    return pa.table({"x": x, "on": np.asarray(days) * DAY + 10**9, "y": x > 0.8})


def run(model, table, size, **options):
    return sapwood.evaluate(model, table.to_batches(size) if size else table, times="on", **options)


@pytest.mark.parametrize("delay", [0, 30, "2d"])
def test_a_gap_is_believed_wherever_the_batches_are_cut(delay):
    table, scores = history(np.arange(400) // 10 + 500 * (np.arange(400) >= 200)), []
    for size in (None, 7, 200, 201):
        model = sapwood.DynamicTreeClassifier(window="90d")
        result = run(model, table, size, delay=delay, every=201)
        assert (result.rows, model.n_rows_) == (400, 200)
        scores.append(result.scores)
    assert scores == scores[:1] * 4


@pytest.mark.parametrize("size", [None, 7, 200])
@pytest.mark.parametrize("wrong", [200, 599])
def test_one_wrong_time_is_refused_before_it_empties_the_window(size, wrong):
    days = np.arange(600) // 10
    days[wrong] += 365
    model = sapwood.DynamicTreeClassifier(window="90d")
    with pytest.raises(ValueError, match=rf"row {wrong}\b.*expire"):
        run(model, history(days), size)
    assert getattr(model, "n_rows_", 0) == (wrong // size * size if size else 0)


def test_expire_is_the_way_over_a_gap_that_few_rows_follow():
    model = sapwood.DynamicTreeClassifier(window="90d")
    run(model, history(np.arange(200) // 10), None)
    with pytest.raises(ValueError, match="expire"):
        run(model, history([500]), None)
    model.expire(500 * DAY + 10**9)
    assert run(model, history([500]), None).rows == model.n_rows_ == 1


@pytest.mark.parametrize(("window", "delay"), [("90d", 0), (None, "2d")])
def test_dates_written_as_numbers_are_refused(window, delay):
    model, times = sapwood.DynamicTreeClassifier(window=window), [20250101, 20250102]
    with pytest.raises(ValueError, match="looks like a date"):
        sapwood.evaluate(model, [[0], [1]], [0, 1], times=times, delay=delay)


@pytest.mark.parametrize("window", ["30d", 300])
def test_balanced_weights_follow_the_rows_as_in_a_plain_loop(window):
    table = history(np.arange(600) // 10)
    looped, model = (
        sapwood.DynamicTreeClassifier(window=window, class_weight="balanced") for _ in range(2)
    )
    for row in table.to_pylist():
        looped.learn_one({"x": row["x"]}, row["y"], time=row["on"])
    run(model, table, 77)
    assert model.to_dict() == looped.to_dict()

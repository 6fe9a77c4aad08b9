"""`refit` gives the model that `fit` makes of the rows held, and `audit().exact` says when."""

import datetime as dt
import itertools
import pickle
import threading

import numpy as np
import pytest
from sapwood.kernels.memory import fail_allocations
from sklearn.exceptions import NotFittedError

import sapwood
from tests.store.models import assert_same, every_model, fitted_on_its_rows, make, reloaded, table


def used(kind, **parameters):
    X, y = table(kind, 220)
    X[3]["plan"], X[5]["shop"] = "secret", None
    model = make(kind, **parameters)
    model.fit(X[:200], y[:200], np.arange(200) % 3, times=np.arange(200))
    for row in range(200, 220):
        model.learn_one(X[row], y[row], key=f"k{row}", time=row)
    model.delete([3, 4, 199])
    model.metadata_["owner"] = "billing"
    return model, X


@every_model
@pytest.mark.parametrize(
    "parameters",
    [{}, {"max_depth": 2}, {"window": 50}, {"window": "1m"}, {"categorical_features": ["shop"]}],
    ids=str,
)
def test_refit_takes_the_parameters_as_now_set(kind, parameters, tmp_path):
    model, X = used(kind)
    expected = fitted_on_its_rows(kind, model, **parameters)
    assert model.set_params(**parameters).refit() is model
    for copy in (model, reloaded(model, tmp_path)):
        assert_same(copy, expected, X)
        assert copy.rows().to_pylist() == expected.rows().to_pylist()
        assert copy.metadata_ == {"owner": "billing"}
    assert b"secret" not in (tmp_path / "model.sapwood").read_bytes()
    assert model.learn_one(X[0], expected.predict_one(X[0]), time=220) == 200


@every_model
def test_categories_become_numbers_again(kind):
    model, X = used(kind, categorical_features=["shop", "plan"])
    model.set_params(categorical_features=None).refit()
    assert_same(model, used(kind)[0].refresh(), X)


def test_dates_stay_dates_as_categories_and_back():
    days = [dt.datetime(2024, 1, day) for day in (1, 2, 3)]
    model = sapwood.DynamicTreeClassifier().fit({"day": days}, ["a", "b", "a"])
    rules = model.export_text()
    model.set_params(categorical_features=["day"]).refit()
    assert model.to_dict()["nodes"][0]["category"] == days[1]
    assert model.set_params(categorical_features=None).refit().export_text() == rules


@every_model
def test_a_failed_refit_changes_nothing(kind):
    with pytest.raises(NotFittedError):
        make(kind).refit()
    model = make(kind).fit(*table(kind))
    before, parameters = pickle.dumps(model), model.get_params()
    for wrong, message in [
        ({"window": "1d"}, "200 of the rows held have no time"),
        ({"max_depth": -1}, "max_depth"),
        ({"categorical_features": ["shp"]}, "shp"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_params(**wrong).refit()
        assert pickle.dumps(model.set_params(**parameters)) == before


@every_model
def test_an_empty_model_can_be_refitted(kind):
    X, y = table(kind)
    model = make(kind).fit(X, y).clear().refit()
    model.insert(X, y, keys=range(200))
    assert_same(model, make(kind).fit(X, y), X)


@every_model
def test_no_other_threads_update_is_lost(kind):
    X, y = table(kind, 300)
    model = make(kind).fit(X[:100], y[:100])

    def write():
        for row in range(100, 300, 2):
            model.learn_one(X[row], y[row], key=row)
            model.insert([X[row + 1]], y[row + 1 : row + 2], keys=[row + 1])
            model.delete_one(row // 2 - 50)

    (thread := threading.Thread(target=write)).start()
    while thread.is_alive():
        model.refit()
    assert model.rows()["key"].to_pylist() == list(range(100, 300))


@every_model
def test_exact_until_a_row_changes(kind, tmp_path):
    X, y = table(kind)
    always = kind.startswith("exact")
    model = make(kind).fit(X, y)
    model.upsert(X[:5], y[:5], keys=range(5))
    model.delete(["absent"], missing_ok=True)
    for change in (
        lambda: model.delete_one(model.n_rows_ - 1),
        lambda: model.learn_one(X[0], y[0]),
    ):
        for mend in (model.refresh, model.refit):
            assert model.audit().exact
            assert reloaded(model, tmp_path).audit().exact
            change()
            saved = reloaded(model, tmp_path, forget=False)
            assert model.audit().exact == saved.audit().exact == always
            mend()
            assert_same(model, fitted_on_its_rows(kind, model), X)


@every_model
def test_a_refit_that_runs_out_of_memory_changes_nothing(kind):
    model = make(kind).fit(*table(kind, 30))
    model.delete([0])
    before = pickle.dumps(model)
    for allowed in itertools.count(0, 3):
        fail_allocations(allowed)
        try:
            model.refit()
            break
        except MemoryError:
            pass
        finally:
            fail_allocations(None)
        assert pickle.dumps(model) == before
    assert allowed > 9
    assert model.n_rows_ == 29

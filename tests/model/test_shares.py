"""The shares of rows that a predictor carries single out no row, and forget as its trees do."""

import pickle

import numpy as np
import pytest

import sapwood
from sapwood.model.predictor import PredictorHandle, restore_predictor
from sapwood.model.predictor.shares import FEWEST_ROWS, MOST_LISTED, measure


def table(rows):
    random = np.random.default_rng(rows)
    return {
        "real": random.normal(size=rows),
        "tiny": random.random(rows) * 1e-300,
        "mostly_one": (random.random(rows) < 0.95) * 1.0,
        "gaps": np.where(random.random(rows) < 0.02, np.nan, random.poisson(1, rows)),
        "word": [f"w{number}x" for number in random.zipf(1.5, rows)],
        "day": np.arange(rows).astype("datetime64[D]"),
    }


def fitted(X):
    return sapwood.DynamicTreeRegressor(max_depth=1).fit(X, X["real"])


@pytest.mark.parametrize("rows", [19, 45, 200, 1500])
def test_no_bin_edge_or_category_stands_for_few_rows(rows):
    X = table(rows)
    predictor = pickle.loads(pickled := pickle.dumps(fitted(X).freeze()))
    shares = dict(zip(predictor.feature_names_in_, PredictorHandle(predictor).shares, strict=True))
    assert shares.pop("day") is None
    for word in set(X["word"]):
        assert (word.encode() in pickled) == (X["word"].count(word) >= FEWEST_ROWS) or word == "w1x"
    for name, own in shares.items():
        assert (own is None) == (rows < FEWEST_ROWS)
        if own is not None and name != "word":
            sizes = np.histogram(X[name][~np.isnan(X[name])], [-np.inf, *own.edges, np.inf])[0]
            assert sizes.min() >= FEWEST_ROWS
            assert own.shares[:-2] == pytest.approx(sizes / rows, abs=6e-4)
            assert all((X[name] == edge).sum() not in range(1, FEWEST_ROWS) for edge in own.edges)
        assert own is None or all(s == 0 or s * rows > FEWEST_ROWS - 1 for s in own.shares)
    if rows == 1500:
        assert [len(shares[name].edges) for name in ("real", "tiny", "mostly_one")] == [9, 9, 1]


def test_only_the_most_common_categories_are_listed():
    model = sapwood.DynamicTreeRegressor().fit({"word": list(map(str, range(1200)))}, [0] * 1200)
    (own,) = measure(model._core.schema, np.zeros((50, 1)), {0: 20 + np.arange(1200)})
    assert set(own.codes) == set(range(1200 - MOST_LISTED, 1200))


def test_a_sample_has_only_rows_that_are_held_and_after_forgetting_is_a_fresh_fits():
    X = table(6000)
    X["word"][:3000] = ["erased"] * 3000
    model = fitted(X)
    model.delete(range(3000))
    at_once = model.freeze(forget=False)
    assert b"erased" not in pickle.dumps(at_once)
    assert PredictorHandle(at_once).shares[-1].shares[-2] < 0.3
    fresh = fitted({name: values[3000:] for name, values in X.items()})
    frozen = model.freeze(), fresh.freeze()
    for each in frozen:
        each._codes = None  # a model does not renumber its other categories when one goes
    assert pickle.dumps(frozen[0]) == pickle.dumps(frozen[1])


@pytest.mark.parametrize(
    ("column", "field", "value"),
    [(5, 0, [10**6]), (5, 0, None), (1, 0, [0]), (1, 1, ["a"]), (1, 2, []), (1, 3, 0)],
)
def test_damaged_shares_are_refused(column, field, value):
    contents = fitted(table(100)).freeze()._contents(for_file=True)
    contents["summary"]["shares"][column][field] = value
    with pytest.raises(ValueError, match="damaged"):
        restore_predictor(contents)


@pytest.mark.parametrize("low", [-1.7e308, 1.5e308])
def test_an_edge_is_found_between_the_largest_numbers(low):
    model = sapwood.DynamicTreeRegressor().fit({"x": [low, 1.79e308] * 50}, [0, 1] * 50)
    [edge] = PredictorHandle(model.freeze()).shares[0].edges
    assert low < edge <= 1.79e308

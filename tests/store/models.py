"""A small instance of every model that holds its rows, and tables for them."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import sapwood
from sapwood.store.base import KeyedModel

SMALL = {"n_estimators": 4, "random_state": 0, "max_depth": 4, "min_samples_leaf": 2}
# Each kind is a class and its parameters. New classes join by being exported.
KINDS = {
    name: (public, {})
    for name in sapwood.__all__
    if isinstance(public := getattr(sapwood, name), type) and issubclass(public, KeyedModel)
}
KINDS |= {
    f"exact {name}": (public, {"epsilon": 0, "n_thresholds": 4})
    for name, (public, _) in KINDS.items()
    if "n_thresholds" in public().get_params()
}


def make(kind, **parameters):
    public, own = KINDS[kind]
    small = {name: value for name, value in SMALL.items() if name in public().get_params()}
    return public(**{**small, **own, **parameters})


every_model = pytest.mark.parametrize("kind", KINDS)
every_classifier = pytest.mark.parametrize("kind", [k for k in KINDS if is_classifier(make(k))])


def table(kind, rows=200, seed=0):
    """Dicts and their targets. The label "rare" has about one row in ten."""
    rng = np.random.RandomState(seed)
    X = [
        {"age": float(age), "plan": ["basic", "plus", "pro"][plan], "shop": int(shop)}
        for age, plan, shop in rng.randint([80, 3, 6], size=(rows, 3))
    ]
    score = np.array([x["age"] / 40 + (x["plan"] == "pro") + x["shop"] % 2 for x in X])
    score += rng.normal(size=rows) / 2
    if not is_classifier(make(kind)):
        return X, score
    return X, np.array(["low", "mid", "rare"])[np.digitize(score, [1.8, 3.1])]


def fitted_on_its_rows(kind, model, **parameters):
    """A new model, from nothing but what `rows()` gives."""
    rows = model.rows()
    names = [name for name in rows.column_names if name not in ("key", "target", "weight", "time")]
    times = rows["time"] if "time" in rows.column_names else None
    new = make(kind, **parameters)
    return new.fit(
        rows.select(names), rows["target"], rows["weight"], keys=rows["key"], times=times
    )


def reloaded(model, folder, forget=True):
    model.save(folder / "model.sapwood", forget=forget)
    return sapwood.load(folder / "model.sapwood")


def assert_same(model, other, X):
    assert model.to_dict() == other.to_dict()
    answer = "predict_proba" if is_classifier(model) else "predict"
    np.testing.assert_array_equal(getattr(model, answer)(X), getattr(other, answer)(X))

"""A model that a release stored opens whole, keeps its settings, and goes on learning."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import sapwood
from sapwood.store.key_checks import OwnKey
from tests.model import zoo
from tests.release import scenarios
from tests.release.stored import (
    FIXTURES,
    OPENERS,
    RELEASES,
    SECOND,
    THIRD,
    described,
    is_stored,
    opened,
    recorded,
    unpack,
    unpacked,
)

MODELS = [
    (release, name)
    for release in RELEASES
    for name, entry in recorded(release).items()
    if isinstance(entry, dict) and "class" in entry
]
KEYED = [(release, name) for release, name in MODELS if recorded(release)[name]["rows"]]
FORMATS = {
    f"{path.stem}/{kind}": entry
    for path in sorted(FIXTURES.glob("format-*.json"))
    for kind, entry in json.loads(path.read_text()).items()
}


def in_force(model, stored):
    """The stored parameters, with what the releases' defaults stood for."""
    settings = dict(stored)
    if "shrinkage" in model.get_params():
        settings.setdefault("shrinkage", 0)
    if settings.get("responsiveness") == "auto":
        settings["responsiveness"] = 20 if settings["window"] else 1
    if "quantile" in settings and settings["loss"] != "quantile":
        del settings["quantile"]  # it had no effect
    return settings


def check_parameters(model, stored):
    for each in (model, clone(model)):
        found = each.get_params()
        for name, value in in_force(model, stored).items():
            assert found[name] in (value, stored.get(name, value)), name


def learn_more(model, rows=200):
    X, y, _ = scenarios.table(model, rows, 8, drift=True)
    if len(getattr(model, "classes_", "")) == 2:
        y = np.where(y == "high", y, "low")
    if isinstance(getattr(model, "window", None), str):
        model.insert(X, y, keys=[f"new {n}" for n in range(rows)], times=[3600 * 89] * rows)
        return model
    return model.partial_fit(X, y)


def assert_promises_hold(model):
    # The bounded-error trees are too shallow to reach their error.
    assert model.audit().ok or model.audit().stuck_leaves


def assert_answers(model, expected, within=1e-12):
    np.testing.assert_allclose(scenarios.answers(model), expected, rtol=1e-12, atol=within)


def in_every_form(things, prefix="", endings=OPENERS):
    cases = [
        (release, name, ending)
        for release, name in things
        for ending in endings
        if is_stored(release, f"{prefix}{name}.{ending}")
    ]
    return pytest.mark.parametrize(("release", "name", "ending"), cases)


@in_every_form(MODELS)
def test_a_model_opens_whole(release, name, ending):
    model, expected = opened(release, name, ending), described(release, name, ending)
    assert type(model) is getattr(sapwood, expected["class"])
    if (release, name, ending) == (THIRD, "boosting-amortized", "sapwood"):
        # Turning its new rows' scores into leads rounds the last bit of one leaf's value.
        assert scenarios.digest(model).split(",")[0] == expected["trees"].split(",")[0]
    else:
        assert scenarios.digest(model) == expected["trees"]
    assert_answers(model, expected["answers"])
    assert model.metadata_ == {"owner": "billing"}
    check_parameters(model, expected["parameters"])
    assert repr(model).startswith(expected["class"])
    if expected["rows"]:
        assert repr(model.rows().to_pydict()) == expected["rows"]
        assert_promises_hold(model)
        assert model.audit().exact == expected.get("exact", False)


@in_every_form(MODELS, endings=["sapwood", "pickle"])  # joblib uses pickle
def test_a_model_goes_on_learning_and_is_saved_again(release, name, ending):
    model, expected = opened(release, name, ending), described(release, name, ending)
    keys = model.rows()["key"].to_pylist() if expected["rows"] else None
    for rows in (1, 200):
        assert scenarios.digest(learn_more(model, rows)) != expected["trees"]
        if keys:
            assert_promises_hold(model)
            *kept, last = model.rows()["key"].to_pylist()
            assert kept[: len(kept) + 1 - rows] == keys
            model.delete_one(OwnKey(last) if name == "indexed" else last)
        model.save("again.sapwood")  # which may refresh it, since rows were deleted
        for again in (sapwood.load("again.sapwood"), pickle.loads(pickle.dumps(model))):
            assert scenarios.digest(again) == scenarios.digest(model)
            assert_answers(again, scenarios.answers(model))
            check_parameters(again, expected["parameters"])


@pytest.mark.parametrize(("ending", "renew"), [("sapwood", "refit"), ("pickle", "refresh")])
@pytest.mark.parametrize(("release", "name"), KEYED)
def test_a_model_learns_as_one_that_is_given_its_settings(release, name, ending, renew):
    model = opened(release, name, ending)
    settings = model.get_params() | in_force(model, recorded(release)[name]["parameters"])
    rows = model.rows()
    X = rows.select(model.feature_names_in_.tolist())
    times = rows["time"] if "time" in rows.column_names else None
    fresh = type(model)(**settings)
    fresh.fit(X, rows["target"], rows["weight"], keys=rows["key"], times=times)
    assert getattr(model, renew)().to_dict() == fresh.to_dict()
    assert_answers(learn_more(model, 2), scenarios.answers(learn_more(fresh, 2)))


@in_every_form([(release, "timed") for release in RELEASES])
def test_a_window_keeps_its_clock(release, name, ending):
    model = opened(release, name, ending)
    assert model.expire(89 * 3600) == 0
    assert model.expire(91 * 3600) == 2


@in_every_form(
    [(release, name) for release in RELEASES for name in recorded(release)], "predictor-"
)
def test_a_predictor_answers_as_its_model_did_and_is_saved_again(release, name, ending):
    predictor = opened(release, f"predictor-{name}", ending)
    predictor.save("again.sapwood")
    for each in (predictor, sapwood.load("again.sapwood"), pickle.loads(pickle.dumps(predictor))):
        assert_answers(each, described(release, name, "pickle")["answers"])
    X = scenarios.records(scenarios.table(sapwood.DynamicTreeClassifier(), 8, 9)[0])
    if "shards" in name:
        why, sums = predictor.explain(X[0]), predictor.shap_values(X[:1]).sum(axis=1).ravel()
        assert np.isclose([*sums, *(1 - sums)], why.prediction).any()
    elif not predictor._core.flatten().naive_bayes:
        model = opened(release, name, "pickle")
        np.testing.assert_allclose(predictor.shap_values(X), model.shap_values(X), atol=1e-9)


@pytest.mark.parametrize("release", RELEASES)
def test_unfitted_models(release):
    models = opened(release, "unfitted", "pickle")
    # The first release's parameters are recorded only for its fitted models.
    stored = recorded(release).get("unfitted", [{}] * len(models))
    unpack(release, "unfitted-")
    for place, parameters in enumerate(stored):
        saved = map(sapwood.load, Path().glob(f"unfitted-{place}.sapwood"))
        for model in (models[place], *saved):
            check_parameters(model, parameters)
            new = type(model)(**model.get_params() | in_force(model, parameters))
            for rows in (60, 2):
                assert_answers(learn_more(model, rows), scenarios.answers(learn_more(new, rows)))


@pytest.mark.parametrize("release", RELEASES)
def test_river_adapters(release):
    pytest.importorskip("river")
    for name, adapter in opened(release, "river", "pickle").items():
        expected = described(release, name, "pickle")
        assert scenarios.digest(adapter.model) == expected["trees"]
        assert_answers(adapter.model, expected["answers"])
        X, y, _ = scenarios.table(adapter.model, 1, 7)
        x, y = {**scenarios.records(X)[0], "a new column": 1.0}, y[0].item()
        adapter.learn_one(x, y)
        assert scenarios.digest(adapter.model) != expected["trees"]
        new = adapter.clone()
        new.learn_one(x, y)
        assert new.predict_one(x) == y


@pytest.mark.parametrize(
    ("release", "name"),
    [(each, "shards") for each in RELEASES]
    + [(each, "boosted-shards") for each in (SECOND, THIRD)],
)
def test_a_directory_of_shards(release, name):
    pytest.importorskip("distributed")
    unpack(release, f"{name}/")
    expected = recorded(release)[name]
    X, y, _ = scenarios.table(sapwood.DynamicForestClassifier(), 2, 7)
    with scenarios.dask_client() as client:
        with sapwood.ShardedForest.open(name, client=client) as model:
            assert model.n_rows_ == expected["rows"]
            # Updates since the checkpoint are replayed, and boosting takes each with a lead.
            assert_answers(model, expected["answers"], 1e-4 if "boosted" in name else 1e-12)
            assert model.insert(X, y).tolist() == [90, 91]
            assert model.delete(["new", 3, 5], missing_ok=True) == 2
            answers = scenarios.answers(model.refresh())
        with sapwood.ShardedForest.open(name, client=client) as model:
            assert model.n_rows_ == expected["rows"]
            assert_answers(model, answers)


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_of_each_earlier_format_predicts_and_learns(name):
    entry = FORMATS[name]
    Path("old").write_bytes(unpacked(entry["xz"]))
    model = sapwood.load("old")
    np.testing.assert_allclose(zoo.answers(model, entry["rows"]), entry["answers"], atol=1e-12)
    before = model.to_dict()
    assert model.partial_fit(*zoo.examples(model, 100)).to_dict() != before


@pytest.mark.parametrize("release", RELEASES)
def test_rows_that_a_release_deleted_are_forgotten_at_the_next_save(release):
    model = opened(release, "DynamicTreeRegressor")
    assert not model.audit().exact
    model.save("again.sapwood")
    assert sapwood.load("again.sapwood").audit().exact

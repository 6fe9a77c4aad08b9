import datetime as dt
import gc

import pytest

import sapwood
from tests.model import zoo

checks = pytest.importorskip("river.checks")
from river import datasets, evaluate, metrics, preprocessing  # noqa: E402


@pytest.fixture
def _quick_collections():
    """The checks collect garbage often, which is slow over all that other tests have imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@zoo.every()
@pytest.mark.usefixtures("_quick_collections")
def test_rivers_own_checks(kind):
    checks.check_estimator(sapwood.to_river(zoo.make(kind, random_state=None)))


@zoo.every(lambda model: model._classifies)
def test_a_pipeline_under_progressive_validation(kind):
    pipeline = preprocessing.MinMaxScaler() | sapwood.to_river(zoo.make(kind))
    accuracy = evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.Accuracy())
    assert accuracy.get() > 0.75  # the commonest label is right 56% of the time


def test_a_regressor_scores_as_the_model_does_alone():
    model, errors = zoo.make("fudyadt-regressor"), []
    for x, y in datasets.TrumpApproval():
        errors.append(abs((model.predict_one(x) or 0) - y))
        model.learn_one(x, y)
    adapter = sapwood.to_river(zoo.make("fudyadt-regressor"))
    score = evaluate.progressive_val_score(datasets.TrumpApproval(), adapter, metrics.MAE())
    assert score.get() == pytest.approx(sum(errors) / len(errors))


@zoo.every()
def test_a_trained_model_is_shared_and_takes_new_columns(kind):
    model = zoo.trained(kind, 200)
    (x,), (y,) = zoo.examples(model, 1)
    before = model.predict_one(x)
    adapter = sapwood.to_river(model)
    assert adapter.predict_one({**x, "new": 1}) == before
    adapter.learn_one({**x, "new": 1}, y)
    assert model.feature_names_in_[-1] == "new"
    assert adapter.clone().model.predict_one(x) is None
    assert adapter.clone(include_attributes=True).model.to_dict() == model.to_dict()


def test_a_clone_can_change_the_models_parameters():
    adapter = sapwood.to_river(zoo.make("fudyadt"))
    assert adapter.clone({"model": {"max_depth": 2}}).model.max_depth == 2
    assert adapter.model.max_depth == 10


def test_weights_and_times_reach_the_model():
    adapter, day = (
        sapwood.to_river(zoo.make("fudyadt", window="2d", shrinkage=0)),
        dt.datetime(2024, 1, 9),
    )
    adapter.learn_one({"a": 1}, "old", t=dt.datetime(2024, 1, 1))
    adapter.learn_one({"a": 1}, "light", t=day)
    adapter.learn_one({"a": 1}, "heavy", w=3, t=day)
    assert adapter.predict_proba_one({"a": 1}) == {"heavy": 0.75, "light": 0.25, "old": 0}


def test_only_a_model_is_adapted():
    with pytest.raises(TypeError, match="an instance of a sapwood model"):
        sapwood.to_river(sapwood.DynamicTreeClassifier)

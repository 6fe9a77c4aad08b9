"""A model that holds no weight answers as it did before its first row."""

import pickle

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import sapwood
from tests.model import zoo

X, Y = [[float(n)] for n in range(60)], [5, 7] * 30


def expired(kind):
    model = zoo.make(kind, window="1d").fit(X, Y, times=range(60))
    model.expire(10**6)
    return model


def deleted(kind):
    model = zoo.make(kind).fit(X, Y)
    for key in range(60):
        model.delete_one(key)
    return model


def only_weightless_rows_left(kind):
    model = zoo.make(kind).fit(X, Y, [0] * 30 + [1] * 30)
    for key in range(30, 60):
        model.delete_one(key)
    return model


def assert_no_answer(model):
    frozen = pickle.loads(pickle.dumps(model.freeze(forget=False)))
    for asked in (model, frozen, model.freeze()):
        assert asked.predict_one([1.0]) is None
        calls = [asked.predict, lambda rows, asked=asked: asked.explain(rows[0])]
        if is_classifier(model):
            assert asked.predict_proba_one([1.0]) == {}
            calls.append(asked.predict_proba)
        for call in calls:
            for rows in (X[:1], X * 20):  # a large batch is answered by compiled trees
                with pytest.raises(NotFittedError, match="no answer"):
                    call(rows)
    with pytest.raises(NotFittedError, match="no answer"):
        model.to_shap()
    assert isinstance(model.export_text(), str)
    assert not model.feature_importances_.any()


@zoo.every(zoo.forgets)
@pytest.mark.parametrize("emptied", [expired, deleted, only_weightless_rows_left])
def test_a_model_that_has_lost_its_rows(kind, emptied):
    model = emptied(kind)
    assert_no_answer(model)
    model.learn_one([1.0], 7, time=10**6)
    assert model.predict_one([1.0]) == model.freeze().predict_one([1.0]) == pytest.approx(7)


@zoo.every()
def test_rows_that_weigh_nothing(kind):
    assert_no_answer(zoo.make(kind).partial_fit(X, Y, sample_weight=np.zeros(60)))


@zoo.every(zoo.forgets)
def test_onnx_and_river(kind):
    pytest.importorskip("onnx")
    pytest.importorskip("river")
    with pytest.raises(NotFittedError, match="no answer"):
        deleted(kind).to_onnx()
    adapter = sapwood.to_river(deleted(kind))
    assert adapter.predict_one({0: 1.0}) is None
    assert adapter.debug_one({0: 1.0}) == "no rows learned"


@zoo.every(lambda model: not is_classifier(model))
def test_an_evaluation_does_not_take_it_for_0(kind):
    scores = sapwood.evaluate(deleted(kind), X, [1e6] * 60).scores
    assert scores["mae"] == pytest.approx(0, abs=1e-3)

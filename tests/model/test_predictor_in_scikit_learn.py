"""Where scikit-learn takes a fitted model, it takes its predictor, with the same results."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.metrics import get_scorer

import sapwood
from sapwood.model.predictor import restore_predictor
from tests.model import zoo


@pytest.mark.parametrize("kind", ["fudy-wc", "boosting"])
@pytest.mark.parametrize("classes", [2, 3])
def test_scorers_and_calibration(kind, classes):
    model = zoo.make(kind)
    X, y = zoo.examples(model, 200)
    X, y = pd.DataFrame(X), np.where(np.isin(y, ["low", "mid"][: classes - 1]), y, "high")
    predictor = model.fit(X[:100], y[:100]).freeze()
    assert is_classifier(predictor)
    assert hasattr(predictor, "decision_function") == (kind == "boosting")
    assert predictor.score(X, y, X.index) == model.score(X, y, X.index)
    for name in "neg_log_loss", "roc_auc" if classes == 2 else "top_k_accuracy":
        assert get_scorer(name)(predictor, X, y) == get_scorer(name)(model, X, y)
    ours, own = (
        CalibratedClassifierCV(FrozenEstimator(each), cv=2).fit(X[100:], y[100:])
        for each in (predictor, model)
    )
    np.testing.assert_array_equal(ours.predict_proba(X), own.predict_proba(X))
    with pytest.raises(TypeError, match="FrozenEstimator"):
        predictor.fit(X, y)


def test_a_regressor():
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = sapwood.DynamicBoostingRegressor(5).fit(X, y := X[:, 0])
    predictor = model.freeze()
    assert is_regressor(predictor)
    assert not hasattr(predictor, "decision_function")
    assert predictor.score(X, y) == model.score(X, y) == get_scorer("r2")(predictor, X, y)
    assert permutation_importance(predictor, X, y, n_repeats=1).importances_mean.argmax() == 0


def test_its_encoded_rows_suit_the_model_s_exports():
    X = [{"shop": f"rare {n}"} for n in range(9)] + [{"shop": "abc"[n % 3]} for n in range(300)]
    model = sapwood.DynamicBoostingRegressor(5).fit(X, [float(x["shop"] == "b") for x in X])
    X += [{"shop": None}, {"shop": "new"}]
    predictor = pickle.loads(pickle.dumps(model.freeze()))
    encoded = predictor.encode(X)
    np.testing.assert_array_equal(encoded[[0, 10, -2, -1], 0], [-1, 10, np.nan, -1])
    exported = lightgbm.Booster(model_str=model.to_lightgbm())
    np.testing.assert_allclose(exported.predict(encoded, num_threads=1), model.predict(X))

    contents = predictor._contents(for_file=False)
    with pytest.raises(ValueError, match="frozen again"):
        restore_predictor(contents | {"codes": None}).encode(X)
    with pytest.raises(ValueError, match="damaged"):
        restore_predictor(contents | {"codes": [[]]})

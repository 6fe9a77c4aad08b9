import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss, roc_auc_score

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor


def shuffled(X, y):
    order = np.random.default_rng(0).permutation(len(y))
    return X.take(order), y[order]


def test_adult_is_learned_as_well_as_lightgbm_learns_it(real_data):
    X, y = real_data("adult")
    frame = X.to_pandas(strings_to_categorical=True)
    scores = []
    for model in DynamicBoostingClassifier(), LGBMClassifier(n_jobs=1, verbose=-1):
        chances = model.fit(frame[:32_561], y[:32_561]).predict_proba(frame[32_561:])[:, 1]
        scores.append((roc_auc_score(y[32_561:], chances), log_loss(y[32_561:], chances)))
    (auc, loss), (their_auc, their_loss) = scores
    assert auc > max(0.926, their_auc - 0.001)
    assert loss < 1.01 * their_loss


def test_one_sided_inserts_move_the_mean_as_a_refit_would(real_data):
    X, y = shuffled(*real_data("adult"))
    added = 25_000 + np.flatnonzero(y[25_000:] == max(y))[:1250]
    model = DynamicBoostingClassifier().fit(X[:25_000], y[:25_000])
    before = model.predict_proba(X[35_000:])[:, 1].mean()
    for x, label in zip(X.take(added).to_pylist(), y[added], strict=True):
        model.learn_one(x, label)
    assert model.audit().max_staleness > 0
    moved = model.predict_proba(X[35_000:])[:, 1].mean()
    fresh = model.refresh().predict_proba(X[35_000:])[:, 1].mean()
    assert fresh - before > 0.012
    assert moved == pytest.approx(fresh, abs=0.01)


@pytest.mark.parametrize(("rounds", "window"), [("auto", None), (100, 20_000)])
def test_quantiles_cover_new_rows(real_data, rounds, window):
    X, y = shuffled(*real_data("diamonds"))
    models = [
        DynamicBoostingRegressor(rounds, loss="quantile", quantile=quantile, window=window)
        for quantile in (0.1, 0.9)
    ]

    def covered():
        low, high = (model.predict(X[40_000:]) for model in models)
        return np.mean((low <= y[40_000:]) & (y[40_000:] <= high))

    for model in models:
        model.fit(X[:20_000], y[:20_000])
    assert 0.75 < covered() < 0.85
    for start in (20_000, 21_400):
        for model in models:
            for at, x in enumerate(X[start : start + 1400].to_pylist(), start):
                model.learn_one(x, y[at])
                model.delete([at - 20_000], missing_ok=True)
        assert 0.75 < covered() < 0.85

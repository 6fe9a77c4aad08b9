"""Seeded histories of updates that could take boosting far from a fresh fit, and how far they do.

A history mixes *usual* rows with *odd* ones: all of one class, at another level, and so on. The
held-out rows are of both kinds, in the shares that the model holds at that moment.
"""

from dataclasses import dataclass

import numpy as np
from sklearn import metrics
from sklearn.base import clone, is_classifier

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor

CLASS_LOSSES = ["rare", "two", "many"]
LOSSES = [*CLASS_LOSSES, "squared_error", "absolute_error", "quantile", "poisson"]
LOSSES += ["huber", "gamma", "tweedie"]
ODDITIES = ["shift", "corner", "outliers"]
PLOTS = ["arrive and go", "wrong and corrected", "fitted and deleted", "slide through"]


def model_for(loss, **parameters):
    parameters = {"n_estimators": 100} | parameters
    if loss in CLASS_LOSSES:
        return DynamicBoostingClassifier(**parameters)
    quantile = 0.9 if loss == "quantile" else None
    return DynamicBoostingRegressor(loss=loss, quantile=quantile, **parameters)


def made_up(loss, count, rng, noise):
    X = rng.random((count, 4))
    signal = 2 * X[:, 0] + np.sin(5 * X[:, 1]) * X[:, 2]
    y = signal + noise * rng.standard_normal(count)
    if loss == "poisson":
        return X, rng.poisson(np.exp(signal) / noise**2).astype(float)
    if loss == "gamma":
        return X, np.exp(signal) * rng.gamma(noise**-2, noise**2, count)
    if loss == "tweedie":  # a sum of a few claims
        return X, rng.gamma(rng.poisson(np.exp(signal / 2) / noise), np.exp(signal / 2))
    cuts = {"rare": [0.98], "two": [0.5], "many": [0.3, 0.6, 0.9]}.get(loss)
    return X, np.digitize(y, np.quantile(y, cuts)) if cuts else y


def made_odd(X, y, oddity, loss, rng):
    """The same rows with other targets. A corner's are also moved to where no usual row is."""
    if oddity == "corner":
        X = np.c_[X[:, :-1], X[:, -1] + 2 * np.ptp(X[:, -1])]
    if loss in CLASS_LOSSES:
        return X, y.max() - y if oddity == "outliers" else np.full_like(y, y.max())
    if oddity == "outliers":
        return X, y + y.std() * 10 ** rng.uniform(1, 4, len(y))
    return X, y + y.std() * rng.choice([0.5, 2, 10])


def losses_of(model, X, y):
    if is_classifier(model):
        found = model.predict_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
        return -np.log(found.clip(1e-15)).mean()
    if model.loss == "squared_error":
        return metrics.mean_squared_error(y, model.predict(X))
    if power := {"poisson": 1, "tweedie": model.power, "gamma": 2}.get(model.loss):
        return metrics.mean_tweedie_deviance(y, model.predict(X), power=power)
    return metrics.mean_pinball_loss(y, model.predict(X), alpha=model.quantile or 0.5)


@dataclass
class History:
    """Of the table's rows, the first `rows` are fitted and the last `tested` are held out."""

    model: object
    usual: tuple
    odd: tuple
    weights: np.ndarray
    rows: int
    tested: int
    changes: int

    def steps(self, plot):
        """Make the updates one by one, and give the rows held after each: whether each is odd."""
        held = dict.fromkeys(range(self.rows), False)
        old, new = range(self.changes), range(self.rows, self.rows + self.changes)
        if plot == "fitted and deleted":
            held |= dict.fromkeys(new, True)
        if plot == "slide through":
            self.model.set_params(window=self.rows)
        self.fit(self.model, held)
        for key, is_odd in {
            "arrive and go": [(key, True) for key in new] + [(key, None) for key in new],
            "wrong and corrected": [(key, True) for key in old] + [(key, False) for key in old],
            "fitted and deleted": [(key, None) for key in new],
            "slide through": [(key, key % 3 == 0) for key in range(self.rows, 2 * self.rows)][
                : 3 * self.changes
            ],
        }[plot]:
            if is_odd is None:
                self.model.delete_one(key)
                del held[key]
            else:
                X, y = self.odd if is_odd else self.usual
                self.model.upsert(X[[key]], y[[key]], self.weights[[key]], keys=[key])
                held[key] = is_odd
            if plot == "slide through":
                del held[key - self.rows]
            yield held

    def fit(self, model, held):
        keys, is_odd = np.array(list(held)), np.array(list(held.values()))
        X = np.where(is_odd[:, None], self.odd[0][keys], self.usual[0][keys])
        y = np.where(is_odd, self.odd[1][keys], self.usual[1][keys])
        return model.fit(X, y, self.weights[keys], keys=keys)

    def held_out_loss(self, model, held):
        share = np.mean(list(held.values()))
        usual, odd = (
            losses_of(model, X[-self.tested :], y[-self.tested :])
            for X, y in (self.usual, self.odd)
        )
        return (1 - share) * usual + share * odd

    def ratios(self, plot, looks):
        """The model's held-out loss over a fresh fit's, at evenly spread steps up to the last."""
        steps = self.changes * {"fitted and deleted": 1, "slide through": 3}.get(plot, 2)
        moments = np.linspace(0, steps, looks + 1).round()[1:]
        for step, held in enumerate(self.steps(plot), 1):
            if step in moments:
                fresh = self.fit(clone(self.model), held)
                yield self.held_out_loss(self.model, held) / self.held_out_loss(fresh, held)


def history(X, y, loss, oddity, rows, rng, **parameters):
    """The weights and the targets get units at random. The table needs over 2 × `rows` rows."""
    if loss not in CLASS_LOSSES:
        y = y * 10.0 ** rng.choice([-6, 0, 0, 6])
    weights = rng.choice([np.ones(len(y)), rng.uniform(0.5, 2, len(y))])
    weights *= 10.0 ** rng.choice([-6, 0, 0, 6])
    share = 0.003 if oddity == "outliers" and loss not in CLASS_LOSSES else rng.uniform(0.02, 0.15)
    return History(
        model_for(loss, **parameters),
        (X, y),
        made_odd(X, y, oddity, loss, rng),
        weights,
        rows,
        tested=len(y) - 2 * rows,
        changes=max(round(share * rows), 1),
    )

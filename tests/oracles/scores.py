"""The evaluation's scores, by scikit-learn, from a list of predictions."""

import math
import warnings

import numpy as np
from sklearn import metrics


def class_scores(y, guesses, probabilities, start, stop, delay=0):
    """Over rows `start` to `stop`. No prediction is a guess of None and an empty dict."""
    labels = sorted(set(y[:stop]))
    rows = range(start, stop)
    truth = [labels.index(y[row]) for row in rows]
    guess = [-1 if guesses[row] is None else labels.index(guesses[row]) for row in rows]
    proba = np.array([[probabilities[row].get(label, 0.0) for label in labels] for row in rows])
    repeats = np.mean([row > delay and y[row] == y[row - delay - 1] for row in rows])
    accuracy = metrics.accuracy_score(truth, guess)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            "accuracy": accuracy,
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, guess),
            "kappa": metrics.cohen_kappa_score(truth, guess),
            "temporal_kappa": (accuracy - repeats) / (1 - repeats) if repeats < 1 else math.nan,
            # Two idle labels, because scikit-learn reads one or two columns as a binary problem.
            "log_loss": metrics.log_loss(
                truth, np.pad(proba, [(0, 0), (0, 2)]), labels=range(len(labels) + 2)
            ),
            "roc_auc": metrics.roc_auc_score(truth, proba[:, 1])
            if len(labels) == len(set(truth)) == 2
            else math.nan,
            "average_precision": metrics.average_precision_score(truth, proba[:, 1])
            if len(labels) == len(set(truth)) == 2
            else math.nan,
        }


def value_scores(y, guesses):
    """Over the rows whose guess is not None."""
    y, guesses = zip(
        *[pair for pair in zip(y, guesses, strict=True) if pair[1] is not None], strict=True
    )
    return {
        "mae": metrics.mean_absolute_error(y, guesses),
        "rmse": metrics.root_mean_squared_error(y, guesses),
        "r2": metrics.r2_score(y, guesses),
    }

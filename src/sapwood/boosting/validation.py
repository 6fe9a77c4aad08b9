"""What a boosted model knows of its own errors, from rows that it had not seen."""

import warnings

import numpy as np

from sapwood.boosting import booster
from sapwood.boosting.booster import BoostedTrees
from sapwood.table.batch import Floats

_MOST_ERRORS = 4000
_EPSILON = float(np.finfo(np.float64).eps)  # where `evaluate` clips probabilities too


def recent_errors(learner: BoostedTrees) -> tuple[Floats, Floats, Floats]:
    """A regressor's latest predictions of rows that it had not learned; their errors and weights.

    New rows push out the held-out ones. While a model grows from nothing, its first rows were
    predicted by a far weaker model, so new rows count for no more than the latest third of all.
    """
    held_out, arrivals = (booster.read_outcomes(learner, new) for new in (False, True))
    third = len(learner.rows) // 3
    arrivals = arrivals[:, max(arrivals.shape[1] - third, 0) :]
    most = min(max(held_out.shape[1], arrivals.shape[1]), _MOST_ERRORS)
    kept = np.linspace(0, held_out.shape[1] - 1, max(most - arrivals.shape[1], 0)).astype(int)
    targets, weights, _, answers = np.hstack([held_out[:, kept], arrivals[:, -most:]])
    with np.errstate(over="ignore"):
        return answers, targets - answers, weights


def held_out_answers(learner: BoostedTrees) -> tuple[Floats, Floats]:
    """What was predicted for the held-out rows and what they were; none for over two classes."""
    targets, _, _, answers = booster.read_outcomes(learner, False)
    if learner.schema.labels is None:
        return answers, targets
    if len(codes := learner.schema.labels.codes()) != 2:
        return np.empty(0), np.empty(0)
    positive = targets == codes[1]
    return np.where(positive, answers, 1 - answers), positive.astype(float)


def held_out_scores(learner: BoostedTrees) -> dict[str, float] | None:
    """Each row counts by the weight that it was given, without its class's."""
    targets, weights, labels, answers = booster.read_outcomes(learner, False)
    if not len(targets):
        return None
    weights = weights / weights.max()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # of a class that no held-out row has
        if learner.schema.labels is None:
            scores = _value_scores(targets, answers, weights)
        else:
            scores = _class_scores(targets, labels, answers, weights, learner.schema.labels.codes())
    return {"rows": len(targets)} | {name: float(score) for name, score in scores.items()}


def _value_scores(targets: Floats, answers: Floats, weights: Floats) -> dict[str, float]:
    errors, spread = answers - targets, targets - np.average(targets, weights=weights)
    rmse, baseline = (np.average(gaps**2, weights=weights) ** 0.5 for gaps in (errors, spread))
    mae, r2 = np.average(abs(errors), weights=weights), 1 - (rmse / baseline) ** 2
    return {"mae": mae, "rmse": rmse, "r2": r2, "baseline": baseline}


def _class_scores(
    targets: Floats, labels: Floats, answers: Floats, weights: Floats, codes: list[int]
) -> dict[str, float]:
    from sklearn import metrics  # slow to import

    shares = np.bincount(targets.astype(int), weights)[targets.astype(int)] / weights.sum()
    scores = {
        "accuracy": metrics.accuracy_score(targets, labels, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(
            targets, labels, sample_weight=weights
        ),
        "kappa": metrics.cohen_kappa_score(targets, labels, sample_weight=weights),
        "log_loss": -np.average(np.log(answers.clip(_EPSILON)), weights=weights),
    }
    present = [code for code in codes if (targets == code).any()]
    if len(present) == 2 and np.isin(labels, present).all():
        positive = targets == present[1]
        ranked = positive, np.where(positive, answers, 1 - answers)
        scores["roc_auc"] = metrics.roc_auc_score(*ranked, sample_weight=weights)
        scores["average_precision"] = metrics.average_precision_score(
            *ranked, sample_weight=weights
        )
    return scores | {"baseline": -np.average(np.log(shares), weights=weights)}

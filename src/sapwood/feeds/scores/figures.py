"""The figures in `metadata_["live"]`, from the scored rows. None of them names a row."""

import math
import time
from typing import Any

import numpy as np

from sapwood.evaluation.metrics import (
    CLASS_OUTCOME,
    VALUE_OUTCOME,
    ClassScores,
    Outcomes,
    ValueScores,
)
from sapwood.table.batch import Floats

BINS, MOST_POINTS = 10, 100
FEWEST_ROWS = 20  # in a bin of the calibration, or behind a point of the history

Figures = dict[str, Any]


def of_values(truth: Floats, guesses: Floats) -> Figures:
    def scores(guess: Any) -> dict[str, float]:
        outcomes, total = np.empty(len(truth), VALUE_OUTCOME), ValueScores()
        outcomes["truth"], outcomes["guess"] = truth, guess
        total.add(outcomes)
        return total.values()

    baseline = scores(_mean(truth))
    if len(truth):  # the best constant for an absolute error is the median
        baseline["mae"] = _mean(abs(truth - np.median(truth)))
    return _figures(scores(guesses), baseline, guesses, truth)


def of_classes(truth: Outcomes, proba: Floats) -> Figures:
    """`truth` has each row's column in `proba`, whose columns are in the order of the labels."""
    classes = proba.shape[1]

    def scores(proba: Floats) -> dict[str, float]:
        outcomes, total = np.zeros(len(truth), CLASS_OUTCOME), ClassScores(True, classes == 2)
        if len(truth):
            outcomes["truth"], outcomes["guess"] = truth + 1, proba.argmax(1) + 1
            outcomes["repeats"][1:] = truth[1:] == truth[:-1]
            outcomes["p_truth"] = proba[np.arange(len(truth)), truth]
            outcomes["positive"], outcomes["p_positive"] = truth == 1, proba[:, -1]
        total.add(outcomes)
        return total.values()

    shares = np.bincount(truth, minlength=classes) / max(len(truth), 1)
    baseline = scores(np.broadcast_to(shares, proba.shape))
    if classes == 2:
        predicted, actual = proba[:, 1], truth == 1
    elif classes > 2:
        predicted, actual = proba.max(1), proba.argmax(1) == truth
    else:  # it is not known yet whether the one class is the higher or the lower
        predicted = actual = np.empty(0)
    return _figures(scores(proba), baseline, predicted, actual)


def _mean(values: Outcomes) -> float:
    with np.errstate(over="ignore"):
        return float(values.mean()) if len(values) else math.nan


def _plain(numbers: dict[str, float]) -> Figures:
    """JSON has no NaN."""
    return {name: value if math.isfinite(value) else None for name, value in numbers.items()}


def _means(predicted: Floats, actual: Outcomes) -> Figures:
    return _plain({"predicted": _mean(predicted), "actual": _mean(actual)})


def _figures(
    scores: dict[str, float], baseline: dict[str, float], predicted: Floats, actual: Outcomes
) -> Figures:
    figures = _means(predicted, actual) | _plain(scores) | {"baseline": _plain(baseline)}
    return figures | {"calibration": calibration(predicted, actual)}


def calibration(predicted: Floats, actual: Outcomes) -> list[Figures]:
    """Bins of about equal size, by rising prediction. Equal predictions share a bin."""
    order = predicted.argsort(kind="stable")
    predicted, actual, bins, start = predicted[order], actual[order], [], 0
    size = max(-(-len(order) // BINS), FEWEST_ROWS)
    while len(order) - start >= FEWEST_ROWS:
        end = int(predicted.searchsorted(predicted[min(start + size, len(order)) - 1], "right"))
        end = end if len(order) - end >= FEWEST_ROWS else len(order)
        bins.append({"rows": end - start} | _means(predicted[start:end], actual[start:end]))
        start = end
    return bins


def extended(history: list[Figures], figures: Figures) -> list[Figures]:
    """The history with these figures as its latest point, if they are news. It thins with age."""
    point = {name: figures[name] for name in figures if name not in ("waiting", "calibration")}
    now = int(time.time())
    if point["rows"] < FEWEST_ROWS or (history and history[-1] | point == history[-1]):
        return history
    history = [*(each for each in history if each["time"] < now), {"time": now} | point]
    if len(history) > MOST_POINTS:
        times = np.array([each["time"] for each in history])
        gaps = (times[2:] - times[:-2]) / (now - times[1:-1])  # that each would leave, for its age
        del history[1 + int(gaps.argmin())]
    return history

"""Scores that are added to in pieces, and do not depend on where the pieces are cut."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.table.batch import Floats

# One record per row. Labels are numbered from 1; a guess of 0 is "no prediction".
CLASS_OUTCOME = np.dtype(
    [
        ("truth", np.int64),
        ("guess", np.int64),
        ("repeats", np.bool_),  # whether the latest label known would have been right
        ("p_truth", np.float64),
        ("positive", np.bool_),  # with two classes: whether the truth is the higher one
        ("p_positive", np.float64),
    ]
)
VALUE_OUTCOME = np.dtype([("truth", np.float64), ("guess", np.float64)])
Outcomes = NDArray[Any]

_EPSILON = float(np.finfo(np.float64).eps)  # where scikit-learn clips probabilities too
_FEW_ROWS, _GROWTH = 20_000, 1.25


def _plus(total: float, values: Floats) -> float:
    """Add the values to the total strictly in order.

    NumPy's `sum` adds in pairs, so its rounding would depend on where the batches are cut.
    """
    return float(np.concatenate([[total], values]).cumsum()[-1])


def log_losses(p_truth: Floats) -> Floats:
    losses: Floats = -np.log(p_truth.clip(_EPSILON, 1 - _EPSILON))
    return losses


def _ratio(above: float, below: float) -> float:
    return above / below if below else math.nan


class SortedRuns:
    """A growing set of numbers, as a few sorted arrays of doubling lengths."""

    def __init__(self) -> None:
        self.runs: list[Floats] = []
        self.size = 0

    def add(self, run: Floats) -> None:
        self.size += len(run)
        while self.runs and len(self.runs[-1]) <= 2 * len(run):
            run = np.concatenate([self.runs.pop(), run])
            run.sort(kind="stable")
        if len(run):
            self.runs.append(run)

    def twice_below(self, values: Floats) -> int:
        """Over all pairs of a member and a value: 2 if the member is lower, and 1 for a tie."""
        return sum(
            int(run.searchsorted(values, "left").sum() + run.searchsorted(values, "right").sum())
            for run in self.runs
        )


class AreaUnderCurve:
    """The exact areas under the ROC curve and under that of precision and recall."""

    def __init__(self) -> None:
        self.positives, self.negatives = SortedRuns(), SortedRuns()
        self.twice_right = 0

    def add(self, positive: NDArray[np.bool_], score: Floats) -> None:
        positives, negatives = np.sort(score[positive]), np.sort(score[~positive])
        pairs = self.positives.size * len(negatives)
        self.twice_right += 2 * pairs - self.positives.twice_below(negatives)
        self.negatives.add(negatives)
        self.twice_right += self.negatives.twice_below(positives)
        self.positives.add(positives)

    def value(self) -> float:
        """The share of (negative, positive) pairs that are ranked rightly."""
        return _ratio(self.twice_right, 2 * self.positives.size * self.negatives.size)

    def average_precision(self) -> float:
        """The mean, over the positives, of the precision among the rows that rank at least as high.

        A new row changes every term, so this takes a pass over the positives.
        """
        if not (self.positives.size and self.negatives.size):
            return math.nan
        positives = np.sort(np.concatenate(self.positives.runs))
        right = len(positives) - positives.searchsorted(positives)
        below = sum(run.searchsorted(positives) for run in self.negatives.runs)
        return float(np.mean(right / (right + self.negatives.size - below)))


class ClassScores:
    def __init__(self, probabilities: bool, two_classes: bool = True) -> None:
        self.probabilities = probabilities
        self.area = AreaUnderCurve() if probabilities and two_classes else None
        self.counts = np.zeros((3, 1), dtype=np.int64)  # by label: true, guessed, both
        self.repeats = 0
        self.loss = 0.0
        self._precision = 0, math.nan  # the number of rows when it was last computed, and its value

    def add(self, outcomes: Outcomes) -> None:
        truth, guess = outcomes["truth"], outcomes["guess"]
        width = max(self.counts.shape[1], truth.max(initial=0) + 1, guess.max(initial=0) + 1)
        counts = np.array(
            [np.bincount(ids, minlength=width) for ids in (truth, guess, truth[truth == guess])]
        )
        counts[:, : self.counts.shape[1]] += self.counts
        self.counts = counts
        self.repeats += int(outcomes["repeats"].sum())
        if self.probabilities:
            self.loss = _plus(self.loss, log_losses(outcomes["p_truth"]))
        if self.area is not None:
            self.area.add(outcomes["positive"], outcomes["p_positive"])

    def values(self, in_passing: bool = False) -> dict[str, float]:
        """`in_passing` lets the average precision of many rows lag behind, to save time."""
        true, guessed, both = self.counts[:, self.counts[0] > 0]
        rows, right = int(true.sum()), int(both.sum())
        by_chance = math.fsum(true * guessed.astype(np.float64))
        scores = {
            "accuracy": _ratio(right, rows),
            "balanced_accuracy": _ratio(math.fsum(both / true), len(true)),
            "kappa": _ratio(right * rows - by_chance, rows * rows - by_chance),
            "temporal_kappa": _ratio(right - self.repeats, rows - self.repeats),
        }
        if self.probabilities:
            scores["log_loss"] = _ratio(self.loss, rows)
            scores["roc_auc"] = math.nan if self.area is None else self.area.value()
            if self.area is None:
                self._precision = rows, math.nan
            elif not in_passing or rows <= _FEW_ROWS or rows >= _GROWTH * self._precision[0]:
                self._precision = rows, self.area.average_precision()
            scores["average_precision"] = self._precision[1]
        return scores


class ValueScores:
    def __init__(self) -> None:
        self.rows = 0
        self.origin = 0.0  # the first target; sums around it keep the variance's digits
        self.absolute = self.squared = self.shifted = self.shifted_squared = 0.0

    def add(self, outcomes: Outcomes) -> None:
        # Any number in place of no answer would make the scores depend on where the targets lie.
        outcomes = outcomes[~np.isnan(outcomes["guess"])]
        if not self.rows and len(outcomes):
            self.origin = float(outcomes["truth"][0])
        self.rows += len(outcomes)
        errors, shifted = outcomes["guess"] - outcomes["truth"], outcomes["truth"] - self.origin
        with np.errstate(over="ignore"):
            self.absolute = _plus(self.absolute, np.abs(errors))
            self.squared = _plus(self.squared, errors**2)
            self.shifted = _plus(self.shifted, shifted)
            self.shifted_squared = _plus(self.shifted_squared, shifted**2)

    def values(self, in_passing: bool = False) -> dict[str, float]:
        spread = self.shifted_squared - self.shifted * _ratio(self.shifted, self.rows)
        return {
            "mae": _ratio(self.absolute, self.rows),
            "rmse": math.sqrt(_ratio(self.squared, self.rows)),
            "r2": 1 - _ratio(self.squared, max(spread, 0.0)),
        }

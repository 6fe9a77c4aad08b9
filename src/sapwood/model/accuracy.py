"""What `score` gives for a model, a predictor or a sharded forest."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, r2_score

from sapwood.table.batch import read_column
from sapwood.table.columns import as_values


def score(y: Any, predicted: NDArray[Any], sample_weight: Any, classifies: bool) -> float:
    """scikit-learn's R² or accuracy, but also for labels that are neither numbers nor text."""
    if not classifies:
        return float(r2_score(y, predicted, sample_weight=sample_weight))
    if predicted.dtype.kind in "biuf" and (given := np.asarray(y)).dtype == object:
        y = given.tolist()  # scikit-learn refuses numbers and booleans in an array of objects
    if predicted.dtype != object or all(isinstance(label, str) for label in predicted[:1]):
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))
    truth = as_values(read_column(y, "y", len(predicted)))
    return float(np.average(list(map(operator.eq, truth, predicted)), weights=sample_weight))

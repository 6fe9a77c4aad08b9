"""What `score` gives for a classifier, a predictor of one, or a sharded one."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.table.batch import read_column
from sapwood.table.columns import as_values


def accuracy(y: Any, predicted: NDArray[Any], sample_weight: Any) -> float:
    """scikit-learn's, but also for labels that are neither numbers nor text."""
    from sklearn.metrics import accuracy_score  # slow to import

    if predicted.dtype.kind in "biuf" and (given := np.asarray(y)).dtype == object:
        y = given.tolist()  # scikit-learn refuses numbers and booleans in an array of objects
    if predicted.dtype != object or all(isinstance(label, str) for label in predicted[:1]):
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))
    truth = as_values(read_column(y, "y", len(predicted)))
    return float(np.average(list(map(operator.eq, truth, predicted)), weights=sample_weight))

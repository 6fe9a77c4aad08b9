"""The settings of an adaptive forest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sapwood.table.schema import MAX_COLUMNS


@dataclass(frozen=True)
class Bagging:
    """The checked parameters that belong to the forest, not to its trees."""

    tree_count: int
    max_features: int | float | str
    rate: float
    warning_confidence: float
    drift_confidence: float
    seed: int

    def subsets(self) -> NDArray[np.int32]:
        """How many columns a node watches, for each number of columns that there may be."""
        widths, wanted = np.maximum(np.arange(MAX_COLUMNS + 1), 1), self.max_features
        if isinstance(wanted, str):
            counts = np.log2(widths) if wanted == "log2" else np.sqrt(widths)
            counts = np.minimum(counts + (wanted == "sqrt+1"), widths)
        else:
            counts = np.minimum(widths, wanted) if isinstance(wanted, int) else wanted * widths
        return np.asarray(np.maximum(counts, 1), dtype=np.int32)

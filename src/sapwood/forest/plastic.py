"""An adaptive random forest of PLASTIC trees."""

from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.forest.base import Forest
from sapwood.incremental.base import StreamModel
from sapwood.incremental.core import AdaptiveForest
from sapwood.incremental.options import Options
from sapwood.model.constructors import declares_parameters
from sapwood.model.parameters import number
from sapwood.table.schema import MAX_COLUMNS, Schema


@declares_parameters
class PlasticForestClassifier(Forest[AdaptiveForest], StreamModel[AdaptiveForest]):
    """An adaptive random forest (Gomes et al., 2017) of PLASTIC trees, for streams that drift.

    It keeps no rows. When a tree's error rises, a new tree grows in the background, and takes its
    place if the rise is confirmed. Trees vote by their recent accuracy.

    Parameters
    ----------
    max_features : "sqrt+1", "sqrt", "log2", int, float or None
        The columns that a node watches: a rule, a count, a share, or None for all.
    poisson_rate : float in (0, 100]
        How many times a tree learns each row, on average.
    warning_confidence : float
        The δ of the detector that starts a background tree.
    drift_confidence : float
        The δ of the detector that puts the background tree in place.

    Examples
    --------
    >>> model = PlasticForestClassifier(random_state=0)
    >>> for hour in range(500):
    ...     model.learn_one({"hour": hour % 24}, "day" if hour % 24 > 6 else "night")
    >>> model.predict_one({"hour": 3})
    'night'
    """

    n_estimators: int = field(default=10, kw_only=False)
    max_features: int | float | str | None = "sqrt+1"
    poisson_rate: float = 6
    warning_confidence: float = 0.01
    drift_confidence: float = 0.001
    grace_period: float = 20
    reevaluation_period: float = 500
    split_confidence: float = 0.1
    max_branch_length: int = 5
    random_state: Any = None
    n_jobs: int | None = None
    categorical_features: Any = None
    unknown_features: str = "error"

    def _make_core(self, schema: Schema) -> AdaptiveForest:
        return AdaptiveForest(
            schema,
            Options.among(self.get_params(deep=False)),
            self._tree_count(),
            _subset_sizes(self._columns_per_node("sqrt+1")),
            number("poisson_rate", self.poisson_rate, "(0, 100]"),
            number("warning_confidence", self.warning_confidence, "(0, 1)"),
            number("drift_confidence", self.drift_confidence, "(0, 1)"),
            self.random_state,
        )

    @property
    def events_(self) -> dict[str, int]:
        """How many background trees were started (`warnings`) and put in place (`swaps`)."""
        with self._locked() as core:
            return core.events()


def _subset_sizes(wanted: int | float | str) -> NDArray[np.int32]:
    """How many columns a node watches, for each number of columns that there may be."""
    widths = np.maximum(np.arange(MAX_COLUMNS + 1), 1)
    if isinstance(wanted, str):
        counts = np.log2(widths) if wanted == "log2" else np.sqrt(widths)
        counts = np.minimum(counts + (wanted == "sqrt+1"), widths)
    else:
        counts = np.minimum(widths, wanted) if isinstance(wanted, int) else wanted * widths
    return np.asarray(np.maximum(counts, 1), dtype=np.int32)

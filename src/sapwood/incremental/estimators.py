"""The five stream trees: one tree, with three policies for growth, revision and adaptation."""

from typing import Any, ClassVar

from sapwood.incremental.core import StreamLearner
from sapwood.incremental.options import Options
from sapwood.model.base import Classifier
from sapwood.table.schema import Schema


class StreamClassifier(Classifier[StreamLearner]):
    _policies: ClassVar[dict[str, Any]]

    def _make_core(self, schema: Schema) -> StreamLearner:
        parameters = self.get_params(deep=False)
        del parameters["categorical_features"], parameters["unknown_features"]
        return StreamLearner(schema, Options(**self._policies, **parameters))

    @property
    def events_(self) -> dict[str, int]:
        """The `splits`, `revisions`, `restructurings` and `swaps` in the tree that predicts."""
        with self._locked() as core:
            return core.member.events()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # a few hundred rows are too few to split on
        return tags


class HoeffdingTreeClassifier(StreamClassifier):
    """The Hoeffding tree (Domingos and Hulten, 2000).

    A leaf splits once its best column is significantly better than the next, and no split is ever
    revised. The parameters are described in `PlasticClassifier`.
    """

    _policies: ClassVar = {"eager": False, "revision": "never"}

    def __init__(
        self,
        *,
        grace_period: float = 200,
        split_confidence: float = 0.001,
        tie_threshold: float = 0.05,
        max_depth: int | None = 20,
        max_multiway: int | None = 16,
        leaf_prediction: str = "majority",
        max_memory_mb: float | None = 100,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())


class EFDTClassifier(StreamClassifier):
    """The Extremely Fast Decision Tree (Manapragada, Webb and Salehi, 2018).

    A leaf splits once that is significantly better than not splitting. When a better test emerges
    later, the subtree is grown anew. The parameters are described in `PlasticClassifier`.
    """

    _policies: ClassVar = {"revision": "replace"}

    def __init__(
        self,
        *,
        grace_period: float = 200,
        reevaluation_period: float = 200,
        split_confidence: float = 0.001,
        tie_threshold: float = 0.05,
        revision_tie_threshold: float = 0.05,
        revision_margin: float = 0.5,
        max_depth: int | None = 20,
        max_multiway: int | None = 16,
        leaf_prediction: str = "majority",
        max_memory_mb: float | None = 100,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())


class EFHATClassifier(StreamClassifier):
    """The Extremely Fast Hoeffding Adaptive Tree.

    It splits as EFDT does. Where a subtree's error rises, a challenger grows beside it, and takes
    its place if it does better. The parameters are described in `PlasticClassifier` and
    `AdaptivePlasticClassifier`.
    """

    _policies: ClassVar = {"revision": "never", "adaptation": "every-node"}

    def __init__(
        self,
        *,
        grace_period: float = 200,
        split_confidence: float = 0.001,
        tie_threshold: float = 0.05,
        drift_confidence: float = 0.002,
        swap_confidence: float = 0.05,
        min_window: int = 200,
        max_depth: int | None = 20,
        max_multiway: int | None = 16,
        leaf_prediction: str = "majority",
        max_memory_mb: float | None = 100,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())


class PlasticClassifier(StreamClassifier):
    """PLASTIC (Heyden, Gomes, Fouché, Pfahringer and Böhm, 2024).

    It splits and revises as EFDT does, but restructures the subtree that EFDT would discard.

    Parameters
    ----------
    grace_period, reevaluation_period : float
        The weight that a leaf, or an inner node, sees between two looks at its best test.
    split_confidence : float
        The δ of the Hoeffding bound. Smaller values wait for more rows.
    tie_threshold : float
        Once the bound is below it, a leaf splits on any gain.
    revision_tie_threshold, revision_margin : float
        Once the bound is below the first, a test is revised for a lead of their product.
    max_depth : int or None
        The root has depth 0.
    max_branch_length : int
        How many levels a restructuring reaches down. With 1, every revision starts anew.
    max_multiway : int or None
        A column with more categories gets one-against-rest tests only. 2 allows no other kind.
    leaf_prediction : {"majority", "naive-bayes", "adaptive"}
        "adaptive" uses whichever of the others has been right more often at the leaf.
    max_memory_mb : float or None
        Past it, the least promising nodes drop their observers.
    categorical_features : list or None
        Columns of numbers to treat as categories, by name or index.
    unknown_features : {"error", "add"}
        What to do with a column that the first rows did not have.

    Examples
    --------
    >>> model = PlasticClassifier()
    >>> for hour in range(1000):
    ...     model.learn_one({"hour": hour % 24}, "day" if hour % 24 > 6 else "night")
    >>> model.predict_one({"hour": 3})
    'night'
    """

    _policies: ClassVar = {"revision": "restructure"}

    def __init__(
        self,
        *,
        grace_period: float = 200,
        reevaluation_period: float = 200,
        split_confidence: float = 0.001,
        tie_threshold: float = 0.05,
        revision_tie_threshold: float = 0.05,
        revision_margin: float = 0.5,
        max_depth: int | None = 20,
        max_branch_length: int = 5,
        max_multiway: int | None = 16,
        leaf_prediction: str = "majority",
        max_memory_mb: float | None = 100,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())


class AdaptivePlasticClassifier(StreamClassifier):
    """PLASTIC-A: when the error rises, a second PLASTIC tree grows, and takes over if it is better.

    Parameters
    ----------
    drift_confidence : float
        The δ of ADWIN, which watches the errors. Smaller values raise fewer alarms.
    swap_confidence : float
        The δ of the comparison between a tree and its challenger.
    min_window : int
        The comparison waits until both have more than this many rows in their windows.

    The other parameters are described in `PlasticClassifier`.
    """

    _policies: ClassVar = {"revision": "restructure", "adaptation": "whole-tree"}

    def __init__(
        self,
        *,
        grace_period: float = 200,
        reevaluation_period: float = 200,
        split_confidence: float = 0.001,
        tie_threshold: float = 0.05,
        revision_tie_threshold: float = 0.05,
        revision_margin: float = 0.5,
        drift_confidence: float = 0.002,
        swap_confidence: float = 0.05,
        min_window: int = 200,
        max_depth: int | None = 20,
        max_branch_length: int = 5,
        max_multiway: int | None = 16,
        leaf_prediction: str = "majority",
        max_memory_mb: float | None = 100,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())

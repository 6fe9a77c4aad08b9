"""The five stream trees: one tree, with three policies for growth, revision and adaptation."""

from typing import Any, ClassVar

from sapwood.incremental.core import StreamLearner
from sapwood.incremental.descriptions import describes_parameters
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


@describes_parameters()
class HoeffdingTreeClassifier(StreamClassifier):
    """The Hoeffding tree (Domingos and Hulten, 2000).

    A leaf splits once its best column is significantly better than the next, and no split is ever
    revised.

    Examples
    --------
    >>> model = HoeffdingTreeClassifier()
    >>> for hour in range(1000):
    ...     model.learn_one({"hour": hour % 24}, "day" if hour % 24 > 6 else "night")
    >>> model.predict_one({"hour": 3})
    'night'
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
        class_weight: dict[Any, float] | None = None,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())


@describes_parameters()
class EFDTClassifier(StreamClassifier):
    """The Extremely Fast Decision Tree (Manapragada, Webb and Salehi, 2018).

    A leaf splits once that is significantly better than not splitting. When a better test emerges
    later, the subtree is grown anew.

    Examples
    --------
    >>> model = EFDTClassifier()
    >>> for hour in range(1000):
    ...     model.learn_one({"hour": hour % 24}, "day" if hour % 24 > 6 else "night")
    >>> model.predict_one({"hour": 3})
    'night'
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
        class_weight: dict[Any, float] | None = None,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())


@describes_parameters()
class EFHATClassifier(StreamClassifier):
    """The Extremely Fast Hoeffding Adaptive Tree.

    It splits as EFDT does. Where a subtree's error rises, a challenger grows beside it, and takes
    its place if it does better.

    Examples
    --------
    >>> model = EFHATClassifier()
    >>> for hour in range(1000):
    ...     model.learn_one({"hour": hour % 24}, "day" if hour % 24 > 6 else "night")
    >>> model.predict_one({"hour": 3})
    'night'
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
        class_weight: dict[Any, float] | None = None,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())


@describes_parameters()
class PlasticClassifier(StreamClassifier):
    """PLASTIC (Heyden, Gomes, Fouché, Pfahringer and Böhm, 2024).

    It splits and revises as EFDT does, but restructures the subtree that EFDT would discard.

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
        class_weight: dict[Any, float] | None = None,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())


@describes_parameters()
class AdaptivePlasticClassifier(StreamClassifier):
    """PLASTIC-A: when the error rises, a second PLASTIC tree grows, and takes over if it is better.

    Examples
    --------
    >>> model = AdaptivePlasticClassifier()
    >>> for hour in range(1000):
    ...     model.learn_one({"hour": hour % 24}, "day" if hour % 24 > 6 else "night")
    >>> model.predict_one({"hour": 3})
    'night'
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
        class_weight: dict[Any, float] | None = None,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())

"""The five stream trees: one tree, with three policies for growth, revision and adaptation."""

from typing import Any, ClassVar

from sapwood.incremental.base import StreamModel
from sapwood.incremental.core import StreamLearner
from sapwood.incremental.options import AdaptationParameters, Options, RevisionParameters
from sapwood.model.constructors import declares_parameters
from sapwood.model.docstrings import Kind
from sapwood.table.schema import Schema

_EXAMPLE = """

Examples
--------
>>> model = NAME()
>>> for hour in range(1000):
...     model.learn_one({"hour": hour % 24}, "day" if hour % 24 > 6 else "night")
>>> model.predict_one({"hour": 3})
'night'
"""


def _with_example(kind: Kind) -> Kind:
    kind.__doc__ = f"{kind.__doc__}{_EXAMPLE.replace('NAME', kind.__name__)}"
    return kind


@declares_parameters
class StreamClassifier(StreamModel[StreamLearner]):
    _policies: ClassVar[dict[str, Any]]
    categorical_features: Any = None
    unknown_features: str = "error"

    def _make_core(self, schema: Schema) -> StreamLearner:
        return StreamLearner(schema, Options.among(self._policies | self.get_params(deep=False)))

    @property
    def events_(self) -> dict[str, int]:
        """The `splits`, `revisions`, `restructurings` and `swaps` in the tree that predicts."""
        with self._locked() as core:
            return core.events()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # a few hundred rows are too few to split on
        return tags


@_with_example
@declares_parameters
class HoeffdingTreeClassifier(StreamClassifier):
    """The Hoeffding tree (Domingos and Hulten, 2000).

    A leaf splits once its best column is significantly better than the next, and no split is ever
    revised.
    """

    _policies: ClassVar = {"eager": False, "revision": "never"}


@_with_example
@declares_parameters
class EFDTClassifier(RevisionParameters, StreamClassifier):
    """The Extremely Fast Decision Tree (Manapragada, Webb and Salehi, 2018).

    A leaf splits once that is significantly better than not splitting. When a better test emerges
    later, the subtree is grown anew.
    """

    _policies: ClassVar = {"revision": "replace"}


@_with_example
@declares_parameters
class EFHATClassifier(AdaptationParameters, StreamClassifier):
    """The Extremely Fast Hoeffding Adaptive Tree.

    It splits as EFDT does. Where a subtree's error rises, a challenger grows beside it, and takes
    its place if it does better.
    """

    _policies: ClassVar = {"revision": "never", "adaptation": "every-node"}


@_with_example
@declares_parameters
class PlasticClassifier(RevisionParameters, StreamClassifier):
    """PLASTIC (Heyden, Gomes, Fouché, Pfahringer and Böhm, 2024).

    It splits and revises as EFDT does, but restructures the subtree that EFDT would discard.
    """

    _policies: ClassVar = {"revision": "restructure"}
    max_branch_length: int = 5


@_with_example
@declares_parameters
class AdaptivePlasticClassifier(AdaptationParameters, RevisionParameters, StreamClassifier):
    """PLASTIC-A: when the error rises, a second PLASTIC tree grows, and takes over if better."""

    _policies: ClassVar = {"revision": "restructure", "adaptation": "whole-tree"}
    max_branch_length: int = 5

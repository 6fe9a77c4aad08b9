"""The policies and parameters of one stream tree, checked. The defaults are PLASTIC's."""

from typing import Any, Self

from sapwood.model.constructors import declares_parameters
from sapwood.model.parameters import auto_or_zero, choice, number, whole
from sapwood.store.settings import read_class_weight

# In the order of the enums in nodes.pxi.
REVISIONS = ("never", "replace", "restructure")
ADAPTATIONS = ("static", "every-node", "whole-tree")
PREDICTORS = ("majority", "naive-bayes", "adaptive")

_INTERVALS = {
    "grace_period": "(0, inf)",
    "reevaluation_period": "(0, inf)",
    "split_confidence": "(0, 1)",
    "tie_threshold": "[0, inf)",
    "revision_tie_threshold": "[0, inf)",
    "revision_margin": "[0, inf)",
    "drift_confidence": "(0, 1)",
    "swap_confidence": "(0, 1)",
}


@declares_parameters
class GrowthParameters:
    """The parameters of every stream tree. An estimator inherits these groups as its own.

    Parameters
    ----------
    grace_period : float
        The weight that a leaf sees between two looks at its best test.
    split_confidence : float
        The δ of the Hoeffding bound. Smaller values wait for more rows.
    tie_threshold : float
        Once the bound is below this, a leaf splits on any gain.
    max_depth : int or None
        The depth limit of a tree, whose root has depth 0.
    max_multiway : int or None
        A column with more categories gets only tests of one category against the rest.
    leaf_prediction : "majority", "naive-bayes" or "adaptive"
        "adaptive" uses whichever of the other two has been right more often at the leaf.
    shrinkage : "auto" or 0
        "auto" smooths the probabilities of majority leaves. 0 gives their raw shares.
    max_memory_mb : float or None
        Past this size, a tree's least promising nodes stop collecting statistics.
    class_weight : dict or None
        `{label: factor}`, which multiplies the weight of that label's rows. Others get 1.
    reevaluation_period : float
        The weight that an inner node sees between two looks for a better test.
    max_branch_length : int
        How many levels a restructuring reaches down. With 1, every revision starts anew.
    """

    grace_period: float = 200
    split_confidence: float = 0.001
    tie_threshold: float = 0.05
    max_depth: int | None = 20
    max_multiway: int | None = 16
    leaf_prediction: str = "majority"
    shrinkage: float | str = "auto"
    max_memory_mb: float | None = 100
    class_weight: dict[Any, float] | None = None


@declares_parameters
class RevisionParameters:
    """The parameters of a tree that revises its splits.

    Parameters
    ----------
    revision_tie_threshold : float
        Once the bound is below this, a test is revised even for a lead that is not significant.
    revision_margin : float
        That lead must exceed this share of `revision_tie_threshold`.
    """

    reevaluation_period: float = 200
    revision_tie_threshold: float = 0.05
    revision_margin: float = 0.5


@declares_parameters
class AdaptationParameters:
    """The parameters of a tree that grows challengers when its error rises.

    Parameters
    ----------
    drift_confidence : float
        The δ of ADWIN, which watches the errors. Smaller values raise fewer alarms.
    swap_confidence : float
        The δ of the comparison between a tree and its challenger.
    min_window : int
        That comparison waits until both have more than this many rows in their windows.
    """

    drift_confidence: float = 0.002
    swap_confidence: float = 0.05
    min_window: int = 200


@declares_parameters
class Options(AdaptationParameters, RevisionParameters, GrowthParameters):
    eager: bool = True
    revision: str = "restructure"
    adaptation: str = "static"
    max_branch_length: int = 5

    @classmethod
    def among(cls, given: dict[str, Any]) -> Self:
        """From an estimator's parameters, checked, and without those that are not a tree's."""
        options = cls(**{name: value for name, value in given.items() if hasattr(cls, name)})
        options._check()
        return options

    def _check(self) -> None:
        if self.adaptation == "every-node" and self.revision != "never":
            raise ValueError("a tree that adapts at every node never revises")
        for name, interval in _INTERVALS.items():
            number(name, getattr(self, name), interval)
        if read_class_weight(self.class_weight) == "balanced":
            raise ValueError(
                "a stream model keeps no rows to balance; give class_weight as a dict of labels' "
                "weights"
            )
        choice("leaf_prediction", self.leaf_prediction, PREDICTORS)
        auto_or_zero("shrinkage", self.shrinkage)
        whole("min_window", self.min_window, 0)
        whole("max_branch_length", self.max_branch_length, 1)
        if self.max_depth is not None:
            whole("max_depth", self.max_depth, 0)
        if self.max_multiway is not None:
            whole("max_multiway", self.max_multiway, 2)
        if self.max_memory_mb is not None:
            number("max_memory_mb", self.max_memory_mb, "(0, inf)")

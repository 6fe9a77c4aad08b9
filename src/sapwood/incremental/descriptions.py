"""The stream models' parameters as `help()` describes them. Each is written once, here."""

import inspect
import textwrap
from collections.abc import Callable
from typing import TypeVar

Kind = TypeVar("Kind", bound=type)

_PARAMETERS = {
    "grace_period": ("float", "The weight that a leaf sees between two looks at its best test."),
    "reevaluation_period": (
        "float",
        "The weight that an inner node sees between two looks for a better test.",
    ),
    "split_confidence": (
        "float",
        "The δ of the Hoeffding bound. Smaller values wait for more rows.",
    ),
    "tie_threshold": ("float", "Once the bound is below this, a leaf splits on any gain."),
    "revision_tie_threshold": (
        "float",
        "Once the bound is below this, a test is revised even for a lead that is not significant.",
    ),
    "revision_margin": ("float", "That lead must exceed this share of `revision_tie_threshold`."),
    "drift_confidence": (
        "float",
        "The δ of ADWIN, which watches the errors. Smaller values raise fewer alarms.",
    ),
    "swap_confidence": ("float", "The δ of the comparison between a tree and its challenger."),
    "min_window": (
        "int",
        "That comparison waits until both have more than this many rows in their windows.",
    ),
    "max_depth": ("int or None", "The depth limit of a tree, whose root has depth 0."),
    "max_branch_length": (
        "int",
        "How many levels a restructuring reaches down. With 1, every revision starts anew.",
    ),
    "max_multiway": (
        "int or None",
        "A column with more categories gets only tests of one category against the rest.",
    ),
    "leaf_prediction": (
        '{"majority", "naive-bayes", "adaptive"}',
        '"adaptive" uses whichever of the other two has been right more often at the leaf.',
    ),
    "shrinkage": (
        '"auto" or 0',
        '"auto" smooths the probabilities of majority leaves. 0 gives their raw shares.',
    ),
    "max_memory_mb": (
        "float or None",
        "Past this size, a tree's least promising nodes stop collecting statistics.",
    ),
    "class_weight": (
        "dict or None",
        "`{label: factor}`, which multiplies the weight of that label's rows. Others get 1.",
    ),
    "categorical_features": (
        "list or None",
        "Columns of numbers to treat as categories, by name or index.",
    ),
    "unknown_features": (
        '{"error", "add"}',
        "What to do with a column that the first rows did not have.",
    ),
}


def describes_parameters(**own: tuple[str, str]) -> Callable[[Kind], Kind]:
    """Put a section on a class's parameters before its examples. `own` adds types and texts."""

    def describe(kind: Kind) -> Kind:
        section = "Parameters\n----------\n"
        for name, parameter in inspect.signature(kind).parameters.items():
            types, text = (_PARAMETERS | own)[name]
            section += f"{name} : {types}, default {parameter.default!r}\n"
            section += textwrap.indent(textwrap.fill(text, 88), "    ") + "\n"
        summary, heading, examples = inspect.cleandoc(kind.__doc__ or "").partition("Examples\n")
        kind.__doc__ = f"{summary}{section}\n{heading}{examples}"
        return kind

    return describe

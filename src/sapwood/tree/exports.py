"""What the exports share."""

from sapwood.tree.views import TreeViews


def check_exportable(trees: TreeViews, target: str) -> None:
    if trees.flat.naive_bayes:
        raise ValueError(
            f"{target} cannot express naive-Bayes leaves, whose answer depends on the whole row; "
            'use leaf_prediction="majority"'
        )
    if trees.classes == []:
        raise ValueError(f"{target} cannot express a classifier that has no classes")
    if not trees.columns:
        raise ValueError(f"{target} cannot express a model that has no columns")

"""What rows add to the live ensemble's leaves, worked out in NumPy.

Only each row's gradients come from the loss's own code.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.boosting import booster
from sapwood.boosting.booster import BoostedTrees
from sapwood.table.batch import Floats

G_SCALE = 2.0**49


def add_up(
    learner: BoostedTrees,
    ensemble: dict[str, Any],
    rows: tuple[Floats, Floats, Floats],
    leads: Floats,
    scores_by_tree: Floats | None = None,
) -> Floats:
    """By node: the sums of g, h and weight of these values, targets and weights, and their count.

    Gradients are taken at the fitted scores plus `leads`, unless the scores are given.
    """
    (values, targets, weights), scale = rows, booster.read_scale(learner)
    nodes, outputs = ensemble["nodes"], len(ensemble["base"])
    if ensemble["classes"]:
        ranks = {code: rank for code, rank, *_ in ensemble["classes"]}
        targets = np.array([ranks.get(code, -1) for code in targets.tolist()], dtype=float)
    sums, shares = np.zeros((4, len(nodes))), weights / (scale["weight_unit"] or 1)
    # A third class says nothing about the odds of the first two.
    learned = shares * ((targets >= 0) | (outputs != 1 or not learner.settings.loss.classifies))
    tree = 0
    for plan in ensemble["plans"]:
        scores = np.tile(np.array(ensemble["base"]), (len(targets), 1))
        for _ in range(plan["rounds"]):
            at = scores + leads if scores_by_tree is None else scores_by_tree[:, tree:][:, :outputs]
            g, h = booster.find_slopes(learner, np.ascontiguousarray(at), targets)
            for output in range(outputs):
                leaves = _find_leaves(nodes, ensemble["sets"], ensemble["roots"][tree], values)
                terms = (
                    learned * g[:, output] * G_SCALE,
                    learned * h[:, output] * scale["h_scale"],
                    shares * G_SCALE,
                    (shares > 0).astype(float),
                )
                for total, term in zip(sums, terms, strict=True):
                    np.add.at(total, leaves, np.rint(term))
                scores[:, output] += nodes["fitted"][leaves]
                tree += 1
    return sums


def _find_leaves(
    nodes: NDArray[np.void], sets: NDArray[np.int32], root: int, values: Floats
) -> NDArray[np.intp]:
    leaves = np.empty(len(values), dtype=np.intp)
    waiting = [(int(root), np.arange(len(leaves)))]
    while waiting:
        at, rows = waiting.pop()
        child, column, missing, subset, low, high = nodes[at].item()[:6]
        if not child:
            leaves[rows] = at
            continue
        x = values[rows, column]
        if subset >= 0:
            left = np.isin(x, sets[subset + 1 : subset + 1 + sets[subset]])
        else:
            left = np.where(np.isnan(x), missing == 0, (low <= x) & (x <= high))
        waiting += (child, rows[left]), (child + 1, rows[~left])
    return leaves

"""Opens a boosted model of format version 3 or older.

Those had one member and no sums in their leaves. A row that came after the witness had a score for
each tree, where it has a lead today.
"""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from sapwood.boosting import booster
from sapwood.boosting.booster import BoostedTrees
from sapwood.boosting.leaf_sums import add_up
from sapwood.boosting.losses import LOSSES
from sapwood.boosting.settings import BoostingSettings
from sapwood.persistence.declared import Array, checked
from sapwood.table.batch import Floats


def upgrade(
    learner: BoostedTrees, saved: dict[str, Any], targets: Floats, weights: Floats
) -> dict[str, Any]:
    """The same state in today's form, with empty leaves and leads of 0."""
    facts, added = saved["facts"], checked(saved, {"added": Array("i8", "added")})["added"]
    if "spread" in facts:
        witness = np.delete(targets, added), np.delete(weights, added)
        facts = _from_version_2(facts, learner.settings, *witness)
    sums = dict.fromkeys(["g", "h", "weight"], np.zeros(len(saved["nodes"]["child"]), np.int64))
    no_guesses = {name: np.empty(0, kind) for name, kind, *_ in booster.GUESS_FIELDS.descr}
    live = {name: saved[name] for name in ("roots", "sets", "added")} | {
        "classes": [[*entry, 0] for entry in facts["classes"]],
        "plans": [asdict(learner.settings.plain)] if facts["base"] else [],
        "optimism": 1.0,
        "fit_work": 0,
        "nodes": saved["nodes"] | sums,
        "leads": np.zeros((len(added), len(facts["base"]))),
        "held_out": no_guesses,
    }
    return saved | {"live": facts | live, "shadow": None, "arrivals": no_guesses}


def restore_sums(learner: BoostedTrees, live: dict[str, Any], scores: Any) -> None:
    """Count the rows in the planted leaves, and give each leaf the value that it was stored with.

    With a lead of 0 a new row has other gradients than it had. The step from which a leaf measures
    its change makes up for that, until the next fit.
    """
    added = live["added"]
    lengths = {"added": len(added), "trees": len(live["roots"])}
    scores = Array("f8", "added trees").read("scores", scores, lengths)
    booster.fill_leaves(learner)
    if scores.size:
        _, values, targets, weights, _ = learner.rows.read()
        rows = values[added], targets[added], weights[added]
        then, now = (add_up(learner, live, rows, live["leads"], given) for given in (scores, None))
        booster.shift_steps(learner, (then - now).astype(np.int64))


def _from_version_2(
    facts: dict[str, Any], settings: BoostingSettings, targets: Floats, weights: Floats
) -> dict[str, Any]:
    """The L2 term had no unit then, and -1 has the witness's error worked out from its rows.

    `spread` was the witness's squared error before any tree. If most of it has been deleted, the
    trees are bent around rows that have gone, and are fitted again.
    """
    is_spoiled = False
    is_poisson = settings.loss is LOSSES["poisson"]
    if (is_poisson or settings.loss is LOSSES["squared_error"]) and facts["base"]:
        with np.errstate(all="ignore"):
            mean = np.exp(facts["base"][0]) if is_poisson else facts["base"][0]
            shares = np.ldexp(weights, -math.frexp(facts["witness_weight"])[1])
            left = shares @ np.square((mean - targets) / facts["radius"]) * 2**49
        is_spoiled = left < facts["spread"] * (1 - settings.epsilon) / 2
    surprise = settings.epsilon if is_spoiled else 0.0
    unknown = dict.fromkeys(["l2_unit", "base_error", "wild_share"], 0.0)
    return facts | unknown | {"witness_error": -1.0, "surprise": surprise}

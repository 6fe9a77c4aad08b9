"""What a predictor tells of its model besides answers, for a server's metrics and for `show`."""

import math
from typing import Any, NamedTuple

import numpy as np

from sapwood.model.predictor import shares as sharing
from sapwood.table.schema import Schema
from sapwood.tree.flat import FlatTrees


class Summary(NamedTuple):
    shares: sharing.ByColumn
    plan: list[dict[str, Any]]
    gains: list[float]

    def stored(self) -> dict[str, Any]:
        shares = [None if own is None else list(own) for own in self.shares]
        return {"shares": shares, "plan": self.plan, "gains": self.gains}


def gains_of(flat: FlatTrees, schema: Schema) -> list[float]:
    """By feature, for boosting, whose saved nodes do not have their gains."""
    if flat.criterion != "gain":
        return []
    gains = np.bincount(flat.nodes["column"] + 1, flat.nodes["gain"], len(schema.names) + 1)[1:]
    return list(np.nan_to_num(schema.by_feature(gains.astype(float))).tolist())


def restore_summary(stored: dict[str, Any], schema: Schema) -> Summary:
    plan, gains = list(map(dict, stored["plan"])), list(stored["gains"])
    if not (
        all(type(each["share"]) is float and type(each["rounds"]) is int for each in plan)
        and len(gains) in (0, len(schema.features))
        and all(type(gain) is float and math.isfinite(gain) for gain in gains)
    ):
        raise ValueError("its summary is damaged")
    return Summary(sharing.restored(stored["shares"], schema), plan, gains)

"""A table for the tests of shards, and the same shards without a cluster."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from sapwood import (
    DynamicForestClassifier,
)
from sapwood.sharded.rows import shard_of

FEATURES = ["size", "age", "plan"]
FOREST = DynamicForestClassifier(5, max_depth=5, random_state=11)


def customers(count, first=0, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": first + np.arange(count),
            "size": np.where(rng.random(count) < 0.1, np.nan, rng.random(count)),
            "age": rng.integers(80, size=count),
            "plan": rng.choice(np.array(["basic", "gold", None]), count),
        }
    )
    frame["value"] = frame["size"].fillna(0) + (frame["plan"] == "gold") + rng.random(count)
    frame["label"] = np.where(frame["value"] > 1.3, "high", "low")
    return frame


def arguments(frame, target="label"):
    return {"X": frame[FEATURES], "y": frame[target], "keys": frame["id"]}


class InOneProcess:
    """The same shards, as plain forests."""

    def __init__(self, forest, count):
        seeds = range(forest.random_state, forest.random_state + count)
        self.shards = [clone(forest).set_params(random_state=seed) for seed in seeds]

    def upsert(self, X, y, keys):
        homes = shard_of(np.asarray(keys), len(self.shards))
        for index in set(homes):
            own = homes == index
            self.shards[index].upsert(X[own], y[own], keys=keys[own])

    def delete(self, keys):
        for each in self.shards:
            each.delete(keys, missing_ok=True)

    def answers(self, X):
        factors = self.shards[0].get_params().get("class_weight")
        factors = factors if isinstance(factors, dict) else {}
        targets = [each.rows()["target"].to_pylist() for each in self.shards]
        weights = [sum(factors.get(target, 1) for target in own) for own in targets]
        if not self.shards[0]._classifies:
            return np.average([each.predict(X) for each in self.shards], 0, weights)
        frames = [pd.DataFrame(s.predict_proba(X), columns=s.classes_) for s in self.shards]
        classes = sorted(set().union(*frames))
        return np.average([f.reindex(columns=classes, fill_value=0) for f in frames], 0, weights)


def files_with(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]

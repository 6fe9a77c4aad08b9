"""Small streams that change often, and settings under which trees react to every change."""

import numpy as np
import pytest

from sapwood import catalog

KINDS = ["ht", "efdt", "efhat", "plastic", "plastic-a"]
RESTLESS = {
    "grace_period": 15,
    "reevaluation_period": 20,
    "split_confidence": 0.6,
    "tie_threshold": 0.1,
    "revision_tie_threshold": 0.1,
    "drift_confidence": 0.3,
    "swap_confidence": 0.5,
    "min_window": 20,
    "max_multiway": 4,
}


def make(kind, **parameters):
    """A model of this name, with those of the parameters that it has."""
    model = catalog.make(kind, True)
    known = model.get_params()
    return model.set_params(**{name: v for name, v in parameters.items() if name in known})


def restless(kind, **parameters):
    return make(kind, **(RESTLESS | parameters))


def shifting(seed, rows=1000, missing=0.03, weighted=False):
    """(x, y, weight) of two numbers and three categories. Concepts, labels and levels change."""
    rng = np.random.default_rng(seed)
    for row in range(rows):
        if row % (rows // 5) == 0:
            first, second = rng.permutation(5)[:2]
            cuts, classes = rng.uniform(0.2, 0.8, 5), 2 + (row > 0) + (row > rows // 2)
            table = rng.integers(classes, size=(6, 6))
        levels = [rng.integers(2), rng.integers(3 if row < rows // 3 else 6), rng.integers(3)]
        numbers = rng.random(2).tolist()
        cells = [int(v > cut) for v, cut in zip(numbers, cuts, strict=False)] + levels
        label = rng.integers(classes) if rng.random() < 0.05 else table[cells[first], cells[second]]
        x = numbers + ["qzambk"[level] for level in levels]
        x = [None if rng.random() < missing else value for value in x]
        yield x, "dbca"[label], float(rng.choice([0, 0.5, 1, 1, 3])) if weighted else 1.0


def train(model, rows):
    for x, y, weight in rows:
        model.learn_one(x, y, weight=weight)
    return model


def numbers_of(model):
    """All that the tree holds."""
    return model._learned()["core"]["numbers"].tobytes()


def depth_of(model):
    return max(model._core.trees()[0].depths)


def written(node):
    """A node of `to_dict()` in the oracle's terms."""
    for key, form in (("threshold", "<="), ("category", "=="), ("categories", "in")):
        if key in node:
            return form, node["feature"], node[key]
    return None


def assert_same_tree(model, oracle):
    ours, theirs = model.to_dict()["nodes"], list(oracle.nodes(oracle.root))
    assert [written(node) for node in ours] == [test for test, _ in theirs]
    for node, (_, counts) in zip(ours, theirs, strict=True):
        assert node["value"] == counts or node["value"] == pytest.approx(counts, abs=1e-9)

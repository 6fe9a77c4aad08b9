"""Seeded tables and sequences of calls, which the release and today's code both run.

The recorded results depend on every value here, so add scenarios but never change one.
"""

import hashlib
import json

import numpy as np
from sklearn.base import is_classifier

import sapwood

KEYED = [
    "DynamicTreeClassifier",
    "DynamicTreeRegressor",
    "BoundedErrorTreeClassifier",
    "DynamicForestClassifier",
    "DynamicForestRegressor",
]
STREAM = [
    "HoeffdingTreeClassifier",
    "EFDTClassifier",
    "EFHATClassifier",
    "PlasticClassifier",
    "AdaptivePlasticClassifier",
    "PlasticForestClassifier",
]
NODE_KEYS = ["weight", "value", "feature", "children", "missing", "threshold"]
NODE_KEYS += ["category", "categories"]
TABLES = ["numbers", "few-values", "mixed", "weighted"]

# Each variant is a class and the parameters that differ from its defaults.
VARIANTS = {name: (name, {}) for name in KEYED + STREAM} | {
    "amortized": ("DynamicTreeClassifier", {"schedule": "amortized"}),
    "entropy": ("DynamicTreeClassifier", {"criterion": "entropy", "max_depth": None}),
    "exact": ("DynamicTreeClassifier", {"epsilon": 0, "max_depth": 4}),
    "pruned": ("DynamicTreeRegressor", {"min_samples_leaf": 7, "min_gain": 0.01}),
    "window": ("DynamicTreeClassifier", {"window": 2500}),
}


def make(class_name, **parameters):
    kind = getattr(sapwood, class_name)
    seed = {"random_state": 0} if "random_state" in kind().get_params() else {}
    return kind(**seed, **parameters)


def table(name, model, rows, seed, drift=False):
    """Columns, targets that suit the model, and weights. Only integer draws are used, because
    those are the same on every platform."""
    rng = np.random.RandomState(seed)

    def draw(values):
        return rng.randint(values, size=rows)

    fine, coarse, bit, level = draw(10**6) / 1000 - 500, draw(12), draw(2), draw(30)
    score = (fine > (-200 if drift else 100)) + (coarse % 5 < 2) * bit + (level % 3 == drift)
    score = score + (draw(8) == 0) * (draw(3) - 1)
    if name == "numbers":
        X = {"fine": fine, "noise": draw(10**6) / 7, "coarse": coarse + draw(100) / 100}
        X |= {"bit": bit * 1e9 + draw(50), "level": level % 3 - draw(1000) / 1024}
    elif name == "few-values":  # equal, mirrored and constant columns make gains tie
        X = {"fine": fine // 250, "coarse": coarse, "again": coarse, "mirror": -coarse}
        X |= {"bit": bit, "constant": np.zeros(rows), "level": level}
    else:
        X = {
            "fine": np.where(draw(10) == 0, np.nan, fine),
            "coarse": np.where((draw(4) == 0) & (score > 1), np.nan, coarse),
            "bit": (bit == 1).tolist(),
            "level": [None if each == 7 else f"level {each}" for each in level],
            "plan": [["basic", "plus", "pro"][each] for each in (level + (draw(5) == 0)) % 3],
        }
    if not is_classifier(model):
        y = score * 10 + (0 if name == "few-values" else draw(1000) / 300)
    elif name == "numbers":
        y = score > 1
    else:
        y = np.array(["low", "mid", "high"])[score.clip(0, 2)]
    weights = np.array([0, 0.1, 0.5, 1, 1, 1, 2, 7.25])[draw(8)] if name == "weighted" else None
    return X, y, weights


def records(X):
    columns = [np.asarray(column, dtype=object).tolist() for column in X.values()]
    return [dict(zip(X, row, strict=True)) for row in zip(*columns, strict=True)]


def digest(model):
    """Of every node's released keys, so that a new key is no change."""
    described = model.to_dict()
    trees = [
        [[node.get(key) for key in NODE_KEYS] for node in tree["nodes"]]
        for tree in described.get("trees", [described])
    ]
    text = json.dumps(trees, sort_keys=True)
    return f"{sum(map(len, trees))} nodes, {hashlib.sha256(text.encode()).hexdigest()[:12]}"


def keyed_steps(model, name):
    rows = 150 if hasattr(model, "n_estimators") else 2500
    model.fit(*table(name, model, rows, 1))
    yield "fit"
    X, y, weights = table(name, model, rows // 5, 2, drift=True)
    for row, x in enumerate(records(X)):
        model.learn_one(x, y[row].item(), weight=1.0 if weights is None else weights[row])
        if row % 3 == 0:
            model.delete_one(rows - 1 - row)
    yield "single updates"
    model.upsert(*table(name, model, 4, 3), keys=[rows, rows + 2, "a", "b"])
    model.delete([rows + 1, "a"])
    yield "small batches"
    model.refresh()
    yield "refresh"
    model.insert(*table(name, model, rows // 2, 4, drift=True))
    yield "a large batch"


def stream_steps(model, name):
    rows = 1500 if hasattr(model, "n_estimators") else 8000
    model.fit(*table(name, model, rows, 1))
    yield "fit"
    X, y, weights = table(name, model, rows, 2, drift=True)
    model.partial_fit(X, y, sample_weight=weights)
    yield "drift"


def run(variant, name):
    """`{step: digest}` for one variant on one table."""
    class_name, parameters = VARIANTS[variant]
    model = make(class_name, **parameters)
    steps = keyed_steps if class_name in KEYED else stream_steps
    return {step: digest(model) for step in steps(model, name)}


def answers(model):
    X = records(table("mixed", model, 8, 9)[0])
    return (model.predict_proba(X) if is_classifier(model) else model.predict(X)).tolist()


def learn_more(model):
    X, y, _ = table("mixed", model, 200, 8, drift=True)
    return model.partial_fit(X, y)

"""Seeded tables, which a release's fixtures were made from and today's code reads.

The recorded results depend on every value here, so add tables but never change one.
"""

import hashlib
import json

import numpy as np
from sklearn.base import is_classifier

import sapwood

NODE_KEYS = ["weight", "value", "feature", "children", "missing", "threshold"]
NODE_KEYS += ["category", "categories"]
LONG_TEXT = "a long note " * 20
ORDERS = """
CREATE TABLE orders (id int PRIMARY KEY, plan text, placed date, total numeric, late boolean){};
INSERT INTO orders SELECT n, 'plan ' || n % 2, date '2024-01-01' + n, n / 4.0, n % 2 = 0
FROM generate_series(1, 20) n
"""
TABLES = {
    "orders": ORDERS.format(""),
    "partitioned": ORDERS.format(
        """ PARTITION BY RANGE (id);
        CREATE TABLE early PARTITION OF orders FOR VALUES FROM (0) TO (11);
        CREATE TABLE later PARTITION OF orders FOR VALUES FROM (11) TO (99)"""
    ),
}


def make(class_name, **parameters):
    kind = getattr(sapwood, class_name)
    seed = {"random_state": 0} if "random_state" in kind().get_params() else {}
    return kind(**seed | parameters)


def table(model, rows, seed, drift=False):
    """Columns, targets that suit the model, and weights. Only integer draws are used, because
    those are the same on every platform."""
    rng = np.random.RandomState(seed)

    def draw(values):
        return rng.randint(values, size=rows)

    fine, coarse, bit, level = draw(10**6) / 1000 - 500, draw(12), draw(2), draw(30)
    score = (fine > (-200 if drift else 100)) + (coarse % 5 < 2) * bit + (level % 3 == drift)
    score = score + (draw(8) == 0) * (draw(3) - 1)
    X = {
        "fine": np.where(draw(10) == 0, np.nan, fine),
        "coarse": np.where((draw(4) == 0) & (score > 1), np.nan, coarse),
        "bit": (bit == 1).tolist(),
        "level": [None if each == 7 else f"level {each}" for each in level],
        "plan": [["basic", "plus", "pro"][each] for each in (level + (draw(5) == 0)) % 3],
    }
    if is_classifier(model):
        y = np.array(["low", "mid", "high"])[score.clip(0, 2)]
    else:
        y = score * 10 + draw(1000) / 300
        y = abs(y) if getattr(model, "loss", None) == "poisson" else y
    return X, y, np.array([0, 0.1, 0.5, 1, 1, 1, 2, 7.25])[draw(8)]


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


def answers(model):
    X = records(table(sapwood.DynamicTreeClassifier(), 8, 9)[0])
    return (model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)).tolist()


def event(op, key, table="t", **values):
    row = {"id": key, "plan": ["basic", "pro"][key % 2], "note": "x", "churned": key % 2 == 0}
    change = {"before": {"id": key}} if op == "d" else {"after": row | values}
    return json.dumps({"op": op, **change, "source": {"schema": "public", "table": table}}) + "\n"


def dask_client():
    """One worker in this process, with every port on loopback."""
    from distributed import Client

    return Client(
        n_workers=1,
        processes=False,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )

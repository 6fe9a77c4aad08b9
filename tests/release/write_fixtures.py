"""Record one of each thing that a release stores, which later versions must still open.

    PATH/TO/THE/RELEASE/python -m tests.release.write_fixtures COMMIT

Run it with the release installed. It writes only what is absent: a fixture is never rewritten.
"""

import base64
import io
import json
import lzma
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import sapwood
from sapwood.catalog import MODELS
from tests.release import scenarios
from tests.release.scenarios import LONG_TEXT, event
from tests.release.stored import FIXTURES

SMALL = {"n_estimators": 2, "max_depth": 3, "grace_period": 20, "tie_threshold": 0.5}
CLASSES = sorted({n for e in MODELS.values() for n in (e.classifier, e.regressor) if n})
TREE, FOREST = "DynamicTreeClassifier", "DynamicForestClassifier"
BOOSTED, BOOSTED_VALUES = "DynamicBoostingClassifier", "DynamicBoostingRegressor"
# Each is a class, with its parameters and the arguments of `trained`.
VARIANTS = {name: (name, {}) for name in CLASSES} | {
    "timed": (TREE, {"window": "2d"}),
    "shrunk": (TREE, {"shrinkage": 5, "categorical_splits": "subset"}),
    "balanced": (TREE, {"class_weight": "balanced"}),
    "indexed": (TREE, {"index": range(189, 99, -1)}),
    "exact": (FOREST, {"n_thresholds": 4, "epsilon": 0}),
    "exact-values": ("DynamicForestRegressor", {"n_thresholds": 4, "epsilon": 0}),
    "weighted-stream": ("PlasticClassifier", {"class_weight": {"high": 3}}),
    "boosting-binary": (BOOSTED, {"binary": True, "scale": None, "monotonic_cst": {"fine": 1}}),
    "boosting-balanced": (BOOSTED, {"class_weight": "balanced"}),
    "boosting-tiny-weights": (BOOSTED, {"binary": True, "scale": 1e-3}),
    "boosting-heavy-weights": (BOOSTED_VALUES, {"scale": 1e4}),
    "boosting-window": (BOOSTED, {"binary": True, "scale": None, "window": 1000}),
    "boosting-timed": (BOOSTED_VALUES, {"window": "2d"}),
    "boosting-amortized": (BOOSTED, {"schedule": "amortized", "responsiveness": 5}),
    "boosting-fit-due": (BOOSTED_VALUES, {"scale": None, "added": 13}),
    "boosting-absolute": (BOOSTED_VALUES, {"loss": "absolute_error"}),
    "boosting-poisson": (BOOSTED_VALUES, {"loss": "poisson"}),
    "boosting-quantile": (BOOSTED_VALUES, {"loss": "quantile", "quantile": 0.9}),
}
CUSTOMERS = "id,seen,note,plan,joined,spend,churned\n" + "".join(
    f"c{n:03},2024-05-{1 + n // 2:02},note {n},{['basic', 'pro', '007'][n % 3]},"
    f"2023-{1 + n % 12:02}-15,{n * 37 % 50 / 2},{'yes' if n % 3 == 0 else 'no'}\n"
    for n in range(40)
)
SALES = "id;day;price;sold\n" + "".join(
    f"{n};{13 + n % 15}.02.2024;{f'{n % 7},5' if n % 9 else 'unknown'};{n % 7 * 3},25\n"
    for n in range(1, 41)
)


def small(class_name, **parameters):
    known = scenarios.make(class_name).get_params()
    leaves = {"min_samples_leaf": 4} if "Boosting" in class_name else {}
    given = {name: value for name, value in SMALL.items() if name in known}
    return scenarios.make(class_name, **given | leaves | parameters)


def trained(class_name, binary=False, scale=1, added=2, index=None, **parameters):
    """A model between two fits: since the last, it has gained some rows and lost two."""
    model = small(class_name, **parameters)
    model.metadata_["owner"] = "billing"
    X, y, weights = scenarios.table(model, 90 + added, 5)
    X, y = scenarios.records(X), np.where(y == "high", y, "low") if binary else y
    weights = np.ones(len(y)) if scale is None else weights * scale
    first = X[:90] if index is None else pd.DataFrame(X[:90], index=index)
    if not hasattr(model, "rows"):
        return model.fit(first, y[:90], weights[:90])
    timed = isinstance(model.window, str)
    named = {"keys": [f"k{n}" for n in range(90)], "times": [3600 * n for n in range(90)]}
    model.fit(first, y[:90], weights[:90], **named if timed else {})
    for n in range(90, 90 + added):
        late = {"key": f"k{n}", "time": 3600 * 89} if timed else {}
        model.learn_one(X[n], y[n].item(), weight=weights[n], **late)
    for key in model.rows()["key"].to_pylist()[5:7] if index is None else []:
        model.delete_one(key)
    return model


def describe(model):
    return {
        "class": type(model).__name__,
        "parameters": model.get_params(),
        "trees": scenarios.digest(model),
        "answers": scenarios.answers(model),
        "rows": repr(model.rows().to_pydict()) if hasattr(model, "rows") else None,
        "exact": model.audit().exact if hasattr(model, "rows") else None,
    }


def store(thing, name):
    thing.save(f"{name}.sapwood")
    Path(f"{name}.pickle").write_bytes(pickle.dumps(thing))


def write_models():
    models = {name: trained(kind, **given) for name, (kind, given) in VARIANTS.items()}
    described = {name: describe(model) for name, model in models.items()}
    for name, model in models.items():
        model.save(f"{name}.sapwood", forget=False)
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
        # Pickling has refreshed the model, so that its deleted rows do not show.
        described[name]["pickled"] = {
            key: value for key, value in describe(model).items() if value != described[name][key]
        }
        store(model.freeze(), f"predictor-{name}")
    unfitted = [scenarios.make(name) for name in CLASSES] + [small(BOOSTED, window=1000)]
    Path("unfitted.pickle").write_bytes(pickle.dumps(unfitted))
    for place, model in enumerate(unfitted):
        model.save(f"unfitted-{place}.sapwood")
    adapted = [TREE, "DynamicTreeRegressor", "PlasticClassifier", "boosting-window"]
    adapters = {name: sapwood.to_river(models[name]) for name in adapted}
    Path("river.pickle").write_bytes(pickle.dumps(adapters))
    return described | {"unfitted": [model.get_params() for model in unfitted]}


def write_shards(client, name, estimator):
    """Checkpoints, and updates that are newer than them."""
    with sapwood.ShardedForest(estimator, n_shards=2, client=client, directory=name) as model:
        model.fit(*scenarios.table(estimator, 90, 5)[:2])
        model.upsert(*scenarios.table(estimator, 3, 6)[:2], keys=[1, 2, "new"])
        model.delete([3, 4])
        store(model.freeze(), f"predictor-{name}")
        return {"rows": model.n_rows_, "answers": scenarios.answers(model)}


def write_with_commands():
    Path("customers.csv").write_text(CUSTOMERS)
    Path("sales.csv").write_text(SALES)
    ten = "".join(event("c", n) for n in range(10))
    Path("events.jsonl").write_text(ten)
    waiting = event("c", 20, note="not labelled yet", churned=None)
    Path("notes.jsonl").write_text(ten + waiting + event("c", 21, note=LONG_TEXT) + event("d", 21))
    Path("tables.jsonl").write_text("".join(event("c", n, f"t_{n % 2}") for n in range(10)))
    for command in [
        "fit customers.csv --target churned --key id --time seen --drop note --set window=30d "
        "-o customers.sapwood",
        "fit sales.csv --key id --missing unknown --model boosting --set n_estimators=2 "
        "--set min_samples_leaf=4 -o sales.sapwood",
        "fit sales.csv --missing unknown --drop id -o keyless.sapwood",
        "follow events.jsonl followed.sapwood --key id --target churned --drop note "
        "--publish published.sapwood",
        "follow notes.jsonl notes.sapwood --key id --target churned",
        "follow tables.jsonl tables.sapwood --key id --target churned --table t_*",
    ]:
        subprocess.run([sys.executable, "-m", "sapwood", *command.split()], check=True)
    printed = subprocess.check_output(
        [sys.executable, "-m", "sapwood", "predict", "sales.sapwood", "sales.csv"], text=True
    )
    return {"sales": printed}


def write_positions():
    """What a killed follower of an idle table leaves: a model's file, and a later bookmark."""
    from tests.feeds.helpers import Database, until
    from tests.feeds.server import Server

    with Server() as server, tempfile.TemporaryDirectory() as scratch:
        for name, statements in scenarios.TABLES.items():
            Database(server.url())(f"CREATE DATABASE {name}")
            db, folder = Database(server.url(name)), Path(scratch, name)
            db(statements)
            folder.mkdir()
            options = {"target": "late", "save_to": folder / "orders.sapwood", "save_every": 0.1}
            with sapwood.follow(db.url, sapwood.DynamicTreeClassifier(), table="orders", **options):
                until(options["save_to"].exists)
                db("CREATE TABLE other AS SELECT 1")
                bookmark = until(lambda folder=folder: next(folder.glob(".*.position"), None))
                Path(name).mkdir()
                for path in (options["save_to"], bookmark):
                    assert os.fsencode(scratch) not in path.read_bytes()
                    shutil.copy(path, name)


def record():
    """What the files should answer, and the files themselves as a compressed archive in text."""
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        expected = write_models() | write_with_commands()
        with scenarios.dask_client() as client:
            for name, kind in [("shards", FOREST), ("boosted-shards", BOOSTED)]:
                expected[name] = write_shards(client, name, small(kind))
        write_positions()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path in sorted(filter(Path.is_file, Path().rglob("*"))):
                data = path.read_bytes()
                assert os.fsencode(folder) not in data, path
                assert os.fsencode(sys.prefix) not in data, path
                entry = tarfile.TarInfo(str(path))
                entry.size = len(data)
                tar.addfile(entry, io.BytesIO(data))
    return {**expected, "tar.xz": base64.b64encode(lzma.compress(archive.getvalue())).decode()}


def main(commit):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record().items()]
    with open(FIXTURES / f"{commit}-files.json", "x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

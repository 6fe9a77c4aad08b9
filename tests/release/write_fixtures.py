"""Record a release: its interface, its trees, and files that later versions must still open.

    PATH/TO/THE/RELEASE/python -m tests.release.write_fixtures

Run it with the release installed. It writes only what is absent: a fixture is never rewritten.
"""

import base64
import io
import json
import lzma
import os
import pickle
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import joblib

import sapwood
from tests.release import scenarios, surface

FIXTURES = Path(__file__).parent / "fixtures"
SMALL = {"n_estimators": 2, "max_depth": 3, "grace_period": 20, "tie_threshold": 0.5}
CUSTOMERS = "id,seen,note,plan,joined,spend,churned\n" + "".join(
    f"c{n:03},2024-05-{1 + n // 2:02},note {n},{['basic', 'pro', '007'][n % 3]},"
    f"2023-{1 + n % 12:02}-15,{n * 37 % 50 / 2},{'yes' if n % 3 == 0 else 'no'}\n"
    for n in range(40)
)


def event(n):
    row = {"id": n, "plan": ["basic", "pro"][n % 2], "note": "x", "churned": n % 2 == 0}
    return json.dumps({"op": "c", "after": row, "source": {"schema": "public", "table": "t"}})


ORDERS = """
CREATE TABLE orders (id int PRIMARY KEY, plan text, placed date, total numeric, late boolean);
INSERT INTO orders SELECT n, 'plan ' || n % 2, date '2024-01-01' + n, n / 4.0, n % 2 = 0
FROM generate_series(1, 20) n
"""


def trained(class_name, **parameters):
    known = scenarios.make(class_name).get_params()
    model = scenarios.make(class_name, **{k: v for k, v in SMALL.items() if k in known})
    model.set_params(**parameters)
    X, y, weights = scenarios.table("weighted", model, 90, 5)
    if "window" in parameters:
        model.fit(X, y, keys=[f"k{n}" for n in range(90)], times=[3600 * n for n in range(90)])
    else:
        model.fit(X, y, weights)
    if class_name in scenarios.KEYED:
        model.delete(model.rows()["key"].to_pylist()[5:7])
    model.metadata_["owner"] = "billing"
    return model


def describe(model):
    return {
        "class": type(model).__name__,
        "parameters": model.get_params(),
        "trees": scenarios.digest(model),
        "answers": scenarios.answers(model),
        "rows": repr(model.rows().to_pydict()) if hasattr(model, "rows") else None,
    }


def write_models():
    models = {name: trained(name) for name in scenarios.KEYED + scenarios.STREAM}
    models["timed"] = trained("DynamicTreeClassifier", window="2d")
    for name, model in models.items():
        model.save(f"{name}.sapwood")
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
        joblib.dump(model, f"{name}.joblib")
    unfitted = [scenarios.make(name) for name in scenarios.KEYED + scenarios.STREAM]
    Path("unfitted.pickle").write_bytes(pickle.dumps(unfitted))
    adapted = ["DynamicTreeClassifier", "DynamicTreeRegressor", "PlasticClassifier"]
    adapters = {name: sapwood.to_river(trained(name)) for name in adapted}
    Path("river.pickle").write_bytes(pickle.dumps(adapters))
    return {name: describe(model) for name, model in models.items()}


def write_shards():
    """Checkpoints, and updates that are newer than them."""
    from distributed import Client

    forest = scenarios.make("DynamicForestClassifier", n_estimators=2, max_depth=3)
    with (
        Client(n_workers=1, processes=False, dashboard_address=None) as client,
        sapwood.ShardedForest(forest, n_shards=2, client=client, directory="shards") as model,
    ):
        model.fit(*scenarios.table("mixed", forest, 90, 5))
        model.upsert(*scenarios.table("mixed", forest, 3, 6), keys=[1, 2, "new"])
        model.delete([3, 4])
        X = scenarios.records(scenarios.table("mixed", forest, 8, 9)[0])
        return {"rows": model.n_rows_, "answers": model.predict_proba(X).tolist()}


def write_with_commands():
    Path("customers.csv").write_text(CUSTOMERS)
    Path("events.jsonl").write_text("".join(f"{event(n)}\n" for n in range(10)))
    for command in [
        "fit customers.csv --target churned --key id --time seen --drop note --set window=30d "
        "-o customers.sapwood",
        "follow events.jsonl followed.sapwood --key id --target churned --drop note",
    ]:
        subprocess.run([sys.executable, "-m", "sapwood", *command.split()], check=True)


def record_files():
    """What the files should answer, and the files themselves as a compressed archive in text."""
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        expected = {**write_models(), "shards": write_shards()}
        write_with_commands()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path in sorted(filter(Path.is_file, Path().rglob("*"))):
                data = path.read_bytes()
                assert os.fsencode(folder) not in data, path
                assert os.fsencode(sys.prefix) not in data, path
                entry = tarfile.TarInfo(str(path))
                entry.size = len(data)
                tar.addfile(entry, io.BytesIO(data))
    return {**expected, "tar.xz": base64.b64encode(lzma.compress(archive.getvalue())).decode()}


def record_postgres():
    """A model that has followed a table, and so holds a position in a server's log."""
    import psycopg

    from tests.feeds.server import Server

    with Server() as server, tempfile.TemporaryDirectory() as folder:
        with psycopg.connect(server.url(), autocommit=True) as connection:
            connection.execute(ORDERS)
        path, model = Path(folder, "orders.sapwood"), sapwood.DynamicTreeClassifier()
        options = {"table": "orders", "target": "late", "save_to": path, "watch": False}
        sapwood.follow(server.url(), model, **options).wait()
        assert os.fsencode(folder) not in path.read_bytes()
        return {"xz": base64.b64encode(lzma.compress(path.read_bytes())).decode()}


def record_trees():
    return {
        f"{variant}/{table}": scenarios.run(variant, table)
        for variant in scenarios.VARIANTS
        for table in scenarios.TABLES
    }


def main():
    recorders = {
        "python": surface.python_surface,
        "commands": surface.command_surface,
        "trees": record_trees,
        "files": record_files,
        "postgres": record_postgres,
    }
    for name, record in recorders.items():
        path = FIXTURES / f"{sapwood.__version__}-{name}.json"
        if not path.exists():
            lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record().items()]
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def recorded(name):
    return json.loads((FIXTURES / f"0.1.0-{name}.json").read_text())


if __name__ == "__main__":
    main()

"""What the release wrote opens whole, and goes on learning."""

import base64
import hashlib
import io
import lzma
import pickle
import socket
import tarfile
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

import sapwood
from sapwood.cli.app import app
from tests.feeds.conftest import db, host, server  # noqa: F401
from tests.release import scenarios
from tests.release.write_fixtures import ORDERS, event, recorded

RELEASED = recorded("files")
OPENERS = {
    "sapwood": sapwood.load,
    "pickle": lambda name: pickle.loads(Path(name).read_bytes()),
    "joblib": joblib.load,
}


@pytest.fixture(autouse=True)
def among_the_files(tmp_path, monkeypatch):
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(RELEASED["tar.xz"]))) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def command(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("ending", OPENERS)
@pytest.mark.parametrize("name", [*scenarios.KEYED, *scenarios.STREAM, "timed"])
def test_a_model_opens_whole(name, ending):
    model, expected = OPENERS[ending](f"{name}.{ending}"), RELEASED[name]
    assert type(model) is getattr(sapwood, expected["class"])
    assert scenarios.digest(model) == expected["trees"]
    np.testing.assert_allclose(scenarios.answers(model), expected["answers"], atol=1e-12)
    assert model.metadata_ == {"owner": "billing"}
    if expected["rows"]:
        assert repr(model.rows().to_pydict()) == expected["rows"]
    # A parameter that was added since has its default.
    parameters = type(model)().get_params() | expected["parameters"]
    assert model.get_params() == clone(model).get_params() == parameters
    assert repr(model).startswith(expected["class"])


@pytest.mark.parametrize("ending", OPENERS)
@pytest.mark.parametrize("name", scenarios.KEYED + scenarios.STREAM)
def test_a_model_goes_on_learning_and_is_saved_again(name, ending):
    model = scenarios.learn_more(OPENERS[ending](f"{name}.{ending}"))
    assert scenarios.digest(model) != RELEASED[name]["trees"]
    model.save("again.sapwood")
    for again in (sapwood.load("again.sapwood"), pickle.loads(pickle.dumps(model))):
        assert scenarios.digest(again) == scenarios.digest(model)
    if name in scenarios.KEYED:
        rows = model.rows()
        assert rows["key"].to_pylist() == [key for key in range(290) if key not in (5, 6)]
        X = rows.drop_columns(["key", "target", "weight"])
        fresh = clone(model).fit(X, rows["target"], rows["weight"], keys=rows["key"])
        assert model.refresh().to_dict() == fresh.to_dict()


@pytest.mark.parametrize("ending", OPENERS)
def test_a_window_keeps_its_clock(ending):
    model = OPENERS[ending](f"timed.{ending}")
    assert model.expire(89 * 3600) == 0
    assert model.expire(91 * 3600) == 2


def test_unfitted_pickles():
    for model in OPENERS["pickle"]("unfitted.pickle"):
        new = scenarios.make(type(model).__name__)
        assert model.get_params() == clone(model).get_params() == new.get_params()
        assert scenarios.learn_more(model).to_dict() == scenarios.learn_more(new).to_dict()


def test_river_adapters():
    pytest.importorskip("river")
    for name, adapter in OPENERS["pickle"]("river.pickle").items():
        assert scenarios.digest(adapter.model) == RELEASED[name]["trees"]
        X, y, _ = scenarios.table("mixed", adapter.model, 1, 7)
        x, y = {**scenarios.records(X)[0], "a new column": 1.0}, y[0].item()
        adapter.learn_one(x, y)
        assert scenarios.digest(adapter.model) != RELEASED[name]["trees"]
        new = adapter.clone()
        new.learn_one(x, y)
        assert new.predict_one(x) == y


def test_a_sharded_forests_directory():
    distributed = pytest.importorskip("distributed")
    forest, expected = sapwood.DynamicForestClassifier(), RELEASED["shards"]
    X = scenarios.records(scenarios.table("mixed", forest, 8, 9)[0])
    with distributed.Client(n_workers=1, processes=False, dashboard_address=None) as client:
        with sapwood.ShardedForest.open("shards", client=client) as model:
            assert model.n_rows_ == expected["rows"]
            np.testing.assert_allclose(model.predict_proba(X), expected["answers"], atol=1e-12)
            assert model.insert(*scenarios.table("mixed", forest, 2, 7)).tolist() == [90, 91]
            assert model.delete(["new", 3, 5], missing_ok=True) == 2
            model.refresh()
        with sapwood.ShardedForest.open("shards", client=client) as model:
            assert model.n_rows_ == expected["rows"]


def test_a_model_from_the_command_line_remembers_its_columns():
    Path("changed.csv").write_text(
        "churned,spend,joined,plan,note,seen,id\nyes,3.5,2023-02-15,007,new,2024-06-02,c900\n"
    )
    command("update customers.sapwood --upsert changed.csv --delete c039")
    rows = sapwood.load("customers.sapwood").rows()
    assert rows.column_names == ["key", "plan", "joined", "spend", "target", "weight", "time"]
    assert rows["key"].to_pylist() == [f"c{n:03}" for n in [*range(4, 39), 900]]
    assert rows["plan"][-1].as_py() == "007"
    lines = command("predict customers.sapwood customers.csv").splitlines()
    assert lines[:3] == ["id,prediction", "c000,yes", "c001,no"]


def test_a_follower_resumes_from_its_position():
    with open("events.jsonl", "a") as file:
        file.write(f'{event(10)}\n{{"op": "d", "before": {{"id": 3}}}}\n')
    model = sapwood.load("followed.sapwood")
    with sapwood.follow("events.jsonl", model) as follower:
        follower.wait()
    assert follower.status.events == 2
    assert model.rows()["key"].to_pylist() == [0, 1, 2, 4, 5, 6, 7, 8, 9, 10]
    assert model.feature_names_in_.tolist() == ["plan"]


def test_a_follower_resumes_from_its_place_in_postgresqls_log(db):  # noqa: F811
    Path("orders.sapwood").write_bytes(
        lzma.decompress(base64.b64decode(recorded("postgres")["xz"]))
    )
    model = sapwood.load("orders.sapwood")
    # Leave on this server what the release left on its own, and give the position these numbers.
    db(ORDERS)
    [(oid,)] = db("SELECT 'orders'::regclass::oid")
    publication = f"sapwood_orders_{oid}"
    place = f"{socket.gethostname()}:{Path('orders.sapwood').resolve()}"
    slot = f"{publication}_{hashlib.sha256(place.encode()).hexdigest()[:12]}"
    db(f"CREATE PUBLICATION {publication} FOR TABLE orders")
    [(lsn,)] = db(f"SELECT lsn::text FROM pg_create_logical_replication_slot('{slot}', 'pgoutput')")
    [(system,)] = db("SELECT system_identifier::text FROM pg_control_system()")
    [(member,)] = db("SELECT oid FROM pg_publication_rel")
    model.metadata_["feed"].update(
        system=system, oid=oid, publication=publication, membership=member, slot=slot, lsn=lsn
    )
    db("DELETE FROM orders WHERE id < 6; UPDATE orders SET plan = 'new' WHERE id = 9")
    follower = sapwood.follow(db.url, model, save_to="orders.sapwood", watch=False)
    assert follower.wait(60)
    assert (follower.status.events, model.n_rows_) == (6, 15)
    assert model.rows(9)["plan"].to_pylist() == ["new"]

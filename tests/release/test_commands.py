"""What a release's commands and followers stored serves today's."""

import hashlib
import json
import socket
from pathlib import Path

import pytest

import sapwood
from sapwood.feeds.postgres.pgoutput import lsn_number, lsn_text
from tests.cli.conftest import sh  # noqa: F401
from tests.feeds.conftest import db, host, server  # noqa: F401
from tests.feeds.helpers import MARKER
from tests.release.scenarios import LONG_TEXT, TABLES, event
from tests.release.stored import FIRST, RELEASES, SECOND, opened, recorded, unpack, unpacked

# ruff: noqa: F811


def keys(path):
    return sorted(sapwood.load(path).rows()["key"].to_pylist())


def append(path, *lines):
    with open(path, "a") as file:
        file.writelines(lines)


@pytest.mark.parametrize("release", RELEASES)
def test_a_model_remembers_its_columns(sh, release):
    unpack(release, "customers.")
    Path("changed.csv").write_text(
        "churned,spend,joined,plan,note,seen,id\nyes,3.5,2023-02-15,007,new,2024-06-02,c900\n"
    )
    sh("update customers.sapwood --upsert changed.csv --delete c039")
    rows = sapwood.load("customers.sapwood").rows()
    assert rows.column_names == ["key", "plan", "joined", "spend", "target", "weight", "time"]
    assert rows["key"].to_pylist() == [f"c{n:03}" for n in [*range(4, 39), 900]]
    assert rows["plan"][-1].as_py() == "007"
    lines = sh("predict customers.sapwood customers.csv").out.splitlines()
    assert lines[:3] == ["id,prediction", "c000,yes", "c001,no"]


def test_a_model_remembers_how_its_files_are_written(sh):
    unpack(SECOND, "sales.")
    assert sh("predict sales.sapwood sales.csv").out == recorded(SECOND)["sales"]
    Path("new.csv").write_text("id;day;price;sold\n50;01.03.2024;unknown;1.000\n")
    sh("update sales.sapwood --upsert new.csv --delete 7")
    [row] = sapwood.load("sales.sapwood").rows([7, 50]).to_pylist()
    assert (row["key"], row["day"].month, row["price"], row["target"]) == (50, 3, None, 1000)


def test_a_model_that_was_fitted_without_a_key(sh):
    unpack(SECOND, "sales.csv", "keyless.")
    for change in ["--delete 7", "--upsert sales.csv --key id"]:
        assert "--row-numbers" in sh.fails(f"update keyless.sapwood {change}")
    sh("update keyless.sapwood --upsert sales.csv --delete 0 --row-numbers")
    assert keys("keyless.sapwood") == list(range(1, 80))


@pytest.mark.parametrize("release", RELEASES)
def test_a_follower_resumes_from_its_line(release):
    unpack(release, "events.")
    append("events.jsonl", event("c", 10), event("d", 3))
    model = opened(release, "followed")
    with sapwood.follow("events.jsonl", model) as follower:
        follower.wait()
    assert follower.status.events == 2
    assert model.rows()["key"].to_pylist() == [0, 1, 2, 4, 5, 6, 7, 8, 9, 10]
    assert model.feature_names_in_.tolist() == ["plan"]


def test_the_command_that_made_a_follower_resumes_it(sh):
    unpack(SECOND, "events.", "followed.", "published.")
    append("events.jsonl", event("c", 10, plan="new"), event("d", 3))
    resumed = sh(
        "follow events.jsonl followed.sapwood --key id --target churned --drop note "
        "--publish published.sapwood"
    )
    assert "2 events applied" in resumed.out
    assert type(sapwood.load("followed.sapwood")) is sapwood.DynamicTreeClassifier
    assert sapwood.load("published.sapwood").predict_one({"plan": "new"}) is True


def test_a_follower_has_the_text_that_later_events_leave_out(sh):
    unpack(SECOND, "notes.")
    append("notes.jsonl", event("c", 22, note=MARKER), event("u", 20, note=MARKER))
    assert "2 events applied" in sh("follow notes.jsonl notes.sapwood").out
    notes = sapwood.load("notes.sapwood").rows([20, 21, 22])["note"].to_pylist()
    assert [note.strip() for note in notes] == ["not labelled yet", LONG_TEXT.strip()]


def test_a_follower_knows_each_rows_table(sh):
    unpack(SECOND, "tables.")
    append("tables.jsonl", '{"op": "t", "source": {"schema": "public", "table": "t_1"}}\n')
    sh("follow tables.jsonl tables.sapwood")
    assert keys("tables.sapwood") == [0, 2, 4, 6, 8]


def move_to(db, table):
    """Leave on this server what the release left on its own, and give its numbers to the model."""
    model = sapwood.load("orders.sapwood")
    position = model.metadata_["feed"]
    db(TABLES[table])
    [(oid,)] = db("SELECT 'orders'::regclass::oid")
    publication = f"sapwood_orders_{oid}"
    place = f"{socket.gethostname()}:{Path('orders.sapwood').resolve()}"
    slot = f"{publication}_{hashlib.sha256(place.encode()).hexdigest()[:12]}"
    whole = " WITH (publish_via_partition_root = true)" * (table == "partitioned")
    db(f"CREATE PUBLICATION {publication} FOR TABLE orders{whole}")
    [(lsn,)] = db(f"SELECT lsn::text FROM pg_create_logical_replication_slot('{slot}', 'pgoutput')")
    [(system,)] = db("SELECT system_identifier::text FROM pg_control_system()")
    [(member,)] = db("SELECT oid FROM pg_publication_rel")
    if names := list((position.get("partitions") or {}).values()):
        query = "SELECT %s::regclass::oid::text, pg_relation_filenode(%s)"
        position["partition_files"] = dict(db(query, name, name)[0] for name in names)
        position["partitions"] = dict(zip(position["partition_files"], names, strict=True))
    for path in Path(table).glob(".*.position"):  # the slot has gone on to the bookmark
        bookmark, reached = json.loads(path.read_text()), lsn_number(lsn)
        saved = reached - (bookmark["reached"] - bookmark["saved"])
        moved = bookmark | {"slot": slot, "saved": saved, "reached": reached}
        Path(path.name.replace(bookmark["slot"][-12:], slot[-12:])).write_text(json.dumps(moved))
        lsn = lsn_text(saved)
    position.update(
        system=system, oid=oid, publication=publication, membership=member, slot=slot, lsn=lsn
    )
    return model


def stored_follower(db, release, table):
    if release == FIRST:
        Path("orders.sapwood").write_bytes(unpacked(recorded(FIRST, "postgres")["xz"]))
    else:
        unpack(release, f"{table}/")
        Path(table, "orders.sapwood").rename("orders.sapwood")
    return move_to(db, table)


@pytest.mark.parametrize(
    ("release", "table"), [(FIRST, "orders"), (SECOND, "orders"), (SECOND, "partitioned")]
)
def test_a_follower_resumes_from_its_place_in_postgresqls_log(db, release, table):
    model = stored_follower(db, release, table)
    db("DELETE FROM orders WHERE id < 6; UPDATE orders SET plan = 'new' WHERE id = 9")
    follower = sapwood.follow(db.url, model, save_to="orders.sapwood", watch=False)
    assert follower.wait(60)
    assert follower.status.events == 6
    assert keys("orders.sapwood") == list(range(6, 21))
    assert model.rows(9)["plan"].to_pylist() == ["new"]


@pytest.mark.parametrize("change", ["TRUNCATE early", "DROP TABLE early"])
def test_a_partition_that_went_while_the_follower_was_stopped(db, change):
    model = stored_follower(db, SECOND, "partitioned")
    db(change)
    assert sapwood.follow(db.url, model, save_to="orders.sapwood", watch=False).wait(60)
    assert keys("orders.sapwood") == list(range(11, 21))

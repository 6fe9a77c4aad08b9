"""What changes a table's rows without a word in the stream leads to a new snapshot."""

import contextlib
import logging
import threading

import pytest

import sapwood
from tests.feeds.helpers import held, on_both, until

PLAIN = """
    CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE pair AS (a mood, b int);
    CREATE DOMAIN moods AS mood[];
    CREATE TABLE t (id int PRIMARY KEY, x int, m {}, y bool);
    INSERT INTO t SELECT n, n, {}, n > 2 FROM generate_series(1, 9) n
"""
TABLES = {
    "plain": PLAIN.format("mood", "'sad'"),
    "array": PLAIN.format("moods", "'{sad}'"),
    "pair": PLAIN.format("pair", "'(sad,1)'"),
    "parts": """
        CREATE TABLE t (id int PRIMARY KEY, x int, m text, y bool) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (3);
        CREATE TABLE mid PARTITION OF t FOR VALUES FROM (3) TO (10) PARTITION BY RANGE (id);
        CREATE TABLE deep PARTITION OF mid FOR VALUES FROM (3) TO (6);
        CREATE TABLE rest PARTITION OF mid DEFAULT;
        INSERT INTO t SELECT n, n, 'ok', n > 2 FROM generate_series(1, 9) n
    """,
}
NEW = "CREATE TABLE p PARTITION OF t DEFAULT; INSERT INTO t VALUES (11, 1, 'ok', true)"
OTHER = "CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (11, 1, 'ok', true)"
PUBLISH = """DO $$ BEGIN EXECUTE (
    SELECT format('ALTER PUBLICATION %I SET (publish = %L)', pubname, '{}') FROM pg_publication
); END $$"""
CHANGES = {
    "truncate": ("parts", "TRUNCATE low"),
    "truncate nested": ("parts", "TRUNCATE deep"),
    "truncate twice": ("parts", "TRUNCATE t; INSERT INTO t VALUES (1, 1, '', true); TRUNCATE low"),
    "detach": ("parts", "ALTER TABLE mid DETACH PARTITION deep"),
    "detach concurrently": ("parts", "ALTER TABLE t DETACH PARTITION low CONCURRENTLY"),
    "drop": ("parts", "DROP TABLE mid"),
    "attach as it is made": ("parts", f"{OTHER}; ALTER TABLE t ATTACH PARTITION u DEFAULT"),
    "attach again": (
        "parts",
        "ALTER TABLE mid DETACH PARTITION rest; DELETE FROM rest WHERE id = 7;"
        "ALTER TABLE mid ATTACH PARTITION rest DEFAULT",
    ),
    "come and go": ("parts", f"{NEW}; DROP TABLE p"),
    "truncate as it is made": ("parts", f"{NEW}; TRUNCATE p"),
    "unlogged": (
        "parts",
        "ALTER TABLE low SET UNLOGGED; DELETE FROM low; ALTER TABLE low SET LOGGED",
    ),
    "new type": ("plain", "ALTER TABLE t ALTER x TYPE float8 USING x * 100"),
    "same type": ("plain", "ALTER TABLE t ALTER x TYPE int USING x * 100"),
    "reload": (
        "plain",
        "TRUNCATE t; INSERT INTO t VALUES (1, 1, 'ok', true);"
        "ALTER TABLE t ALTER x TYPE int USING x * 100",
    ),
    "new key": ("plain", "ALTER TABLE t ALTER id TYPE bigint USING id + 1000"),
    "new column": ("plain", "ALTER TABLE t DROP x, ADD x int DEFAULT 4"),
    "enum": ("plain", "ALTER TYPE mood RENAME VALUE 'sad' TO 'glum'"),
    "enum and back": (
        "plain",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'glum'; UPDATE t SET x = 0;"
        "ALTER TYPE mood RENAME VALUE 'glum' TO 'sad'",
    ),
    "enum in an array": ("array", "ALTER TYPE mood RENAME VALUE 'sad' TO 'glum'"),
    "composite": ("pair", "ALTER TYPE pair DROP ATTRIBUTE b"),
    "swap": ("plain", f"{OTHER}; ALTER TABLE t RENAME TO old; ALTER TABLE u RENAME TO t"),
    "made anew": ("plain", f"{OTHER}; DROP TABLE t; ALTER TABLE u RENAME TO t"),
    "publication": (
        "plain",
        f"{PUBLISH.format('insert')}; DELETE FROM t WHERE id = 1;"
        + PUBLISH.format("insert, update, delete, truncate"),
    ),
}


@pytest.fixture(autouse=True)
def frequent_checks(monkeypatch, caplog):
    monkeypatch.setattr("sapwood.feeds.postgres.stream.CHECK_EVERY", 0.05)
    caplog.set_level(logging.INFO, "sapwood.feeds")


def table(db):
    return db.labelled("(SELECT id, x, m::text, y FROM t) AS shown")


def resumed(db, path):
    model = sapwood.load(path)
    return model, sapwood.follow(db.url, model, save_to=path)


@on_both
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_is_not_sent(db, sync, path, name):
    """On one server it comes while the follower runs, and on the other while it is stopped."""
    made, change = CHANGES[name]
    db(TABLES[made])
    sync()
    running = (db("SHOW server_version_num")[0][0] > "18") == list(CHANGES).index(name) % 2
    model, run = resumed(db, path) if running else (None, contextlib.nullcontext())
    with run:
        db(change)
        if running:
            until(lambda: run.status and held(model) == table(db))
    assert sync(table=None) == table(db)
    db("UPDATE t SET x = 77 WHERE id = (SELECT max(id) FROM t)")
    assert (sync(), sync.status.events <= 1) == (table(db), True)
    assert len(db.slots()) == len(db("SELECT FROM pg_publication")) == 1


@on_both
@pytest.mark.parametrize("made", ["plain", "parts"])
def test_what_leaves_the_rows_alone_costs_no_snapshot(db, sync, caplog, made):
    db(TABLES[made])
    sync()
    for change in (
        "VACUUM (FREEZE, ANALYZE) t",
        "CREATE INDEX ON t (x); ALTER TABLE t ALTER x SET DEFAULT 1, ADD z int DEFAULT 4",
        "GRANT SELECT ON t TO PUBLIC; CREATE TYPE other AS ENUM ('a'); UPDATE t SET x = 1",
    ):
        db(change)
    assert (sync(), sync.status.events) == (table(db), 9)
    assert "new snapshot" not in caplog.text


@pytest.mark.parametrize("saves", [True, False])
def test_the_old_model_answers_and_takes_no_later_row(db, path, monkeypatch, saves):
    from sapwood.feeds.postgres import snapshot

    monkeypatch.setattr("sapwood.feeds.postgres.stream.CHECK_EVERY", 3600)
    db(TABLES["parts"])
    model, before = sapwood.DynamicTreeClassifier(), table(db)
    paused, looked = threading.Event(), threading.Event()

    def pausing(*arguments, load=snapshot._load):
        load(*arguments)
        paused.set()
        looked.wait(30)

    with sapwood.follow(
        db.url, model, table="t", target="y", save_to=path if saves else None
    ) as run:
        until(lambda: run.status.lag == 0)
        monkeypatch.setattr(snapshot, "_load", pausing)
        db("TRUNCATE low")
        db("UPDATE t SET x = 0 WHERE id = 9")
        assert paused.wait(30)
        seen = held(model), model.predict_one({"x": 1}), run.status.lag
        looked.set()
        assert seen == (before, False, None)
        until(lambda: held(model) == table(db))


def test_a_kill_after_the_slot_has_moved_leads_to_another_snapshot(db, sync, path, monkeypatch):
    db(TABLES["parts"])
    sync()
    db(CHANGES["come and go"][1])
    with monkeypatch.context() as patch:
        patch.setattr("sapwood.feeds.mirror.Mirror.adopt", lambda *_: bytes(2**62))
        with pytest.raises(MemoryError):
            sync()
    assert sync() == table(db)


def test_a_model_that_adds_columns_takes_a_new_one_with_its_default(db, sync):
    db(TABLES["parts"])
    sync(sapwood.DynamicTreeClassifier(unknown_features="add"))
    db("ALTER TABLE t ADD z int DEFAULT 4; DELETE FROM t WHERE id = 1")
    assert sync() == db.labelled("(SELECT id, x, m, z, y FROM t) AS shown")


def test_a_snapshot_of_nothing_but_malformed_rows_replaces_no_model(db, sync, path):
    db(TABLES["plain"])
    before = sync()
    db("ALTER TABLE t ALTER x TYPE float8 USING 'infinity'")
    with pytest.raises(ValueError, match="every row"):
        sync(skip_malformed=True)
    assert held(sapwood.load(path)) == before


@on_both
@pytest.mark.parametrize("at_the_start", [True, False])
def test_tables_that_inherit_are_left_out_only_on_request(db, sync, at_the_start):
    db(TABLES["plain"])
    own = table(db) if at_the_start else sync()
    db("CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (99, 1, 'ok', true)")
    with pytest.raises(ValueError, match=r"'child', by inheritance.*--table 'ONLY public\.t'"):
        sync()
    assert sync(table="ONLY public.t") == own
    db("UPDATE child SET x = 2")
    assert sync() == own


KEYED = """
    CREATE TABLE t (id int {}, x int, y bool); ALTER TABLE t REPLICA IDENTITY FULL;
    INSERT INTO t VALUES (1, 1, true), (2, 2, false), (3, 3, NULL)
"""


@on_both
@pytest.mark.parametrize("index", ["", "CREATE UNIQUE INDEX ON t (id) WHERE x < 9"])
def test_a_key_that_is_not_unique_is_refused(db, sync, path, index):
    db(f"{KEYED.format('')}; {index}; INSERT INTO t VALUES (3, 9, true)")
    with pytest.raises(ValueError, match=r"'id' is not unique in public\.t: .* have 3; give --key"):
        sync(key="id", skip_malformed=True)
    assert (path.exists(), db("SELECT FROM pg_publication")) == (False, [])


@on_both
@pytest.mark.parametrize(
    ("constraint", "change"),
    [
        ("", "INSERT INTO t VALUES (1, 9, true)"),
        ("", "INSERT INTO t VALUES (3, 9, true)"),  # beside a row that the model does not hold
        ("", "UPDATE t SET id = 1, x = 9 WHERE id = 2"),
        ("UNIQUE", "ALTER TABLE t DROP CONSTRAINT t_id_key; INSERT INTO t VALUES (1, 9, true)"),
    ],
)
def test_a_key_that_stops_being_unique_stops_the_follower(db, sync, path, constraint, change):
    db(KEYED.format(constraint))
    before = sync(key="id")
    db(change)
    with pytest.raises(ValueError, match="is not unique"):
        sync()
    assert held(sapwood.load(path)) == before
    db("DELETE FROM t WHERE x = 9")
    assert sync() == db.labelled()

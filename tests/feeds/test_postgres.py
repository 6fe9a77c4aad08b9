"""A model that follows a PostgreSQL table holds exactly its labelled rows."""

import os
import threading
from datetime import UTC, date, datetime, time, timedelta

import pytest

import sapwood
from sapwood import catalog
from sapwood.feeds.postgres.pgoutput import lsn_number
from sapwood.store.interface import KeyedHandle
from tests.feeds.helpers import (
    BIG,
    TEN_ROWS,
    confirmed,
    held,
    on_both,
    saved_position,
    start_command,
    until,
)

ROLES = {"table": "t", "target": "y"}


@pytest.fixture
def db(db):
    db(TEN_ROWS)
    return db


@on_both
def test_a_snapshot_and_then_each_kind_of_change(db, sync):
    assert sync() == db.labelled()
    for change, events in [
        ("INSERT INTO t VALUES (11, NULL, '', true), (12, 1, 'a', NULL)", 2),
        ("UPDATE t SET y = false WHERE id = 12", 1),
        ("UPDATE t SET y = NULL WHERE id = 1", 1),
        ("UPDATE t SET id = id + 100 WHERE id < 4", 3),
        ("DELETE FROM t WHERE id IN (5, 101)", 2),
        ("BEGIN; DELETE FROM t; ROLLBACK", 0),
        ("CREATE TABLE other AS SELECT 1", 0),
        ("TRUNCATE t; INSERT INTO t VALUES (1, 1, 'z', true)", 2),
    ]:
        db(change)
        assert (sync(), sync.status.events) == (db.labelled(), events), change


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


VALUES = [
    ("int2", "-3", -3),
    ("int8", "9007199254740992", 2**53),
    ("float4", "0.1", 0.1),
    ("float8", "0.30000000000000004", 0.1 + 0.2),
    ("float8", "NaN", None),
    ("numeric(9, 3)", "-12.345", -12.345),
    ("money", "-1234.5", -1234.5),
    ("positive", "7", 7),
    ("bool", "f", False),
    ("text", "a\tb\nc\r\\N \\ é 🌳 '", "a\tb\nc\r\\N \\ é 🌳 '"),
    ("text", "\\N", "\\N"),
    ("text", "", ""),
    ("varchar(9)", "007", "007"),
    ("mood", "sad", "sad"),
    ("bytea", "\\x00ff", "\\x00ff"),
    ("jsonb", '{"a":[1]}', '{"a": [1]}'),
    ("text[]", '{"a b",NULL}', '{"a b",NULL}'),
    ("date", "2024-02-29", seconds(2024, 2, 29)),
    ("date", "infinity", None),
    ("date", "0001-12-31 BC", seconds(1, 1, 1) - 86400),
    ("date", "10000-01-01", seconds(9999, 12, 31) + 86400),
    ("timestamp", "1969-03-04 05:06:07.000008", seconds(1969, 3, 4, 5, 6, 7, 8)),
    ("timestamptz", "2024-03-04 05:06:07.5+02", seconds(2024, 3, 4, 3, 6, 7, 500_000)),
    ("timestamptz", "-infinity", None),
    ("time", "24:00:00", 86400),
    ("timetz", "01:00:00.25+05:30", 19.5 * 3600 + 0.25),
    ("interval", "1 mon -2 days -00:00:01.5", 28.4375 * 86400 - 1.5),
    ("interval", "0", 0),
]


@on_both
def test_the_snapshot_and_the_stream_give_the_same_values(db, sync):
    columns = ", ".join(f"c{place} {kind}" for place, (kind, _, _) in enumerate(VALUES))
    db("DROP TABLE t; CREATE TYPE mood AS ENUM ('sad')")
    db("CREATE DOMAIN whole AS int; CREATE DOMAIN positive AS whole CHECK (VALUE > 0)")
    db(f"CREATE TABLE t (id int PRIMARY KEY, {columns}, y int)")
    insert = f"INSERT INTO t VALUES (%s, {'%s, ' * len(VALUES)} 3)"
    for key in (1, 3):
        db(insert, key, *(text for _, text, _ in VALUES))
        db(insert, key + 1, *[None] * len(VALUES))
        rows = sync()
    values, nulls = (*(value for _, _, value in VALUES), 3), (*[None] * len(VALUES), 3)
    assert rows == {1: values, 2: nulls, 3: values, 4: nulls}
    assert repr(rows[1]) == repr(rows[3])


def test_python_dates_meet_the_same_numbers(db, sync, path):
    values = {"a": date(2024, 1, 2), "b": time(3, 4, 5, 6), "c": timedelta(1, 2, 3)}
    values["d"] = datetime(2024, 1, 2, 3, 4, 5, 678901, tzinfo=UTC)
    db("CREATE TABLE u (id int PRIMARY KEY, a date, b time, c interval, d timestamptz, y int)")
    db("INSERT INTO u VALUES (1, %s, %s, %s, %s, 0)", *values.values())
    assert list(sync(table="u")[1][:-1]) == sapwood.load(path).encode([values])[0].tolist()
    assert sapwood.load(path).rows().select(list(values)).to_pylist() == [
        {**values, "a": datetime(2024, 1, 2), "d": values["d"].replace(tzinfo=None)}
    ]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
@pytest.mark.parametrize("window", [None, 3])
def test_large_values_that_an_update_leaves_out(db, sync, identity, window):
    db(f"ALTER TABLE t REPLICA IDENTITY {identity}, ALTER note SET STORAGE EXTERNAL")
    db(f"UPDATE t SET note = id || {BIG.format('a')}, y = CASE WHEN id > 3 THEN y END")
    sync(sapwood.DynamicTreeClassifier(window=window))
    for change, key in [
        ("UPDATE t SET x = 0 WHERE id = 10", 10),
        ("UPDATE t SET x = 0 WHERE id = 4", 4),
        ("UPDATE t SET y = true WHERE id = 1", 1),
        ("UPDATE t SET id = 50 WHERE id = 1", 50),
        (
            f"UPDATE t SET note = {BIG.format('b')}, y = NULL WHERE id = 50;"
            "UPDATE t SET y = false WHERE id = 50",
            50,
        ),
        # By the time that row 2 is looked up, its key is another row's.
        (
            "UPDATE t SET y = true WHERE id = 2; COMMIT; UPDATE t SET id = 60 WHERE id = 2;"
            "COMMIT; UPDATE t SET id = 2 WHERE id = 3",
            60,
        ),
    ]:
        db(change)
        rows, table = sync(), db.labelled()
        assert key in rows
        assert rows == (table if window is None else {key: table[key] for key in rows}), change


def test_readers_see_transactions_whole(db, monkeypatch):
    monkeypatch.setattr("sapwood.feeds.postgres.transaction.IN_MEMORY", 5000)
    db("TRUNCATE t; INSERT INTO t SELECT n, 0, 'a', n % 2 = 0 FROM generate_series(1, 1000) n")
    model, seen = sapwood.DynamicTreeClassifier(), set()

    def last_seen():
        rows = held(model)
        seen.add((len(rows), len({row[0] for row in rows.values()})))
        return run.status and rows and rows[1][0]

    with sapwood.follow(db.url, model, **ROLES) as run:
        until(lambda: run.status.rows)
        for _ in range(10):
            db("UPDATE t SET x = x + 1")
        until(lambda: last_seen() == 10)
    assert seen == {(1000, 1)}


def test_no_gap_between_the_snapshot_and_the_stream(db, sync):
    done = threading.Event()

    def write():
        with db.connect() as connection:
            while not done.wait(0.001):
                connection.execute("INSERT INTO t SELECT max(id) + 1, 0, 'a', true FROM t")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        until(lambda: len(db.labelled()) > 20)
        sync()
        first = sync.status.events
        until(lambda: len(db.labelled()) > first + 20)
    finally:
        done.set()
        writer.join()
    assert sync() == db.labelled()
    assert first + sync.status.events == len(db.labelled())


def test_a_table_that_is_rewritten_as_its_snapshot_begins(db, sync, monkeypatch):
    from sapwood.feeds.postgres.link import Link

    rewrites = ["ALTER TABLE t ADD z float8 DEFAULT random(); ALTER TABLE t DROP z"]

    def send(link, text, *arguments, send=Link.send):
        if text.startswith("COPY") and rewrites:
            db(rewrites.pop())
        send(link, text, *arguments)

    monkeypatch.setattr(Link, "send", send)
    assert sync() == db.labelled()
    assert not rewrites


@pytest.mark.parametrize("name", catalog.MODELS)
def test_every_dynamic_model_follows(db, sync, name):
    model = catalog.make(name, classifies=True)
    if not hasattr(model, "upsert"):
        with pytest.raises(TypeError, match="dynamic model"):
            sync(model)
        return
    sync(model)
    db("UPDATE t SET y = NOT y, id = id + 20 WHERE id > 7; DELETE FROM t WHERE id = 1")
    assert sync() == db.labelled()


def test_only_what_is_saved_is_acknowledged(db, sync, path):
    sync()
    model, before = sapwood.load(path), saved_position(path)
    with sapwood.follow(db.url, model, save_to=path, save_every=3600):
        db("DELETE FROM t WHERE id = 1")
        [(deleted,)] = db("SELECT pg_current_wal_lsn()")
        until(lambda: db("SELECT FROM pg_stat_replication WHERE write_lsn >= %s", deleted))
        assert model.n_rows_ == 9
        assert confirmed(db) == before == saved_position(path)
    until(lambda: confirmed(db) == saved_position(path) > before)


@on_both
def test_an_idle_table_neither_holds_back_the_log_nor_rewrites_the_model(db, sync, path, tmp_path):
    db("ALTER TABLE t ADD seen int; CREATE TABLE other (n int)")
    sync(drop="seen")
    written = path.stat()
    with sapwood.follow(db.url, sapwood.load(path), save_to=path, save_every=0.05) as run:
        for change in "INSERT INTO other SELECT generate_series(1, 1000)", "UPDATE t SET seen = 1":
            db(change)
            [(end,)] = db("SELECT pg_current_wal_lsn()::text")
            until(lambda end=end: confirmed(db) >= lsn_number(end) and run.status.lag == 0)
        assert (path.stat().st_ino, path.stat().st_mtime_ns) == (
            written.st_ino,
            written.st_mtime_ns,
        )
    assert confirmed(db) <= saved_position(path) >= lsn_number(end)
    assert os.listdir(tmp_path) == [path.name]


def test_a_follower_that_is_killed_while_idle_resumes_but_an_older_copy_does_not(db, sync, path):
    sync()
    older = path.read_bytes()
    db("DELETE FROM t WHERE id = 1")
    sync()
    saved, process = path.read_bytes(), start_command(db.url, path, "--save-every", "0.05")
    db("CREATE TABLE other AS SELECT 1")
    until(lambda: confirmed(db) > saved_position(path))
    process.kill()
    process.join()
    assert path.read_bytes() == saved
    path.write_bytes(older)
    with pytest.raises(ValueError, match="older copy"):
        sync()
    path.write_bytes(saved)
    db("DELETE FROM t WHERE id = 2")
    assert sync() == db.labelled()


@on_both
@pytest.mark.parametrize("saves", [True, False])
def test_it_connects_again(host, db, path, saves):
    model, options = sapwood.DynamicTreeClassifier(), {"save_to": path} if saves else {}
    with sapwood.follow(db.url, model, save_every=3600, **ROLES, **options) as run:
        for interrupt in (
            lambda: None,
            lambda: db.slots("pg_terminate_backend(active_pid)"),
            lambda: host.restart("fast" if saves else "immediate"),
        ):
            interrupt()
            db("DELETE FROM t WHERE id = (SELECT min(id) FROM t)")
            until(lambda: run.status and held(model) == db.labelled())
    if not saves:
        until(lambda: not db.slots())
        assert not db("SELECT FROM pg_publication")


def test_it_stops_while_the_snapshot_waits_for_a_transaction(db, path):
    with db.connect() as other, other.transaction():
        other.execute("DELETE FROM t WHERE id = 1")
        with sapwood.follow(db.url, sapwood.DynamicTreeClassifier(), save_to=path, **ROLES):
            until(db.slots)
        until(lambda: not db.slots())
    assert not path.exists()


def test_a_malformed_row_leaves_its_whole_transaction_out(db, sync, path):
    before = sync()
    db("DELETE FROM t WHERE id = 1")
    db("DELETE FROM t WHERE id = 2; UPDATE t SET x = 'infinity' WHERE id = 3")
    with pytest.raises(ValueError, match=r"position \w+/\w+: the row with key 3: .*'x': infinity"):
        sync()
    assert held(sapwood.load(path)).keys() == before.keys() - {1}
    assert sync(skip_malformed=True).keys() == before.keys() - {1, 2}
    assert (sync.status.events, sync.status.skipped) == (1, 1)


def test_a_malformed_row_in_the_snapshot(db, sync, path):
    db("UPDATE t SET x = 'infinity' WHERE id = 3")
    with pytest.raises(ValueError, match=r"public\.t, the row with key 3: column 'x'"):
        sync()
    until(lambda: not db.slots())
    assert (len(sync(skip_malformed=True)), sync.status.skipped) == (9, 1)


def test_a_transaction_that_fails_halfway_is_not_saved(db, sync, path, monkeypatch):
    before = sync()
    db("DELETE FROM t WHERE id = 1; UPDATE t SET x = 0 WHERE id = 2")
    with monkeypatch.context() as patch:
        patch.setattr(KeyedHandle, "upsert_one", lambda *_: bytes(2**62))
        with pytest.raises(MemoryError):
            sync()
    assert held(sapwood.load(path)) == before
    assert sync() == db.labelled()


def test_names_are_quoted(db, sync):
    table, key = '''"My ""odd""; {} %s table's"''', '"the {key}"'
    db(f'CREATE SCHEMA "a b"; CREATE TABLE "a b".{table} ({key} text PRIMARY KEY, "x""%" text)')
    db(f'ALTER TABLE "a b".{table} ADD "select" bool, ALTER "x""%" SET STORAGE EXTERNAL')
    db(f"""INSERT INTO "a b".{table} VALUES ('o''\\', {BIG.format("a")}, NULL)""")
    assert sync(table="""a b.My "odd"; {} %s table's""", target="select") == {}
    db(f'UPDATE "a b".{table} SET "select" = true')
    assert sync(table=f'"a b".{table}', target=None) == db.labelled(f'"a b".{table}')
    db(f'ALTER TABLE "a b".{table} RENAME TO plain; DELETE FROM "a b".plain')
    assert sync(table=None, target=None) == {}


@on_both
@pytest.mark.filterwarnings("ignore:one row, dated")
def test_a_partitioned_table_with_its_time_in_its_key(db, sync):
    db("""
        CREATE TABLE p (id int, day date, x int, y bool, PRIMARY KEY (id, day))
            PARTITION BY RANGE (day);
        CREATE TABLE p1 PARTITION OF p FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
        CREATE TABLE p2 PARTITION OF p DEFAULT;
        INSERT INTO p VALUES (1, '2024-01-01', 1, true), (2, '2024-01-30', 2, true)
    """)
    model = sapwood.DynamicTreeClassifier(window="10d")
    assert sync(model, table="p", time="day") == {'[2, "2024-01-30"]': (2, True)}
    db("UPDATE p SET day = '2024-02-02' WHERE id = 2")
    assert sync(table="p") == {'[2, "2024-02-02"]': (2, True)}


@on_both
def test_generated_columns_are_left_out(db, sync, caplog):
    expected = db.labelled()
    db("ALTER TABLE t ADD twice float8 GENERATED ALWAYS AS (2 * x) STORED")
    assert sync() == expected
    assert "left out 'twice'" in caplog.text


@on_both
def test_a_key_that_is_not_the_primary_key(db, sync):
    db("ALTER TABLE t DROP CONSTRAINT t_pkey")
    with pytest.raises(ValueError, match="no primary key"):
        sync()
    with pytest.raises(ValueError, match="ALTER TABLE t REPLICA IDENTITY FULL"):
        sync(key="id")
    db("UPDATE t SET x = 1; ALTER TABLE t REPLICA IDENTITY FULL")  # it was not published
    sync(key="id")
    db("DELETE FROM t WHERE id = 1; UPDATE t SET id = 20 WHERE id = 2")
    assert sync() == db.labelled()


def test_a_fitted_model_keeps_its_columns_and_takes_the_tables_rows(db, sync):
    model = sapwood.DynamicTreeClassifier().fit({"x": [1.0]}, [True], keys=[77])
    assert sync(model) == {key: (x, y) for key, (x, _, y) in db.labelled().items()}


def test_a_new_column_is_noted_and_taken_when_it_is_named(db, sync, caplog):
    before = sync()
    db("ALTER TABLE t ADD z int DEFAULT 4; DELETE FROM t WHERE id = 1")
    assert sync().keys() == before.keys() - {1}
    assert "new column 'z'" in caplog.text
    assert sync(resnapshot=True, features=["x", "note", "z"])[2] == (*before[2][:2], 4, False)
    assert len(db.slots()) == 1

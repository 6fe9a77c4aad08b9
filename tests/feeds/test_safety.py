"""Following never harms the database or its application, and never drifts from it in silence."""

import random
import threading
import time

import pytest

import sapwood
from tests.feeds.helpers import BIG, confirmed, held, on_18, on_both, until

PLAIN = "CREATE TABLE t (id int PRIMARY KEY, x int, y bool)"
ROWS = "INSERT INTO t SELECT n, n, n > 2 FROM generate_series(1, 5) n"
PARTITIONED = """
    CREATE TABLE t (id int {}, x int, y bool) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (3);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (3) TO (10)
"""
ALL_FULL = "; ".join(f"ALTER TABLE {name} REPLICA IDENTITY FULL" for name in ("t", "low", "high"))
KEYS_OF_THEIR_OWN = "ALTER TABLE low ADD PRIMARY KEY (id); ALTER TABLE high ADD PRIMARY KEY (id)"
THIRD = "CREATE TABLE third PARTITION OF t FOR VALUES FROM (10) TO (20)"


@pytest.fixture(autouse=True)
def frequent_checks(monkeypatch):
    monkeypatch.setattr("sapwood.feeds.postgres.stream.CHECK_EVERY", 0.1)


def untouched(db):
    return not db.slots() and not db("SELECT FROM pg_publication")


def resumed(db, path, **options):
    return sapwood.follow(db.url, sapwood.load(path), save_to=path, **options)


def write(db):
    db("UPDATE t SET x = x + 1; DELETE FROM t WHERE id = 1")


def plain_rows(db):
    return db.labelled("(SELECT id, x, y FROM t) AS plain")


@on_both
@pytest.mark.parametrize("at_the_start", [True, False])
def test_a_stored_generated_column_in_the_replica_identity(db, sync, caplog, at_the_start):
    db(f"{PLAIN}; {ROWS}")
    if not at_the_start:
        sync()
    db("ALTER TABLE t REPLICA IDENTITY FULL, ADD g int GENERATED ALWAYS AS (2 * x) STORED")
    sync()
    write(db)
    assert sync() == plain_rows(db)
    assert "new column" not in caplog.text


@on_18
def test_a_publication_from_before_version_18_is_mended(db, sync):
    import psycopg

    db(f"{PLAIN}; {ROWS}")
    db("ALTER TABLE t REPLICA IDENTITY FULL, ADD g int GENERATED ALWAYS AS (2 * x) STORED")
    sync()
    [(name,)] = db("SELECT pubname FROM pg_publication")
    db(f"ALTER PUBLICATION {name} SET (publish_generated_columns = none)")
    with pytest.raises(psycopg.Error, match="cannot update"):
        write(db)
    sync()
    write(db)
    assert sync() == plain_rows(db)


@on_18
def test_a_virtual_column_is_refused_only_in_the_replica_identity(db, sync):
    db(f"{PLAIN}; {ROWS}; ALTER TABLE t REPLICA IDENTITY FULL, ADD g int GENERATED ALWAYS AS (x)")
    with pytest.raises(ValueError, match="virtual generated column 'g'") as refusal:
        sync()
    assert untouched(db)
    db(str(refusal.value).split("after: ")[1])
    sync()
    write(db)
    assert sync() == plain_rows(db)


@on_18
@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("REPLICA IDENTITY FULL, ADD g int GENERATED ALWAYS AS (x)", "virtual generated column"),
        ("REPLICA IDENTITY NOTHING", "t has no replica identity"),
        ("DROP CONSTRAINT t_pkey", "t has no replica identity"),
    ],
)
def test_a_change_that_makes_writes_fail_ends_the_publication(
    db, sync, path, change, cause, running
):
    db(f"{PLAIN}; {ROWS}")
    sync()
    run = running and resumed(db, path)
    db(f"ALTER TABLE t {change}")
    with pytest.raises(ValueError, match=f"were failing.*{cause}"):
        run.wait(30) if running else sync()
    write(db)


def test_the_owner_is_asked_to_end_a_publication_that_the_follower_cannot(db, sync):
    db(f"{PLAIN}; {ROWS}")
    db("CREATE ROLE guest LOGIN REPLICATION PASSWORD 'p'; GRANT ALL ON t TO guest")
    sync()
    db("ALTER TABLE t REPLICA IDENTITY NOTHING")
    with pytest.raises(PermissionError, match="are failing") as refusal:
        sync(url=db.url.replace("postgres@", "guest:p@"))
    db(str(refusal.value).split("at once: ")[1])
    write(db)


@on_both
@pytest.mark.parametrize(
    ("key", "identity"),
    [
        ("", ALL_FULL),
        ("PRIMARY KEY DEFERRABLE", ALL_FULL),
        ("", "ALTER TABLE t REPLICA IDENTITY FULL; " + KEYS_OF_THEIR_OWN),
    ],
    ids=["no key", "deferrable", "keys of their own"],
)
def test_a_table_whose_new_partitions_would_have_no_identity(db, sync, caplog, key, identity):
    db(f"{PARTITIONED.format(key)}; {identity}; {ROWS}")
    assert sync(key="id") == db.labelled()
    assert "a new partition of public.t will have no replica identity" in caplog.text
    db(f"{THIRD}; ALTER TABLE third REPLICA IDENTITY FULL; INSERT INTO t VALUES (11, 1, true)")
    assert sync() == db.labelled()
    db("INSERT INTO t VALUES (8, 1, true); DELETE FROM t WHERE id = 8")
    db("UPDATE t SET x = 7; UPDATE t SET id = 9 WHERE id = 2; UPDATE t SET x = 8")
    write(db)
    assert sync() == db.labelled()
    if identity == ALL_FULL:
        db("UPDATE t SET id = id - 1")
        assert sync() == db.labelled()


def test_a_new_partition_without_an_identity_ends_the_publication(db, sync, path):
    db(f"{PARTITIONED.format('PRIMARY KEY')}; {ALL_FULL}; {ROWS}")
    sync()
    db("ALTER TABLE t DROP CONSTRAINT t_pkey")
    run = resumed(db, path)
    db(f"{THIRD}; INSERT INTO t VALUES (11, 1, true)")
    with pytest.raises(ValueError, match="third has no replica identity"):
        run.wait(30)
    write(db)


def test_a_new_partition_whose_deletes_lack_the_key(db, sync):
    db(f"{PARTITIONED.format('PRIMARY KEY')}; {ALL_FULL}; ALTER TABLE t ADD code text")
    sync(key="code")
    db(THIRD)
    with pytest.raises(ValueError, match="ALTER TABLE third REPLICA IDENTITY FULL"):
        sync()


def test_a_partition_whose_changes_are_not_sent(db, sync):
    db(f"{PARTITIONED.format('PRIMARY KEY')}; ALTER TABLE low SET UNLOGGED")
    with pytest.raises(ValueError, match="low is unlogged"):
        sync()
    assert untouched(db)


@pytest.mark.parametrize("limit", ["WHERE (id > 2)", "(id, x)"])
def test_a_publication_of_part_of_the_table_is_not_used(db, sync, limit):
    db(f"{PLAIN}; {ROWS}")
    if db("SHOW server_version_num")[0][0] < "150000":
        pytest.skip("publications have filters from version 15")
    [(oid,)] = db("SELECT 't'::regclass::oid")
    db(f"CREATE PUBLICATION sapwood_t_{oid} FOR TABLE t {limit}")
    with pytest.raises(ValueError, match="does not have every change"):
        sync()


@on_both
@pytest.mark.parametrize("names", ["*", 'ANY 1 (a, "*")', "FIRST 2 (a,SapWood)"])
def test_it_refuses_to_be_a_synchronous_standby(db, sync, names):
    db(PLAIN)
    with db.setting("synchronous_standby_names", names):
        with pytest.raises(ValueError, match=r"synchronous_standby_names .* commits would wait"):
            sync()
        assert untouched(db)


def test_it_follows_beside_synchronous_standbys_of_other_names(db, sync):
    db(f"{PLAIN}; {ROWS}")
    with db.setting("synchronous_standby_names", '"sapwood, too", sapwood2'):  # which are absent
        assert sync() == db.labelled()


@on_both
def test_it_does_not_become_a_synchronous_standby_later(db, sync, path, monkeypatch):
    monkeypatch.setattr("sapwood.feeds.postgres.stream.CHECK_EVERY", 3600)
    db(f"{PLAIN}; {ROWS}")
    sync()
    before, run = confirmed(db), resumed(db, path, save_every=0.05)
    write(db)
    until(lambda: confirmed(db) > before)
    # It goes on until its next save, which this puts off.
    monkeypatch.setattr("sapwood.feeds.mirror.Mirror.due", lambda mirror: False)
    time.sleep(0.2)
    with db.setting("synchronous_standby_names", "*"):
        for key in 2, 3:
            db(f"SET LOCAL synchronous_commit = local; DELETE FROM t WHERE id = {key}")
            until(lambda key=key: run.status.rows == 5 - key)
            assert db("SELECT sync_state FROM pg_stat_replication") == [("async",)]
        monkeypatch.undo()
        with pytest.raises(ValueError, match="list the real standbys"):
            run.wait(30)
    assert sync() == db.labelled()


def test_a_large_value_is_looked_up_once_the_real_standby_lets_its_commit_through(db, sync, path):
    db("CREATE TABLE t (id int PRIMARY KEY, x text, y bool)")
    db("ALTER TABLE t ALTER x SET STORAGE EXTERNAL")
    db(f"INSERT INTO t VALUES (1, {BIG.format('a')}, NULL)")
    sync()
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with resumed(db, path) as run, db.connect() as application:
        with db.setting("synchronous_standby_names", "standby"):
            labelling = threading.Thread(target=application.execute, args=["UPDATE t SET y = true"])
            until(lambda: application.execute("SHOW synchronous_standby_names").fetchone()[0])
            time.sleep(0.2)  # the server's checkpointer must see the setting too
            labelling.start()
            until(lambda: db(f"SELECT {waiting}"))
            assert run.status.rows == 0
        labelling.join()
        until(lambda: run.status.rows == 1)
    assert held(sapwood.load(path)) == db.labelled()


@on_both
@pytest.mark.parametrize("constraint", ["PRIMARY KEY DEFERRABLE", "UNIQUE DEFERRABLE", ""])
def test_keys_that_pass_through_one_another(db, sync, constraint):
    db(f"CREATE TABLE t (id int {constraint}, x int, y bool); {ROWS}")
    with pytest.raises(ValueError, match="REPLICA IDENTITY FULL"):
        sync(key="id")
    db("ALTER TABLE t REPLICA IDENTITY FULL")
    sync(key="id")
    db("UPDATE t SET id = id + 1")
    assert (sync(), len(db.labelled()), sync.status.events) == (db.labelled(), 5, 5)


def test_random_transactions_with_shared_keys_end_as_the_table(db, monkeypatch):
    monkeypatch.setattr("sapwood.feeds.postgres.transaction.IN_MEMORY", 500)
    db("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, x int, y bool)")
    db(f"ALTER TABLE t REPLICA IDENTITY FULL; {ROWS}")
    rng, model = random.Random(0), sapwood.DynamicTreeClassifier()

    def statement():
        a, b, x = rng.randrange(6), rng.randrange(6), rng.randrange(3)
        return rng.choice(
            [
                *[f"INSERT INTO t VALUES ({a}, {x}, {rng.choice(['true', 'false', 'NULL'])})"] * 4,
                *[f"UPDATE t SET id = (id + {a}) % 6", f"UPDATE t SET id = {a} WHERE id = {b}"] * 2,
                *[f"UPDATE t SET x = {x} WHERE id <= {a}", f"DELETE FROM t WHERE x = {x}"] * 2,
                "SET CONSTRAINTS ALL DEFERRED",
            ]
        )

    unique = "DELETE FROM t a USING t b WHERE a.id = b.id AND a.ctid {} b.ctid"
    with sapwood.follow(db.url, model, table="t", target="y") as run:
        until(lambda: run.status.rows)
        for number in range(40):
            steps = [statement() for _ in range(6)] + [unique.format(rng.choice("<>"))]
            db("; ".join(["TRUNCATE t"] * (number % 9 == 8) + steps))
            db("INSERT INTO t VALUES (100, %s, true)", number)  # to tell when it has caught up
            until(lambda n=number: run.status and held(model).get(100) == (n, True))
            assert held(model) == db.labelled(), steps
            db("DELETE FROM t WHERE id = 100")


@on_both
def test_the_roles_time_limits_do_not_end_the_snapshot_or_the_stream(db, host, caplog, monkeypatch):
    monkeypatch.setattr("sapwood.feeds.postgres.stream.CHECK_EVERY", 0.6)
    db(f"{PLAIN}; {ROWS}")
    limits = "transaction|statement|lock|idle_session|idle_in_transaction_session"
    names = db(f"SELECT name FROM pg_settings WHERE name ~ '^({limits})_timeout$'")
    url = f"{db.url}?options=" + "%20".join(f"-c{name}%3D300" for (name,) in names)
    with db.connect() as other, other.transaction():  # which the snapshot must wait for
        other.execute("DELETE FROM t WHERE id = 1")
        run = sapwood.follow(url, sapwood.DynamicTreeClassifier(), table="t", target="y")
        time.sleep(0.5)
    with run:
        until(lambda: run.status.rows == 4)
        assert not run.wait(0.8)
    assert not caplog.text

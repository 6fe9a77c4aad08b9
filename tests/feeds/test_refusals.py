"""When a table cannot be followed, or no longer can, the error names the cause and the remedy."""

import pytest

import sapwood
from tests.feeds.helpers import TEN_ROWS, confirmed, held, on_18, on_both, saved_position, until


@pytest.fixture
def db(db):
    db(TEN_ROWS)
    return db


CHANGES = [
    ("ALTER TABLE t RENAME note TO n; UPDATE t SET y = y", "'note' .* dropped or renamed"),
    ("ALTER TABLE t DROP note", "'note' .* dropped or renamed"),
    (
        "DO $$ BEGIN EXECUTE (SELECT 'DROP PUBLICATION ' || pubname FROM pg_publication); END $$;"
        "UPDATE t SET y = y",
        "publication .* was dropped",
    ),
]


@on_18
@pytest.mark.parametrize("running", [True, False])
def test_a_dropped_publication_is_noticed_where_the_server_only_warns(
    db, sync, path, monkeypatch, running
):
    test_a_changed_table_is_explained(db, sync, path, monkeypatch, *CHANGES[-1], running)


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize(("change", "cause"), CHANGES, ids=range(len(CHANGES)))
def test_a_changed_table_is_explained(db, sync, path, monkeypatch, change, cause, running):
    monkeypatch.setattr("sapwood.feeds.postgres.stream.CHECK_EVERY", 0.2)
    before = sync()
    run = running and sapwood.follow(db.url, sapwood.load(path), save_to=path)
    db(change)
    with pytest.raises(ValueError, match=f"{cause}.*--resnapshot"):
        run.wait(30) if running else sync()
    assert held(sapwood.load(path)) == before
    assert len(sync(resnapshot=True)) == db("SELECT count(*) FROM t")[0][0]


def test_a_column_that_was_renamed_and_renamed_back_is_seen_in_the_stream(db, sync):
    sync()
    db("ALTER TABLE t RENAME x TO z; UPDATE t SET z = 0; ALTER TABLE t RENAME z TO x")
    assert sync() == db.labelled()


def test_a_slot_that_is_gone_or_ahead(db, sync, path):
    sync()
    older = path.read_bytes()
    db("DELETE FROM t WHERE id = 1")
    sync()
    until(lambda: confirmed(db) == saved_position(path))
    path.write_bytes(older)
    with pytest.raises(ValueError, match="older copy"):
        sync()
    db.drop_slots()
    with pytest.raises(ValueError, match=r"is gone.*--resnapshot"):
        sync()
    assert sync(resnapshot=True) == db.labelled()


@on_both
def test_a_slot_that_fell_too_far_behind(db, sync):
    sync()
    with db.setting("max_slot_wal_keep_size", 0):
        for _ in range(3):
            db("UPDATE t SET x = x + 1; SELECT pg_switch_wal()")
            db("CHECKPOINT")
        with pytest.raises(ValueError, match="max_slot_wal_keep_size"):
            sync()
    assert sync(resnapshot=True) == db.labelled()


@on_18
def test_a_slot_that_was_unused_for_too_long(db, sync):
    sync()
    with db.setting("idle_replication_slot_timeout", "1s"):
        until(lambda: db("CHECKPOINT") or db.slots("invalidation_reason")[0])
    with pytest.raises(ValueError, match=r"idle_replication_slot_timeout.*--resnapshot"):
        sync()
    assert sync(resnapshot=True) == db.labelled()


def test_a_slot_in_use(db, sync, path, monkeypatch):
    monkeypatch.setattr("sapwood.feeds.postgres.slots.PATIENCE", 0.3)
    sync()
    until(lambda: not any(db.slots("active")))
    running = sapwood.follow(db.url, sapwood.load(path), save_to=path)
    with running, pytest.raises(ConnectionError, match="another follower"):
        sync()


def test_a_wrong_wal_level(server, db, sync):
    server.restart(options="-c wal_level=replica")
    try:
        with pytest.raises(ValueError, match=r"wal_level is 'replica'.*ALTER SYSTEM"):
            sync()
    finally:
        server.restart()


def test_each_missing_privilege_is_explained(server, db, sync, path):
    db("CREATE ROLE reader LOGIN PASSWORD 's3cr3t/@'")
    url = db.url.replace("postgres@", "reader:s3cr3t%2F%40@")

    def advice():
        with pytest.raises(OSError, match="PostgreSQL") as caught:
            sync(url=url)
        assert "s3cr3t" not in str(caught.value)
        return str(caught.value)

    assert "ALTER ROLE reader REPLICATION" in advice()
    db("ALTER ROLE reader REPLICATION")
    assert "GRANT SELECT ON public.t" in advice()
    db("GRANT SELECT ON t TO reader; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    assert "BYPASSRLS" in advice()
    db("ALTER ROLE reader BYPASSRLS")
    db(advice().split("owner run: ")[1])
    assert sync(url=url) == db.labelled()
    assert b"s3cr3t" not in path.read_bytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"table": None}, "--table"),
        ({"table": "t; DROP TABLE t"}, "no table"),
        ({"table": "pg_stat_activity"}, "not an ordinary"),
        ({"target": "yy"}, "no column 'yy' .did you mean 'y'"),
        ({"target": "id"}, "part of the key"),
        ({"drop": "notes"}, "no column 'notes'"),
        ({"drop": ["x", "note"]}, "no column left"),
    ],
)
def test_a_bad_request_leaves_nothing_on_the_server(db, sync, options, cause):
    with pytest.raises(ValueError, match=cause):
        sync(**options)
    assert not db.slots()
    assert not db("SELECT FROM pg_publication")

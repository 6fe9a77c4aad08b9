import json
import multiprocessing
import sys
import time
from contextlib import contextmanager

import pyarrow as pa
import pytest

import sapwood
from sapwood.cli.main import main
from sapwood.feeds.postgres.pgoutput import lsn_number

MARKER = "__debezium_unavailable_value"
BIG = "(SELECT string_agg(md5(n::text || '{}'), '') FROM generate_series(1, 100) n)"
TEN_ROWS = """
    CREATE TABLE t (id int PRIMARY KEY, x float8, note text, y bool);
    INSERT INTO t SELECT n, n / 7.0, 'n' || n % 3, n > 5 FROM generate_series(1, 10) n
"""

on_18 = pytest.mark.parametrize("host", ["server_18"], indirect=True)
on_both = pytest.mark.parametrize("host", ["server", "server_18"], indirect=True)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


def held(model):
    """`{key: (*features, target)}`, with dates and times as seconds."""
    if not model.__sklearn_is_fitted__():
        return {}
    names = [*model.feature_names_in_, "target"]
    rows = model.rows()
    for place, column in enumerate(rows.columns):
        if pa.types.is_temporal(column.type):
            seconds = [micros and micros / 1e6 for micros in column.cast(pa.int64()).to_pylist()]
            rows = rows.set_column(place, rows.column_names[place], [seconds])
    return {row["key"]: tuple(row[name] for name in names) for row in rows.to_pylist()}


def catch_up(source, model=None, **options):
    """Follow to the end. Gives the model and the last status."""
    model = sapwood.DynamicTreeClassifier() if model is None else model
    follower = sapwood.follow(source, model, watch=False, **options)
    assert follower.wait(60)
    return model, follower.status


def row(key, x=1.5, note="a", y=True):
    return {"id": key, "x": x, "note": note, "y": y}


def event(op, after=None, before=None, table="customers", schema="public"):
    source = {"schema": schema, "table": table, "ts_ms": 1_700_000_000_000}
    return {"before": before, "after": after, "source": source, "op": op}


def wrapped(payload, *fields):
    struct = {"type": "struct", "fields": [{"type": "int32", "field": "id"}, *fields]}
    fields = [{**struct, "field": "before"}, {**struct, "field": "after"}]
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


def saved_position(path):
    return lsn_number(sapwood.load(path).metadata_["feed"]["lsn"])


def confirmed(db):
    return lsn_number(db.slots("confirmed_flush_lsn::text")[0])


def lines(*events):
    return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in events)


def read_receipts(path):
    """Without a last line that is still being written."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def _follow(arguments):
    sys.exit(main(["follow", *arguments]))


def start_command(*arguments):
    """`sapwood follow` in a process of its own, forked from one that has done the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [
            __name__,
            "sapwood.cli.app",
            "sapwood.cli.models",
            "sapwood.cli.steps.status",
            "sapwood.persistence.locking",
            "sapwood.feeds.follower",
            "sapwood.boosting.estimators",
            "sapwood.feeds.postgres.source",
        ]
    )
    process = context.Process(target=_follow, args=([*map(str, arguments)],), daemon=True)
    process.start()
    return process


class Database:
    """Call it with SQL. It connects again after the server restarts."""

    def __init__(self, url):
        self.url, self.connection = url, None

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True, options="-c extra_float_digits=3")

    def __call__(self, query, *values):
        import psycopg

        try:
            self.connection.execute("")
        except (AttributeError, psycopg.OperationalError):
            self.connection = self.connect()
        cursor = self.connection.execute(query, values or None)
        return None if cursor.description is None else cursor.fetchall()

    def close(self):
        if self.connection is not None:
            self.connection.close()

    @contextmanager
    def setting(self, name, value):
        """Change a setting of the whole server for a while."""

        def alter(change, wanted):
            self(f"ALTER SYSTEM {change}")
            self("SELECT pg_reload_conf()")
            until(lambda: wanted(self(f"SHOW {name}")))

        before = self(f"SHOW {name}")
        alter(f"SET {name} = '{value}'", lambda now: now != before)
        try:
            yield
        finally:
            alter(f"RESET {name}", lambda now: now == before)

    def labelled(self, table="t"):
        """As `held` gives it, for a table whose key comes first and whose target comes last."""
        return {row[0]: row[1:] for row in self(f"SELECT * FROM {table}") if row[-1] is not None}

    def slots(self, column="slot_name"):
        query = f"SELECT {column} FROM pg_replication_slots WHERE database = current_database()"
        return [row[0] for row in self(query)]

    def drop_slots(self):
        self.slots("pg_terminate_backend(active_pid)")
        until(lambda: not any(self.slots("active")))
        self.slots("pg_drop_replication_slot(slot_name)")

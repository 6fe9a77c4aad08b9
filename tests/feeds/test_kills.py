"""The follower is killed again and again, and the server restarted, under a random writer."""

import random
import signal
import threading
import time

import pyarrow as pa
import pytest

import sapwood
from sapwood.feeds.postgres.bookmark import Bookmark
from sapwood.feeds.postgres.pgoutput import lsn_number
from tests.feeds.helpers import confirmed, held, start_command, until

KILLS, ROWS, ROUNDS = 20, 3000, 5
BIG = "(SELECT string_agg(md5(n || '{}'), '') FROM generate_series(1, 80) n)"


def random_transaction(rng):
    """Whatever else it does, the balances of the first ten rows add up to zero."""
    a, b = rng.sample(range(10), 2)
    statements = [f"UPDATE t SET balance = balance + 1 WHERE id = {a}"]
    for _ in range(rng.randrange(1, 8)):
        key, other = rng.sample(range(10, ROWS + 500), 2)
        few = rng.randrange(10, 40)  # so that large values are often met again
        x, label = rng.random(), rng.choice(["true", "false", "x > 0.5", "x > 0.5", "NULL"])
        statements.append(
            rng.choice(
                [
                    f"INSERT INTO t VALUES ({key}, 0, {x}, 'n', {x > 0.5}) ON CONFLICT DO NOTHING",
                    f"UPDATE t SET x = {x}, y = {label} WHERE id = {key}",
                    f"UPDATE t SET y = {label} WHERE id = {few}",
                    f"UPDATE t SET note = {BIG.format(x)} WHERE id = {few}",
                    f"UPDATE t SET id = {other} WHERE id = {key} "
                    f"AND NOT EXISTS (SELECT FROM t WHERE id = {other})",
                    f"DELETE FROM t WHERE id = {key}",
                ]
            )
        )
    statements.append(f"UPDATE t SET balance = balance - 1 WHERE id = {b}")
    return f"BEGIN; {'; '.join(statements)}; {'ROLLBACK' if rng.random() < 0.1 else 'COMMIT'}"


@pytest.fixture
def writer(db):
    import psycopg

    db("CREATE TABLE t (id int PRIMARY KEY, balance int, x float8, note text, y bool)")
    db("ALTER TABLE t ALTER note SET STORAGE EXTERNAL")
    db(f"INSERT INTO t SELECT n, 0, sin(n), n % 5, cos(n) > 0 FROM generate_series(0, {ROWS}) n")
    done, rng = threading.Event(), random.Random(1)

    def write():
        while not done.wait(0.05):
            try:
                with db.connect() as connection:
                    while not done.wait(0.003):
                        connection.execute(random_transaction(rng))
            except psycopg.OperationalError:
                continue  # the server is restarting

    def stop():
        done.set()
        thread.join()

    thread = threading.Thread(target=write)
    thread.start()
    yield stop
    stop()


def test_the_model_ends_equal_to_the_table(server, db, path, writer):
    arguments = db.url, path, "--table", "t", "--target", "y", "--save-every", "0.05"
    arguments += "--set", f"n_estimators={ROUNDS}"
    rng, positions = random.Random(2), set()

    def await_a_save():
        before = path.exists() and path.read_bytes()
        until(lambda: not process.is_alive() or (path.exists() and path.read_bytes() != before), 60)

    for kill in range(KILLS):
        process = start_command(*arguments)
        if kill >= 3 and kill % 3:  # the others may fall in the start, or in the snapshot
            await_a_save()
        if kill == KILLS // 2:
            server.restart("immediate")
            await_a_save()
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        if path.exists():
            model = sapwood.load(path)
            positions.add(position := lsn_number(model.metadata_["feed"]["lsn"]))
            assert sum(row[0] for row in held(model).values()) == 0
            assert confirmed(db) <= Bookmark(path, model.metadata_["feed"]["slot"]).read(position)
    assert len(positions) > KILLS // 2

    writer()
    process = start_command(*arguments, "--no-watch")
    process.join(60)
    assert process.exitcode == 0
    model, table = sapwood.load(path), db.labelled()
    assert held(model) == table
    assert model.audit().ok

    keys = model.rows()["key"].to_pylist()
    *features, y = zip(*map(table.get, keys), strict=True)
    X = pa.table(dict(zip(["balance", "x", "note"], features, strict=True)))
    model.refresh()
    fresh = sapwood.DynamicBoostingClassifier(n_estimators=ROUNDS).fit(X, y, keys=keys)
    assert model.to_dict() == fresh.to_dict()

"""Events a second into a model of 100,000 rows and 10 columns at the defaults, and its memory.

The model is a single tree, unless plain boosting is named. Events are 40% updates, 30% inserts and
30% deletes. Each run is a new process that resumes a saved model; its time includes live scores,
forgetting and the saves. Memory is resident, after a fifth of the events and at the end.

`http` runs `sapwood follow --publish` and `sapwood serve` at their default timers, with a tree on
that table while it gets 100 changes a second. It is the time by the clock from a commit until a
request gets the answer that the commit leads to.
"""

import argparse
import json
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from typing import Any

import sapwood
from benchmarks.measuring import in_new_process, resident_megabytes
from benchmarks.page import duration, figure, heading, megabytes, report

NUMBERS = [f"x{index}" for index in range(8)]
CATEGORIES = {"plan": ["basic", "plus", "pro"], "country": [f"c{index}" for index in range(20)]}
TYPES = {
    "id": ("int64", "bigint PRIMARY KEY"),
    **dict.fromkeys(NUMBERS, ("double", "float8")),
    **dict.fromkeys(CATEGORIES, ("string", "text")),
    "churned": ("boolean", "bool"),
}
SOURCE = {
    "version": "3.0.0.Final",
    "connector": "postgresql",
    "name": "shop",
    "ts_ms": 1_700_000_000_000,
    "snapshot": "false",
    "db": "shop",
    "sequence": '["24023096","24023128"]',
    "schema": "public",
    "table": "customers",
    "txId": 556,
    "lsn": 24023128,
    "xmin": None,
}
STATEMENTS = {
    "c": f"INSERT INTO customers VALUES ({', '.join(f'%({name})s' for name in TYPES)})",
    "u": f"UPDATE customers SET {', '.join(f'{n} = %({n})s' for n in TYPES)} WHERE id = %(id)s",
    "d": "DELETE FROM customers WHERE id = %(id)s",
}
TITLES = "Events a second", "By the clock", "Memory"

Change = tuple[str, dict[str, Any]]


def changes(rows: int) -> Iterator[Change]:
    """The table's first rows, and then changes to it without end."""
    rng = random.Random(0)

    def row(key: int) -> dict[str, Any]:
        made: dict[str, Any] = {"id": key} | {name: round(rng.gauss(), 6) for name in NUMBERS}
        made |= {name: rng.choice(values) for name, values in CATEGORIES.items()}
        score = made["x0"] + made["x1"] * made["x2"] + (made["plan"] == "basic") + rng.gauss() / 2
        return made | {"churned": score > 0.5}

    keys = list(range(rows))
    yield from (("r", row(key)) for key in keys)
    for new in range(rows, sys.maxsize):
        place = rng.randrange(rows)
        if rng.random() < 4 / 7:
            yield "u", row(keys[place])
        else:
            yield "d", {"id": keys[place]}
            keys[place] = new
            yield "c", row(new)


def append_events(file: Path, some: Iterable[Change], wrapped: bool) -> None:
    def struct(name: str, types: dict[str, str]) -> dict[str, Any]:
        fields = [{"type": kind, "optional": True, "field": each} for each, kind in types.items()]
        return {"type": "struct", "fields": fields, "optional": True, "field": name}

    columns = {name: kind for name, (kind, _) in TYPES.items()}
    source = {name: "string" if type(value) is str else "int64" for name, value in SOURCE.items()}
    fields = [struct("before", columns), struct("after", columns), struct("source", source)]
    schema = json.dumps({"type": "struct", "fields": fields}, separators=(",", ":"))
    with file.open("a") as out:
        for lsn, (op, row) in enumerate(some, 24023128):  # a change has its own place in the log
            before, after = (row, None) if op == "d" else (None, row)
            event = {"before": before, "after": after, "source": SOURCE | {"lsn": lsn}, "op": op}
            text = json.dumps(event, separators=(",", ":"))
            print(f'{{"schema":{schema},"payload":{text}}}' if wrapped else text, file=out)


def catch_up(source: str, path: Path, events: int, options: dict[str, Any]) -> list[str]:
    model = sapwood.load(path) if path.exists() else sapwood.DynamicTreeClassifier()
    follow, early = sapwood.follow, None
    cpu, wall = time.process_time(), time.perf_counter()
    follower = follow(source, model, save_to=path, watch=False, **options)
    while not follower.wait(0.1):
        if early is None and follower.status.events >= events / 5:
            early = resident_megabytes()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    if follower.status.events != events:
        raise RuntimeError(f"{follower.status.events} events were applied, not {events}")
    late = resident_megabytes()
    return [
        figure(events / cpu),
        figure(events / wall),
        f"{figure(early or late)}, {megabytes(late)}",
    ]


def measure(source: object, path: Path, events: int, **options: Any) -> list[str]:
    return in_new_process(catch_up, str(source), path, events, options)


def from_file(folder: Path, rows: int, events: int) -> None:
    heading("From a file", *TITLES)
    file, path = folder / "events.jsonl", folder / "model.sapwood"
    for title, model, wrapped in [
        ("a tree", sapwood.DynamicTreeClassifier(), False),
        ("a tree, events with their schema", sapwood.DynamicTreeClassifier(), True),
        ("plain boosting", sapwood.DynamicBoostingClassifier(n_estimators=100), False),
    ]:
        history = changes(rows)
        model.save(path)
        append_events(file, islice(history, rows), wrapped)
        measure(file, path, rows, key="id", target="churned")
        append_events(file, islice(history, events), wrapped)
        report(title, *measure(file, path, events))
        file.unlink()
        path.unlink()


@contextmanager
def database(first_rows: Iterable[Change]) -> Iterator[tuple[str, Any]]:
    """A server on loopback that has the table. Gives its URL and a connection."""
    from tests.feeds.server import Server, find_programs

    if not find_programs():
        raise SystemExit("no PostgreSQL server is installed")
    import psycopg

    with Server() as server, psycopg.connect(server.url(), autocommit=True) as db:
        db.execute(f"CREATE TABLE customers ({', '.join(f'{n} {t[1]}' for n, t in TYPES.items())})")
        with db.cursor().copy("COPY customers FROM STDIN") as copy:
            for _, row in first_rows:
                copy.write_row(list(row.values()))
        yield server.url(), db


def from_postgres(folder: Path, rows: int, events: int) -> None:
    path, history = folder / "postgres.sapwood", changes(rows)
    heading("From PostgreSQL, into a tree", *TITLES)
    with database(islice(history, rows)) as (url, db):
        report("the snapshot", *measure(url, path, rows, table="customers", target="churned"))
        for size in (1, 100, events):
            for _ in range(events // size):
                db.execute("BEGIN")
                for op, row in islice(history, size):
                    db.execute(STATEMENTS[op], row)
                db.execute("COMMIT")
            title = "one transaction" if size == events else f"{size} a commit"
            report(title, *measure(url, path, events // size * size))


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the follower or the server did not answer")
        time.sleep(0.01)


def commit_to_http(folder: Path, rows: int, commits: int) -> None:
    """Each commit brings a new class, so an answer that lists it has surely seen that commit."""
    history, rng, live = changes(rows), random.Random(1), folder / "live.sapwood"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    request = json.dumps({"rows": [dict.fromkeys(NUMBERS, 0.0) | {"plan": "pro", "country": "c0"}]})

    def classes() -> list[str]:
        with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port)) as http:
            http.request("POST", "/predict", request, {"Content-Type": "application/json"})
            return list(json.load(http.getresponse())["classes"])
        return []

    with database(islice(history, rows)) as (url, db), ExitStack() as running:

        def start(*arguments: object) -> None:
            command = [sys.executable, "-m", "sapwood", *map(str, arguments)]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            running.callback(running.enter_context(subprocess.Popen(command, **quiet)).terminate)

        def keep_writing() -> None:
            while not done.wait(0.01):
                op, row = next(history)
                db.execute(STATEMENTS[op], row)

        db.execute("ALTER TABLE customers ALTER churned TYPE text")
        flags = (
            "--table",
            "customers",
            "--target",
            "churned",
            "--model",
            "fudy-wc",
            "--publish",
            live,
        )
        start("follow", url, folder / "served.sapwood", *flags)
        wait_for(live.exists)
        start("serve", live, "--host", "127.0.0.1", "--port", port)
        wait_for(classes)
        done, writer, delays = threading.Event(), threading.Thread(target=keep_writing), []
        writer.start()
        running.callback(writer.join)
        running.callback(done.set)
        for number in range(commits):
            time.sleep(rng.random())  # so as to fall anywhere between two rewrites
            label, began = f"class {number}", time.perf_counter()
            db.execute("INSERT INTO customers (id, churned) VALUES (%s, %s)", [-1 - number, label])
            wait_for(lambda label=label: label in classes())
            delays.append(time.perf_counter() - began)
    median, slowest = duration(statistics.median(delays)), duration(max(delays))
    print(f"A commit changes the answer after {median} in the median, and {slowest} at most.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--events", type=int, default=500_000, help="a fifth for PostgreSQL")
    parser.add_argument("part", choices=["file", "postgres", "http"])
    parser.add_argument("--commits", type=int, default=20, help="for the time until HTTP")
    options = parser.parse_args()
    part, count = {
        "file": (from_file, options.events),
        "postgres": (from_postgres, options.events // 5),
        "http": (commit_to_http, options.commits),
    }[options.part]
    with tempfile.TemporaryDirectory() as folder:
        part(Path(folder), options.rows, count)


if __name__ == "__main__":
    main()

"""Events a second into a model of 100,000 rows and 10 columns at the defaults, and its memory.

The model is a single tree, except in `file_boosting`. Events are 40% updates, 30% inserts and 30%
deletes. Each run is a new process that resumes a saved model; its time includes test-then-train,
forgetting and the saves. `per_s` is by the follower's CPU time, and `wall_per_s` by the clock.
`over_parsing` is its CPU time over that of only `json.loads` on the same lines. `rss_mb` is
resident memory after each fifth of the events, and needs Linux.

`commit_to_http` runs `sapwood follow --publish` and `sapwood serve` at their default timers, with a
tree on that table while it gets 100 changes a second. It is the time by the clock from a commit
until a request gets the answer that the commit leads to.
"""

import argparse
import json
import multiprocessing
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from typing import Any

import sapwood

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
TARGET_S = 3.0  # from a commit to a changed answer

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


def megabytes(field: str) -> int:
    status = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) >> 10 for line in status if line.startswith(field))


def catch_up(source: str, path: Path, events: int, options: dict[str, Any]) -> dict[str, Any]:
    model = sapwood.load(path) if path.exists() else sapwood.DynamicTreeClassifier()
    follow, memory = sapwood.follow, [megabytes("VmRSS")]
    cpu, wall = time.process_time(), time.perf_counter()
    follower = follow(source, model, save_to=path, watch=False, **options)
    while not follower.wait(0.1):
        if follower.status.events >= len(memory) * events / 5 and len(memory) < 5:
            memory.append(megabytes("VmRSS"))
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    if follower.status.events != events:
        raise RuntimeError(f"{follower.status.events} events were applied, not {events}")
    return {
        "events": events,
        "per_s": round(events / cpu),
        "wall_per_s": round(events / wall),
        "rss_mb": [*memory, megabytes("VmRSS")],
        "peak_mb": megabytes("VmHWM"),
    }


def measure(source: object, path: Path, events: int, **options: Any) -> dict[str, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(catch_up, str(source), path, events, options).result()


def from_file(folder: Path, rows: int, events: int, name: str) -> dict[str, Any]:
    wrapped = name == "file_with_schema"
    file, path, history = folder / f"{name}.jsonl", folder / f"{name}.sapwood", changes(rows)
    if name == "file_boosting":
        sapwood.DynamicBoostingClassifier().save(path)
    append_events(file, islice(history, rows), wrapped)
    results = {f"{name}_load": measure(file, path, rows, key="id", target="churned")}
    append_events(file, islice(history, events), wrapped)
    results[name] = measure(file, path, events)
    with file.open() as lines:
        start = time.process_time()
        for line in lines:
            json.loads(line)
        parsed_per_s = (rows + events) / (time.process_time() - start)
    results[name]["over_parsing"] = round(parsed_per_s / results[name]["per_s"], 2)
    file.unlink()
    return results


@contextmanager
def database(first_rows: Iterable[Change]) -> Iterator[tuple[str, Any]]:
    """A server on loopback that has the table. Gives its URL and a connection."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.feeds.server import Server, find_programs

    if not find_programs():
        raise SystemExit("no PostgreSQL server is installed; give --only file")
    import psycopg

    with Server() as server, psycopg.connect(server.url(), autocommit=True) as db:
        db.execute(f"CREATE TABLE customers ({', '.join(f'{n} {t[1]}' for n, t in TYPES.items())})")
        with db.cursor().copy("COPY customers FROM STDIN") as copy:
            for _, row in first_rows:
                copy.write_row(list(row.values()))
        yield server.url(), db


def from_postgres(folder: Path, rows: int, events: int) -> dict[str, Any]:
    path, history, results = folder / "postgres.sapwood", changes(rows), {}
    with database(islice(history, rows)) as (url, db):
        results["postgres_snapshot"] = measure(url, path, rows, table="customers", target="churned")
        for size in (1, 100, events):
            for _ in range(events // size):
                db.execute("BEGIN")
                for op, row in islice(history, size):
                    db.execute(STATEMENTS[op], row)
                db.execute("COMMIT")
            name = "postgres_one_transaction" if size == events else f"postgres_{size}_per_commit"
            results[name] = measure(url, path, events // size * size)
    return results


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the follower or the server did not answer")
        time.sleep(0.01)


def commit_to_http(folder: Path, rows: int, commits: int) -> dict[str, Any]:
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
    figures = {
        "median_s": statistics.median(delays),
        "slowest_s": max(delays),
        "target_s": TARGET_S,
    }
    return {"commit_to_http": {name: round(value, 2) for name, value in figures.items()}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--events", type=int, default=500_000, help="a fifth for PostgreSQL")
    parser.add_argument("--only", choices=["file", "postgres", "http"])
    parser.add_argument("--commits", type=int, default=20, help="for the time until HTTP")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        if options.only in (None, "file"):
            for name in ("file_boosting", "file", "file_with_schema"):
                results |= from_file(Path(folder), options.rows, options.events, name)
        if options.only in (None, "postgres"):
            results |= from_postgres(Path(folder), options.rows, options.events // 5)
        if options.only in (None, "http"):
            results |= commit_to_http(Path(folder), options.rows, options.commits)
    if options.json:
        print(json.dumps(results))
        return
    for name, result in results.items():
        print(f"{name:26}", "  ".join(f"{key} {value}" for key, value in result.items()))


if __name__ == "__main__":
    main()

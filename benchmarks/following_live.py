"""What live scores, drift and saving cost a follower, and the memory of waiting rows.

The table and the events are those of `following.py`, from a file, into a tree or a boosted model
that is also published. In `late`, a row is inserted without its label, and an update brings it.
`cost` is the share of the events a second that goes to scores and to the shares that drift needs,
from the least CPU time of runs that take turns with and without them.

`saving` is the share of the time by the clock that periodic saves take, when `save_every` asks for
one all the time. `waiting_mb` is the peak of resident memory that a million waiting rows with
UUIDs as keys add, through saves and a restart. It needs Linux.
"""

import argparse
import json
import multiprocessing
import shutil
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import sapwood
from benchmarks.following import Change, append_events, changes, megabytes
from sapwood.feeds.debezium.sights import Sights
from sapwood.feeds.mirror import Mirror
from sapwood.feeds.scores.ledger import Ledger
from sapwood.model.predictor import shares

ROLES = {"key": "id", "target": "churned"}
MODELS = {"tree": sapwood.DynamicTreeClassifier, "boosting": sapwood.DynamicBoostingClassifier}


def with_late_labels(history: Iterator[Change], delay: int) -> Iterator[Change]:
    waiting: deque[dict[str, Any]] = deque()
    for row in (row for op, row in history if op == "c"):
        yield "c", row | {"churned": None}
        waiting.append(row)
        if len(waiting) > delay:
            yield "u", waiting.popleft()


def nothing(*arguments: object) -> None:
    pass


def resume(file: Path, start: Path, **options: Any) -> float:
    """The CPU seconds that a copy of a saved model takes to catch up."""
    model = sapwood.load(copy := shutil.copy(start, start.with_name("copy.sapwood")))
    began = time.process_time()
    sapwood.follow(file, model, save_to=copy, **options).wait()
    return time.process_time() - began


def scoring_cost(file: Path, start: Path, turns: int) -> float:
    plain, scored, live = [], [], start.with_name("live.sapwood")
    for _ in range(turns):
        scored.append(resume(file, start, publish=live))
        with ExitStack() as without:
            for owner, name in (Ledger, "guess"), (Ledger, "record"), (Sights, "of"):
                without.enter_context(patch.object(owner, name, nothing))
            without.enter_context(patch.object(shares, "measure", lambda *arguments: []))
            plain.append(resume(file, start, publish=live))
    return round(1 - min(plain) / min(scored), 3)


def saving_share(file: Path, start: Path) -> float:
    spans, save = [], Mirror.save

    def timed(*arguments: Any) -> None:
        began = time.monotonic()
        save(*arguments)
        spans.append((began, time.monotonic() - began))

    with patch.object(Mirror, "save", timed):
        resume(file, start, save_every=0.001)
    periodic = spans[:-1]  # whole cycles, from the start of one save to the start of another
    if len(periodic) < 2:
        raise SystemExit("the run was too short for two saves; give more --events")
    return round(sum(cost for _, cost in periodic[:-1]) / (periodic[-1][0] - periodic[0][0]), 3)


def peak_while_following(file: Path, path: Path) -> int:
    model = sapwood.load(path) if path.exists() else sapwood.DynamicTreeClassifier()
    sapwood.follow(file, model, save_to=path, **ROLES).wait()
    return megabytes("VmHWM")


def in_new_process(call: Callable[..., int], *arguments: object) -> int:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(call, *arguments).result()


def waiting_memory(folder: Path, count: int) -> int:
    def keyed(n: int, row: dict[str, Any]) -> dict[str, Any]:
        return row | {"id": str(uuid.UUID(int=n))} | ({"churned": None} if n >= 1000 else {})

    file, path, peaks = folder / "waiting.jsonl", folder / "waiting.sapwood", []
    rows = (("r", keyed(n, row)) for n, (_, row) in enumerate(changes(1001 + count)))
    for some in 1000, count, 1:
        append_events(file, islice(rows, some), wrapped=False)
        peaks.append(in_new_process(peak_while_following, file, path))
    return max(peaks) - peaks[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--waiting", type=int, default=1_000_000)
    parser.add_argument("--only", choices=[*MODELS, "waiting"])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for kind in (kind for kind in MODELS if options.only in (None, kind)):
            first, start = folder / f"{kind}.jsonl", folder / f"{kind}.sapwood"
            append_events(first, islice(changes(options.rows), options.rows), wrapped=False)
            sapwood.follow(first, MODELS[kind](), save_to=start, **ROLES).wait()
            for labels in "prompt", "late":
                history = islice(changes(options.rows), options.rows, None)
                history = with_late_labels(history, 10_000) if labels == "late" else history
                file = Path(shutil.copy(first, folder / "events.jsonl"))
                append_events(file, islice(history, options.events), wrapped=False)
                results[f"{kind}_{labels}"] = {"cost": scoring_cost(file, start, options.turns)}
            results[f"{kind}_late"]["saving"] = saving_share(file, start)
        if options.only in (None, "waiting"):
            results["waiting_mb"] = waiting_memory(folder, options.waiting)
    print(json.dumps(results, indent=None if options.json else 2))


if __name__ == "__main__":
    main()

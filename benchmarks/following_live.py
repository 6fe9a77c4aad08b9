"""What live scores, drift and saving cost a follower, and the memory of waiting rows.

The table and the events are those of `following.py`, from a file, into a model that is also
published. With late labels, a row is inserted without its label, and an update brings it. Runs with
and without scores and the shares that drift needs take turns, and the least CPU time counts. Saving
is timed by the clock, while `save_every` asks for a save all the time.

`waiting` is the peak of resident memory that a million waiting rows with UUIDs as keys add, through
saves and a restart.
"""

import argparse
import shutil
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import sapwood
from benchmarks.following import Change, append_events, changes
from benchmarks.measuring import in_new_process, peak_megabytes
from benchmarks.page import figure, heading, megabytes, report
from sapwood.feeds.debezium.sights import Sights
from sapwood.feeds.mirror import Mirror
from sapwood.feeds.scores.ledger import Ledger
from sapwood.model.predictor import shares

ROLES = {"key": "id", "target": "churned"}
MODELS = {
    "a tree": sapwood.DynamicTreeClassifier,
    "plain boosting": partial(sapwood.DynamicBoostingClassifier, n_estimators=100),
}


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


def scored_and_not(file: Path, start: Path, turns: int) -> tuple[float, float]:
    plain, scored, live = [], [], start.with_name("live.sapwood")
    for _ in range(turns):
        scored.append(resume(file, start, publish=live))
        with ExitStack() as without:
            for owner, name in (Ledger, "guess"), (Ledger, "record"), (Sights, "of"):
                without.enter_context(patch.object(owner, name, nothing))
            without.enter_context(patch.object(shares, "measure", lambda *arguments: []))
            plain.append(resume(file, start, publish=live))
    return min(scored), min(plain)


def saving_share(file: Path, start: Path) -> str:
    spans, save = [], Mirror.save

    def timed(*arguments: Any) -> None:
        began = time.monotonic()
        save(*arguments)
        spans.append((began, time.monotonic() - began))

    with patch.object(Mirror, "save", timed):
        resume(file, start, save_every=0.001)
    periodic = spans[:-1]  # whole cycles, from the start of one save to the start of another
    if len(periodic) < 2:
        return "too few saves to tell"
    saving = sum(cost for _, cost in periodic[:-1])
    return f"{saving / (periodic[-1][0] - periodic[0][0]):.1%}"


def peak_while_following(file: Path, path: Path) -> float:
    model = sapwood.load(path) if path.exists() else sapwood.DynamicTreeClassifier()
    sapwood.follow(file, model, save_to=path, **ROLES).wait()
    return peak_megabytes()


def waiting_memory(folder: Path, count: int) -> None:
    def keyed(n: int, row: dict[str, Any]) -> dict[str, Any]:
        return row | {"id": str(uuid.UUID(int=n))} | ({"churned": None} if n >= 1000 else {})

    file, path, peaks = folder / "waiting.jsonl", folder / "waiting.sapwood", []
    rows = (("r", keyed(n, row)) for n, (_, row) in enumerate(changes(1001 + count)))
    for some in 1000, count, 1:
        append_events(file, islice(rows, some), wrapped=False)
        peaks.append(in_new_process(peak_while_following, file, path))
    added = megabytes(max(peaks) - peaks[0])
    print(f"{count:,} rows that wait for their labels add {added} at the peak.")


def scores(folder: Path, rows: int, events: int, turns: int) -> None:
    rates = "Events a second", "Without scores and drift", "Their cost"
    heading("Model", "Labels", *rates, "Time spent saving")
    for kind, make in MODELS.items():
        first, start = folder / f"{kind}.jsonl", folder / f"{kind}.sapwood"
        append_events(first, islice(changes(rows), rows), wrapped=False)
        sapwood.follow(first, make(), save_to=start, **ROLES).wait()
        for labels, delay in ("at once", 0), ("10,000 rows late", 10_000):
            history = islice(changes(rows), rows, None)
            history = with_late_labels(history, delay) if delay else history
            file = Path(shutil.copy(first, folder / "events.jsonl"))
            append_events(file, islice(history, events), wrapped=False)
            scored, plain = scored_and_not(file, start, turns)
            rates = figure(events / scored), figure(events / plain), f"{1 - plain / scored:.0%}"
            report(kind, labels, *rates, saving_share(file, start) if delay else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--waiting", type=int, default=1_000_000)
    parser.add_argument("part", choices=["scores", "waiting"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.part == "scores":
            scores(Path(folder), options.rows, options.events, options.turns)
        else:
            waiting_memory(Path(folder), options.waiting)


if __name__ == "__main__":
    main()

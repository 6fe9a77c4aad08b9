"""Threads for calls that release the GIL, and the pauses in which Ctrl-C is heard."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

STRIDE_SECONDS = 0.25


def strides(rows: int, least: int) -> Iterator[slice]:
    """The rows in parts, which grow until the caller spends about `STRIDE_SECONDS` on each."""
    row, stride = 0, least
    while row < rows:
        began = time.monotonic()
        yield slice(row, min(row + stride, rows))
        row += stride
        took = max(time.monotonic() - began, STRIDE_SECONDS / 8)
        stride = max(int(stride * STRIDE_SECONDS / took), least)


def run_all(task: Callable[[Item], object], items: Sequence[Item], threads: int) -> None:
    """Call `task` on each item. After an error or Ctrl-C, those not yet begun are left out."""
    if min(threads, len(items)) <= 1:
        for item in items:
            task(item)
        return
    pool = ThreadPoolExecutor(min(threads, len(items)))
    try:
        list(pool.map(task, items))
    finally:
        _wait_for(pool)


def _wait_for(pool: ThreadPoolExecutor) -> None:
    """The threads use the model's memory, so not even a second Ctrl-C may leave before they do."""
    while True:
        try:
            return pool.shutdown(cancel_futures=True)
        except KeyboardInterrupt:
            continue


@contextmanager
def repeating(name: str, seconds: float, task: Callable[[], object]) -> Iterator[None]:
    """Call `task` from a thread of this name, after each such pause, until the block ends."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            task()

    (thread := threading.Thread(target=repeat, name=name, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

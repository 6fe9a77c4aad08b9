"""Threads for calls that release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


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

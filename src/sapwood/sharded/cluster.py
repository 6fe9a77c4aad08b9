"""All that touches Dask: each shard's worker, and the partitions of a Dask collection."""

import concurrent.futures
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import accumulate, zip_longest
from typing import Any

import numpy as np

from sapwood.model.extras import needing
from sapwood.table.errors import located

with needing("dask"):
    import dask.system
try:
    import distributed
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("this needs Dask's cluster: pip install 'sapwood[dask]'") from error

MOST_LOSSES = 3  # of one shard's worker, within one call
RESTART_SECONDS = 20  # to wait for a lost worker's successor, before others take its shards
PATIENCE_SECONDS = 120  # to wait for any worker at all


def local_cluster(workers: int) -> Any:
    """A cluster on loopback only. Without explicit hosts, Dask looks for a route to outside."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        # The scheduler serves HTTP even without a dashboard, by default on port 8787.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,  # a shard cannot be spilled, so pausing its worker would only hang
    )


class _Lost(Exception):
    """The task's worker has left the cluster."""


class Crew:
    """Runs each shard's tasks on that shard's worker, and finds it another if that one is lost."""

    def __init__(self, client: Any, shards: int | None) -> None:
        self._owned = ExitStack()
        self.homes: dict[int, str] = {}
        if client is None:
            cores = dask.system.CPU_COUNT  # those that this process may use
            cluster = self._owned.enter_context(local_cluster(min(shards or cores, cores)))
            client = distributed.Client(cluster, set_as_default=False)
            self._owned.callback(client.close)
        self.client = client

    def close(self) -> None:
        self._owned.close()

    def workers(self, wanted: int = 1) -> list[str]:
        """The addresses of the live workers, after waiting a while for as many as `wanted`."""
        began = time.monotonic()
        while len(alive := sorted(self.client.nthreads())) < wanted:
            if time.monotonic() - began > (RESTART_SECONDS if alive else PATIENCE_SECONDS):
                if alive:
                    break
                raise TimeoutError(f"the cluster has had no workers for {PATIENCE_SECONDS} s")
            time.sleep(0.1)
        return alive

    def _house(self, shard: int) -> str:
        """The shard's worker. A shard without one gets the worker that has the fewest shards."""
        if shard not in self.homes:
            load = Counter(self.homes.values())
            self.homes[shard] = min(self.workers(), key=load.__getitem__)
        return self.homes[shard]

    def _rehouse(self) -> None:
        """Wait for lost workers to be replaced, and forget the homes that are gone."""
        alive = self.workers(len(set(self.homes.values())))
        self.homes = {shard: home for shard, home in self.homes.items() if home in alive}

    def run(self, tasks: Mapping[int, Callable[[], Any]]) -> dict[int, Any]:
        """Each shard's result. A task may be run more than once."""
        running: dict[int, tuple[str, Any]] = {}
        results, losses = dict[int, Any](), Counter[int]()
        try:
            while waiting := [shard for shard in tasks if shard not in results]:
                for shard in waiting:
                    home = self._house(shard)
                    if shard in running and running[shard][0] != home:
                        running.pop(shard)[1].cancel()
                    if shard not in running:
                        # Pinned: an idle worker that stole the task would load the whole shard.
                        future = self.client.submit(tasks[shard], workers=[home], pure=False)
                        running[shard] = home, future
                try:
                    for shard in waiting:
                        results[shard] = self._result(*running[shard])
                        del running[shard]
                except (_Lost, distributed.KilledWorker):
                    losses[shard] += 1
                    if losses[shard] == MOST_LOSSES:
                        raise RuntimeError(
                            f"shard {shard} lost its worker {MOST_LOSSES} times in one call; "
                            "it may need more memory than a worker has"
                        ) from None
                    running.pop(shard)[1].cancel()
                    self._rehouse()
        finally:
            for _, future in running.values():
                future.cancel()
        return {shard: results[shard] for shard in tasks}

    def _result(self, home: str, future: Any) -> Any:
        """Wait for a task's result, and raise `_Lost` if its worker leaves meanwhile.

        Dask itself would wait for ever, since the task is pinned to that worker. Its own timeout
        would cancel a transfer that all the client's futures share, so a thread does the waiting.
        """
        outcome = concurrent.futures.Future[Any]()

        def wait() -> None:
            try:
                outcome.set_result(future.result())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=wait, name="sapwood-shard", daemon=True).start()
        while not concurrent.futures.wait([outcome], timeout=0.25).done:
            if home not in self.client.nthreads():
                raise _Lost
        return outcome.result()

    def run_everywhere(self, task: Callable[[], None]) -> None:
        """Run a clean-up task on each worker. Errors are ignored, as a lost one needs none."""
        if self.client.status == "running":
            with suppress(OSError):
                self.client.run(task, on_error="ignore")

    def map_partitions(self, task: Callable[..., Any], X: Any, others: dict[str, Any]) -> list[Any]:
        """`task(number, first_row, X, *others)` for each partition, on the workers."""
        # Optimised one by one, X and y could be cut differently, or each be shuffled on its own.
        blocks = _blocks(X, optimized=False)
        columns = []
        for name, other in others.items():
            if other is not None and not is_lazy(other):
                raise TypeError(f"X is a Dask collection, so {name} must be one too")
            columns.append(
                [None] * len(blocks) if other is None else _blocks(other, optimized=False)
            )
            if len(columns[-1]) != len(blocks):
                raise ValueError(f"{name} has {len(columns[-1])} partitions, X has {len(blocks)}")
        lengths = [0] * len(blocks)
        if others["keys"] is None:
            lengths = self._compute([dask.delayed(len)(block) for block in blocks])
        arguments = zip(accumulate([0, *lengths[:-1]]), blocks, *columns, strict=True)
        call = dask.delayed(_for_partition)
        return self._compute([call(task, number, *each) for number, each in enumerate(arguments)])

    def partitions(self, X: Any) -> Iterator[Any]:
        """Bring a Dask collection's partitions to the client, one at a time."""
        return (self._compute([block])[0] for block in _blocks(X, optimized=True))

    def partitions_together(self, collections: list[Any]) -> Iterator[tuple[Any, ...]]:
        """The same for several, whose rows stay together even if their order is random.

        One that has run out of partitions gives None.
        """
        for blocks in zip_longest(*(_blocks(each, optimized=False) for each in collections)):
            yield self._compute([dask.delayed(tuple)(list(blocks))])[0]

    def _compute(self, tasks: list[Any]) -> list[Any]:
        return list(self.client.compute(tasks, sync=True))


def is_lazy(X: Any) -> bool:
    return bool(dask.is_dask_collection(X))


def concatenated(partitions: list[Any]) -> Any:
    if hasattr(partitions[0], "iloc"):
        import pandas as pd

        return pd.concat(partitions)
    return np.concatenate(partitions)


def _blocks(collection: Any, optimized: bool) -> list[Any]:
    if not hasattr(collection, "chunks"):
        return list(collection.to_delayed(optimize_graph=optimized))
    whole_rows = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
    return list(whole_rows.to_delayed(optimize_graph=optimized).ravel())


def _for_partition(task: Callable[..., Any], number: int, *arguments: Any) -> Any:
    try:
        return task(number, *arguments)
    except (TypeError, ValueError) as error:
        raise located(error, f"partition {number}") from None

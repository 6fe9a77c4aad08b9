"""Talking to the shards from the client: making them, committing updates, and asking questions."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from sapwood.boosting.estimators import DynamicBoosting
from sapwood.persistence.format import save
from sapwood.sharded import ledger, rows, shard
from sapwood.sharded.ledger import Manifest
from sapwood.store.interface import KeyedHandle
from sapwood.table.batch import Floats
from sapwood.table.columns import Frame

if TYPE_CHECKING:
    from sapwood.sharded.cluster import Crew


class Coordinator:
    """Owns a sharded forest's directory and its workers. One thread at a time may use them.

    `forest` is an unfitted model with the shards' parameters, whose seed has been drawn.
    """

    def __init__(
        self,
        forest: rows.Ensemble,
        n_shards: int | None,
        client: Any,
        directory: str | os.PathLike[str] | None,
    ) -> None:
        from sapwood.sharded import cluster  # Dask is optional

        self._forest, self._n_shards, self._client = forest, n_shards, client
        self._cluster = cluster
        self._lock, self._closed = threading.RLock(), False
        self._crew: Crew | None = None
        self._resources = ExitStack()
        if directory is None:
            directory = self._resources.enter_context(
                tempfile.TemporaryDirectory(prefix="sapwood-", ignore_cleanup_errors=True)
            )
        self.ledger = self._resources.enter_context(ledger.claiming(directory))

    def close(self) -> None:
        with self._lock, self._resources:
            # A cluster of our own is about to stop, but the user's would keep the shards.
            if self._crew is not None and self._client is not None and self.ledger.manifest:
                self._forget([self.ledger.root / self.ledger.manifest.generation])
            self._closed, self._crew = True, None

    @contextmanager
    def using(self) -> Iterator[Manifest]:
        """Hold the lock on a forest that is open and has shards, and give its manifest."""
        with self._lock:
            self._check_open()
            if self.ledger.manifest is None:
                raise NotFittedError(
                    "This ShardedForest has not learned any rows yet. To go on with the forest "
                    "that a directory holds, use ShardedForest.open"
                )
            yield self.ledger.manifest

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("the ShardedForest is closed")

    @property
    def crew(self) -> "Crew":
        """The workers. They are gathered on first use, because that may start a cluster."""
        if self._crew is None:
            self._crew = self._cluster.Crew(self._client, self._n_shards)
            self._resources.callback(self._crew.close)
        return self._crew

    def _forget(self, generations: list[Path]) -> None:
        """Make the workers drop the shards of these earlier fits from their memory."""
        if generations:
            self.crew.run_everywhere(partial(shard.forget, generations))

    # Making new shards

    def fit(self, X: Any, y: Any, weights: Any, keys: Any) -> None:
        """Replace the shards with new ones of these rows. If that fails, the old ones stay."""
        self._make_shards(lambda manifest: self._spread(manifest, X, y, weights, keys))

    def start_if_new(self) -> None:
        """Make empty shards, unless there are some already or the directory holds a forest."""
        with self._lock:
            if self.ledger.manifest is None and self.ledger.stored_generation() is None:
                self._make_shards(lambda manifest: manifest)

    def _make_shards(self, fill: Callable[[Manifest], Manifest]) -> None:
        """`fill` puts rows in the new shards' folders, and completes the manifest."""
        with self._lock:
            self._check_open()
            count = self._n_shards or len(self.crew.workers())
            self.ledger.sweep()  # which also refuses a directory with someone else's manifest
            empty = Manifest(
                classifies=KeyedHandle(self._forest).classifies,
                parameters=self._forest.get_params(),
                generation=self.ledger.new_generation(count),
                sequences=[0] * count,
                boosted=isinstance(self._forest, DynamicBoosting),
            )
            try:
                manifest = fill(empty)
                self._fit_shards(manifest)
                self.ledger.commit(manifest)
            finally:
                self._forget(self.ledger.sweep())

    def _spread(self, manifest: Manifest, X: Any, y: Any, weights: Any, keys: Any) -> Manifest:
        """Divide the rows among the shards' folders. The workers do so for a Dask collection."""
        folders = [self.ledger.folder(manifest, index) for index in manifest.shards]
        spread = partial(shard.spread, self._forest, folders)
        if self._cluster.is_lazy(X):
            others = {"y": y, "sample_weight": weights, "keys": keys}
            results = self.crew.map_partitions(spread, X, others)
        else:
            results = [spread(0, 0, X, y, weights, keys)]
        found = [each for each in results if each]  # an empty partition gives None
        if not found:
            raise ValueError("X has 0 rows, while fit needs at least 1")
        outlines, next_keys = zip(*found, strict=True)
        outline = rows.merge_outlines(self._forest, outlines)
        return replace(manifest, outline=outline, next_key=max(next_keys))

    def _fit_shards(self, manifest: Manifest) -> None:
        """Have each shard fit the rows in its folder, under a seed of its own."""
        tasks, seed = {}, manifest.parameters["random_state"]
        for index in manifest.shards:
            own = {**manifest.parameters, "random_state": (seed + index) % 2**64}
            folder = self.ledger.folder(manifest, index)
            tasks[index] = partial(shard.build, folder, type(self._forest), own)
        self.crew.run(tasks)

    # Changing them

    def commit(self, manifest: Manifest, updates: Mapping[int, dict[str, Any]]) -> None:
        """Put the updates on disk, all or none, and wait until their shards have them."""
        sequences = list(manifest.sequences)
        for index, update in updates.items():
            sequences[index] += 1
            save(self.ledger.folder(manifest, index) / f"update-{sequences[index]}", update)
        self.ledger.commit(replace(manifest, sequences=sequences))
        self._ask(dict.fromkeys(updates, methodcaller("count")))  # any question makes it catch up

    def refresh(self) -> None:
        """Refresh every shard, and leave no file that holds a deleted row or its label."""
        with self.using() as manifest:
            self.commit(manifest, {index: {"call": "refresh"} for index in manifest.shards})
            self.ask_all("checkpoint")
            self._forget(self.ledger.sweep())
            if manifest.outline.get("labels"):
                self._drop_unused_classes()

    def _drop_unused_classes(self) -> None:
        used = {label for labels in self.ask_all("labels") for label in labels}
        with self.using() as manifest:
            kept = [label for label in manifest.outline["labels"] if label in used]
            self.ledger.commit(replace(manifest, outline={**manifest.outline, "labels": kept}))

    # Asking them

    def _ask(self, questions: Mapping[int, Callable[[shard.Shard], Any]]) -> dict[int, Any]:
        """Run each function on its shard, once that has caught up. Gives the results by shard."""
        with self.using() as manifest:
            tasks = {
                i: partial(shard.ask, self.ledger.folder(manifest, i), manifest.sequences[i], each)
                for i, each in questions.items()
            }
            return self.crew.run(tasks)

    def ask_all(self, name: str, *arguments: Any) -> list[Any]:
        """Call this method of `Shard` on every shard."""
        with self.using() as manifest:
            questions = dict.fromkeys(manifest.shards, methodcaller(name, *arguments))
            return list(self._ask(questions).values())

    def held(self, manifest: Manifest, keys: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of these keys the shards hold."""
        positions = dict(rows.divide(keys, len(manifest.shards)))
        held = np.zeros(len(keys), dtype=bool)
        questions = {index: methodcaller("holds", keys[at]) for index, at in positions.items()}
        for index, found in self._ask(questions).items():
            held[positions[index]] = found
        return held

    def tables_in(self, X: Any) -> Iterator[Any]:
        """A table in memory, or the partitions of a Dask collection one after another."""
        return self.crew.partitions(X) if self._cluster.is_lazy(X) else iter([X])

    def mean_answer(self, frame: Frame, places: dict[Any, int]) -> Floats:
        """The mean of the shards' answers, weighted by their rows.

        `places` gives each label's column in the result. A regressor has the one label None.
        """
        answers = [answer for answer in self.ask_all("answer", frame) if answer is not None]
        mean = np.zeros((frame.rows, len(places)))
        if not answers:  # as in any empty model, a value is 0 and all labels are equally likely
            return mean if None in places else mean + 1 / max(len(places), 1)
        for count, labels, answer in answers:
            columns = [places[label] for label in labels]
            mean[:, columns] += count * answer.reshape(frame.rows, -1)
        return mean / int(sum(count for count, _, _ in answers))

"""Talking to the shards from the client: making them, committing updates, and asking questions."""

import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import compress
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from sapwood.boosting.estimators import DynamicBoosting
from sapwood.model.shard_input import mean_answer
from sapwood.persistence.format import save
from sapwood.sharded import ledger, rows, shard
from sapwood.sharded.ledger import Manifest
from sapwood.store.class_weights import check_fit_labels
from sapwood.store.interface import KeyedHandle
from sapwood.store.key_checks import check_key_types, check_not_index
from sapwood.store.rows import Keys
from sapwood.table.batch import Floats
from sapwood.table.columns import Frame
from sapwood.table.errors import RowError
from sapwood.tree.flat import no_answer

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
        self._is_temporary = directory is None
        self._sizes: dict[int, tuple[tuple[str, int], shard.Size]] = {}  # with when it was taken
        self._resources = ExitStack()
        if directory is None:
            directory = self._resources.enter_context(
                tempfile.TemporaryDirectory(prefix="sapwood-", ignore_cleanup_errors=True)
            )
        self.ledger = self._resources.enter_context(ledger.claiming(directory))

    def close(self) -> None:
        """If forgetting fails, the manifest leaves that to the next client."""
        with self._lock, self._resources:
            try:
                manifest = self.ledger.manifest
                if manifest and manifest.unforgotten and not (self._closed or self._is_temporary):
                    self.forget()
            except Exception as error:
                error.add_note(
                    f"Deleted rows are still in {self.ledger.root}. To remove them, call "
                    "ShardedForest.open on it, and close that before its Dask client."
                )
                raise
            finally:
                # A cluster of our own is about to stop, but the user's would keep the shards.
                if self._crew is not None and self._client is not None and self.ledger.manifest:
                    self._unload([self.ledger.root / self.ledger.manifest.generation])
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

    def _unload(self, generations: list[Path]) -> None:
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
                unforgotten=[],
            )
            try:
                manifest = fill(empty)
                self._fit_shards(manifest)
                self.ledger.commit(manifest)
            finally:
                self._unload(self.ledger.sweep())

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
        if not any(each.has_weight for each in found):
            raise ValueError("every row weighs zero, by its sample_weight or its class_weight")
        outline = rows.merge_outlines(self._forest, [each.outline for each in found])
        check_fit_labels(manifest.parameters.get("class_weight"), outline["labels"] or ())
        marks = [each.unused_index for each in found if each.unused_index is not None]
        return replace(
            manifest,
            outline=outline,
            next_key=max(each.next_key for each in found),
            unused_index=max(marks, key=lambda mark: (mark != "text", mark), default=None),
        )

    def _fit_shards(self, manifest: Manifest) -> None:
        """Have each shard fit the rows in its folder, under a seed of its own."""
        tasks, seed = {}, manifest.parameters["random_state"]
        for index in manifest.shards:
            own = {**manifest.parameters, "random_state": (seed + index) % 2**64}
            folder = self.ledger.folder(manifest, index)
            tasks[index] = partial(shard.build, folder, type(self._forest), own)
        self.crew.run(tasks)

    # Changing them

    def check_keys(self, manifest: Manifest, keys: Keys, changes: bool) -> None:
        """Refuse keys as one model would. A shard cannot, since it sees only its own."""
        sizes = self.sizes()
        texts, count = sum(size.text_keys for size in sizes), sum(size.rows for size in sizes)

        def check(holds: Callable[[Any], bool]) -> None:
            if changes:
                check_not_index(manifest.unused_index, keys, holds)
            check_key_types(texts, count - texts, keys, holds)

        def note(key: Any) -> bool:
            asked.append(key)
            return True

        # A first pass, in which every key counts as held, finds those to ask the shards about.
        asked: list[Any] = []
        check(note)
        if asked:
            held = self.held(manifest, np.array(asked, dtype=object))
            check(set(compress(asked, held)).__contains__)

    def commit(
        self,
        manifest: Manifest,
        updates: Mapping[int, dict[str, Any]],
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Put the updates on disk, all or none, and wait until their shards have them.

        `check` is called once they are written, and may still refuse them.
        """
        self.ledger.check_unchanged()
        sequences = [last + (index in updates) for index, last in enumerate(manifest.sequences)]
        paths = {i: self.ledger.folder(manifest, i) / f"update-{sequences[i]}" for i in updates}
        try:
            for index, path in paths.items():
                save(path, updates[index], private=True)
            check()
        except BaseException:
            for path in paths.values():
                path.unlink(missing_ok=True)
            raise
        self.ledger.commit(replace(manifest, sequences=sequences, unforgotten=manifest.to_forget))
        self.sizes(updates)  # any question makes a shard catch up

    def check_rows(self, positions: Mapping[int, rows.Positions], replaces: bool) -> None:
        """Have these shards check their next update, whose rows had these positions in the call."""
        found = self._ask(dict.fromkeys(positions, methodcaller("refusal", replaces)))
        errors: list[RowError] = [
            error.in_row(int(positions[index][error.row or 0]))
            for index, error in found.items()
            if error is not None
        ]
        if errors:
            raise min(errors, key=lambda error: error.row or 0)

    def refresh(self) -> None:
        """Refresh every shard, and leave no file that holds a deleted row or its label."""
        with self.using() as manifest:
            self._renew(manifest, "refresh", manifest.shards)

    def forget(self) -> None:
        """The same, but only for the shards from which rows were deleted."""
        with self.using() as manifest:
            if manifest.to_forget:
                self._renew(manifest, "forget", manifest.to_forget)

    def _renew(self, manifest: Manifest, call: str, shards: Collection[int]) -> None:
        self.commit(manifest, {index: {"call": call} for index in shards})
        self._ask(dict.fromkeys(shards, methodcaller("checkpoint")))
        self._unload(self.ledger.sweep())
        with self.using() as manifest:
            outline = manifest.outline
            if outline.get("labels"):
                used = {label for labels in self.ask_all("labels") for label in labels}
                outline = {**outline, "labels": [x for x in outline["labels"] if x in used]}
            self.ledger.commit(replace(manifest, outline=outline, unforgotten=[]))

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

    def sizes(self, shards: Collection[int] | None = None) -> list[shard.Size]:
        """By default, of all the shards. One is asked only if it has changed since it last said."""
        with self.using() as manifest:
            chosen = manifest.shards if shards is None else shards
            now = {i: (manifest.generation, manifest.sequences[i]) for i in chosen}
            stale = [i for i in chosen if i not in self._sizes or self._sizes[i][0] != now[i]]
            for index, size in self._ask(dict.fromkeys(stale, methodcaller("size"))).items():
                self._sizes[index] = now[index], size
            return [self._sizes[index][1] for index in chosen]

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

    def predicted_with(
        self, predict: Callable[[Any], NDArray[Any]], X: Any, others: list[Any]
    ) -> tuple[NDArray[Any], Any, list[Any]]:
        """The predictions for X, X or just its index, and the other arguments in memory.

        Dask collections are computed together, so that a row stays with its label.
        """
        given, is_lazy = [X, *others], self._cluster.is_lazy
        pieces: dict[int, list[Any]] = {at: [] for at, each in enumerate(given) if is_lazy(each)}
        predicted = [] if 0 in pieces else [predict(X)]
        for parts in self.crew.partitions_together([given[at] for at in pieces]):
            for at, part in zip(pieces, parts, strict=True):
                if part is None:
                    continue
                if at == 0:
                    predicted.append(predict(part))
                    part = part.iloc[:, :0].copy() if hasattr(part, "iloc") else np.empty(0)
                pieces[at].append(part)
        for at in pieces:
            given[at] = self._cluster.concatenated(pieces[at])
        return np.concatenate(predicted), given[0], given[1:]

    def mean_answer(self, frame: Frame, places: dict[Any, int]) -> Floats:
        """The mean of the shards' answers, weighted by their rows' weights."""
        answers = [answer for answer in self.ask_all("answer", frame) if answer is not None]
        if not answers:
            raise no_answer()
        return mean_answer(answers, places)

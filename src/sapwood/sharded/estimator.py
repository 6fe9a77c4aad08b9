"""The client's side of a sharded forest."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from sapwood.boosting.estimators import DynamicBoosting
from sapwood.forest.dynamic import DynamicForest
from sapwood.model import parameters
from sapwood.model.base import accuracy
from sapwood.model.predictor import Predictor, average_predictors
from sapwood.persistence.format import save
from sapwood.persistence.values import storable_parameters
from sapwood.sharded import ledger, rows, shard
from sapwood.sharded.ledger import Manifest
from sapwood.store.inputs import read_keys
from sapwood.store.interface import KeyedHandle
from sapwood.store.keys import Keys
from sapwood.table.batch import Floats, read_rows, sorted_labels
from sapwood.table.cells import plain
from sapwood.table.columns import as_frame
from sapwood.table.slicing import cut_frame

MAX_SHARDS = 10_000
CELLS_PER_TASK = 500_000  # rows to predict pass through the scheduler, so they go in parts


class ShardedForest:
    """For tables that outgrow one machine: one dynamic forest or boosted model per shard, on Dask.

    A hash of its key gives each row its shard. A prediction is the mean of the shards' answers,
    weighted by their rows. An update that has returned is on disk, and survives any worker.

    Parameters
    ----------
    estimator : dynamic forest or boosting estimator
        The kind and the parameters of each shard's model. It must have no `window`. With
        `class_weight="balanced"`, each shard balances its own rows.
    n_shards : int or None
        By default, one for each worker.
    client : distributed.Client or None
        By default, a local cluster is started on first use, and stopped by `close`.
    directory : path or None
        For checkpoints and updates; the client and all workers must see it under this path. By
        default it is temporary, which suits a cluster on one machine, and `close` removes it.

    Examples
    --------
    >>> from sapwood import DynamicForestClassifier
    >>> forest = DynamicForestClassifier(random_state=0)
    >>> with ShardedForest(forest, n_shards=1) as model:
    ...     model.fit([[1], [2], [8], [9]], ["low", "low", "high", "high"]).delete([0])
    ...     model.predict([[9]]).tolist()
    1
    ['high']
    """

    def __init__(
        self,
        estimator: DynamicForest | DynamicBoosting,
        *,
        n_shards: int | None = None,
        client: Any = None,
        directory: str | os.PathLike[str] | None = None,
    ) -> None:
        from sapwood.sharded import cluster  # Dask is optional

        if not isinstance(estimator, DynamicForest | DynamicBoosting):
            raise TypeError(
                "estimator must be a DynamicForestClassifier, a DynamicForestRegressor, a "
                f"DynamicBoostingClassifier or a DynamicBoostingRegressor, not {estimator!r:.60}"
            )
        if estimator.get_params()["window"] is not None:
            raise ValueError("shards cannot share a window; delete old rows by key instead")
        if n_shards is not None:
            n_shards = parameters.whole("n_shards", n_shards, 1, MAX_SHARDS)
        handle = KeyedHandle(estimator)
        self._classifies = handle.classifies
        seeded = storable_parameters(handle.new_learner().parameters)  # the seed is drawn once
        self._boosted = isinstance(estimator, DynamicBoosting)
        self._forest = shard.KINDS[self._boosted, self._classifies](**seeded)
        self._n_shards, self._client, self._is_lazy = n_shards, client, cluster.is_lazy
        self._lock, self._closed = threading.RLock(), False
        self._crew: cluster.Crew | None = None
        self._resources = ExitStack()
        if directory is None:
            directory = self._resources.enter_context(
                tempfile.TemporaryDirectory(prefix="sapwood-", ignore_cleanup_errors=True)
            )
        self._ledger = self._resources.enter_context(ledger.claiming(directory))

    @classmethod
    def open(cls, directory: str | os.PathLike[str], *, client: Any = None) -> Self:
        """Go on with the forest in this directory, on any number of workers.

        Parameters
        ----------
        directory : path
            The directory that an earlier ShardedForest used.
        client : distributed.Client or None
            By default, a local cluster is started on first use.

        Returns
        -------
        ShardedForest
            The forest as of its last committed update.
        """
        manifest = ledger.read_manifest(Path(directory))
        forest = shard.KINDS[manifest.boosted, manifest.classifies](**manifest.parameters)
        model = cls(forest, n_shards=len(manifest.sequences), client=client, directory=directory)
        model._ledger.load()
        return model

    def close(self) -> None:
        """Free the workers' memory, and whatever cluster or directory was made for this forest."""
        with self._lock, self._resources:
            if self._crew is not None and self._client is not None and self._ledger.manifest:
                self._forget([self._ledger.root / self._ledger.manifest.generation])
            self._closed, self._crew = True, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a ShardedForest lives in its directory; use ShardedForest.open")

    # Talking to the shards

    @contextmanager
    def _using(self) -> Iterator[Manifest]:
        """Hold the lock on a forest that is open and has rows, and give its manifest."""
        with self._lock:
            self._check_open()
            if self._ledger.manifest is None:
                raise NotFittedError(
                    "This ShardedForest has not learned any rows yet. To go on with the forest "
                    "that a directory holds, use ShardedForest.open"
                )
            yield self._ledger.manifest

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("the ShardedForest is closed")

    def _workers(self) -> Any:
        """The `Crew`, which is made on first use because it may start a cluster."""
        from sapwood.sharded.cluster import Crew

        if self._crew is None:
            self._crew = Crew(self._client, self._n_shards)
            self._resources.callback(self._crew.close)
        return self._crew

    def _forget(self, generations: list[Path]) -> None:
        """Make the workers drop the shards of these earlier fits from their memory."""
        if generations:
            self._workers().run_everywhere(partial(shard.forget, generations))

    def _ask(self, questions: Mapping[int, Callable[[shard.Shard], Any]]) -> dict[int, Any]:
        """Run each function on its shard, once that has caught up. Gives the results by shard."""
        with self._using() as manifest:
            tasks = {
                i: partial(shard.ask, self._ledger.folder(manifest, i), manifest.sequences[i], each)
                for i, each in questions.items()
            }
            return dict(self._workers().run(tasks))

    def _ask_all(self, name: str, *arguments: Any) -> list[Any]:
        """Call this method of `Shard` on every shard."""
        with self._using() as manifest:
            every = range(len(manifest.sequences))
            return list(self._ask(dict.fromkeys(every, methodcaller(name, *arguments))).values())

    def _commit(self, manifest: Manifest, updates: Mapping[int, dict[str, Any]]) -> None:
        """Put the updates on disk, all or none, and wait until their shards have them."""
        sequences = list(manifest.sequences)
        for index, update in updates.items():
            sequences[index] += 1
            folder = self._ledger.folder(manifest, index)
            save(folder / f"update-{sequences[index]}", update)
        self._ledger.commit(replace(manifest, sequences=sequences))
        self._ask(dict.fromkeys(updates, methodcaller("count")))

    def _held(self, manifest: Manifest, keys: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of these keys the shards hold."""
        positions = dict(rows.divide(keys, len(manifest.sequences)))
        held = np.zeros(len(keys), dtype=bool)
        questions = {index: methodcaller("holds", keys[at]) for index, at in positions.items()}
        for index, found in self._ask(questions).items():
            held[positions[index]] = found
        return held

    # Learning

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any = None) -> Self:
        """Start again from these rows. If that fails, the old forest stays.

        With a Dask DataFrame or array, the other arguments are Dask collections with the same
        partitions, and no row passes through the client.

        Parameters
        ----------
        X : table or Dask collection
            The rows.
        y : array
            Their labels or values.
        sample_weight : array, optional
            Their weights; by default, 1.
        keys : array, optional
            A distinct integer or string for each row; by default 0, 1, 2, ...

        Returns
        -------
        ShardedForest
            This object.
        """
        self._start(lambda manifest: self._build(manifest, X, y, sample_weight, keys))
        return self

    def _start(self, build: Callable[[Manifest], Manifest]) -> None:
        """Make new shards with `build`. They replace the old ones only if it succeeds."""
        with self._lock:
            self._check_open()
            count = self._n_shards or len(self._workers().workers())
            self._ledger.sweep()  # which also refuses a directory with someone else's manifest
            forest, new = self._forest, self._ledger.new_generation(count)
            try:
                manifest = Manifest(self._classifies, forest.get_params(), new, [0] * count)
                self._ledger.commit(build(replace(manifest, boosted=self._boosted)))
            finally:
                self._forget(self._ledger.sweep())

    def _build(self, manifest: Manifest, X: Any, y: Any, weights: Any, keys: Any) -> Manifest:
        """Divide the rows among the new shards' folders, and have each shard fit its own."""
        folders = [self._ledger.folder(manifest, i) for i in range(len(manifest.sequences))]
        spread = partial(shard.spread, self._forest, folders)
        if self._is_lazy(X):
            others = {"y": y, "sample_weight": weights, "keys": keys}
            found = [each for each in self._workers().map_partitions(spread, X, others) if each]
        else:
            found = [each for each in [spread(0, 0, X, y, weights, keys)] if each]
        if not found:
            raise ValueError("X has 0 rows, while fit needs at least 1")
        outline = rows.merge_outlines(self._forest, [outline for outline, _ in found])
        return self._plant(replace(manifest, outline=outline, next_key=max(k for _, k in found)))

    def _plant(self, manifest: Manifest) -> Manifest:
        """Have each shard fit the rows in its folder, under a seed of its own."""
        tasks, seed = {}, manifest.parameters["random_state"]
        for index in range(len(manifest.sequences)):
            own = {**manifest.parameters, "random_state": (seed + index) % 2**64}
            folder = self._ledger.folder(manifest, index)
            tasks[index] = partial(shard.build, folder, type(self._forest), own)
        self._workers().run(tasks)
        return manifest

    def insert(
        self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any = None
    ) -> NDArray[Any]:
        """Add rows, on all their shards or on none.

        Parameters
        ----------
        X : table
            The rows, in memory.
        y : array
            Their labels or values.
        sample_weight : array, optional
            Their weights; by default, 1.
        keys : array, optional
            By default, integers above all used so far. One that is already held is a ValueError.

        Returns
        -------
        ndarray
            The rows' keys.
        """
        return self._put(X, y, sample_weight, keys, replaces=False)

    def upsert(self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any) -> NDArray[Any]:
        """Add or replace rows, in order.

        Parameters
        ----------
        X : table
            The rows, in memory.
        y : array
            Their labels or values.
        sample_weight : array, optional
            Their weights; by default, 1.
        keys : array
            An integer or a string for each row.

        Returns
        -------
        ndarray
            The rows' keys.
        """
        return self._put(X, y, sample_weight, read_keys(keys).source, replaces=True)

    def _put(self, X: Any, y: Any, weights: Any, keys: Any, replaces: bool) -> NDArray[Any]:
        with self._lock:
            if self._ledger.manifest is None and self._ledger.stored_generation() is None:
                self._start(self._plant)
        with self._using() as manifest:
            batch = rows.read_checked(self._forest, manifest.outline, X, y, weights)
            if keys is not None:
                checked = read_keys(keys, len(batch))
            elif manifest.next_key + len(batch) < 2**63:
                checked = Keys(manifest.next_key + np.arange(len(batch), dtype=np.int64))
            else:
                raise ValueError("the default keys have reached the largest integer; give keys")
            given = checked.array()
            if keys is not None and not replaces:
                checked.check_distinct(ValueError)
                if (held := self._held(manifest, given)).any():
                    raise ValueError(
                        f"the key {plain(given[held.argmax()])!r} is already held; "
                        "use upsert to replace its row"
                    )
            parts = rows.divide_batch(batch, checked, len(manifest.sequences))
            updates = {index: {"call": "upsert", "rows": vars(part)} for index, part in parts}
            next_key = max(manifest.next_key, rows.key_after(given))
            outline = rows.outline_of(batch.schema) if batch.schema.defined else {}
            self._commit(replace(manifest, outline=outline, next_key=next_key), updates)
            return given

    def delete(self, keys: Any, *, missing_ok: bool = False) -> int:
        """Delete rows by key. They stay in the directory's files until `refresh`.

        Parameters
        ----------
        keys : array
            The rows' keys.
        missing_ok : bool
            Whether to pass over a key that is not held, instead of raising KeyError.

        Returns
        -------
        int
            How many rows were deleted.
        """
        checked = read_keys(keys)
        if not missing_ok:
            checked.check_distinct(KeyError)
        given = read_keys(list(dict.fromkeys(checked.array().tolist()))).array()
        with self._using() as manifest:
            held = self._held(manifest, given)
            if not (missing_ok or held.all()):
                raise KeyError(f"the key {plain(given[held.argmin()])!r} is not held")
            given = given[held]
            updates = {
                index: {"call": "delete", "keys": rows.plain_keys(given[at])}
                for index, at in rows.divide(given, len(manifest.sequences))
            }
            self._commit(manifest, updates)
        return len(given)

    def refresh(self) -> Self:
        """Refresh every shard and checkpoint it, so that no file holds a deleted row any more.

        Returns
        -------
        ShardedForest
            This object.
        """
        with self._using() as manifest:
            every = range(len(manifest.sequences))
            self._commit(manifest, {index: {"call": "refresh"} for index in every})
            self._ask_all("checkpoint")
            self._forget(self._ledger.sweep())
            if manifest.outline.get("labels"):
                self._drop_unused_classes()
        return self

    def _drop_unused_classes(self) -> None:
        used = {label for labels in self._ask_all("labels") for label in labels}
        with self._using() as manifest:
            kept = [label for label in manifest.outline["labels"] if label in used]
            self._ledger.commit(replace(manifest, outline={**manifest.outline, "labels": kept}))

    # Reading

    @property
    def n_rows_(self) -> int:
        """How many rows are held, on all shards."""
        return sum(self._ask_all("count"))

    @property
    def classes_(self) -> NDArray[Any]:
        """A classifier's labels on all shards, in order."""
        with self._using() as manifest:
            if not manifest.classifies:
                raise AttributeError("a regressor has no classes")
            return sorted_labels(rows.new_schema(self._forest, manifest.outline))

    def _answers(self, X: Any) -> Floats:
        """Each row's probabilities, or its mean as a row of one."""
        with self._using() as manifest:
            schema = rows.new_schema(self._forest, manifest.outline)
            classes = self.classes_.tolist() if manifest.classifies else [None]
            places = {label: place for place, label in enumerate(classes)}
            pieces = [np.empty((0, len(places)))]
            for table in self._workers().partitions(X) if self._is_lazy(X) else [X]:
                frame = as_frame(table)
                read_rows(schema, frame, "ShardedForest")  # so that an error counts rows in X
                step = max(CELLS_PER_TASK // max(len(frame.columns), 1), 1)
                for start in range(0, frame.rows, step):
                    pieces.append(self._vote(cut_frame(frame, slice(start, start + step)), places))
            return np.concatenate(pieces)

    def _vote(self, frame: Any, places: dict[Any, int]) -> Floats:
        """The mean of the shards' answers. `places` gives each label's column in the result."""
        answers = [answer for answer in self._ask_all("answer", frame) if answer[0]]
        total = sum(count for count, _, _ in answers)
        mean = np.zeros((frame.rows, len(places)))
        for count, labels, answer in answers:
            columns = [places[label] for label in labels or [None]]
            mean[:, columns] += count * answer.reshape(frame.rows, -1)
        if answers:
            return mean / int(total)
        return mean if None in places else mean + 1 / max(len(places), 1)

    def predict_proba(self, X: Any) -> Floats:
        """Give each row's probabilities. A regressor raises TypeError.

        Parameters
        ----------
        X : table or Dask collection
            The rows. A Dask collection passes through the client, a partition at a time.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.
        """
        if not self._classifies:
            raise TypeError("a regressor has no probabilities")
        return self._answers(X)

    def predict_log_proba(self, X: Any) -> Floats:
        """Give the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : table or Dask collection
            The rows. A Dask collection passes through the client, a partition at a time.

        Returns
        -------
        ndarray of shape (rows, classes)
            The logarithms, which are -inf where a probability is 0.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row.

        Parameters
        ----------
        X : table or Dask collection
            The rows. A Dask collection passes through the client, a partition at a time.

        Returns
        -------
        ndarray of shape (rows,)
            The likeliest label, or the predicted value, of each row.
        """
        with self._lock:
            answers = self._answers(X)
            if not self._classifies:
                return answers[:, 0]
            if not answers.shape[1]:
                return np.full(len(answers), None)
            return np.asarray(self.classes_[answers.argmax(axis=1)])

    def freeze(self) -> Predictor:
        """Bring all the shards' trees to this process, without their rows.

        Returns
        -------
        Predictor
            It answers as this forest does now, needs no cluster, and can be saved and served.
        """
        with self._using() as manifest:
            members = [member for member in self._ask_all("freeze") if member]
            schema = rows.new_schema(self._forest, manifest.outline)
            if not schema.defined:
                raise NotFittedError("This ShardedForest has not learned any rows yet")
            return average_predictors(schema, members, "ShardedForest", {})

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions for these rows.

        Parameters
        ----------
        X : table or Dask collection
            The rows. A Dask collection passes through the client, a partition at a time.
        y : array
            Their labels or values.
        sample_weight : array, optional
            Their weights; by default, 1.

        Returns
        -------
        float
            The accuracy, or for a regressor R².
        """
        metric = accuracy if self._classifies else r2_score
        return float(metric(np.asarray(y), self.predict(X), sample_weight=sample_weight))

"""The public calls of a sharded forest. `coordinator.py` talks to the shards for them."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from sapwood.boosting.estimators import DynamicBoosting
from sapwood.forest.dynamic import DynamicForest
from sapwood.model import parameters
from sapwood.model.accuracy import score
from sapwood.model.base import restore_model
from sapwood.model.docstrings import describes_arguments
from sapwood.model.predictor import Predictor, PredictorHandle, average_predictors
from sapwood.model.shard_input import by_position
from sapwood.persistence.values import storable_parameters
from sapwood.sharded import ledger, rows, shard
from sapwood.sharded.coordinator import Coordinator
from sapwood.store.checks.inputs import read_keys
from sapwood.store.interface import KeyedHandle
from sapwood.store.key_checks import are_own, handed_out, mark_index
from sapwood.store.rows import Keys
from sapwood.table.alignment import check_aligned
from sapwood.table.batch import Floats, read_rows, sorted_labels
from sapwood.table.cells import plain
from sapwood.table.columns import as_frame
from sapwood.table.slicing import cut_frame

MAX_SHARDS = 10_000
CELLS_PER_TASK = 500_000  # rows to predict pass through the scheduler, so they go in parts
_ARGUMENTS = """
X : table or Dask collection
    The rows. A Dask collection passes through the client, a partition at a time.
"""


@describes_arguments(_ARGUMENTS)
class ShardedForest:
    """For tables that outgrow one machine: one dynamic forest or boosted model per shard, on Dask.

    A hash of its key gives each row its shard. A prediction is the mean of the shards' answers,
    weighted by their rows' weights. An update that has returned is on disk, and survives any
    worker.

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
        For checkpoints and updates; the client and all workers must see it under this path, as
        one user, to whom it is private. By default it is temporary, which suits a cluster on one
        machine, and `close` removes it.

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
        kind = shard.KINDS[isinstance(estimator, DynamicBoosting), self._classifies]
        self._forest = kind(**seeded)
        self._shards = Coordinator(self._forest, n_shards, client, directory)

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
        # As a model's file is read, so that the settings are those that were in force.
        unfitted = {"parameters": manifest.parameters, "metadata": {}, "learned": None}
        forest: Any = restore_model(
            shard.KINDS[manifest.boosted, manifest.classifies], unfitted, ()
        )
        model = cls(forest, n_shards=len(manifest.shards), client=client, directory=directory)
        model._shards.ledger.load()
        return model

    def close(self) -> None:
        """Remove all traces of deleted rows from the directory, and free the workers' memory.

        A cluster or a directory that was made for this forest goes too.
        """
        self._shards.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a ShardedForest lives in its directory; use ShardedForest.open")

    # Learning

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any = None) -> Self:
        """Start again from these rows. If that fails, the old forest stays.

        With a Dask DataFrame or array, the other arguments are Dask collections with the same
        partitions, and no row passes through the client.

        Parameters
        ----------
        X : table or Dask collection
            The rows.
        keys : array, optional
            A distinct integer or string for each row; by default 0, 1, 2, ...
        """
        self._shards.fit(X, y, sample_weight, keys)
        return self

    def insert(
        self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any = None
    ) -> NDArray[Any]:
        """Add rows, on all their shards or on none.

        Parameters
        ----------
        X : table
            The rows, in memory.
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

        Leaving out a value or a weight that the replaced row has is a ValueError; None clears a
        value.

        Parameters
        ----------
        X : table
            The rows, in memory.
        keys : array
            An integer or a string for each row.

        Returns
        -------
        ndarray
            The rows' keys.
        """
        keys = [keys] if isinstance(keys, str | int | np.integer) else keys
        keys = keys if hasattr(keys, "iloc") or are_own(keys) else read_keys(keys).source
        return self._put(X, y, sample_weight, keys, replaces=True)

    def _put(self, X: Any, y: Any, weights: Any, keys: Any, replaces: bool) -> NDArray[Any]:
        self._shards.start_if_new()
        with self._shards.using() as manifest:
            batch = rows.read_checked(self._forest, manifest.outline, X, y, weights, keys)
            if keys is not None:
                checked = read_keys(keys, len(batch))
                self._shards.check_keys(manifest, checked, changes=replaces and not are_own(keys))
            elif manifest.next_key + len(batch) < 2**63:
                checked = Keys(manifest.next_key + np.arange(len(batch), dtype=np.int64))
                mark = mark_index(batch.index, checked, manifest.unused_index)
                manifest = replace(manifest, unused_index=mark)
            else:
                raise ValueError("the default keys have reached the largest integer; give keys")
            if not replaces:
                checked.check_distinct(ValueError)
            given, updates, positions = checked.array(), {}, {}
            lacking = {column: lacks for column, lacks in batch.lacking.items() if lacks.any()}
            for index, at, part in rows.divide_batch(batch, checked, len(manifest.shards)):
                positions[index] = at
                updates[index] = {
                    "call": "upsert",
                    "rows": vars(part),
                    "lacking": [[column, lacks[at]] for column, lacks in lacking.items()],
                    "has_weights": weights is not None,
                }
            next_key = max(manifest.next_key, rows.key_after(given))
            outline = rows.outline_of(batch.schema) if batch.schema.defined else {}
            manifest = replace(manifest, outline=outline, next_key=next_key)
            check = partial(self._shards.check_rows, positions, replaces)
            self._shards.commit(manifest, updates, check)
            return handed_out(checked, manifest.unused_index if keys is None else None)

    def delete(self, keys: Any, *, missing_ok: bool = False) -> int:
        """Delete rows by key. They leave the directory's files at `freeze`, `refresh` or `close`.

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
        with self._shards.using() as manifest:
            self._shards.check_keys(manifest, checked, changes=not are_own(keys))
            held = self._shards.held(manifest, given)
            if not (missing_ok or held.all()):
                raise KeyError(f"the key {plain(given[held.argmin()])!r} is not held")
            given = given[held]
            updates = {
                index: {"call": "delete", "keys": rows.plain_keys(given[at])}
                for index, at in rows.divide(given, len(manifest.shards))
            }
            unforgotten = sorted({*manifest.to_forget, *updates})
            self._shards.commit(replace(manifest, unforgotten=unforgotten), updates)
        return len(given)

    def refresh(self) -> Self:
        """Refresh every shard and checkpoint it, so that no file holds a deleted row any more."""
        self._shards.refresh()
        return self

    # Reading

    @property
    def n_rows_(self) -> int:
        """How many rows are held, on all shards."""
        return sum(size.rows for size in self._shards.sizes())

    @property
    def classes_(self) -> NDArray[Any]:
        """A classifier's labels on all shards, in order."""
        with self._shards.using() as manifest:
            if not manifest.classifies:
                raise AttributeError("a regressor has no classes")
            return sorted_labels(rows.new_schema(self._forest, manifest.outline))

    def _answers(self, X: Any) -> Floats:
        """Each row's probabilities, or its mean as a row of one."""
        with self._shards.using() as manifest:
            schema = rows.new_schema(self._forest, manifest.outline)
            classes = self.classes_.tolist() if manifest.classifies else [None]
            places = {label: place for place, label in enumerate(classes)}
            pieces = [np.empty((0, len(places)))]
            for table in self._shards.tables_in(X):
                frame = as_frame(table)
                read_rows(schema, frame, "ShardedForest")  # so that an error counts rows in X
                frame = by_position(schema, frame)
                step = max(CELLS_PER_TASK // max(len(frame.columns), 1), 1)
                for start in range(0, frame.rows, step):
                    part = cut_frame(frame, slice(start, start + step))
                    pieces.append(self._shards.mean_answer(part, places))
            return np.concatenate(pieces)

    def predict_proba(self, X: Any) -> Floats:
        """Give each row's probabilities. A regressor raises TypeError.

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

        Returns
        -------
        ndarray of shape (rows, classes)
            The logarithms, which are -inf where a probability is 0.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row.

        Returns
        -------
        ndarray of shape (rows,)
            The likeliest label, or the predicted value, of each row.
        """
        with self._shards.using():  # so that the classes are still those of the answers
            answers = self._answers(X)
            if not self._classifies:
                return answers[:, 0]
            return np.asarray(self.classes_[answers.argmax(axis=1) if len(answers) else []])

    def shap_values(self, X: Any) -> Floats:
        """Give the weighted mean of the shards' Shapley values. Their trees come to this process.

        Returns
        -------
        ndarray of shape (rows, columns + 1), or (rows, columns + 1, classes)
            The base comes last. With two classes they are the second's values.
        """
        predictor = self.freeze(forget=False)
        return np.concatenate([*map(predictor.shap_values, self._shards.tables_in(X))])

    def freeze(self, *, forget: bool = True) -> Predictor:
        """Bring all the shards' trees to this process, without their rows.

        Parameters
        ----------
        forget : bool, default True
            First refresh and checkpoint the shards from which a row was deleted.

        Returns
        -------
        Predictor
            It answers as this forest does now, needs no cluster, and can be saved and served.
        """
        with self._shards.using():
            if forget:
                self._shards.forget()
            members = [member for member in self._shards.ask_all("freeze") if member]
            with self._shards.using() as manifest:  # forgetting may have dropped a class
                schema = rows.new_schema(self._forest, manifest.outline)
            if not schema.defined:
                raise NotFittedError("This ShardedForest has not learned any rows yet")
            for _, member in members:
                own = PredictorHandle(member).schema
                missing = set(own.learned_missing)
                schema.learned_missing += [
                    *(at for at, column in enumerate(own.sources) if column in missing),
                    *range(len(own.features), len(schema.features)),
                ]
            return average_predictors(schema, members, "ShardedForest", {})

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions for these rows. Any of the arguments may be a Dask collection.

        Returns
        -------
        float
            The accuracy, or for a regressor R².
        """
        with self._shards.using():
            found = self._shards.predicted_with(self.predict, X, [y, sample_weight])
        predicted, X, (y, sample_weight) = found
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        return score(np.asarray(y), predicted, sample_weight, self._classifies)

"""What runs on a worker."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.boosting.estimators import DynamicBoostingClassifier, DynamicBoostingRegressor
from sapwood.forest.dynamic import DynamicForestClassifier, DynamicForestRegressor
from sapwood.model.base import restore_model
from sapwood.model.predictor import Predictor
from sapwood.model.shard_input import frame_for
from sapwood.persistence.format import loading, save
from sapwood.sharded import ledger, rows
from sapwood.sharded.rows import Ensemble
from sapwood.store.inputs import read_keys
from sapwood.store.interface import KeyedHandle
from sapwood.table.batch import Floats
from sapwood.table.columns import Frame

# A checkpoint is due after this many updates, or after so many rows that replaying them would
# cost about as much as loading the shard.
MOST_UPDATES = 1000
SHARE_OF_ROWS = 0.1
FEWEST_ROWS = 10_000

# By whether they are boosted, and whether they classify.
KINDS: dict[tuple[bool, bool], type[Ensemble]] = {
    (False, True): DynamicForestClassifier,
    (False, False): DynamicForestRegressor,
    (True, True): DynamicBoostingClassifier,
    (True, False): DynamicBoostingRegressor,
}


class Shard:
    """One shard's model in a worker's memory.

    `sequence` is the last update that it has applied, and `saved` the last one in its checkpoint.
    """

    model: Ensemble

    def __init__(self, folder: Path) -> None:
        self.folder, self.lock = folder, threading.Lock()
        self.sequence = self.saved = self.unsaved_rows = 0
        self.is_loaded = False

    def catch_up(self, sequence: int) -> None:
        """Apply the updates up to this one, loading the checkpoint first if that is needed."""
        next_update = self.folder / f"update-{self.sequence + 1}"
        if not self.is_loaded or (self.sequence < sequence and not next_update.exists()):
            self._load()
        self.is_loaded = False  # after an error, the model may hold part of an update
        while self.sequence < sequence:
            self._apply(ledger.read(self.folder / f"update-{self.sequence + 1}"))
        self.is_loaded = True
        is_long = self.unsaved_rows > max(SHARE_OF_ROWS * self.count(), FEWEST_ROWS)
        if is_long or self.sequence - self.saved >= MOST_UPDATES:
            self.checkpoint()

    def _load(self) -> None:
        self.is_loaded = False
        vars(self).pop("model", None)  # two copies may not fit in memory
        checkpoints = ledger.numbered(_seen(self.folder), "checkpoint")
        if not checkpoints:
            raise FileNotFoundError(f"{self.folder} has no checkpoint")
        self.sequence = self.saved = max(checkpoints)
        self.unsaved_rows = 0
        classes = {kind.__name__: kind for kind in KINDS.values()}
        with loading(checkpoints[self.saved]) as contents:
            self.model = restore_model(classes[contents["class"]], contents)

    def _apply(self, update: dict[str, Any]) -> None:
        if update["call"] == "upsert":
            arguments = rows.joined([rows.Rows(**update["rows"])])
            self.unsaved_rows += len(self.model.upsert(**arguments))
        elif update["call"] == "delete":
            self.unsaved_rows += self.model.delete(update["keys"])
        else:
            self.model.refresh()
        self.sequence += 1

    def checkpoint(self) -> None:
        """Save the model, and remove the files that the checkpoint makes unnecessary."""
        self.model.save(self.folder / f"checkpoint-{self.sequence}")
        self.saved, self.unsaved_rows = self.sequence, 0
        for kind, last in (("checkpoint", self.saved - 1), ("update", self.saved), ("part", None)):
            for number, path in ledger.numbered(self.folder, kind).items():
                if last is None or number <= last:
                    path.unlink(missing_ok=True)

    def build(self, forest: Ensemble) -> None:
        """Fit the parts that `spread` left, unless an earlier try got as far as the checkpoint."""
        if ledger.numbered(_seen(self.folder), "checkpoint"):
            return
        parts = ledger.numbered(self.folder, "part").values()
        if parts:
            forest.insert(**rows.joined([rows.Rows(**ledger.read(path)) for path in parts]))
        self.model, self.is_loaded = forest.refresh(), True
        self.checkpoint()

    # Questions

    def count(self) -> int:
        return KeyedHandle(self.model).n_rows

    def labels(self) -> list[Any]:
        return list(self.model.classes_.tolist()) if self.count() else []

    def holds(self, keys: NDArray[Any]) -> NDArray[np.bool_]:
        checked = read_keys(keys)
        return KeyedHandle(self.model).update(lambda learner: learner.find(checked)).astype(bool)

    def freeze(self) -> tuple[int, Predictor] | None:
        return (self.count(), self.model.freeze()) if self.count() else None

    def answer(self, frame: Frame) -> tuple[int, list[Any], Floats] | None:
        """How many rows the shard has, its labels, and its probabilities for these rows.

        A regressor gives the one label None, and its values. A shard without rows has no answer.
        """
        handle = KeyedHandle(self.model)
        if handle.schema is None or not self.count():
            return None
        frame = frame_for(handle.schema, frame)
        if handle.classifies:
            return self.count(), self.labels(), self.model.predict_proba(frame)
        return self.count(), [None], self.model.predict(frame)


_held: dict[Path, Shard] = {}


def _seen(folder: Path) -> Path:
    """The folder, once it is known that this machine can see it."""
    if not folder.is_dir():
        raise FileNotFoundError(
            f"a worker cannot see {folder}; give ShardedForest a directory that all machines share"
        )
    return folder


def ask(folder: Path, sequence: int, question: Callable[[Shard], Any]) -> Any:
    """Run a function on the shard in this folder, as of this update."""
    shard = _held.setdefault(folder, Shard(folder))
    with shard.lock:
        shard.catch_up(sequence)
        return question(shard)


def build(folder: Path, kind: type[Ensemble], parameters: dict[str, Any]) -> None:
    shard = _held.setdefault(folder, Shard(folder))
    with shard.lock:
        shard.build(kind(**parameters))


def forget(generations: list[Path]) -> None:
    for folder in list(_held):
        if folder.parent in generations:
            _held.pop(folder, None)


def spread(
    forest: Ensemble,
    folders: list[Path],
    number: int,
    first_key: int,
    X: Any,
    y: Any,
    weights: Any,
    keys: Any,
) -> tuple[rows.Outline, int] | None:
    """Leave a partition's rows in their shards' folders. Gives its outline and the next key."""
    batch = rows.read_checked(forest, None, X, y, weights)
    if not len(batch):
        return None
    checked = read_keys(first_key + np.arange(len(batch)) if keys is None else keys, len(batch))
    for shard, part in rows.divide_batch(batch, checked, len(folders)):
        save(_seen(folders[shard]) / f"part-{number}", vars(part))
    return rows.outline_of(batch.schema), rows.key_after(checked.array())

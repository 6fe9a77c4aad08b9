"""What runs on a worker."""

import re
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood.boosting.estimators import DynamicBoostingClassifier, DynamicBoostingRegressor
from sapwood.forest.dynamic import DynamicForestClassifier, DynamicForestRegressor
from sapwood.model.base import restore_model
from sapwood.model.predictor import Predictor
from sapwood.model.shard_input import Answer, answer_of, frame_for
from sapwood.persistence.format import loading, save
from sapwood.sharded import ledger, rows
from sapwood.sharded.rows import Ensemble
from sapwood.sharded.votes import Vote
from sapwood.store.checks import admission, wiping
from sapwood.store.checks.inputs import NO_TIME, read_keys
from sapwood.store.class_weights import effective_weights
from sapwood.store.interface import KeyedHandle
from sapwood.store.key_checks import IndexMark, mark_index
from sapwood.store.keyed import KeyedLearner
from sapwood.table.batch import Batch
from sapwood.table.columns import Frame
from sapwood.table.errors import RowError

# A checkpoint is due after this many updates, or after so many rows that replaying them would
# cost about as much as loading the shard.
MOST_UPDATES = 1000
SHARE_OF_ROWS = 0.1
FEWEST_ROWS = 10_000

# A shard's file, or what a killed writer left of one.
_NUMBERED = re.compile(r"\.?(checkpoint|update|part)-([0-9]+)")

# By whether they are boosted, and whether they classify.
KINDS: dict[tuple[bool, bool], type[Ensemble]] = {
    (False, True): DynamicForestClassifier,
    (False, False): DynamicForestRegressor,
    (True, True): DynamicBoostingClassifier,
    (True, False): DynamicBoostingRegressor,
}


class Size(NamedTuple):
    rows: int
    text_keys: int


class Spread(NamedTuple):
    """What the client must know of a partition."""

    outline: rows.Outline
    next_key: int
    unused_index: IndexMark
    has_weight: bool


class Shard:
    """One shard's model in a worker's memory.

    `sequence` is the last update that it has applied, and `saved` the last one in its checkpoint.
    """

    model: Ensemble

    def __init__(self, folder: Path) -> None:
        self.folder, self.lock = folder, threading.Lock()
        self.sequence = self.saved = self.unsaved_rows = 0
        self.is_loaded, self.vote = False, Vote()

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
        self.unsaved_rows, self.vote = 0, Vote()
        classes = {kind.__name__: kind for kind in KINDS.values()}
        with loading(checkpoints[self.saved]) as contents:
            self.model = restore_model(classes[contents["class"]], contents, ())

    def _apply(self, update: dict[str, Any]) -> None:
        """This goes past the model's own checks of keys, which only the client can judge."""
        handle = KeyedHandle(self.model)
        if update["call"] == "upsert":
            self.unsaved_rows += self._put(self.model, [rows.Rows(**update["rows"])])
        elif update["call"] == "delete":
            keys = read_keys(update["keys"])
            with handle.locked() as learner, self.vote.following(learner, keys):
                self.unsaved_rows += learner.delete(learner.find(keys))
        elif update["call"] == "forget":
            handle.forget()
        else:
            self.model.refresh()
        self.sequence += 1

    def _put(self, model: Ensemble, parts: list[rows.Rows], replaces: bool = True) -> int:
        handle, (X, y, weights, keys) = KeyedHandle(model), rows.joined(parts)

        def put(learner: KeyedLearner) -> None:
            learner.check_batch(batch := handle.read(learner, X, y, weights))
            # An earlier release may have committed a label that would be refused as a new one.
            batch.adopt()
            known = Batch(batch.schema, batch.cells, batch.targets, batch.weights)
            with self.vote.following(learner, keys):
                learner.put(known, keys, None, replaces)

        handle.update(put)
        return X.rows

    def checkpoint(self) -> None:
        """Save the model without a trace of deleted rows, and remove all older files."""
        kept = self.folder / f"checkpoint-{self.sequence}"
        self.model.save(kept, overwrite=True)
        self.saved, self.unsaved_rows = self.sequence, 0
        for path in self.folder.iterdir():
            found = _NUMBERED.match(path.name)
            if found and path != kept and (found[1] == "part" or int(found[2]) <= self.saved):
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def build(self, forest: Ensemble) -> None:
        """Fit the parts that `spread` left, unless an earlier try got as far as the checkpoint."""
        if ledger.numbered(_seen(self.folder), "checkpoint"):
            return
        if paths := ledger.numbered(self.folder, "part").values():
            self._put(forest, [rows.Rows(**ledger.read(path)) for path in paths], replaces=False)
        self.model, self.is_loaded = forest.refresh(), True
        self.checkpoint()

    # Questions

    def refusal(self, replaces: bool) -> RowError | None:
        """Check the next update's rows before the commit, after which there is no way past them.

        An error about a row is given back, for the client to say which of its rows that is.
        """
        update = ledger.read(self.folder / f"update-{self.sequence + 1}")
        X, y, weights, keys = rows.joined([rows.Rows(**update["rows"])], checked=False)
        handle = KeyedHandle(self.model)

        def check(learner: KeyedLearner) -> None:
            batch = handle.read(learner, X, y, weights)
            if replaces:
                batch.lacking |= dict(update["lacking"])
                slots = learner.find(keys)
                wiping.check_rows(learner.rows, batch, keys, slots, update["has_weights"])
            admission.check(learner, batch, keys, None, replaces, NO_TIME)

        try:
            check(handle.new_learner()) if handle.schema is None else handle.update(check)
        except RowError as error:
            return error
        return None

    def size(self) -> Size:
        return KeyedHandle(self.model).update(lambda own: Size(len(own.rows), own.rows.text_keys))

    def weight(self) -> float:
        return KeyedHandle(self.model).update(self.vote.weight)

    def count(self) -> int:
        return KeyedHandle(self.model).n_rows

    def labels(self) -> list[Any]:
        return list(self.model.classes_.tolist()) if self.count() else []

    def holds(self, keys: NDArray[Any]) -> NDArray[np.bool_]:
        checked = read_keys(keys)
        return KeyedHandle(self.model).update(lambda learner: learner.find(checked)).astype(bool)

    def freeze(self) -> tuple[float, Predictor] | None:
        """The client has the shard forget first, if that is wanted."""
        return (weight, self.model.freeze(forget=False)) if (weight := self.weight()) else None

    def answer(self, frame: Frame) -> Answer | None:
        """A shard without weight has no answer."""
        schema = KeyedHandle(self.model).schema
        if schema is None or not (weight := self.weight()):
            return None
        return answer_of(weight, self.model, frame_for(schema, frame))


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
) -> Spread | None:
    """Leave a partition's rows in their shards' folders. An empty one gives None."""
    batch = rows.read_checked(forest, None, X, y, weights, keys)
    if not len(batch):
        return None
    checked = read_keys(first_key + np.arange(len(batch)) if keys is None else keys, len(batch))
    has_weight = bool(effective_weights(KeyedHandle(forest).new_learner().rows, batch).any())
    for shard, _, part in rows.divide_batch(batch, checked, len(folders)):
        save(_seen(folders[shard]) / f"part-{number}", vars(part), private=True)
    mark = mark_index(batch.index, checked) if keys is None else None
    return Spread(rows.outline_of(batch.schema), rows.key_after(checked.array()), mark, has_weight)

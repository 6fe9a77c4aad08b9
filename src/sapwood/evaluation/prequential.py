"""Test-then-train (prequential) evaluation. Python steers by the batch; the rows loop in Cython."""

import datetime as dt
import time
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sapwood.evaluation.delays import RowDelay, TimeDelay, read_delay
from sapwood.evaluation.gaps import are_believable, times_of
from sapwood.evaluation.metrics import Outcomes
from sapwood.evaluation.refit import Refit
from sapwood.evaluation.rows import Backlog, Examples, batches_of, examples_of, is_one_table, join
from sapwood.evaluation.rules import Baseline, Rule
from sapwood.evaluation.scoreboard import Scoreboard
from sapwood.evaluation.turn import Counts, Turn, play_in_runs
from sapwood.model import parameters
from sapwood.model.base import Model
from sapwood.model.interface import Handle
from sapwood.model.learner import Learner
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.store.keyed import KeyedLearner
from sapwood.table.batch import Batch
from sapwood.table.errors import rows_from

_STEP_ROWS = 2048  # few enough that a step's new labels cannot make its probabilities large
_STEP_CELLS = 2**22


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` measured. A score that is undefined, such as an AUC of one class, is NaN.

    Attributes
    ----------
    rows : int
        The number of rows predicted.
    scores : dict
        Over all rows: `accuracy`, `balanced_accuracy`, `kappa`, `temporal_kappa`, `log_loss`,
        `roc_auc` and `average_precision`, or `mae`, `rmse` and `r2`.
    nodes : int
        The size of the tree, or of all a forest's trees, at the end; 0 if it is not known.
    seconds : float
        The time spent predicting and learning, without reading and scoring.
    history : pyarrow.Table
        A row for each checkpoint: `rows`, each score so far, each score over the sliding window
        (`window_accuracy` and so on), `nodes`, `seconds` so far, and `slowest`, the seconds that
        the slowest row since the last checkpoint took.
    """

    rows: int
    scores: dict[str, float]
    nodes: int
    seconds: float
    history: pa.Table = field(repr=False)


class OneRowModel(Protocol):
    """A model of river's."""

    def learn_one(self, x: Any, y: Any) -> Any: ...

    def predict_one(self, x: Any) -> Any: ...


def evaluate(
    model: Model[Any] | Refit | OneRowModel,
    X: Any,
    y: Any = None,
    *,
    times: Any = None,
    window: int = 1000,
    every: int | None = None,
    delay: int | str | dt.timedelta | np.timedelta64 = 0,
    probabilities: bool = True,
) -> Evaluation:
    """Predict each row and then learn it, in order. The model goes on from what it has learned.

    A row with no prediction, such as a new model's first, is left out of a regressor's scores.
    For a classifier it counts as wrong: every label has probability 0.

    Parameters
    ----------
    model : a sapwood model, a `Refit`, or a river classifier or regressor
        It is trained in place.
    X : table, or iterable of batches
        A batch is a table, as from `sapwood.streams.read`, or a pair `(X, y)`. A stream of
        single rows `(dict, target)`, such as one of river's data sets, works too.
    y : array or str, optional
        The targets, or the name of their column. By default, the last column.
    times : array or str, optional
        Each row's time, or the name of their column, for a window or a delay that is a duration.
    window : int
        The rows in the sliding window of `history`. The model's own window is its own parameter.
    every : int, optional
        The rows between checkpoints of `history`; by default, `window`. The last row is one too.
    delay : int, str or timedelta
        A row is learned only after this many further rows have been predicted. With a duration,
        such as "30d", it is learned before the first row that is so much later, and the rows must
        be in order of `times`. The rows that still wait at the end are learned then.
    probabilities : bool
        Whether to ask for probabilities too, for the scores that need them. They take time, and
        the exact AUC of two classes keeps 8 bytes a row.

    Returns
    -------
    Evaluation
        The scores over all rows, and their history.

    Examples
    --------
    >>> import sapwood
    >>> from sapwood.streams import read
    >>> result = sapwood.evaluate(sapwood.DynamicTreeClassifier(), read("sea", limit=3000))
    >>> result.history["rows"].to_pylist()
    [1000, 2000, 3000]
    """
    run = Run(_as_model(model), window, every, delay, probabilities)
    if is_one_table(X, y):
        examples = examples_of(X, y, times)
        run.check(examples)
        run.feed(examples, is_last=True)
    else:
        for examples in batches_of(X, y, times):
            run.feed(examples)
    return run.finish()


def _as_model(given: object) -> Model[Any]:
    if isinstance(given, Model):
        return given
    if isinstance(given, Refit):
        return given.__sapwood_model__()
    if any(kind.__module__.startswith("river.") for kind in type(given).__mro__):
        from sapwood.evaluation.river_models import from_river

        return from_river(given)
    raise TypeError(
        f"model must be a sapwood model or one of river's, not {given!r:.60}; "
        "wrap a scikit-learn estimator in sapwood.Refit"
    )


class Run:
    """One model's evaluation, fed a batch at a time."""

    def __init__(
        self, model: Model[Any], window: int, every: int | None, delay: Any, probabilities: bool
    ) -> None:
        self.model = Handle(model)
        window = parameters.whole("window", window, 1)
        self.every = window if every is None else parameters.whole("every", every, 1)
        self.delay = read_delay(delay)
        has_them = model.has_probabilities if isinstance(model, Baseline) else True
        self.probabilities = bool(probabilities) and self.model.classifies and has_them
        self.board = Scoreboard(self.model.classifies, self.probabilities, window)
        self.backlog = Backlog()
        self.has_clock = isinstance(model, KeyedModel) and KeyedHandle(model).window_micros > 0
        self.doubted: list[Examples] = []  # rows that wait for later ones to bear out their times
        self.seconds = self.slowest = 0.0
        self.history: list[dict[str, float]] = []

    @property
    def rows(self) -> int:
        """How many rows have been predicted."""
        return self.board.rows

    def check(self, examples: Examples) -> None:
        """Refuse bad rows before any is learned."""
        if isinstance(self.delay, TimeDelay) and len(examples):
            self.delay.read(examples)
        if self.model.schema is None:
            self._read(self.model.new_learner(), examples)
        else:
            self.model.update(lambda learner: self._read(learner, examples))

    def _read(self, learner: Learner, examples: Examples) -> tuple[Batch, NDArray[np.int64] | None]:
        """The rows encoded, and their times if the model needs them."""
        batch = self.model.read(learner, examples.X, examples.y, examples.weights)
        learner.check_batch(batch)
        if not (isinstance(learner, KeyedLearner) and learner.rows.settings.window_micros):
            return batch, None
        return batch, times_of(learner.rows, examples)

    def _believes(self, examples: Examples, is_last: bool) -> bool:
        """Whether these rows may move the model's window. False if only later ones can tell."""
        if not self.has_clock:
            return True
        waiting = list(self.backlog.parts)
        with rows_from(self.rows):
            return self.model.update(
                lambda learner: are_believable(learner.rows, waiting, examples, is_last)
            )

    def _play(self, learner: Learner, examples: Examples, arrived: Counts, lag: int | None) -> Turn:
        """Have the learner predict and learn these rows, and give what it answered.

        `arrived` is as in `Turn`. If each label comes a fixed number of rows late, `lag` is that
        number, and the compiled loop can run the whole turn.
        """
        batch, times = self._read(learner, examples)
        turn = Turn(examples, batch, arrived, self.probabilities)
        if isinstance(learner, Rule):
            start = time.perf_counter()
            learner.play(turn)
            if not turn.seconds.any():
                turn.seconds += (time.perf_counter() - start) / max(len(turn.seen), 1)
        elif times is not None or lag is None:
            play_in_runs(learner, turn, times)
        else:
            played = learner.test_then_train(batch, turn.first, lag, self.probabilities)
            turn.answers, turn.proba, turn.seconds = played
        return turn

    def feed(self, examples: Examples, is_last: bool = False) -> None:
        """Evaluate on more rows, in steps that end at each checkpoint."""
        if not len(examples):
            return
        start, examples, self.doubted = 0, join([*self.doubted, examples]), []
        if not self._believes(examples, is_last):
            self.doubted = [examples]
            return
        while start < len(examples):
            width = len(self.board.ids) + len(examples.X.columns) + 1
            size = min(_STEP_ROWS, _STEP_CELLS // width, self.every - self.rows % self.every)
            self._step(examples.cut(start, start + size))
            start += size
            if self.rows % self.every == 0:
                self._checkpoint()

    def finish(self) -> Evaluation:
        """Learn the rows that still wait for their labels, and give the result."""
        if self.doubted:
            self.feed(self.doubted.pop(), is_last=True)
        if not self.rows:
            raise ValueError("there are no rows to evaluate on")
        if self.rows % self.every:
            self._checkpoint()
        while self.backlog.rows:
            self._learn(join(self.backlog.pop(min(self.backlog.rows, _STEP_ROWS))))
        scores = self.board.total.values()
        self.history[-1] |= scores
        history, nodes = pa.Table.from_pylist(self.history), self.model.count_nodes()
        return Evaluation(self.rows, scores, nodes, self.seconds, history)

    def _learn(self, due: Examples) -> None:
        self.model.update(lambda learner: self._play(learner, due, np.array([len(due)]), 0))

    def _step(self, new: Examples) -> None:
        """Predict the new rows, and between them learn the rows whose labels arrive."""
        waiting = self.backlog.rows
        with rows_from(self.rows):
            if waiting:  # joining could hide that the new rows have other columns
                self.check(new)
            arrived = self.delay.arrived(waiting, new)
        due = int(arrived[-1])  # the labels that arrive in this step
        old = min(due, waiting)  # those of them that belong to rows of earlier steps
        lag = old + self.delay.rows - waiting if isinstance(self.delay, RowDelay) else None
        both = join([*self.backlog.pop(old), new])

        def change(learner: Learner) -> tuple[Outcomes, Turn]:
            with rows_from(self.rows - old):
                turn = self._play(learner, both, arrived, lag)
            return self.board.outcomes_of(turn), turn

        outcomes, turn = self.model.update(change)
        if due - old < len(new):
            self.backlog.push(new.cut(due - old, len(new)))
        self.seconds += float(turn.seconds.sum())
        self.slowest = max(self.slowest, float(turn.seconds.max()))
        self.board.add(outcomes)

    def _checkpoint(self) -> None:
        """Add a row to the history."""
        self.history.append(
            {
                "rows": self.rows,
                **self.board.total.values(in_passing=True),
                **{f"window_{name}": value for name, value in self.board.window_scores().items()},
                "nodes": self.model.count_nodes(),
                "seconds": self.seconds,
                "slowest": self.slowest,
            }
        )
        self.slowest = 0.0

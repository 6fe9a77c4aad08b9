"""Test-then-train (prequential) evaluation. Python steers by the batch; the rows loop in Cython."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sapwood.evaluation.metrics import (
    CLASS_OUTCOME,
    VALUE_OUTCOME,
    AreaUnderCurve,
    ClassScores,
    Outcomes,
    ValueScores,
)
from sapwood.evaluation.rows import (
    Backlog,
    Examples,
    batches_of,
    examples_of,
    is_one_table,
    join,
    rows_from,
)
from sapwood.evaluation.timed import timed_loop
from sapwood.model import parameters
from sapwood.model.base import Model
from sapwood.model.learner import Learner
from sapwood.store.inputs import read_times
from sapwood.store.keyed import KeyedLearner
from sapwood.table.batch import Batch, Floats
from sapwood.table.vocabulary import Vocabulary

_STEP_ROWS = 2048  # few enough that a step's new labels cannot make its probabilities large
_STEP_CELLS = 2**22


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` measured. A score that is undefined, such as an AUC of one class, is NaN.

    Attributes
    ----------
    rows : int
    scores : dict
        Over all rows: `accuracy`, `balanced_accuracy`, `kappa`, `temporal_kappa`, `log_loss` and
        `roc_auc`, or `mae`, `rmse` and `r2`.
    nodes : int
        The size of the tree, or of all a forest's trees, at the end.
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


def evaluate(
    model: Model[Any],
    X: Any,
    y: Any = None,
    *,
    times: Any = None,
    window: int = 1000,
    every: int | None = None,
    delay: int = 0,
    probabilities: bool = True,
) -> Evaluation:
    """Predict each row and then learn it, in order. The model goes on from what it has learned.

    A row with no prediction, such as a new model's first, counts as wrong: every label has
    probability 0, and a regressor is taken to say 0.

    Parameters
    ----------
    model : a sapwood model
    X : table, or iterable of batches
        A batch is a table, as from `sapwood.streams.read`, or a pair `(X, y)`.
    y : array or str, optional
        The targets, or the name of their column. By default, the last column.
    times : array or str, optional
        Each row's time, or the name of their column, for a model whose window is a duration.
    window : int
        The rows in the sliding window of `history`. The model's own window is its own parameter.
    every : int, optional
        The rows between checkpoints of `history`; by default, `window`. The last row is one too.
    delay : int
        A row is learned only after this many further rows have been predicted. The rows that
        still wait at the end are learned then.
    probabilities : bool
        Whether to ask for probabilities too, for `log_loss` and `roc_auc`. They take time, and
        the exact AUC of two classes keeps 8 bytes a row.

    Examples
    --------
    >>> import sapwood
    >>> from sapwood.streams import read
    >>> result = sapwood.evaluate(sapwood.DynamicTreeClassifier(), read("sea", limit=3000))
    >>> result.history["rows"].to_pylist()
    [1000, 2000, 3000]
    """
    run = Run(model, window, every, delay, probabilities)
    if is_one_table(X, y):
        examples = examples_of(X, y, times)
        run.check(examples)
        run.feed(examples)
    else:
        for examples in batches_of(X, y, times):
            run.feed(examples)
    return run.finish()


class Run:
    """One model's evaluation, fed a batch at a time."""

    def __init__(
        self, model: Model[Any], window: int, every: int | None, delay: int, probabilities: bool
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a sapwood model, not {model!r:.60}")
        self.model = model
        self.window = parameters.whole("window", window, 1)
        self.every = self.window if every is None else parameters.whole("every", every, 1)
        self.delay = parameters.whole("delay", delay, 0)
        self.probabilities = bool(probabilities) and model._classifies
        self.total = ClassScores(self.probabilities) if model._classifies else ValueScores()
        self.recent: deque[Outcomes] = deque()  # the sliding window, and less than a piece more
        self.recent_rows = 0
        self.backlog = Backlog()
        self.ids: dict[Any, int] = {}  # a model may reuse a code, so labels are numbered here
        self.late_ids: deque[int] = deque(maxlen=self.delay + 1)
        self.rows = 0
        self.seconds = self.slowest = 0.0
        self.history: list[dict[str, float]] = []

    def check(self, examples: Examples) -> None:
        """Refuse bad rows before any is learned."""
        if self.model._core is None:
            self._read(self.model._new_core(), examples)
        else:
            self.model._update(lambda core: self._read(core, examples))

    def _read(self, core: Learner, examples: Examples) -> tuple[Batch, NDArray[np.int64] | None]:
        """The rows encoded, and their times if the model needs them."""
        batch = self.model._read(core, examples.X, examples.y)
        if not (isinstance(core, KeyedLearner) and core.rows.settings.window_micros):
            return batch, None
        if examples.times is None:
            raise ValueError("the model's window is a duration, so the rows need times")
        return batch, read_times(examples.times, len(batch))

    def _play(
        self, core: Learner, examples: Examples, first: int, lag: int
    ) -> tuple[Floats, Floats, Floats | None, Floats]:
        """For the rows from `first` on: the truth, answers, probabilities and seconds."""
        batch, times = self._read(core, examples)
        if isinstance(core, KeyedLearner) and times is not None:
            played = timed_loop(core, batch, times, first, lag, self.probabilities)
        else:
            played = core.test_then_train(batch, first, lag, self.probabilities)
        return batch.targets[first:], *played

    def feed(self, examples: Examples) -> None:
        start = 0
        while start < len(examples):
            width = len(self.ids) + len(examples.X.columns) + 1
            size = min(_STEP_ROWS, _STEP_CELLS // width, self.every - self.rows % self.every)
            self._step(examples.cut(start, start + size))
            start += size
            if self.rows % self.every == 0:
                self._checkpoint()

    def finish(self) -> Evaluation:
        if not self.rows:
            raise ValueError("there are no rows to evaluate on")
        if self.rows % self.every:
            self._checkpoint()
        while self.backlog.rows:
            self._learn(join(self.backlog.pop(min(self.backlog.rows, _STEP_ROWS))))
        history = pa.Table.from_pylist(self.history)
        return Evaluation(self.rows, self.total.values(), self._nodes(), self.seconds, history)

    def _learn(self, due: Examples) -> None:
        self.model._update(lambda core: self._play(core, due, len(due), 0))

    def _step(self, new: Examples) -> None:
        """Predict the new rows, and between them learn the rows whose labels arrive."""
        waiting = self.backlog.rows
        due = max(waiting + len(new) - self.delay, 0)
        old = min(due, waiting)
        if waiting:
            # Joining could hide that the new rows have other columns.
            with rows_from(self.rows):
                self.check(new)
        both = join([*self.backlog.pop(old), new])

        def change(core: Learner) -> tuple[Outcomes, Floats]:
            lag = old + self.delay - waiting
            with rows_from(self.rows - old):
                truth, answers, proba, seconds = self._play(core, both, old, lag)
            if core.schema.labels is not None:
                return self._class_outcomes(core.schema.labels, truth, answers, proba), seconds
            outcomes = np.empty(len(truth), VALUE_OUTCOME)
            outcomes["truth"], outcomes["guess"] = truth, np.nan_to_num(answers)
            return outcomes, seconds

        outcomes, seconds = self.model._update(change)
        if self.delay:
            self.backlog.push(new.cut(due - old, len(new)))
        self.rows += len(new)
        self.seconds += float(seconds.sum())
        self.slowest = max(self.slowest, float(seconds.max()))
        self.total.add(outcomes)
        self.recent.append(outcomes)
        self.recent_rows += len(outcomes)
        while self.recent_rows - len(self.recent[0]) >= self.window:
            self.recent_rows -= len(self.recent.popleft())

    def _class_outcomes(
        self, labels: Vocabulary, truth: Floats, answers: Floats, proba: Floats | None
    ) -> Outcomes:
        order, known = labels.codes(), len(self.ids)
        ids = [self.ids.setdefault(labels.value(code), len(self.ids) + 1) for code in order]
        places = np.full(max(order) + 2, len(order))
        places[order] = np.arange(len(order))
        true_places = places[truth.astype(np.intp)]
        id_at = np.array([*ids, 0])

        outcomes = np.zeros(len(truth), CLASS_OUTCOME)
        outcomes["truth"] = id_at[true_places]
        outcomes["guess"] = id_at[places[np.where(np.isnan(answers), -1, answers).astype(np.intp)]]
        outcomes["repeats"] = outcomes["truth"] == self._latest_known(outcomes["truth"])
        if proba is not None:
            outcomes["p_truth"] = proba[np.arange(len(truth)), true_places]
            outcomes["positive"] = true_places == len(order) - 1
            outcomes["p_positive"] = proba[:, -1]
            assert isinstance(self.total, ClassScores)
            if len(self.ids) > 2:
                self.total.area = None
            elif known == 1 and ids[-1] == 2:
                self._turn_negative(self.total)
        return outcomes

    def _turn_negative(self, total: ClassScores) -> None:
        """The only label so far turns out to be the lower of two; the higher had probability 0."""
        total.area = AreaUnderCurve()
        total.area.add(np.zeros(self.rows, dtype=bool), np.zeros(self.rows))
        for outcomes in self.recent:
            outcomes["positive"], outcomes["p_positive"] = False, 0.0

    def _latest_known(self, truth: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each row, the last label that had arrived when it was predicted; 0 for none."""
        late, rows = self.late_ids, len(truth)
        unknown = min(self.delay + 1 - len(late), rows)
        arrived = [late.popleft() for _ in range(min(rows - unknown, len(late)))]
        own = rows - unknown - len(arrived)
        late.extend(truth[own:].tolist())
        return np.concatenate([np.array([0] * unknown + arrived, dtype=np.int64), truth[:own]])

    def _nodes(self) -> int:
        with self.model._locked() as core:
            return int(core.count_nodes())

    def _checkpoint(self) -> None:
        two_classes = len(self.ids) <= 2
        windowed = (
            ClassScores(self.probabilities, two_classes)
            if self.model._classifies
            else ValueScores()
        )
        windowed.add(np.concatenate(self.recent)[-self.window :])
        self.history.append(
            {
                "rows": self.rows,
                **self.total.values(),
                **{f"window_{name}": value for name, value in windowed.values().items()},
                "nodes": self._nodes(),
                "seconds": self.seconds,
                "slowest": self.slowest,
            }
        )
        self.slowest = 0.0

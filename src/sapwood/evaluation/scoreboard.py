"""An evaluation's scores so far: over all the rows, and over a sliding window of the latest."""

from collections import deque
from typing import Any

import numpy as np

from sapwood.evaluation import metrics
from sapwood.evaluation.metrics import ClassScores, Outcomes, ValueScores
from sapwood.evaluation.turn import Turn


class Scoreboard:
    def __init__(self, classifies: bool, probabilities: bool, window: int) -> None:
        self.window = window
        self.total = ClassScores(probabilities) if classifies else ValueScores()
        self.rows = 0
        self.recent: deque[Outcomes] = deque()  # the latest turns, just enough to fill the window
        self.recent_rows = 0
        self.ids: dict[Any, int] = {}  # a model may reuse a code, so labels are numbered here
        self.latest_id = 0  # of the last label that has arrived

    def outcomes_of(self, turn: Turn) -> Outcomes:
        """What happened at each prediction of a turn. Its label codes must still be the model's."""
        if isinstance(self.total, ClassScores):
            return self._class_outcomes(turn, self.total)
        outcomes = np.empty(len(turn.answers), metrics.VALUE_OUTCOME)
        outcomes["truth"] = turn.batch.targets[turn.first :]
        outcomes["guess"] = turn.answers
        return outcomes

    def add(self, outcomes: Outcomes) -> None:
        self.rows += len(outcomes)
        self.total.add(outcomes)
        self.recent.append(outcomes)
        self.recent_rows += len(outcomes)
        while self.recent_rows - len(self.recent[0]) >= self.window:
            self.recent_rows -= len(self.recent.popleft())

    def window_scores(self) -> dict[str, float]:
        scores: ClassScores | ValueScores = ValueScores()
        if isinstance(self.total, ClassScores):
            scores = ClassScores(self.total.probabilities, two_classes=len(self.ids) <= 2)
        scores.add(np.concatenate(self.recent)[-self.window :])
        return scores.values()

    def _class_outcomes(self, turn: Turn, total: ClassScores) -> Outcomes:
        labels, known = turn.batch.schema.labels, len(self.ids)
        assert labels is not None
        ids = [self.ids.setdefault(labels.value(code), len(self.ids) + 1) for code in turn.codes]
        id_at = np.array([*ids, 0])
        places = turn.places[turn.batch.targets.astype(np.intp)]
        true_places = places[turn.first :]
        latest_ids = np.concatenate([[self.latest_id], id_at[places]])
        self.latest_id = latest_ids[turn.learned]

        outcomes = np.zeros(len(true_places), metrics.CLASS_OUTCOME)
        outcomes["truth"] = id_at[true_places]
        outcomes["guess"] = id_at[turn.places[np.nan_to_num(turn.answers, nan=-1).astype(np.intp)]]
        outcomes["repeats"] = outcomes["truth"] == latest_ids[turn.seen]
        if turn.proba is not None:
            outcomes["p_truth"] = turn.proba[np.arange(len(outcomes)), true_places]
            outcomes["positive"] = true_places == len(ids) - 1
            outcomes["p_positive"] = turn.proba[:, -1]
            if len(self.ids) > 2:
                total.area = None
            elif known == 1 and ids[-1] == 2:
                self._turn_negative(total)
        return outcomes

    def _turn_negative(self, total: ClassScores) -> None:
        """Redo the AUC when a second label arrives that sorts after the first.

        The higher of two labels is the positive one. All rows so far were therefore negative, and
        the model gave the positive label the probability 0.
        """
        total.area = metrics.AreaUnderCurve()
        total.area.add(np.zeros(self.rows, dtype=bool), np.zeros(self.rows))
        for outcomes in self.recent:
            outcomes["positive"], outcomes["p_positive"] = False, 0.0

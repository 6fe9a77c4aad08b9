"""Keeps a model's `metadata_["live"]` level with its ledger, and names the columns that leak."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sapwood.evaluation.metrics import Outcomes
from sapwood.feeds.changes import Key, log
from sapwood.feeds.scores import figures
from sapwood.feeds.scores.figures import Figures
from sapwood.feeds.scores.labels import Labels
from sapwood.feeds.scores.leaks import find_leaks
from sapwood.feeds.scores.ledger import Ledger
from sapwood.store.interface import KeyedHandle

_BYSTANDER = 0.1  # of the importance of the likeliest leak


class LiveScores:
    """`state` is what the model's position has of an earlier run's scores, if anything."""

    def __init__(self, handle: KeyedHandle, has_window: bool, state: dict[str, Any]) -> None:
        self.handle = handle
        live = handle.model.metadata_.get("live", {"history": []})
        if not isinstance(live, dict) or "history" not in live:
            raise ValueError('the model\'s metadata_["live"] is in use for something else')
        self._history: list[Figures] = live["history"]
        self._named: list[Any] = list(state.get("leaks", ()))
        self._computed: tuple[int, Figures] = -1, {}
        self._reviewed = -1
        labels = Labels(state.get("labels", ())) if handle.classifies else None
        self.ledger = Ledger(labels, has_window)
        if state:
            self.ledger.restore(state)

    def _answered(self) -> Outcomes:
        rows = self.ledger.table()
        answers = rows["answer"]
        has_answer = answers.any(1) if self.handle.classifies else ~np.isnan(answers[:, 0])
        return rows[np.flatnonzero(has_answer)]

    def _figures(self) -> Figures:
        scorings, (computed_at, found) = self.ledger.scorings, self._computed
        if scorings != computed_at:
            rows = self._answered()
            truth, answers = rows["truth"], rows["answer"].astype(np.float64)
            if (labels := self.ledger.labels) is not None:
                order = self._classes(labels, rows)
                places = np.zeros(answers.shape[1], np.intp)
                places[order] = np.arange(len(order))
                found = figures.of_classes(places[truth.astype(np.intp)], answers[:, order])
            else:
                found = figures.of_values(truth, answers[:, 0])
            self._computed = scorings, (found := {"rows": len(rows)} | found)
        return {"rows": found["rows"], "waiting": self.ledger.waiting.count} | found

    def _classes(self, labels: Labels, rows: Outcomes) -> Outcomes:
        scored = np.unique(rows["truth"]).astype(np.intp).tolist()
        order = labels.in_order(self.handle, scored)
        # A class may have come since, in another thread.
        return np.compress(order < rows["answer"].shape[1], order)

    def now(self) -> Figures:
        """Another thread may call this."""
        return self._figures() | {"history": self._history}

    def review(self) -> None:
        """Bring the model's figures up to date. Call it between transactions."""
        if self._reviewed != self.ledger.scorings:
            self._reviewed, self._computed = self.ledger.scorings, (-1, {})
            self._history = figures.extended(self._history, self._figures())
            self._name_leaks()
        self.handle.model.metadata_["live"] = self.now()

    def _name_leaks(self) -> None:
        rows, handle = self._answered(), self.handle
        if handle.schema is None or not handle.n_rows:
            return
        places = rows["truth"].astype(np.intp) if handle.classifies else 0
        guesses, features = rows["answer"][np.arange(len(rows)), places], handle.schema.features
        found = find_leaks(rows, guesses.astype(np.float64), handle.classifies)
        leaks = {features[leak.column]: leak for leak in found if leak.column < len(features)}
        if not leaks.keys() - self._named:
            return
        # A column such as updated_at changes with the label too, but the model makes little of it.
        importances = handle.model.feature_importances_
        least = _BYSTANDER * max(importances[leak.column] for leak in leaks.values())
        for name, (column, before, after) in leaks.items():
            if name not in self._named and importances[column] > least:
                self._named.append(name)
                log.warning(
                    "the column %r usually changes in the update that brings the label, and "
                    "probably gives it away: the %s is %.3g after that update, but %.3g before it, "
                    "when a prediction is of use; leave it out with --drop %s, and --resnapshot or "
                    "a new model",
                    *(name, "log loss" if handle.classifies else "MAE", after, before, name),
                )

    def state(self) -> dict[str, Any]:
        if (labels := self.ledger.labels) is not None:
            labels.keep_only(set(self._classes(labels, self.ledger.table()).tolist()))
        return self.ledger.state() | {"leaks": list(self._named)}


def erase_scores(handle: KeyedHandle, state: dict[str, Any], keys: Collection[Key]) -> list[Key]:
    """Take rows out of a stopped follower's state. Gives those of the keys that it had."""
    scores = LiveScores(handle, False, state)
    found = list(filter(scores.ledger.remove, keys))
    scores.review()
    state.clear()
    state.update(scores.state())
    if handle.classifies and handle.n_rows:  # the model has yet to drop these rows' classes
        with handle.locked() as learner:
            held, _, codes, _, _ = learner.rows.read()
            erased, labels = set(map(str, keys)), learner.schema.labels
            assert labels is not None
            staying = codes[[str(key) not in erased for key in held]]
            kept = {labels.value(int(code)) for code in np.unique(staying)}
        kept |= {state["labels"][int(at)] for at in np.unique(scores.ledger.table()["truth"])}
        state["labels"] = [label if label in kept else None for label in state["labels"]]
    return found

"""How far a new version's answers are from an earlier one's, and whether that is too far."""

import math
import time
from collections import deque
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sapwood.model.predictor import Predictor, PredictorHandle
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.store.tables import describe_rows
from sapwood.table.batch import Floats

SAMPLE_ROWS = 1000
YOUNG_ROWS = 1000  # a model of fewer changes its answers a lot as it grows
LOOK_BACK = 3600.0  # seconds
_SPACING = LOOK_BACK / 6  # between the versions that stay in memory for that


def has_answers(predictor: Predictor) -> bool:
    """False for the predictor of a model without rows."""
    return predictor.predict_one({}) is not None


class Basis(NamedTuple):
    """What a version was learned from. 0 stands for unknown."""

    rows: int = 0
    spread: float = 0.0  # the target's standard deviation, in which a regressor's shift counts


def basis_of(model: KeyedModel[Any]) -> Basis:
    if not (handle := KeyedHandle(model)).n_rows:
        return Basis()
    with handle.locked() as learner:
        targets = learner.rows.read(learner.rows.sample(SAMPLE_ROWS))[2]
    return Basis(handle.n_rows, float(targets.std()))


class Sample:
    """Some of the rows that a model holds, and its newest version's answers to them."""

    def __init__(self, model: KeyedModel[Any], newest: Predictor) -> None:
        with KeyedHandle(model).locked() as learner:
            self._rows = describe_rows(learner.rows, learner.rows.sample(SAMPLE_ROWS))
        self.basis, self._classifies = basis_of(model), PredictorHandle(newest).classifies
        can_answer = self.basis.rows and has_answers(newest)
        self._answers = self._answers_of(newest) if can_answer else None

    def _answers_of(self, predictor: Predictor) -> dict[Any, Floats]:
        """Each class's probabilities, or the values under None."""
        held, absent = set(self._rows.column_names), pa.nulls(len(self._rows))
        names = map(str, PredictorHandle(predictor).schema.features)
        rows = pa.table({name: self._rows[name] if name in held else absent for name in names})
        if not self._classifies:
            return {None: predictor.predict(rows).astype(float)}
        return dict(zip(predictor.classes_.tolist(), predictor.predict_proba(rows).T, strict=True))

    def shift_from(self, earlier: Predictor, spread: float = 0.0) -> float:
        """The mean change in probability, or in standard deviations of the target.

        Wild targets inflate that deviation and would so hide their own effect. `spread` is
        therefore what it was for the earlier version, if that is known.
        """
        try:
            new, old = self._answers or {}, self._answers_of(earlier)
        except (TypeError, ValueError):  # the columns have changed their types
            return math.inf
        if not new:
            return math.inf
        change = sum(float(np.abs(new.get(c, 0) - old.get(c, 0)).mean()) for c in {*new, *old})
        if self._classifies:
            return change / 2  # what one class gains, the others lose
        if spread := spread or self.basis.spread:
            return change / spread
        return 0.0 if np.allclose(new[None], old[None], atol=0) else math.inf


class _Reference(NamedTuple):
    since: float  # when it was published, in seconds since 1970
    predictor: Predictor
    basis: Basis
    # How far it was from the true reference, if that was lost in a restart during a hold.
    spent: float = 0.0


class Guard:
    """Compares each new version with that of an hour ago, so that many small steps count too."""

    def __init__(self) -> None:
        self._references: deque[_Reference] = deque()
        self._latest: _Reference | None = None

    @property
    def published(self) -> Predictor | None:
        return None if self._latest is None else self._latest.predictor

    def resume(self, published: Predictor, basis: Basis, saved: dict[str, float]) -> None:
        """Begin with the file that an earlier run left, and what `saved` gave for its hold."""
        if saved:
            basis = Basis(int(saved.get("rows", 0)), saved.get("spread", 0.0))
        self._latest = _Reference(time.time(), published, basis)
        self._references = deque([self._latest._replace(spent=saved.get("spent", 0.0))])

    def note(self, published: Predictor | None, basis: Basis, anew: bool) -> None:
        """A version was published; None for one without rows, which nothing is compared with."""
        if anew or published is None:
            self._references.clear()
        now, before = time.time(), self._latest
        self._latest = None if published is None else _Reference(now, published, basis)
        if self._latest is not None and not self._references:
            self._references.append(self._latest)
        elif before is not None and self._references:
            last = self._references[-1]
            if before.since > last.since and now >= last.since + _SPACING:
                self._references.append(before)

    def shift(self, sample: Sample) -> float:
        references, long_ago = self._references, time.time() - LOOK_BACK
        if self._latest is None:
            return 0.0
        if self._latest.since <= long_ago:
            references.append(self._latest)
        while len(references) > 1 and references[1].since <= long_ago:
            references.popleft()
        _, predictor, basis, spent = references[0]
        return sample.shift_from(predictor, basis.spread) + spent

    def allowance(self, sample: Sample, is_loading: bool) -> float:
        """How much of that shift a young model's growth explains. Call it after `shift`.

        New rows move a mean by at most their share, and a model that has doubled is another one.
        """
        rows = self._references[0].basis.rows if self._references else 0
        if not rows or (rows >= YOUNG_ROWS and not is_loading):
            return 0.0
        return max(sample.basis.rows / rows - 1, 0.0) if sample.basis.rows < 2 * rows else math.inf

    def saved(self, sample: Sample) -> dict[str, float]:
        """What lets a later run, which has only the published version, keep up this hold.

        The reference itself is not written, since it may show rows that receipts call forgotten.
        """
        assert self._latest is not None
        rows, spread = self._references[0].basis
        beyond = self.shift(sample) - sample.shift_from(self._latest.predictor, spread)
        return {"rows": rows, "spread": spread, "spent": beyond if 0 < beyond < math.inf else 0.0}

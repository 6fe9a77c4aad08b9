"""What `evaluate` needs of a model that is not compiled: a baseline, or another library's."""

from typing import Any, Self

from sapwood.evaluation.turn import Turn
from sapwood.model.base import Model
from sapwood.model.constructors import declares_parameters
from sapwood.model.learner import Learner
from sapwood.table.batch import Batch
from sapwood.table.columns import Frame, as_frame


class Rule(Learner):
    """A learner written in Python, which plays a whole turn at once."""

    def play(self, turn: Turn) -> None:
        """Predict and learn the turn's rows, and fill in its answers.

        If this leaves `turn.seconds` at zero, the time of the call is shared evenly among the rows.
        """
        raise NotImplementedError

    def count_nodes(self) -> int:
        return 0


@declares_parameters
class Baseline(Model[Rule]):
    """A model that can only be evaluated. `for_task` makes it a classifier or a regressor."""

    categorical_features: Any = None

    unknown_features = "error"
    has_probabilities = True
    # If False, only the targets are checked and encoded, and the rule reads `Turn.examples`.
    encodes_features = True

    def for_task(self, classifies: bool) -> Self:
        self._classifies = classifies
        return self

    def leave_features_alone(self) -> None:
        """Accept any columns unchecked, for an estimator that prepares them itself."""
        self.encodes_features, self.unknown_features = False, "add"

    def _read(self, core: Rule, X: Any, y: Any, sample_weight: Any = None) -> Batch:
        if not self.encodes_features:
            X = Frame(as_frame(X).rows, [], [], sparse_keys=True)
        return super()._read(core, X, y, sample_weight)

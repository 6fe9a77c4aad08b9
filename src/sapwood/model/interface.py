"""All that the layers above the models may ask of one, beyond its public calls.

These are not methods of the estimators, because every public name of those is kept for good.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

from sapwood.model.base import Core, Model
from sapwood.table.batch import Batch
from sapwood.table.schema import Schema

Result = TypeVar("Result")


class Handle(Generic[Core]):
    def __init__(self, model: Model[Core]) -> None:
        self.model = model
        self.classifies, self.is_ensemble = model._classifies, model._is_forest

    @property
    def schema(self) -> Schema | None:
        """The model's columns and labels; None until it has learned any."""
        return None if self.model._core is None else self.model._core.schema

    def new_learner(self) -> Core:
        """An empty learner that the model does not keep. Making it checks the parameters."""
        return self.model._new_core()

    def locked(self) -> AbstractContextManager[Core]:
        """The learner of a fitted model. Other threads' calls wait until the block ends."""
        return self.model._locked()

    def update(self, change: Callable[[Core], Result]) -> Result:
        """Apply a change to the learner, which is made first if the model is not fitted."""
        return self.model._update(change)

    def read(self, learner: Core, X: Any, y: Any, sample_weight: Any = None) -> Batch:
        """Check and encode rows for this learner, without learning them."""
        return self.model._read(learner, X, y, sample_weight)

    def count_nodes(self) -> int:
        with self.locked() as learner:
            return learner.count_nodes()

"""All that the layers above the models may ask of one, beyond its public calls.

These are not methods of the estimators, because every public name of those is kept for good.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic

from sapwood.model.base import Core, Model, Result
from sapwood.model.stand_in import before_writing
from sapwood.persistence.format import FilePath
from sapwood.persistence.overwriting import check_may_replace
from sapwood.table.batch import Batch
from sapwood.table.schema import Schema


class Handle(Generic[Core]):
    def __init__(self, model: Model[Core]) -> None:
        self.model = model
        self.classifies, self.is_ensemble = model._classifies, model._is_ensemble

    @property
    def schema(self) -> Schema | None:
        """The model's columns and labels; None until it has learned any."""
        return None if self.model._core is None else self.model._core.schema

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters in force, which differ from `get_params` after a `set_params`."""
        given: dict[str, Any] = self.model.get_params(deep=False)
        if self.model._core is None:
            return given
        in_force = dict(self.model._core.parameters)
        if "n_jobs" in given:  # a new value of this one counts at once
            in_force["n_jobs"] = given["n_jobs"]
        if "random_state" in given and type(given["random_state"]) is not int:
            in_force["random_state"] = given["random_state"]  # and not the seed drawn from it
        return in_force

    def new_learner(self) -> Core:
        """An empty learner that the model does not keep. Making it checks the parameters."""
        return self.model._new_core()

    def locked(self) -> AbstractContextManager[Core]:
        """The learner of a fitted model. Other threads' calls wait until the block ends."""
        return self.model._locked()

    @contextmanager
    def long_write(self, rows: int) -> Iterator[None]:
        """Hold the lock over many calls that change about this many rows.

        If that is many, other threads predict from the state before the block instead of waiting.
        A model that has learned nothing has no lock yet.
        """
        if self.model._core is None:
            yield
            return
        with self.locked() as learner:
            before_writing(learner, rows)
            yield

    def update(self, change: Callable[[Core], Result]) -> Result:
        """Apply a change to the learner, which is made first if the model is not fitted."""
        return self.model._update(change)

    def read(self, learner: Core, X: Any, y: Any, sample_weight: Any = None) -> Batch:
        """Check and encode rows for this learner, without learning them."""
        return self.model._read(learner, X, y, sample_weight)

    def forget(self) -> None:
        """Refresh the model if a deleted row may still show in it, as saving would."""
        if self.model._core is not None:
            with self.model._forgetting(True):
                pass

    def check_may_save(self, path: FilePath) -> None:
        """Raise the `OverwriteError` that `save` would, and write nothing."""
        check_may_replace(path, self.model._files)

    def count_nodes(self) -> int:
        with self.locked() as learner:
            return learner.count_nodes()

"""What both kinds of forest share: a size, a seed, random columns and threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np
from sklearn.utils import check_random_state

from sapwood.model import parameters
from sapwood.model.base import Core, Model

MAX_TREES = 10_000
MAX_THREADS = 1024


class Forest(Model[Core]):
    """A model of many trees.

    Parameters
    ----------
    n_estimators : int
        The number of trees, at most 10,000.
    random_state : int, NumPy generator or None
        The seed, which fixes every random choice.
    n_jobs : int or None
        Threads for fits and batches; -1 is every core. It never changes a result.
    """

    n_estimators: int | str
    max_features: int | float | str | None
    random_state: Any
    n_jobs: int | None

    _is_ensemble = True

    def _new_core(self) -> Core:
        # The core keeps the drawn seed among its parameters, from which loading remakes it.
        given = {**self.get_params(deep=False), "random_state": self._draw_seed()}
        core: Core = Model._new_core(type(self)(**given))
        core.threads = count_threads(self.n_jobs)
        return core

    def _draw_seed(self) -> int:
        return draw_seed(self.random_state)

    @contextmanager
    def _locked(self) -> Iterator[Core]:
        with super()._locked() as core:
            core.threads = count_threads(self.n_jobs)
            yield core

    def _tree_count(self) -> int:
        return parameters.whole("n_estimators", self.n_estimators, 1, MAX_TREES)

    def _columns_per_node(self, *other_rules: str) -> int | float | str:
        """A count, a share, or the name of a rule."""
        wanted = 1.0 if self.max_features is None else self.max_features
        if isinstance(wanted, Integral):
            return parameters.whole("max_features", wanted, 1)
        if isinstance(wanted, Real):
            return parameters.number("max_features", wanted, "(0, 1]")
        return parameters.choice("max_features", wanted, ("sqrt", "log2", *other_rules))


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**63, dtype=np.uint64))
    return parameters.whole("random_state", random_state, 0, 2**64 - 1)


def count_threads(n_jobs: Any) -> int:
    """As in scikit-learn: None is one, -1 is every core, -2 all but one."""
    if n_jobs is None:
        return 1
    threads = parameters.whole("n_jobs", n_jobs, -MAX_THREADS, MAX_THREADS)
    if threads == 0:
        raise ValueError("n_jobs must not be 0: use 1 for one thread, or -1 for every core")
    if threads > 0:
        return threads
    return max(allowed_cores() + 1 + threads, 1)


@cache  # it reads several files, and a model asks at each call
def allowed_cores() -> int:
    """How many cores this process may use, by its CPU affinity and its container's limit."""
    return int(joblib.cpu_count())

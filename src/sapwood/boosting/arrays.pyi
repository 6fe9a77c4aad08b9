from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.boosting.scoring import ScoringTrees
from sapwood.table.batch import Floats

NODE_FIELDS: np.dtype[np.void]

def read_facts(learner: ScoringTrees) -> dict[str, Any]: ...
def read_scale(learner: ScoringTrees) -> dict[str, Any]: ...
def find_slopes(
    learner: ScoringTrees, scores: Floats, targets: Floats
) -> tuple[Floats, Floats]: ...
def read_trees(
    learner: ScoringTrees,
) -> tuple[NDArray[np.void], NDArray[np.int32], NDArray[np.int32]]: ...
def read_sums(learner: ScoringTrees) -> tuple[NDArray[np.int64], Floats]: ...
def read_notes(learner: ScoringTrees) -> tuple[NDArray[np.int64], Floats]: ...
def has_shadow(learner: ScoringTrees) -> bool: ...
def plant(
    learner: ScoringTrees,
    facts: dict[str, Any],
    nodes: NDArray[np.void],
    roots: NDArray[np.int32],
    sets: NDArray[np.int32],
) -> None: ...
def count_rows(
    learner: ScoringTrees, added: NDArray[np.int64], scores: Floats, work: int
) -> None: ...

from typing import final

import numpy as np
from numpy.typing import NDArray

from sapwood.incremental.options import Options
from sapwood.model.learner import Learner
from sapwood.table.schema import Schema

@final
class StreamLearner(Learner):
    def __init__(self, schema: Schema, options: Options) -> None: ...
    def events(self) -> dict[str, int]: ...

@final
class AdaptiveForest(Learner):
    def __init__(
        self,
        schema: Schema,
        options: Options,
        size: int,
        subsets: NDArray[np.int32],
        rate: float,
        warning_confidence: float,
        drift_confidence: float,
        seed: int,
    ) -> None: ...
    def events(self) -> dict[str, int]: ...

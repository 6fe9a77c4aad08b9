from typing import final

from sapwood.forest.bagging import Bagging
from sapwood.incremental.options import Options
from sapwood.model.learner import Learner
from sapwood.table.schema import Schema

@final
class AdaptiveForest(Learner):
    def __init__(self, schema: Schema, options: Options, bagging: Bagging) -> None: ...
    def events(self) -> dict[str, int]: ...

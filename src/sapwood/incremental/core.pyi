from typing import Final, final

from sapwood.incremental.options import Options
from sapwood.model.learner import Learner
from sapwood.table.schema import Schema

@final
class StreamTree:
    def events(self) -> dict[str, int]: ...

@final
class StreamLearner(Learner):
    def __init__(
        self, schema: Schema, options: Options, subset: int = 0, seed: int = 0
    ) -> None: ...
    member: Final[StreamTree]

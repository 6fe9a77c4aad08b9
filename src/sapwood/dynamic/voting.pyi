from sapwood.dynamic.settings import Settings
from sapwood.store.keyed import KeyedLearner
from sapwood.table.schema import Schema

class VotingTrees(KeyedLearner):
    def __init__(self, schema: Schema, settings: Settings) -> None: ...
    @property
    def settings(self) -> Settings: ...

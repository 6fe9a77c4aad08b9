from sapwood.boosting.settings import BoostingSettings
from sapwood.store.keyed import KeyedLearner
from sapwood.table.batch import Floats
from sapwood.table.schema import Schema

class ScoringTrees(KeyedLearner):
    def __init__(self, schema: Schema, settings: BoostingSettings) -> None: ...
    @property
    def settings(self) -> BoostingSettings: ...
    def class_scores(self, values: Floats) -> Floats: ...

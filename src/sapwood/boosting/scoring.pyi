from typing import Any

from sapwood.boosting.settings import BoostingSettings
from sapwood.store.keyed import KeyedLearner
from sapwood.table.schema import Schema

class ScoringTrees(KeyedLearner):
    def __init__(self, schema: Schema, settings: BoostingSettings) -> None: ...
    @property
    def settings(self) -> BoostingSettings: ...
    @property
    def plans(self) -> list[dict[str, Any]]: ...
    @property
    def progress(self) -> float: ...

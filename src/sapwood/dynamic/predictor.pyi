from sapwood.dynamic.settings import Settings
from sapwood.model.learner import Learner
from sapwood.table.schema import Schema

class Predictor(Learner):
    def __init__(self, schema: Schema, settings: Settings) -> None: ...
    @property
    def settings(self) -> Settings: ...

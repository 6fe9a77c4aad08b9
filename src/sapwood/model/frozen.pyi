from sapwood.model.learner import Learner
from sapwood.table.batch import Floats
from sapwood.table.schema import Schema
from sapwood.tree.flat import FlatTrees

class FrozenLearner(Learner):
    def __init__(self, schema: Schema, flat: FlatTrees) -> None: ...
    def raw_scores(self, values: Floats) -> Floats: ...

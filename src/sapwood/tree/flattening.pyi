from sapwood.table.schema import Schema
from sapwood.tree.flat import FlatTrees

def no_trees(schema: Schema) -> FlatTrees: ...

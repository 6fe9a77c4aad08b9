from sapwood.table.batch import Floats
from sapwood.tree.flat import FlatTrees

def shapley_values(flat: FlatTrees, values: Floats, factors: Floats, rows: Floats) -> Floats: ...
def sum_of_leaves(
    flat: FlatTrees, values: Floats, factors: Floats, row: list[float], start: float
) -> float: ...

"""Stream trees as flat arrays, for predictors and views."""

from sapwood.incremental.nodes cimport TreeState
from sapwood.table.schema cimport Schema


# Without `votes`, there is one tree, which answers alone. `unit` turns the trees' weights into
# those that the user gave.
cdef object flatten_trees(
    Schema schema, const TreeState** trees, const double* votes, int count, bint smooths,
    double unit, along,
)

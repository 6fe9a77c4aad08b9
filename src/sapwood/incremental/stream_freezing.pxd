"""Stream trees as flat arrays, for predictors and views."""

from sapwood.incremental.nodes cimport TreeState
from sapwood.table.schema cimport Schema


cdef object flatten_trees(
    Schema schema, const TreeState** trees, const double* votes, int count, along
)

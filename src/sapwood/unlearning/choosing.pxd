"""The best split among a node's draws, from its counts alone.

Ties go as in `splitting.scan`: among splits within its tolerance of the best, to the lowest column;
then the lowest threshold or category, with "is missing" last; then missing values on the right.
"""

from sapwood.tree.split cimport Split
from sapwood.unlearning.counts cimport Counts
from sapwood.unlearning.job cimport Job


cdef struct Choice:
    Split split
    bint has_missing  # whether any of the node's rows lacks a value in the column

# Gives whether the node splits. The split's subset, if any, lasts until the next call.
cdef int choose_split(Job* job, const Counts* counts, Choice* choice) except -1 nogil

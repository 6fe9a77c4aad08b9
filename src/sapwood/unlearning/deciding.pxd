"""One node's decision: from its counts where they are current, and otherwise from its rows."""

from libc.stdint cimport int32_t, uint32_t

from sapwood.splitting.node cimport Node
from sapwood.unlearning.choosing cimport Choice
from sapwood.unlearning.job cimport Job


# Make the rows in these slots the job's.
cdef int look_up(Job* job, const uint32_t* slots, int32_t rows) except -1 nogil
# Make a node's rows the job's, unless they are already.
cdef int load_rows(Job* job, Node* node) except -1 nogil
# Gives whether the node splits. It keeps its counts afterwards if they are worth their memory.
cdef int find_split(Job* job, Node* node, Choice* choice) except -1 nogil

"""Drawing a node's columns and their values, and counting its rows into their bins.

Numbers go on a `grid`. Each category present gets a lot, which is a hash of the node's path, the
column and the category, and the lowest lots are drawn. Both functions take the node's rows from
the job.
"""

from sapwood.splitting.node cimport Node
from sapwood.unlearning.counts cimport Draw
from sapwood.unlearning.job cimport Job


# Give the node's counts their draws: columns in the node's own order, until enough of them vary.
cdef int draw_columns(Job* job, const Node* node) except -1 nogil
# Make one draw again. It has no bins if its column has become constant.
cdef int draw_values(Job* job, const Node* node, Draw* draw) except -1 nogil

"""Bringing a tree level with its history, so that it is the tree that its rows give.

Each update first goes down the tree as it stands, into the totals and counts on its path and into
its leaf. Then the nodes that were reached decide again, from the top. Where a split changes, the
rows that change sides go through the same steps if they are few; otherwise the subtree is regrown.

Whatever fails, each row held is still in exactly one leaf or among the updates not yet applied. So
the tree stays `overdue`, and the next call grows it anew from those.
"""

from sapwood.splitting.node cimport Tree
from sapwood.unlearning.job cimport Plan


cdef int bring_level(Tree* tree, const Plan* plan) except -1 nogil

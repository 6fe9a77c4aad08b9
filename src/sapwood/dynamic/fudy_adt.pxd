from libc.stdint cimport uint32_t

from sapwood.splitting.node cimport Tree


# Restore the promises after an update to this row was counted.
cdef int fudy_adt(Tree* tree, uint32_t slot) except -1 nogil

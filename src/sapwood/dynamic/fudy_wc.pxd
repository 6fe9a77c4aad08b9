from libc.stdint cimport uint32_t

from sapwood.splitting.node cimport Tree


# Restore the promises after an update to this row was counted.
cdef int fudy_wc(Tree* tree, uint32_t slot) except -1 nogil
# After loading: build the shadows that should be under way, so that no update has to.
cdef int resume_shadows(Tree* tree) except -1 nogil

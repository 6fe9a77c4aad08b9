from sapwood.dynamic.grove cimport Grove


# The slots of the rows held, in their order of arrival.
cdef object live_slots(const Grove* grove)
cdef int copy_rows(const Grove* source, Grove* target) except -1

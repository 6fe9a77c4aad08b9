from sapwood.dynamic.voting cimport VotingTrees


cdef enum Chore:
    CATCH_UP
    RETAKE_STALE
    REBUILD


cdef class TreeLearner(VotingTrees):
    cdef int tend(self, Chore chore) except -1
    cdef int compact(self) except -1

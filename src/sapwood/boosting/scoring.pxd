"""A live ensemble as a learner that predicts."""

from sapwood.boosting.schedule cimport Booster
from sapwood.store.keyed cimport KeyedLearner


cdef class ScoringTrees(KeyedLearner):
    cdef Booster* booster
    cdef readonly object settings

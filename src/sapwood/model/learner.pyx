from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, isnan
from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from sapwood.model.smoothing cimport conclude_at, step_towards
from sapwood.table.schema cimport PREDICT
from sapwood.table.vocabulary cimport Lexicon, Vocabulary
from sapwood.tree.compiled cimport PREDICTION, PROBABILITIES, RAW_SCORES, Question, answer_compiled
from sapwood.tree.link cimport likeliest

from dataclasses import replace
from functools import partial

import numpy as np

from sapwood.model.threads import run_all, strides
from sapwood.table.pieces import pieces
from sapwood.tree.compiled import CompiledTrees
from sapwood.tree.flat import ANSWER, no_answer, runs, starts_of
from sapwood.tree.views import TreeViews


cdef enum:
    WORTH_THREADS = 256     # rows
    FEWEST_COMPILED = 64    # rows
    FEW_BALLOTS = 512       # probabilities that fit on the stack


cdef inline double clock() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef inline object as_prediction(Vocabulary labels, double answer):
    """None for no answer."""
    if isnan(answer):
        return None
    return answer if labels is None else labels.value_of(<int>answer)


cdef inline dict as_probabilities(Vocabulary labels, const double* by_code):
    """Empty for no answer."""
    cdef double total = 0
    cdef int code
    cdef dict probabilities = {}
    for code in range(labels.lexicon.size):
        total += by_code[code]
    if total:
        for code in labels.codes():
            probabilities[labels.value_of(code)] = by_code[code]
    return probabilities


cdef inline object answer_locked(Learner learner, x, bint with_proba):
    stand_in = learner.lock.acquire_to_read()
    if stand_in is not None:
        return stand_in.answer_one(x, with_proba)
    try:
        learner.settle()
        return answer_row(learner, x, with_proba)
    finally:
        learner.lock.release()


cdef inline object answer_row(Learner learner, x, bint with_proba):
    cdef Vocabulary labels = learner.schema.labels
    if with_proba and labels is None:
        raise TypeError("a regressor has no probabilities")
    learner.schema.read_row(x, PREDICT)
    if not with_proba:
        return as_prediction(labels, learner.predict_row(learner.schema.row))
    cdef double* by_code = <double*>calloc(labels.lexicon.size + 1, sizeof(double))
    if not by_code:
        raise MemoryError
    try:
        learner.proba_row(learner.schema.row, by_code)
        return as_probabilities(labels, by_code)
    finally:
        free(by_code)


cdef class Learner:
    def __cinit__(self, Schema schema not None, *args, **kwargs):
        self.schema = schema
        self.lock = Lock()
        self.threads = 1

    cdef int learn_row(self, const double* x, double target, double weight) except -1 nogil:
        raise NotImplementedError

    cdef double predict_row(self, const double* x) noexcept nogil:
        return NAN

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        pass

    cdef double predict_by_vote(self, const double* x) noexcept nogil:
        cdef const Lexicon* labels = self.schema.layout.labels
        cdef double[FEW_BALLOTS] room
        cdef double* proba = room
        if labels.size > FEW_BALLOTS:
            proba = <double*>calloc(labels.size, sizeof(double))
            if not proba:
                return NAN
        memset(proba, 0, labels.size * sizeof(double))
        self.proba_row(x, proba)
        cdef double answer = likeliest(proba, labels)
        if proba != room:
            free(proba)
        return answer

    cpdef int settle(self) except -1:
        return 0

    # One row

    def learn_one(self, x, y, weight):
        self.lock.acquire()
        try:
            self.schema.check_example(x, y, weight)
            if self.schema.labels is not None and self.schema.target < 0:
                self.check_labels([y])
            self.schema.adopt_example(x, y)
            self.learn_row(self.schema.row, self.schema.target, self.schema.weight)
        finally:
            self.lock.release()

    def predict_one(self, x):
        return answer_locked(self, x, False)

    def predict_proba_one(self, x):
        return answer_locked(self, x, True)

    def answer_one(self, x, bint with_proba):
        """One of the two above, for a caller that has the settled learner to itself."""
        return answer_row(self, x, with_proba)

    def encode_row(self, x):
        return self.schema.encode_row(x)

    # Batches of encoded rows

    cdef int check_width(self, const double[:, ::1] values) except -1:
        if values.shape[1] != self.schema.layout.width:
            raise ValueError("the rows were encoded for other columns")
        return 0

    def check_batch(self, batch):
        """Show `check_labels` the labels that a `Batch` would add."""
        for coded in (batch.new_labels, batch.announced):
            if coded is not None:
                labels = self.schema.labels
                self.check_labels([label for label in coded.levels if labels.find(label) < 0])

    def learn(self, batch):
        """Learn a `Batch` in order."""
        self.test_then_train(batch, len(batch), 0, False)

    def predict(self, cells):
        """Each row's mean or label code."""
        answers = np.empty(len(cells))
        self._answer_all(cells, answers[:, None], PREDICTION)
        if np.isnan(answers).any():
            raise no_answer()
        return answers

    def predict_proba(self, cells):
        """Each row's probabilities, in the order of the sorted labels."""
        if self.schema.labels is None:
            raise TypeError("a regressor has no probabilities")
        by_code = np.zeros((len(cells), max(self.schema.labels.lexicon.size, 1)))
        self._answer_all(cells, by_code, PROBABILITIES)
        return self.in_class_order(by_code)

    def _answer_all(self, cells, out, Question question):
        self.settle()
        compiled = self.compiled_for(len(cells))
        answer = self._answer if compiled is None else compiled.answer
        task = partial(self._answer_span, answer, cells, out, question)
        least = WORTH_THREADS if compiled is None else compiled.least_stride
        for part in strides(len(cells), least * self.threads):
            share = max(-((part.start - part.stop) // self.threads), WORTH_THREADS)
            starts = range(part.start, part.stop, share)
            run_all(task, [(row, min(row + share, part.stop)) for row in starts], self.threads)

    def _answer_span(self, answer, cells, out, Question question, span):
        for part, values in pieces(cells, *span):
            self.check_width(values)
            answer(values, out[part], question)

    def compiled_for(self, rows):
        """Compiled trees for this many rows, or None. They serve again if nothing changes.

        Trees are compiled as soon as that would have paid for the batches since their last change.
        """
        if rows < FEWEST_COMPILED:
            return None
        labels, revision = self.schema.labels, self.revision()
        state = revision, self.schema.layout.width, None if labels is None else labels.values()
        if state != self.compiled_state or revision is None:
            self.forget_compiled()
        self.compiled_state, self.rows_walked = state, self.rows_walked + rows
        if self.compiled is None and self.freezing_pays(self.rows_walked):
            self.compiled = CompiledTrees(self.schema, self.flatten())
        return self.compiled

    def forget_compiled(self):
        self.compiled, self.rows_walked = None, 0

    def _answer(self, const double[:, ::1] values, double[:, ::1] out, Question question):
        cdef Py_ssize_t row
        with nogil:
            for row in range(values.shape[0]):
                if question == PROBABILITIES:
                    self.proba_row(row_in(values, row), &out[row, 0])
                else:
                    out[row, 0] = self.predict_row(row_in(values, row))

    cdef object in_class_order(self, object by_code):
        order = self.schema.labels.codes()
        if not (by_code @ np.ones(by_code.shape[1])).all():
            raise no_answer()
        return by_code if order == list(range(by_code.shape[1])) else by_code.take(order, axis=1)

    def test_then_train(self, batch, Py_ssize_t first, Py_ssize_t delay, bint with_proba):
        """From row `first` of a `Batch` on, predict each row; after row i, learn row i - delay.

        Gives, for the rows predicted: the means or label codes (NaN for no answer), the
        probabilities if asked for (all zero for no answer), and the seconds that each step took.
        """
        self.check_batch(batch)
        batch.adopt()
        cdef const double[:, ::1] values = batch.values
        cdef const double[::1] targets = batch.targets, weights = batch.weights
        cdef Py_ssize_t row = 0, rows = values.shape[0]
        if not (0 <= first <= rows == targets.shape[0] == weights.shape[0] and delay >= 0):
            raise ValueError("the batch does not match its positions")
        with_proba = with_proba and self.schema.labels is not None
        cdef Py_ssize_t stride = max(self.schema.labels.lexicon.size, 1) if with_proba else 0
        cdef double[::1] answers = np.empty(rows - first), seconds = np.empty(rows - first)
        cdef double[:, ::1] proba = np.zeros((rows - first, stride))
        cdef double pause, before, after
        self.check_width(values)
        while row < rows:
            self.settle()
            with nogil:
                after = clock()
                pause = after + 0.05  # then look for Ctrl-C
                while row < rows and after < pause:
                    if row >= first:
                        answers[row - first] = self.predict_row(row_in(values, row))
                        if with_proba:
                            self.proba_row(row_in(values, row), &proba[row - first, 0])
                    if row >= delay:
                        self.learn_row(
                            row_in(values, row - delay), targets[row - delay], weights[row - delay]
                        )
                    before, after = after, clock()
                    if row >= first:
                        seconds[row - first] = after - before
                    row += 1
            PyErr_CheckSignals()
        ordered = proba.base.take(self.schema.labels.codes(), axis=1) if with_proba else None
        return answers.base, ordered, seconds.base

    def trees(self, along=None):
        """The trees in the user's terms; with `along`, an encoded row, only that row's paths."""
        return TreeViews(self.flatten(along), self.schema, along)

    def count_nodes(self):
        return len(self.flatten().nodes)

    # What a subclass adds in Python's terms

    def flatten(self, along=None):
        """The trees as `FlatTrees`; see tree/flattening.pxd."""
        raise NotImplementedError

    def check_labels(self, labels):
        """Raise ValueError if one of these new labels must not be learned."""

    def freezing_pays(self, rows):
        """Whether this many rows are answered sooner by compiling the trees first."""
        return False

    def revision(self):
        """A value that differs after any change to the trees; None if there is no such value."""
        return None

    def state(self):
        """All that was learned beyond the schema: a dict of JSON values, lists and arrays."""
        raise NotImplementedError

    def restore(self, state):
        """Take `state()` back, on a new learner with its schema restored. Trusts nothing."""
        raise NotImplementedError


include "frozen.pxi"
include "smoothing.pxi"

"""What each change does to the rows that wait for a label, and to those that have been scored.

This runs at every event, and as Python would take a third of a follower's time.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DATA
from libc.math cimport NAN, isnan
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from sapwood.kernels.hashing cimport hash_text, mix
from sapwood.table.cells cimport to_number

from collections import OrderedDict

import numpy as np

from sapwood.feeds.changes import UNCHANGED, Sight


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef enum:
    MARKS = 12

WATCHED = MARKS  # columns in a group
MOST_SCORED = 10_000
MOST_REDONE = 100_000  # waiting rows that one transaction has predicted again
SCORE_FIELDS = [("truth", "<f8"), ("after", "<f8"), ("group", "<u2"), ("changed", "<u2")]

# A scored row is this, and then its answer.
cdef packed struct Score:
    double truth      # the target, or the label's number
    double after      # what the row was given when its label came; NaN unless it had waited
    uint16_t group
    uint16_t changed  # a bit for each column of the group that changed along with the label

include "waiting.pxi"

cdef object NEW = Sight.NEW, UPDATED = Sight.UPDATED, READ = Sight.READ
cdef object MOVED = Sight.MOVED, REPLAYED = Sight.REPLAYED


cpdef uint64_t digest_of(value) except? 0:
    """7 and "7" have one digest, since a model may hold either key for the other."""
    text = str(value)
    if PyUnicode_IS_ASCII(text):  # which needs no encoding
        return hash_text(<const char*>PyUnicode_DATA(text), len(text), 0)
    cdef bytes encoded = text.encode("utf-8", "surrogatepass")
    return hash_text(encoded, len(encoded), 0)


cdef uint8_t mark_of(value) except? 0:
    """One byte of a hash. Python's own, of anything but a number, differs from run to run."""
    cdef double number
    cdef uint64_t bits
    if isinstance(value, float):
        number = value
    elif isinstance(value, int):
        number = hash(value)  # itself, unless it is huge
    else:
        return 0 if value is None else 1 + digest_of(value) % 255
    memcpy(&bits, &number, sizeof(bits))
    return 0 if isnan(number) else 1 + mix(bits) % 255


cdef int mark(Wait* wait, dict x, list features) except -1:
    """Mark the columns of the row's group, to see later which have changed. See leaks.py."""
    cdef Py_ssize_t at, first = wait.group * MARKS
    for at in range(MARKS):
        wait.marks[at] = mark_of(x.get(features[first + at])) if first + at < len(features) else 0
    return 0


cdef uint16_t changes_since(Wait then, dict x, list features) except? 0:
    cdef Wait now = then
    cdef uint16_t at, changed = 0
    mark(&now, x, features)
    for at in range(MARKS):
        changed |= (now.marks[at] != then.marks[at]) << at
    return changed


cdef double first_number(bytes data) noexcept:
    cdef double number = NAN
    if len(data) >= <Py_ssize_t>sizeof(double):
        memcpy(&number, <const char*>data, sizeof(double))
    return number


cdef list features_of(handle):
    return [] if (schema := handle.schema) is None else schema.features


cdef class Recorder:
    """A row is known by the digest of its key, and is either waiting or scored, never both.

    An answer is bytes: a regressor's value, or a float for each label's number so far. NaN, or no
    probability above zero, says that the model had none.
    `revision` counts all changes, and `scorings` those to the scored rows.
    """

    cdef readonly object labels, scored
    cdef readonly Waiting waiting
    cdef readonly bint has_window
    cdef public Py_ssize_t revision, scorings
    cdef bytes no_answer, last_wait, last_score  # the last two are of the row removed last
    cdef object transaction
    cdef uint32_t began  # the serial number of the last wait before that transaction
    cdef dict earlier    # by digest, the waits that it has replaced

    def __cinit__(self, labels, has_window):
        """`labels` is None for a regressor."""
        cdef double nothing = NAN
        self.labels, self.has_window = labels, has_window
        self.no_answer = (<char*>&nothing)[:sizeof(double) if labels is None else 0]
        self.scored, self.waiting, self.earlier = OrderedDict(), Waiting(), {}

    def enter(self, transaction):
        """Name the transaction of the next changes. With None, the next change is one of its own.

        Nobody could ask about a row halfway through one. So where one statement fills in a column
        and the next the label, the answer from before both is scored.
        """
        if transaction is None or transaction != self.transaction:
            self.transaction, self.began = transaction, self.waiting.serial
            self.earlier.clear()

    cdef bytes as_committed(self, uint64_t digest, bytes record):
        """What this wait was before the transaction."""
        return self.earlier.get(digest, record) if self.earlier and record else record

    cdef bint keep_committed(self, uint64_t digest, bytes record) except -1:
        """Call it before a wait is replaced. False if there is no room, so that it must stay."""
        if len(self.earlier) >= MOST_REDONE:
            return False
        cdef uint32_t age = self.waiting.serial - wait_in(record).serial
        if age >= <uint32_t>(self.waiting.serial - self.began):  # it is older than the transaction
            self.earlier[digest] = record
        return True

    def drop_waiting(self):
        self.waiting, self.last_wait = Waiting(), None
        self.enter(None)
        self.revision += 1

    def clear(self):
        self.drop_waiting()
        self.scored, self.last_score = OrderedDict(), None
        self.scorings += 1

    def knows(self, key):
        if not (self.scored or self.waiting.count):
            return False
        cdef uint64_t digest = digest_of(key)
        return digest in self.scored or self.waiting.get(digest, False) is not None

    cpdef bint remove(self, key) except -1:
        """Says whether anything was known of the row."""
        cdef uint64_t digest = digest_of(key)
        self.last_wait = self.as_committed(digest, self.waiting.get(digest, True))
        self.earlier.pop(digest, None)
        self.last_score = self.scored.pop(digest, None)
        cdef bint was_known = self.last_wait is not None or self.last_score is not None
        self.revision += was_known
        self.scorings += self.last_score is not None
        return was_known

    def copy_waiting(self, Recorder other not None, key):
        """Take over what another has of this row, if it waits there and not here."""
        cdef uint64_t digest = digest_of(key)
        cdef bytes record = other.waiting.get(digest, False)
        if record is not None and self.waiting.get(digest, False) is None:
            self.waiting.add(wait_in(record), record[sizeof(Wait):])

    # Before the model takes a change

    def guess(self, handle, change, sight):
        """The answer that `record` will need, if any. It is None for a row that is held, under this
        key or its old one, since that would be predicted from its own label."""
        gone, key, x, y = change[0], change[1], change[2], change[3]
        if key is None or x is None:
            return self.no_answer
        cdef bytes record
        cdef uint64_t digest
        if y is None or sight is NEW:
            if handle.holds(key) or (gone is not None and handle.holds(gone)):
                return None
        elif self.waiting.count:
            digest = digest_of(key if gone is None else gone)
            record = self.as_committed(digest, self.waiting.get(digest, False))
            if record is None or not changes_since(wait_in(record), x, features_of(handle)):
                return self.no_answer
        else:
            return self.no_answer
        try:
            return self.ask(handle.model, x)
        except (TypeError, ValueError):  # a bad row is refused only when it is to be learned
            return self.no_answer

    cdef bytes ask(self, model, x):
        cdef double value
        if self.labels is None:
            value = NAN if (found := model.predict_one(x)) is None else found
            return (<char*>&value)[:sizeof(double)]
        cdef dict proba = model.predict_proba_one(x), numbers = self.labels.numbers
        for label in proba:
            if label not in numbers:
                self.labels.add(label)
        cdef Py_ssize_t at, count = len(self.labels.values)
        cdef bytes answer = PyBytes_FromStringAndSize(NULL, count * sizeof(float))
        cdef float* cells = <float*><char*>answer
        memset(cells, 0, len(answer))
        for label, probability in proba.items():
            if 0 <= (at := numbers[label]) < count:
                cells[at] = probability
        return answer

    # After it has

    def record(self, handle, change, bytes guess, sight):
        gone, key, x, y = change[0], change[1], change[2], change[3]
        if gone is not None:
            self.remove(gone)
        if key is None:
            return self.clear() if gone is None else None
        cdef uint64_t digest = digest_of(key)
        cdef bytes entry, record = self.waiting.get(digest, True)
        self.revision += record is not None
        if gone is not None or sight is MOVED:
            self.scorings += self.scored.pop(digest, None) is not None
            if self.last_score is not None:
                self.scored[digest] = self.last_score
            record, self.last_wait, self.last_score = self.last_wait, None, None
        if y is None:
            self.wait(handle, digest, x or {}, record, guess, sight)
        elif record is not None:
            record = self.as_committed(digest, record)
            self.score_waiting(handle, digest, change, record, None if sight is READ else guess)
        elif (entry := self.scored.get(digest)) is not None:
            truth = self.truth(handle, y)
            if truth != first_number(entry):
                self.score(digest, Score(truth, NAN, 0, 0), entry[sizeof(Score):])
        elif sight is NEW and guess is not None:
            self.score(digest, Score(self.truth(handle, y), NAN, 0, 0), guess)

    cdef int wait(
        self, handle, uint64_t digest, dict x, bytes record, bytes guess, sight
    ) except -1:
        cdef Wait wait
        cdef bytes entry = self.scored.pop(digest, None), answer = self.no_answer
        memset(&wait, 0, sizeof(Wait))
        if entry is not None:  # it will be scored again by its first answer
            wait.was_learned, answer = True, entry[sizeof(Score):]
            self.scorings += 1
        elif guess is None:
            wait.was_learned = True
        elif record is None and (sight is REPLAYED or (sight is UPDATED and self.has_window)):
            return 0  # it may have been learned, and have left the window since
        elif record is not None and (
            not self.keep_committed(digest, record)
            or wait_in(record).was_learned
            or lacks_a_value(x)
        ):
            wait, answer = wait_in(record), record[sizeof(Wait):]
        elif not lacks_a_value(x):
            features, answer = features_of(handle), guess
            wait.group = (digest >> 32) % max((len(features) + MARKS - 1) // MARKS, 1)
            mark(&wait, x, features)
        wait.digest = digest
        self.revision += 1
        return self.waiting.add(wait, answer)

    cdef int score_waiting(
        self, handle, uint64_t digest, change, bytes record, bytes guess
    ) except -1:
        cdef Wait wait = wait_in(record)
        cdef bytes answer = record[sizeof(Wait):]
        cdef Score score = Score(self.truth(handle, change[3]), NAN, wait.group, 0)
        if wait.was_learned and not self.is_answer(answer):
            return 0
        if not wait.was_learned and guess is not None:
            if guess is self.no_answer:  # no marked column has changed
                guess = answer
            else:
                score.changed = changes_since(wait, change[2], features_of(handle))
            if self.is_answer(guess):
                score.after = self.given_to(guess, score.truth)
        return self.score(digest, score, answer)

    cdef int score(self, uint64_t digest, Score score, bytes answer) except -1:
        """A row without an answer is kept too, so that it is known if its event comes again."""
        self.scored[digest] = (<char*>&score)[:sizeof(Score)] + answer
        if len(self.scored) > MOST_SCORED:
            self.scored.popitem(False)
        self.revision += 1
        self.scorings += 1
        return 0

    cdef double truth(self, handle, y) except? -1:
        if self.labels is None:
            return to_number(y)
        number = (<dict>self.labels.numbers).get(y)
        return self.labels.number_as_spelt(handle, y) if number is None else number

    cdef bint is_answer(self, bytes answer) except -1:
        if self.labels is None:
            return not isnan(first_number(answer))
        return bool(answer.strip(b"\0"))

    cdef double given_to(self, bytes answer, double truth) noexcept:
        """A regressor's value, or the probability of this label."""
        cdef float probability = 0
        if self.labels is None:
            return first_number(answer)
        if 0 <= truth < len(answer) // sizeof(float):
            memcpy(&probability, <const char*>answer + <size_t>truth * sizeof(float), sizeof(float))
        return probability


cdef bint lacks_a_value(dict x) except -1:
    """A row whose large value was not sent cannot be predicted."""
    for value in x.values():
        if value is UNCHANGED:
            return True
    return False

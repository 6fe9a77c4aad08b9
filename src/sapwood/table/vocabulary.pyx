cimport cython
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, INT64_MAX
from libc.string cimport memset

from sapwood.kernels.hashing cimport (
    bits_of,
    hash_text,
    index_add,
    index_destroy,
    index_first,
    index_next,
    index_remove,
    index_reserve,
    mix,
)
from sapwood.kernels.memory cimport chunks_destroy, chunks_reserve
from sapwood.table.cells cimport CATEGORY, UNTYPED, is_temporal, kind_of, plain, to_number

import os
from functools import cmp_to_key

cdef object FOLD = 2**62 - 57  # a prime


cdef object spell(object value, Spelling* spelling):
    """Fill in `spelling`; gives the object that owns its text."""
    cdef Py_ssize_t length
    if not isinstance(value, str):
        value = plain(value)
        if isinstance(value, int) or kind_of(value) != CATEGORY:
            spelling[0] = Spelling(NULL, 0, to_number(value) + 0.0)
            if spelling.number != spelling.number:
                raise ValueError("a missing value is not a category")
            if fabs(spelling.number) > 9e15 and not is_temporal(value):
                # What the double lost tells large ids apart. Past 1e34 it is folded to fit.
                lost = int(value) - int(spelling.number)
                spelling.rest = lost if abs(lost) < FOLD else lost % FOLD
            return None
        value = str(value)
    spelling.text = PyUnicode_AsUTF8AndSize(value, &length)
    spelling.rest, spelling.number = length, 0
    return value


def check_category(value):
    """Raise if a value that is not missing cannot be a category."""
    cdef Spelling spelling
    if kind_of(value) != UNTYPED:
        spell(value, &spelling)


@cython.final
cdef class Vocabulary:
    def __cinit__(self, recycle_from=None):
        self.recycle_from = INT64_MAX if recycle_from is None else recycle_from
        # Nothing that can be seen depends on the seed; it only spoils crafted collisions.
        self.seed = int.from_bytes(os.urandom(8))

    def __dealloc__(self):
        cdef int32_t code
        for code in range(self.lexicon.size):
            Py_XDECREF(word_at(&self.lexicon, code).value)
            Py_XDECREF(word_at(&self.lexicon, code).holder)
        chunks_destroy(&self.lexicon.words)
        index_destroy(&self.index)

    def __len__(self):
        return self.index.count

    cdef uint32_t hash_of(self, const Spelling* spelling) noexcept:
        if spelling.text:
            return hash_text(spelling.text, spelling.rest, self.seed)
        return mix(mix(bits_of(spelling.number) ^ self.seed) + spelling.rest)

    cdef int32_t locate(self, const Spelling* spelling, uint32_t hashed) noexcept:
        cdef uint32_t item = index_first(&self.index, hashed)
        while item and compare_spellings(spelling, &word_at(&self.lexicon, item - 1).spelling):
            item = index_next(&self.index, item)
        return <int32_t>item - 1

    cpdef int32_t find(self, object value, uint64_t call=0) except -2:
        cdef Spelling spelling
        _holder = spell(value, &spelling)
        cdef int32_t code = self.locate(&spelling, self.hash_of(&spelling))
        if call and code >= 0:
            word_at(&self.lexicon, code).call = call
        return code

    cpdef int32_t add(self, object value, uint64_t call) except -1:
        cdef Spelling spelling
        cdef Word* word
        cdef int32_t code = self.find(value, call)
        if code >= 0:
            return code
        value = plain(value)
        holder = spell(value, &spelling)
        if self.lexicon.size == INT32_MAX:
            raise MemoryError
        chunks_reserve(&self.lexicon.words, self.lexicon.size + 1, sizeof(Word))
        index_reserve(&self.index, self.lexicon.size + 1)
        if self.index.count >= self.recycle_from:
            self.recycle(call)
        if self.vacant:
            code = self.vacant - 1
            self.vacant = word_at(&self.lexicon, code).next
        else:
            code = self.lexicon.size
            self.lexicon.size += 1
        Py_INCREF(value)
        Py_INCREF(holder)
        word = word_at(&self.lexicon, code)
        word.spelling, word.call = spelling, call
        word.value, word.holder = <PyObject*>value, <PyObject*>holder
        index_add(&self.index, code + 1, self.hash_of(&spelling))
        queue_idle(&self.lexicon, code)
        self.ordered = None
        return code

    cdef void recycle(self, uint64_t call) noexcept:
        """Vacate one idle code, if one is near the front of the queue."""
        cdef int32_t code
        cdef Word* word
        cdef int _look
        for _look in range(8):
            if not self.lexicon.idle_first:
                return
            code = self.lexicon.idle_first - 1
            word = word_at(&self.lexicon, code)
            self.lexicon.idle_first, word.queued = word.next, False
            if word.uses == 0 and word.call != call:
                self.vacate(code)
                return
            if word.uses == 0:
                queue_idle(&self.lexicon, code)

    cdef void vacate(self, int32_t code) noexcept:
        cdef Word* word = word_at(&self.lexicon, code)
        cdef Word old = word[0]
        index_remove(&self.index, code + 1)
        memset(word, 0, sizeof(Word))
        word.next = self.vacant
        self.vacant = code + 1
        self.ordered = None
        Py_XDECREF(old.value)
        Py_XDECREF(old.holder)

    def drop_unused(self):
        cdef int32_t code
        cdef Word* word
        self.lexicon.idle_first = 0
        for code in range(self.lexicon.size):
            word = word_at(&self.lexicon, code)
            word.queued = False
            if word.value and word.uses == 0:
                self.vacate(code)

    def count_kept(self):
        """How many values no new one can displace."""
        if self.recycle_from == INT64_MAX:
            return len(self)
        return sum([word_at(&self.lexicon, code).uses > 0 for code in range(self.lexicon.size)])

    def compare(self, int32_t a, int32_t b):
        return -1 if precedes(&self.lexicon, a, b) else 1

    cpdef list codes(self):
        """The codes, in the order of their values."""
        cdef int32_t code
        if self.ordered is None:
            held = [code for code in range(self.lexicon.size) if word_at(&self.lexicon, code).value]
            self.ordered = sorted(held, key=cmp_to_key(self.compare))
        return self.ordered

    def value(self, int32_t code):
        """The value of a code; None where it is vacant."""
        if 0 <= code < self.lexicon.size and word_at(&self.lexicon, code).value:
            return self.value_of(code)
        return None

    def values(self):
        """The values by code."""
        return [self.value(code) for code in range(self.lexicon.size)]

    def restore(self, list values):
        """Give an empty vocabulary the codes that `values()` listed."""
        cdef int32_t code
        limit, self.recycle_from = self.recycle_from, INT64_MAX
        for code, value in enumerate(values):
            # A vacant code is held by a stand-in until all are numbered.
            if self.add(f"\0{self.seed} {code}" if value is None else value, 0) != code:
                raise ValueError("a category is listed twice")
        self.recycle_from = limit
        self.lexicon.idle_first = 0
        for code, value in enumerate(values):
            word_at(&self.lexicon, code).queued = False
            if value is None:
                self.vacate(code)
            else:
                queue_idle(&self.lexicon, code)

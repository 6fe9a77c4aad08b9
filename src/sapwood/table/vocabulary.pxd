"""A column's categories, or a model's labels, numbered from 0.

Learners see a `Lexicon`: without the GIL they can order two codes by value, and count their uses.
Where a vocabulary recycles, a code that nothing uses may be given to the next new value.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp

from sapwood.kernels.hashing cimport Index
from sapwood.kernels.intrinsics cimport atomic_add, spin_acquire, spin_release
from sapwood.kernels.memory cimport Chunks, chunks_at


# A value as it is matched and ordered. Numbers come before text.
cdef struct Spelling:
    const char* text  # UTF-8, or NULL for a number
    int64_t rest      # the text's length; what `number` lost of a large integer
    double number

cdef struct Word:
    Spelling spelling
    PyObject* value   # as it came in; NULL where the code is vacant
    PyObject* holder  # owns the text
    int64_t uses
    uint64_t call     # the last call that learned it
    uint32_t next     # 1 + the next code in the idle queue, or among the vacant
    bint queued

cdef struct Lexicon:
    Chunks words
    int32_t size        # every code is below this
    uint32_t idle_first  # 1 + code; words that had no use at some time
    uint32_t idle_last
    int busy


cdef inline Word* word_at(const Lexicon* lexicon, int32_t code) noexcept nogil:
    return <Word*>chunks_at(&lexicon.words, code, sizeof(Word))


cdef inline int compare_spellings(const Spelling* a, const Spelling* b) noexcept nogil:
    cdef int order
    if a.text and b.text:
        order = memcmp(a.text, b.text, min(a.rest, b.rest))
        if order:
            return order
    elif a.text or b.text:
        return 1 if a.text else -1
    elif a.number != b.number:
        return -1 if a.number < b.number else 1
    return (a.rest > b.rest) - (a.rest < b.rest)


cdef inline bint precedes(const Lexicon* lexicon, int32_t a, int32_t b) noexcept nogil:
    """Whether code a's value sorts before code b's."""
    return compare_spellings(&word_at(lexicon, a).spelling, &word_at(lexicon, b).spelling) < 0


cdef inline void queue_idle(Lexicon* lexicon, int32_t code) noexcept nogil:
    cdef Word* word = word_at(lexicon, code)
    spin_acquire(&lexicon.busy)
    if not word.queued:
        word.queued, word.next = True, 0
        if lexicon.idle_first:
            word_at(lexicon, lexicon.idle_last - 1).next = code + 1
        else:
            lexicon.idle_first = code + 1
        lexicon.idle_last = code + 1
    spin_release(&lexicon.busy)


cdef inline void count_use(Lexicon* lexicon, int32_t code, int64_t change) noexcept nogil:
    if atomic_add(&word_at(lexicon, code).uses, change) == 0:
        queue_idle(lexicon, code)


@cython.final
cdef class Vocabulary:
    cdef Lexicon lexicon
    cdef Index index
    cdef uint64_t seed
    cdef int64_t recycle_from  # the length from which idle codes are given again
    cdef uint32_t vacant       # 1 + code
    cdef list ordered          # the codes by value, once asked for

    # The value's code, or -1. A call that learns passes its number, so that it keeps the word.
    cpdef int32_t find(self, object value, uint64_t call=*) except -2
    cpdef int32_t add(self, object value, uint64_t call) except -1
    cpdef list codes(self)
    cdef int32_t locate(self, const Spelling* spelling, uint32_t hashed) noexcept
    cdef uint32_t hash_of(self, const Spelling* spelling) noexcept
    cdef void recycle(self, uint64_t call) noexcept
    cdef void vacate(self, int32_t code) noexcept

    cdef inline object value_of(self, int32_t code):
        return <object>word_at(&self.lexicon, code).value

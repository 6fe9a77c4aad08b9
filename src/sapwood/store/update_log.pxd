"""An append-only list of updates. An update is a slot number, with DELETION set for a delete."""

from libc.stdint cimport int64_t, uint32_t

from sapwood.kernels.intrinsics cimport prefetch
from sapwood.kernels.memory cimport Pool, pool_give, pool_require


cdef extern from *:
    const uint32_t DELETION "0x80000000u"

cdef enum:
    PAGE_UPDATES = 29

cdef struct Page:
    Page* next
    uint32_t count
    uint32_t updates[PAGE_UPDATES]

cdef struct Log:
    Page* first
    Page* last
    int64_t count  # of all updates ever appended

# A place in a log, which may be at its end. All zeros is the start.
cdef struct Cursor:
    Page* page
    uint32_t index
    int64_t count  # the updates before it


cdef inline int log_reserve(Log* log, uint32_t updates, Pool* pool) except -1 nogil:
    """Make sure that the next few appends cannot fail."""
    cdef Page* page
    if log.last and log.last.count + updates <= PAGE_UPDATES:
        return 0
    page = <Page*>pool_require(pool, sizeof(Page))
    page.next, page.count = NULL, 0
    if log.last:
        log.last.next = page
    else:
        log.first = page
    log.last = page
    return 0


cdef inline void log_append(Log* log, uint32_t update) noexcept nogil:
    log.last.updates[log.last.count] = update
    log.last.count += 1
    log.count += 1


cdef inline uint32_t log_peek(const Log* log, Cursor* cursor) noexcept nogil:
    """The update at the cursor, which must not be at the end."""
    if not cursor.page:
        cursor.page = log.first
    if cursor.index == cursor.page.count:
        cursor.page, cursor.index = cursor.page.next, 0
        prefetch(cursor.page.next)
        prefetch(<const void*>(<size_t>cursor.page.next + 64))
    return cursor.page.updates[cursor.index]


cdef inline void log_step(Cursor* cursor) noexcept nogil:
    """Pass the update just peeked at."""
    cursor.index += 1
    cursor.count += 1


cdef inline uint32_t log_read(const Log* log, Cursor* cursor) noexcept nogil:
    cdef uint32_t update = log_peek(log, cursor)
    log_step(cursor)
    return update


cdef inline Cursor log_end(const Log* log) noexcept nogil:
    return Cursor(log.last, log.last.count if log.last else 0, log.count)


cdef inline void log_drop_page(Log* log, Pool* pool) noexcept nogil:
    cdef Page* page = log.first
    log.first = page.next
    pool_give(pool, page, sizeof(Page))

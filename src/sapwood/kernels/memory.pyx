from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memset
from posix.mman cimport MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap, munmap
from posix.stdlib cimport posix_memalign

from sapwood.kernels.intrinsics cimport SANITIZED, bit_length, prefetch, spin_acquire, spin_release


cdef extern from * nogil:
    """
    #include <sys/mman.h>
    #ifdef MADV_HUGEPAGE
    #define sw_advise_huge(p, n) (void)madvise(p, n, MADV_HUGEPAGE)
    #else
    #define sw_advise_huge(p, n) (void)0
    #endif
    """
    void advise_huge "sw_advise_huge"(void* start, size_t size)

cdef enum:
    LARGEST_SMALL = 1 << 20
    LARGEST_SLAB = 1 << 18
    PAGES = 1 << 16  # a whole number of pages on every platform
    HUGE_PAGE = 1 << 21
    HEADER = 64
    LINE = 64

cdef int64_t allowance = -1


def fail_allocations(after):
    """For tests: let `after` more allocations succeed and fail the rest; `None` ends that."""
    global allowance
    allowance = -1 if after is None else after


cdef inline bint refused() noexcept nogil:
    global allowance
    if allowance <= 0:
        return allowance == 0
    allowance -= 1
    return False


cdef inline void* granted(void* block) except NULL nogil:
    if not block:
        with gil:
            raise MemoryError
    return block


cdef void* allocate(size_t size) except NULL nogil:
    return granted(NULL if refused() else malloc(size if size else 1))


cdef void* reallocate(void* block, size_t size) except NULL nogil:
    return granted(NULL if refused() else realloc(block, size if size else 1))


cdef inline int size_class(size_t size) noexcept nogil:
    """Steps of 16 bytes up to 256, then powers of two."""
    return (size + 15) >> 4 if size <= 256 else bit_length(size - 1) + 8


cdef inline bint is_large(size_t size) noexcept nogil:
    # A sanitizer sees only what comes from malloc, so there every block stands alone.
    return SANITIZED or size > LARGEST_SMALL


cdef char* take_huge_page() noexcept nogil:
    cdef void* page = NULL
    if posix_memalign(&page, HUGE_PAGE, HUGE_PAGE):
        return NULL
    advise_huge(page, HUGE_PAGE)
    return <char*>page


cdef void* take_small(Pool* pool, int kind) noexcept nogil:
    cdef size_t size = kind << 4 if kind <= 16 else (<size_t>1) << (kind - 8)
    cdef size_t slab_size, gap
    cdef char* slab
    cdef void* block = pool.spare[kind]
    if block:
        pool.spare[kind] = (<void**>block)[0]
        prefetch(pool.spare[kind])  # the next call reads it
        return block
    if size % LINE == 0:  # so that a node's test and children share one cache line
        gap = min(-<size_t>pool.uncut % LINE, pool.uncut_size)
        pool.uncut += gap
        pool.uncut_size -= gap
    if size > pool.uncut_size:
        slab_size = min(4096 + pool.slab_total // 2, <size_t>LARGEST_SLAB)
        if 4 * size > slab_size:
            slab_size = size
        if pool.takes_huge_pages and pool.slab_total >= 2 * HUGE_PAGE and slab_size > size:
            slab, slab_size = take_huge_page(), HUGE_PAGE - LINE
        else:
            slab = <char*>malloc(slab_size + LINE)
        if not slab:
            return NULL
        (<void**>slab)[0] = pool.slabs
        pool.slabs = slab
        pool.slab_total += slab_size
        slab += LINE - <size_t>slab % LINE
        if slab_size == size:
            return slab
        pool.uncut, pool.uncut_size = slab, slab_size
    block = pool.uncut
    pool.uncut += size
    pool.uncut_size -= size
    return block


cdef void* take_large(Pool* pool, size_t size, bint is_huge) noexcept nogil:
    cdef Mapping* mapping
    size += HEADER
    if SANITIZED:
        mapping = <Mapping*>malloc(size)
    else:
        # Linux aligns a mapping to huge pages only if its length is a whole number of them.
        size = (size + HUGE_PAGE - 1) // HUGE_PAGE * HUGE_PAGE
        mapping = <Mapping*>mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
    if not mapping or mapping == MAP_FAILED:
        return NULL
    if is_huge and not SANITIZED:  # before the header is written, which settles its page's size
        advise_huge(mapping, size)
    mapping.size, mapping.previous, mapping.next = size, NULL, pool.large
    if pool.large:
        pool.large.previous = mapping
    pool.large = mapping
    return <char*>mapping + HEADER


cdef void retire(Pool* pool, Mapping* mapping) noexcept nogil:
    if mapping.next:
        mapping.next.previous = mapping.previous
    if mapping.previous:
        mapping.previous.next = mapping.next
    else:
        pool.large = mapping.next
    if SANITIZED:
        free(mapping)
    else:
        mapping.next = pool.retired
        pool.retired = mapping


cdef inline void* take(Pool* pool, size_t size, bint is_huge) noexcept nogil:
    cdef void* block = NULL
    if pool.shared:
        spin_acquire(&pool.busy)
    if not refused():
        if is_large(size):
            block = take_large(pool, size, is_huge)
        else:
            block = take_small(pool, size_class(size if size else 1))
    if pool.shared:
        spin_release(&pool.busy)
    return block


cdef void* pool_require(Pool* pool, size_t size) except NULL nogil:
    return granted(take(pool, size, False))


cdef void* pool_take(Pool* pool, size_t size) noexcept nogil:
    return take(pool, size, False)


cdef void pool_give(Pool* pool, void* block, size_t size) noexcept nogil:
    cdef int kind
    if not block:
        return
    if pool.shared:
        spin_acquire(&pool.busy)
    if is_large(size):
        retire(pool, <Mapping*>(<char*>block - HEADER))
    else:
        kind = size_class(size if size else 1)
        (<void**>block)[0] = pool.spare[kind]
        pool.spare[kind] = block
    if pool.shared:
        spin_release(&pool.busy)


cdef void* pool_take_huge(Pool* pool, size_t size) noexcept nogil:
    return take(pool, size, True)


cdef int64_t pool_trim(Pool* pool, int64_t size) noexcept nogil:
    cdef int64_t returned = 0
    cdef size_t piece
    cdef Mapping* mapping
    if pool.shared:
        spin_acquire(&pool.busy)
    while pool.retired and returned < size:
        mapping = pool.retired
        piece = (<size_t>(size - returned) + PAGES - 1) // PAGES * PAGES
        if piece >= mapping.size:
            piece = mapping.size
            pool.retired = mapping.next
        mapping.size -= piece
        munmap(<char*>mapping + mapping.size, piece)
        returned += piece
    if pool.shared:
        spin_release(&pool.busy)
    return returned


cdef void pool_destroy(Pool* pool) noexcept nogil:
    cdef void* slab
    while pool.large:
        retire(pool, pool.large)
    pool_trim(pool, (<int64_t>1) << 62)
    while pool.slabs:
        slab = pool.slabs
        pool.slabs = (<void**>slab)[0]
        free(slab)
    memset(pool, 0, sizeof(Pool))


cdef char* chunks_borrow(
    Chunks* array, char* memory, size_t count, size_t item_size
) except NULL nogil:
    cdef size_t i
    array.chunks = <char**>allocate(count * sizeof(char*))
    array.count = array.room = array.borrowed = count
    for i in range(count):
        array.chunks[i] = memory + i * CHUNK_ITEMS * item_size
    return memory + count * CHUNK_ITEMS * item_size


cdef int chunks_grow(Chunks* array, size_t items, size_t item_size) except -1 nogil:
    cdef char* chunk
    cdef size_t room
    while array.count << CHUNK_SHIFT < items:
        if array.count == array.room:
            room = 2 * array.room + 4
            array.chunks, array.room = <char**>reallocate(array.chunks, room * sizeof(char*)), room
        chunk = <char*>allocate(item_size * CHUNK_ITEMS)
        memset(chunk, 0, item_size * CHUNK_ITEMS)
        array.chunks[array.count] = chunk
        array.count += 1
    return 0


cdef void chunks_destroy(Chunks* array) noexcept nogil:
    cdef size_t i
    for i in range(array.borrowed, array.count):
        free(array.chunks[i])
    free(array.chunks)
    memset(array, 0, sizeof(Chunks))

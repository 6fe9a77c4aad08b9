# Numbering the strings of an Arrow column that has few distinct ones, as most categories do.
# Arrow's own `dictionary_encode` suits any column, and takes three times as long on these.

cdef enum:
    MOST_TEXTS = 1024
    PLACE_BITS = 13
    MOST_PROBES = 8

cdef struct Text:
    uint64_t head  # the first eight bytes, or all if there are fewer
    uint64_t tail  # and likewise the last
    int64_t length
    const char* start

cdef struct Numbering:
    Text texts[MOST_TEXTS + 1]  # from 1
    uint16_t places[1 << PLACE_BITS]
    int count

# Eight bytes from the place 8 - n of these keep the first n bytes of a word.
cdef unsigned char[16] KEPT = [255] * 8 + [0] * 8


cdef inline uint64_t word_at(const void* start) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, start, 8)
    return word


cdef inline Text read_text(const char* start, int64_t length, const char* end) noexcept nogil:
    cdef Text text = Text(0, 0, length, start)
    cdef uint64_t kept = word_at(&KEPT[8 - min(length, 8)])
    if start + 8 > end:
        memcpy(&text.head, start, length)
        text.tail = text.head
    else:
        text.head = word_at(start) & kept
        text.tail = word_at(start + max(length - 8, 0)) & kept
    return text


cdef inline bint is_same(const Text* a, const Text* b) noexcept nogil:
    if (a.head ^ b.head) | (a.tail ^ b.tail) | (a.length ^ b.length):
        return False
    if a.length <= 16:
        return True
    if a.length <= 24:
        return word_at(a.start + 8) == word_at(b.start + 8)
    return memcmp(a.start, b.start, a.length) == 0


cdef inline int number_of(Numbering* n, const Text* text) noexcept nogil:
    """From 1; 0 if there is no room for it."""
    cdef uint64_t hashed = (text.head * 0x9E3779B97F4A7C15ULL + text.length) ^ text.tail
    cdef size_t probe, first = hashed * 0xBF58476D1CE4E5B9ULL >> (64 - PLACE_BITS)
    cdef uint16_t* place
    for probe in range(MOST_PROBES):
        place = &n.places[first ^ probe]
        if not place[0]:
            if n.count == MOST_TEXTS:
                break
            place[0] = n.count = n.count + 1
            n.texts[n.count] = text[0]
            return n.count
        if is_same(text, &n.texts[place[0]]):
            return place[0]
    return 0


ctypedef fused Offset:
    int32_t
    int64_t


cdef bint number_chunk(
    Numbering* n, const Offset* offsets, const unsigned char[::1] data, int64_t[::1] indexes,
    const unsigned char* valid, size_t skipped,
) noexcept nogil:
    """`valid` has a bit for each row, or is NULL. It and `offsets` begin `skipped` rows early."""
    cdef const char* first = <const char*>&data[0]
    cdef const char* end = first + data.shape[0]
    cdef Py_ssize_t row
    cdef Text text
    offsets += skipped
    for row in range(indexes.shape[0]):
        if valid and not valid[(skipped + row) >> 3] >> ((skipped + row) & 7) & 1:
            indexes[row] = -1
            continue
        if not 0 <= offsets[row] <= offsets[row + 1] <= data.shape[0]:
            return False
        text = read_text(first + offsets[row], offsets[row + 1] - offsets[row], end)
        indexes[row] = number_of(n, &text) - 1
        if indexes[row] < 0:
            return False
    return True


def number_texts(column):
    """Each row's index among the distinct strings, or -1 for a null, and those strings.

    Gives None if they are many.
    """
    import pyarrow as pa  # a predictor loads this module without it

    cdef Numbering n
    cdef const unsigned char[::1] data
    cdef const unsigned char* valid
    cdef size_t offsets, skipped
    cdef Py_ssize_t done = 0
    memset(n.places, 0, sizeof(n.places))
    n.count, indexes = 0, np.empty(len(column), np.int64)
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        bitmap, places, texts = chunk.buffers()
        if not len(chunk):
            continue
        if not texts:  # all are empty
            return None
        data, part = np.frombuffer(texts, np.uint8), indexes[done:done + len(chunk)]
        offsets, skipped = places.address, chunk.offset
        valid = <const unsigned char*><size_t>(bitmap.address if chunk.null_count else 0)
        if not (
            number_chunk[int32_t](&n, <const int32_t*>offsets, data, part, valid, skipped)
            if pa.types.is_string(chunk.type)
            else number_chunk[int64_t](&n, <const int64_t*>offsets, data, part, valid, skipped)
        ):
            return None
        done += len(chunk)
    return indexes, [n.texts[i].start[:n.texts[i].length].decode() for i in range(1, n.count + 1)]

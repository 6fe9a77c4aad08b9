"""Finding rows by age, by key and by value."""


# The heaps. Each is a binary trie on the bits of the slot number, with the older row above, so any
# row is found, added or removed in at most 32 steps.

cdef inline bint is_older(const Store* store, uint32_t a, uint32_t b) noexcept nogil:
    if store.window_micros and time_of(store, a) != time_of(store, b):
        return time_of(store, a) < time_of(store, b)
    return serial_of(store, a) < serial_of(store, b)


cdef inline uint64_t* below(const Store* store, Field heap, uint32_t slot) noexcept nogil:
    """A row's two children. Whoever puts a row in a heap has reserved this field."""
    return sparse_find(&store.fields[<int>heap], slot)


cdef inline uint32_t child_of(uint64_t children, int side) noexcept nogil:
    return children >> 32 * side


cdef inline void set_child(uint64_t* children, int side, uint32_t slot) noexcept nogil:
    children[0] ^= <uint64_t>(child_of(children[0], side) ^ slot) << 32 * side


cdef inline uint32_t heap_add(Store* store, Field heap, uint32_t top, uint32_t slot) noexcept nogil:
    cdef uint64_t root = top
    cdef uint64_t* parent = &root
    cdef int side = 0, bit = 0
    cdef uint32_t here = top
    while here:
        if is_older(store, slot, here):
            below(store, heap, slot)[0] = below(store, heap, here)[0]
            set_child(parent, side, slot)
            slot, here = here, slot
        parent, side = below(store, heap, here), slot >> bit & 1
        here = child_of(parent[0], side)
        bit += 1
    sparse_set(&store.fields[<int>heap], slot, 0)
    set_child(parent, side, slot)
    store.work += bit
    return root


cdef uint32_t heap_remove(Store* store, Field heap, uint32_t top, uint32_t slot) noexcept nogil:
    cdef uint64_t root = top, orphans = field_of(store, slot, heap)
    cdef uint64_t* parent = &root
    cdef uint32_t left, right, risen, other
    cdef int side = 0, bit = 0
    while child_of(parent[0], side) != slot:
        parent, side = below(store, heap, child_of(parent[0], side)), slot >> bit & 1
        bit += 1
    while orphans:  # the older one takes its parent's place, and leaves orphans in turn
        left, right = child_of(orphans, 0), child_of(orphans, 1)
        risen = right if not left or (right and is_older(store, right, left)) else left
        other = left ^ right ^ risen
        set_child(parent, side, risen)
        parent, side = below(store, heap, risen), risen == right
        orphans = parent[0]
        set_child(parent, 1 - side, other)
        bit += 1
    set_child(parent, side, 0)
    store.work += bit
    return root


# By key and by value

cdef inline bint has_usual_key(const Store* store, uint32_t slot) noexcept nogil:
    return not field_of(store, slot, KEY_NUMBER) and not field_of(store, slot, KEY_TEXT)


cdef uint32_t find_key(const Store* store, const Key* key) noexcept nogil:
    cdef uint32_t slot
    cdef Key held
    if not key.text and 0 <= key.number < store.last_slot:
        slot = key.number + 1
        if has_usual_key(store, slot) and row_at(store, slot).died == ALIVE:
            return slot
    slot = index_first(&store.by_key, hash_key(key, store.seed))
    while slot:
        held = key_of(store, slot)
        if same_key(key, &held):
            break
        slot = index_next(&store.by_key, slot)
    return slot


cdef uint32_t hash_value(
    const Store* store, const double* x, int32_t width, double target
) noexcept nogil:
    cdef uint64_t seed = store.seed, salt = seed, state = bits_of(target + 0.0)
    cdef int32_t column
    for column in range(width):
        salt += 2 * seed
        if not isnan(x[column]):  # so that a later column changes no hash
            state += fold(bits_of(x[column] + 0.0) ^ seed, salt)
    return mix(state)


cdef inline uint32_t hash_slot(const Store* store, uint32_t slot) noexcept nogil:
    return hash_value(store, unpack(store, slot), width_of(store, slot), row_at(store, slot).target)


cdef bint holds_value(
    const Store* store, uint32_t slot, const double* x, int32_t width, double target
) noexcept nogil:
    cdef double held, given
    cdef int32_t column
    for column in range(max(width, width_of(store, slot))):
        held, given = value_at(store, slot, column), x[column] if column < width else NAN
        if held != given and not (isnan(held) and isnan(given)):
            return False
    return row_at(store, slot).target == target


cdef inline uint32_t find_hashed(
    const Store* store, const double* x, int32_t width, double target, uint32_t hashed
) noexcept nogil:
    cdef uint32_t slot = index_first(&store.by_value, hashed)
    while slot and not holds_value(store, slot, x, width, target):
        slot = index_next(&store.by_value, slot)
    return slot


cdef uint32_t find_oldest_copy(
    const Store* store, const double* x, int32_t width, double target
) noexcept nogil:
    return find_hashed(store, x, width, target, hash_value(store, x, width, target))


cdef inline void change_copies(
    Store* store, uint32_t slot, uint32_t hashed, bint adding
) noexcept nogil:
    cdef int32_t width = width_of(store, slot)
    cdef uint32_t top, was = index_first(&store.by_value, hashed)
    if was and was != slot:
        was = find_hashed(store, unpack(store, slot), width, row_at(store, slot).target, hashed)
    top = heap_add(store, COPIES, was, slot) if adding else heap_remove(store, COPIES, was, slot)
    if top != was:
        if was:
            index_remove(&store.by_value, was)
        if top:
            index_add(&store.by_value, top, hashed)
    store.work += width + 2 * INDEX_WORK


cdef void hide_copy(Store* store, uint32_t slot) noexcept nogil:
    """Take a row out of the search by value, until `show_copy` puts it back."""
    change_copies(store, slot, hash_slot(store, slot), False)


cdef void show_copy(Store* store, uint32_t slot) noexcept nogil:
    change_copies(store, slot, hash_slot(store, slot), True)

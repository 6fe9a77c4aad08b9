"""Changing a store's rows. Each change also goes to the history of every reader of that row."""

cdef double heaviest = MAX_MAGNITUDE
TOO_HEAVY = f"times its class's weight, it is beyond {MAX_MAGNITUDE}"


cdef inline int32_t find_members(Store* store, const Key* key, double weight) except -1 nogil:
    """Put the histories that get this row in `store.members`, with room made in each, and give
    their number. Which they are depends on the seed and the key alone."""
    cdef int32_t index, found = 0, count = store.readers, wanted = store.readers_per_row
    cdef uint64_t state = mix(hash_key(key, mix(store.sharing_seed))) if wanted < count else 0
    if weight == 0:
        return 0  # such a row is held, but no learner sees it
    if wanted == count:
        for index in range(count):
            store.members[index] = &store.histories[index]
        found = count
    for index in range(count if wanted < count else 0):  # selection sampling, without a branch
        store.members[found] = &store.histories[index]
        found += (mix(state + index) >> 32) * (count - index) >> 32 < <uint64_t>(wanted - found)
    for index in range(found):
        log_reserve(&store.members[index].log, 2, store.members[index].pool)
    store.work += count
    return found


cdef inline void tell_members(Store* store, int32_t members, uint32_t update) noexcept nogil:
    cdef int32_t index
    for index in range(members):
        log_append(&store.members[index].log, update)
        store.members[index].rows += -1 if update & DELETION else 1


cdef inline double class_weight(const Store* store, double target) noexcept nogil:
    cdef int32_t middle, order, low = 0, high = store.weighted_classes
    while low < high:
        middle = (low + high) // 2
        order = compare_spellings(
            &word_at(store.layout.labels, <int32_t>target).spelling,
            &store.class_weights[middle].label,
        )
        if not order:
            return store.class_weights[middle].factor
        if order < 0:
            high = middle
        else:
            low = middle + 1
    return 1


cdef inline void count_class(Store* store, uint32_t slot, int change) noexcept nogil:
    cdef double target, weight
    if store.balance.is_kept:
        target, weight = row_at(store, slot).target, given_weight_of(store, slot)
        balance_count(
            &store.balance, <int32_t>target, weight, class_weight(store, target), change, store.rows
        )


cdef int delete_row(Store* store, uint32_t slot) except -1 nogil:
    cdef Key key = key_of(store, slot)
    cdef int32_t members = find_members(store, &key, row_at(store, slot).weight)
    tell_members(store, members, slot | DELETION)
    count_class(store, slot, -1)
    store_delete(store, slot)
    store.changed = True
    return 0


cdef int put_row(
    Store* store,
    const double* x,
    double target,
    uint32_t hashed,
    double given_weight,
    const Key* key,
    int64_t time,
    uint32_t old,
) except -1 nogil:
    cdef Record record = Record(key[0], given_weight, time, store.next_serial)
    cdef double weight = given_weight * class_weight(store, target)
    cdef double old_weight = row_at(store, old).weight if old else 0
    cdef int32_t members
    cdef uint32_t slot
    if old and (time == NO_TIME or time == time_of(store, old)):
        record.time, record.serial = time_of(store, old), serial_of(store, old)
        if given_weight == given_weight_of(store, old):
            if holds_value(store, old, x, store.layout.width, target):
                return UNCHANGED
    if weight > heaviest:  # "balanced" factors may have grown since the row was checked
        raise ValueError(TOO_HEAVY)
    if store.balance.is_kept:
        balance_reserve(&store.balance, <int32_t>target)
    store.changed = True
    if not key.text and key.number >= store.next_key:
        store.keys_left = key.number < INT64_MAX
        store.next_key = key.number + store.keys_left
    if is_too_old(store, record.time, store.latest):
        if old:
            delete_row(store, old)
        return REPLACED if old else ADDED  # and expired at once
    members = find_members(store, key, max(weight, old_weight))
    slot = store_write(store, x, target, hashed, weight, &record)
    if old:
        tell_members(store, members if old_weight else 0, old | DELETION)
        count_class(store, old, -1)
        store_delete(store, old)
    members = members if weight else 0
    store_enter(store, slot, hashed, &record, members)
    count_class(store, slot, 1)
    tell_members(store, members, slot)
    store.next_serial += 1
    if store.window_micros:
        store.latest = max(store.latest, record.time)
    return REPLACED if old else ADDED


cdef int64_t expire_rows(Store* store) except -1 nogil:
    cdef int64_t expired = 0
    while store.oldest and (
        store.rows > store.window_rows
        if store.window_rows
        else is_too_old(store, time_of(store, store.oldest), store.latest)
    ):
        delete_row(store, store.oldest)
        expired += 1
    return expired


cdef int64_t find_expiring(const Store* store, int64_t now, uint32_t* slots) noexcept nogil:
    return find_below(store, store.oldest, now, slots, 0)


cdef int64_t find_below(
    const Store* store, uint32_t slot, int64_t now, uint32_t* slots, int64_t found
) noexcept nogil:
    # The heap is no deeper than a slot's number has bits.
    if not slot or not is_too_old(store, time_of(store, slot), now):
        return found
    if slots:
        slots[found] = slot
    found = find_below(store, younger(store, slot, 0), now, slots, found + 1)
    return find_below(store, younger(store, slot, 1), now, slots, found)


cdef int64_t release_rows(
    Store* store, History* history, int64_t tick, int64_t limit
) noexcept nogil:
    cdef int64_t passed = 0
    cdef uint32_t update
    while passed < limit and history.released.count < history.applied.count:
        update = log_peek(&history.log, &history.released)
        if update & DELETION:
            if row_at(store, update & ~DELETION).died > tick:
                break
            store_release(store, update & ~DELETION)
        log_step(&history.released)
        if history.log.first != history.released.page:
            log_drop_page(&history.log, history.pool)
        passed += 1
    return passed

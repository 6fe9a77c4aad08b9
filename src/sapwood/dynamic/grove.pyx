from libc.stdint cimport INT64_MAX
from libc.stdlib cimport free
from libc.string cimport memset

from sapwood.dynamic.builder cimport WHOLE_TREE
from sapwood.dynamic.fudy_adt cimport fudy_adt
from sapwood.dynamic.fudy_wc cimport fudy_wc
from sapwood.dynamic.keys cimport hash_key
from sapwood.dynamic.log cimport DELETION, log_append, log_end, log_peek, log_reserve, log_step
from sapwood.dynamic.node cimport discard, new_node
from sapwood.dynamic.store cimport (
    NO_TIME,
    holds_value,
    record_at,
    row_at,
    store_delete,
    store_destroy,
    store_disown,
    store_enter,
    store_write,
)
from sapwood.dynamic.upkeep cimport (
    UNLIMITED,
    collect_garbage,
    count_path,
    rebuild,
    release_rows,
    retake_stale,
)
from sapwood.kernels.hashing cimport mix
from sapwood.kernels.memory cimport allocate, pool_destroy, pool_trim


cdef enum:
    # Tidying per update. It also rises with the work done, and so keeps ahead of any build.
    GARBAGE_WORK = 256
    RELEASES = 8
    TRIM_BYTES = 1 << 17
    BYTES_PER_WORK = 32


cdef Grove* grove_new(const Plan* plan, const Layout* layout, uint64_t secret) except NULL:
    cdef size_t size = sizeof(Grove) + plan.tree_count * (sizeof(Tree) + sizeof(Tree*))
    cdef Grove* grove = <Grove*>allocate(size)
    cdef Tree* tree
    cdef int32_t index
    if not grove:
        raise MemoryError
    memset(grove, 0, size)
    grove.plan, grove.latest, grove.keys_left = plan[0], NO_TIME, True
    grove.trees = <Tree*>(grove + 1)
    grove.members = <Tree**>(grove.trees + plan.tree_count)
    grove.store.layout, grove.store.pool, grove.store.seed = layout, &grove.pool, secret | 1
    grove.store.ages_by_time = plan.window_micros > 0
    grove.store.keeps_ages = plan.window_micros > 0 or plan.window_rows > 0
    for index in range(plan.tree_count):
        tree = &grove.trees[index]
        tree.rule, tree.store, tree.scratch = &grove.plan.rule, &grove.store, &grove.pool
        tree.pool = &grove.pools[index % POOLS] if plan.tree_count > 1 else &grove.pool
        tree.phase = <double>index / plan.tree_count
        tree.seed = mix(mix(plan.seed) + index)
        tree.root = new_node(tree, NULL, 0)
        if not tree.root:
            grove_free(grove)
            raise MemoryError
    return grove


cdef void grove_free(Grove* grove) noexcept nogil:
    cdef int32_t index
    if grove:
        store_destroy(&grove.store)
        for index in range(POOLS):
            pool_destroy(&grove.pools[index])
        pool_destroy(&grove.pool)
        free(grove)


cdef void grove_disown(Grove* grove) noexcept nogil:
    cdef int32_t index
    for index in range(grove.plan.tree_count):
        discard(&grove.trees[index], grove.trees[index].root)
        collect_garbage(&grove.trees[index], UNLIMITED)
    store_disown(&grove.store)


# Rows

cdef int32_t find_members(Grove* grove, const Key* key, double weight) except -1 nogil:
    """The trees of a row, each with room in its history. They depend on the seed and key alone."""
    cdef int32_t index, found = 0, count = grove.plan.tree_count, wanted = grove.plan.trees_per_row
    cdef uint64_t state = mix(hash_key(key, mix(grove.plan.seed))) if wanted < count else 0
    if weight == 0:
        return 0  # such a row is held, but no rule can see it
    for index in range(count):  # selection sampling, without a branch to mispredict
        grove.members[found] = &grove.trees[index]
        found += (mix(state + index) >> 32) * (count - index) >> 32 < <uint64_t>(wanted - found)
    for index in range(found):
        if log_reserve(&grove.members[index].history, 2, grove.members[index].pool) < 0:
            raise MemoryError
    grove.store.work += count
    return found


cdef inline void tell_members(Grove* grove, int32_t members, uint32_t update) noexcept nogil:
    cdef int32_t index
    for index in range(members):
        log_append(&grove.members[index].history, update)
        grove.members[index].rows += -1 if update & DELETION else 1


cdef int delete_row(Grove* grove, uint32_t slot) except -1 nogil:
    cdef Store* store = &grove.store
    cdef int32_t members = find_members(
        grove, &record_at(store, slot).key, row_at(store, slot).weight
    )
    tell_members(grove, members, slot | DELETION)
    store_delete(store, slot)
    return 0


cdef inline bint is_too_old(const Grove* grove, int64_t time) noexcept nogil:
    return (
        grove.plan.window_micros > 0
        and time < grove.latest
        and <uint64_t>grove.latest - <uint64_t>time > <uint64_t>grove.plan.window_micros
    )


cdef int put_row(
    Grove* grove,
    const double* x,
    double target,
    uint32_t hashed,
    double weight,
    const Key* key,
    int64_t time,
    uint32_t old,
) except -1 nogil:
    cdef Store* store = &grove.store
    cdef int64_t serial = grove.next_serial
    cdef double old_weight = row_at(store, old).weight if old else 0
    cdef int32_t members
    cdef uint32_t slot
    if old and (time == NO_TIME or time == record_at(store, old).time):
        time, serial = record_at(store, old).time, record_at(store, old).serial
        if weight == old_weight and holds_value(store, old, x, store.layout.width, target):
            return UNCHANGED
    if not key.text and key.number >= grove.next_key:
        grove.keys_left = key.number < INT64_MAX
        grove.next_key = key.number + grove.keys_left
    if is_too_old(grove, time):
        if old:
            delete_row(grove, old)
        return REPLACED if old else ADDED  # and expired at once
    members = find_members(grove, key, max(weight, old_weight))
    slot = store_write(store, x, target, weight, key)
    if not slot:
        raise MemoryError
    if old:
        tell_members(grove, members if old_weight else 0, old | DELETION)
        store_delete(store, old)
    members = members if weight else 0
    store_enter(store, slot, hashed, time, serial, members)
    tell_members(grove, members, slot)
    grove.next_serial += 1
    if grove.plan.window_micros:
        grove.latest = max(grove.latest, time)
    return REPLACED if old else ADDED


cdef int64_t expire_rows(Grove* grove) except -1 nogil:
    cdef Store* store = &grove.store
    cdef int64_t expired = 0
    while store.oldest and (
        store.rows > grove.plan.window_rows
        if grove.plan.window_rows
        else is_too_old(grove, record_at(store, store.oldest).time)
    ):
        delete_row(grove, store.oldest)
        expired += 1
    return expired


# Trees

cdef void share_pools(Grove* grove, bint among_threads) noexcept nogil:
    cdef int index
    grove.pool.shared = among_threads
    for index in range(POOLS):
        grove.pools[index].shared = among_threads


cdef int rebuild_whole(Tree* tree) except -1 nogil:
    tree.overdue = True
    rebuild(tree, tree.root, WHOLE_TREE)
    tree.applied, tree.tick, tree.overdue = log_end(&tree.history), tree.store.tick, False
    tree.owed, tree.early = UNLIMITED, tree.phase
    collect_garbage(tree, UNLIMITED)
    return 0


cdef int catch_up(Tree* tree) except -1 nogil:
    cdef int64_t before, waiting = tree.history.count - tree.applied.count
    cdef uint32_t update
    # So many updates would rebuild the root anyway. An upsert alone counts only when epsilon is 0.
    if tree.overdue or (
        waiting > tree.rule.epsilon * tree.rows / 2 and (waiting > 2 or not tree.rule.epsilon)
    ):
        return rebuild_whole(tree)
    while tree.applied.count < tree.history.count:
        before, update = tree.work, log_peek(&tree.history, &tree.applied)
        count_path(tree, update)
        log_step(&tree.applied)
        tree.overdue = True  # unless the schedule gets through
        if tree.rule.worst_case:
            fudy_wc(tree, update & ~DELETION)
        else:
            fudy_adt(tree, update & ~DELETION)
        tree.overdue = False
        tree.owed += RELEASES
        collect_garbage(tree, GARBAGE_WORK + (tree.work - before) // 4)
    return 0


cdef int refresh_tree(Tree* tree, bint wholly) except -1 nogil:
    if wholly:
        return rebuild_whole(tree)
    if tree.root.stale_rows:
        tree.overdue = True
        retake_stale(tree)
        tree.overdue, tree.early = False, tree.phase
    collect_garbage(tree, UNLIMITED)
    return 0


cdef int64_t total_work(const Grove* grove) noexcept nogil:
    cdef int64_t work = grove.store.work
    cdef int32_t index
    for index in range(grove.plan.tree_count):
        work += grove.trees[index].work
    return work


cdef void tidy(Grove* grove, bint wholly) noexcept nogil:
    cdef int64_t work = total_work(grove)
    cdef int64_t allowed = UNLIMITED if wholly else TRIM_BYTES + 4 * (work - grove.tidied_work)
    cdef int32_t index
    cdef Tree* tree
    for index in range(grove.plan.tree_count):
        tree = &grove.trees[index]
        if wholly or tree.owed:
            release_rows(tree, UNLIMITED if wholly else tree.owed)
            tree.owed = 0
    for index in range(POOLS):
        if grove.pools[index].retired:
            grove.store.work += pool_trim(&grove.pools[index], allowed) // BYTES_PER_WORK
    if grove.pool.retired:
        grove.store.work += pool_trim(&grove.pool, allowed) // BYTES_PER_WORK
    grove.tidied_work = total_work(grove)

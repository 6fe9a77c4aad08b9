"""Flat trees compiled for speed, and the walk from their roots to their leaves.

Each value of a row first becomes a 64-bit key. Nearly every split is then the same few
instructions, `(key & mask) > limit`, with no branch to mispredict:

- A number's key keeps its order. A missing one is the lowest or the highest key, so a column may
  have two keys, and a split reads the one that sends missing values its way.
- A category's key has one bit set, which says which category it is, or that it is missing, or none
  of the 62 that this key tells apart. The split's mask has the bits that take child 1.

The remaining splits are detours, which ask their `Split`.
"""

cdef enum:
    LANES = 16  # walks that advance together, so that their cache misses overlap
    GROUP = 62    # categories that one key tells apart
    OTHER = 62    # the bit for any other category
    MISSING = 63
    VARIANTS = 18  # keys that one column may have: two for numbers, and 16 groups of categories

# A node. A leaf has the mask 0 and is its own child, so a row that has arrived stays there.
cdef struct Step:
    uint64_t mask
    uint64_t limit  # free in a leaf, for its answer
    int32_t child   # the first one
    int32_t key     # LANES times the key that it reads; below 0, the complement of a detour's place

cdef struct KeySource:
    int32_t column
    int32_t variant  # 0 or 1: the child for missing numbers. From 2 on: the group of categories

cdef struct Detour:
    Split split
    int32_t stop  # the leaf that stands for the node itself, for rows that end there


cdef void* take(list owners, size_t size) except NULL:
    """Memory that lasts as long as the list does."""
    return <void*>borrow(owners, np.empty(size // 8 + 1))


cdef const void* borrow(list owners, array) except? NULL:
    """A contiguous array's data, which the list keeps alive."""
    owners.append(array)
    return <const void*><size_t>array.__array_interface__["data"][0]


cdef inline uint64_t bit(int place) noexcept nogil:
    return (<uint64_t>1) << place


cdef inline int32_t fill_step(Step* step, const Split* split) noexcept nogil:
    """Set the step's mask and limit. Gives the variant of its key, or -1 if it needs a detour."""
    cdef int32_t i, count = 1, only = 0
    cdef const int32_t* codes = &only
    step.mask, step.limit = UINT64_MAX, 0
    if split.missing < 0:
        return -1
    if split.subset:
        codes, count = set_codes(split.subset), split.subset.count
    elif split.low == -INFINITY:
        step.limit = order_key(split.high)
        return split.missing
    else:
        only = <int32_t>split.low
    if not count or codes[0] // GROUP != codes[count - 1] // GROUP:
        return -1
    for i in range(count):
        step.mask &= ~bit(codes[i] % GROUP)
    if split.missing == 0:
        step.mask &= ~bit(MISSING)
    return 2 + codes[0] // GROUP if 2 + codes[0] // GROUP < VARIANTS else -1


@cython.final
cdef class Walker:
    cdef Step* steps  # the flat trees' nodes in their order, and then the detours' stops
    cdef KeySource* sources
    cdef Detour* detours
    cdef int32_t key_count, detour_count
    cdef int32_t rest  # one more leaf, for lanes that have no row
    cdef Py_ssize_t width
    cdef list owners  # of the memory above

    def __cinit__(self, flat, Py_ssize_t width):
        self.owners, self.width = [], width
        cdef list passing = []
        cdef const FlatNode* nodes = <const FlatNode*>borrow(passing, flat.nodes)
        cdef const int32_t* sets = <const int32_t*>borrow(self.owners, flat.sets)
        cdef int32_t* key_of = <int32_t*>take(passing, width * VARIANTS * sizeof(int32_t))
        cdef int32_t index, variant, count = len(flat.nodes)
        cdef int32_t* key
        cdef Step* step
        cdef Split split
        # Room for the worst case costs nothing until it is written to.
        self.steps = <Step*>take(self.owners, sizeof(Step) * (2 * <size_t>count + 1))
        self.detours = <Detour*>take(self.owners, sizeof(Detour) * count)
        self.sources = <KeySource*>take(self.owners, sizeof(KeySource) * count)
        with nogil:
            memset(key_of, -1, width * VARIANTS * sizeof(int32_t))
            for index in range(count):
                step = &self.steps[index]
                step[0] = Step(0, 0, index, 0)
                if nodes[index].column < 0:
                    continue
                split = split_of(&nodes[index], sets)
                step.child, variant = nodes[index].first_child, fill_step(step, &split)
                if variant < 0:
                    step.key = ~self.detour_count
                    self.detours[~step.key] = Detour(split, count + self.detour_count)
                    self.steps[count + ~step.key] = Step(0, 0, count + self.detour_count, 0)
                    self.detour_count += 1
                    continue
                key = &key_of[split.column * VARIANTS + variant]
                if key[0] < 0:
                    key[0] = self.key_count
                    self.sources[self.key_count] = KeySource(split.column, variant)
                    self.key_count += 1
                step.key = LANES * key[0]
        self.rest = count + self.detour_count
        self.steps[self.rest] = Step(0, 0, self.rest, 0)
        if not self.key_count:  # leaves read a key too, though they ignore it
            self.sources[0], self.key_count = KeySource(-1, 0), 1

    cdef void make_keys(self, const double* x, Py_ssize_t rows, uint64_t* keys) noexcept nogil:
        """Rows come in groups of LANES, whose keys lie key by key. The last may have gaps."""
        cdef Py_ssize_t group, lane, index, count
        cdef KeySource source
        for group in range((rows + LANES - 1) // LANES):
            count = min(<Py_ssize_t>LANES, rows - group * LANES)
            for index in range(self.key_count):
                source = self.sources[index]
                for lane in range(count):
                    keys[lane] = make_key(source, x + lane * self.width)
                keys += LANES
            x += count * self.width

    cdef void descend_rows(
        self, const double* x, const uint64_t* keys, int32_t* nodes
    ) noexcept nogil:
        """Move each of LANES nodes down to its leaf, by the row of its own lane in one group."""
        if self.detour_count:
            descend(self, x, keys, 1, True, nodes)
        else:  # the compiler makes a quicker copy for this case
            descend(self, x, keys, 1, False, nodes)

    cdef void descend_trees(
        self, const double* x, const uint64_t* keys, int32_t* nodes
    ) noexcept nogil:
        """The same, with one row for all lanes. `keys` points at that row's first key."""
        descend(self, x, keys, 0, True, nodes)


cdef inline uint64_t make_key(KeySource source, const double* x) noexcept nogil:
    cdef double value = x[source.column] if source.column >= 0 else 0
    if value != value:
        return -<uint64_t>source.variant if source.variant < 2 else bit(MISSING)
    if source.variant < 2:
        return order_key(value)
    value -= (source.variant - 2) * GROUP
    return bit(<int>value if 0 <= value < GROUP else OTHER)


cdef inline void descend(
    Walker walker, const double* x, const uint64_t* keys, size_t own_rows, bint has_detours,
    int32_t* nodes,
) noexcept nogil:
    # A lane that has arrived keeps stepping in place, which is cheaper than leaving it out.
    cdef const Step* steps = walker.steps
    cdef const Step* step
    cdef uint32_t[LANES] at
    cdef uint64_t moving = 1
    cdef size_t lane, _level
    memcpy(at, nodes, sizeof(at))
    while moving:
        for _level in range(4):
            for lane in range(LANES):
                step = &steps[at[lane]]
                if has_detours and rarely(step.key < 0):
                    at[lane] = take_detour(walker, step, x + own_rows * lane * walker.width)
                else:
                    at[lane] = step.child + (
                        (keys[own_rows * lane + step.key] & step.mask) > step.limit
                    )
        moving = 0
        for lane in range(LANES):
            moving |= steps[at[lane]].mask
    memcpy(nodes, at, sizeof(at))


cdef int32_t take_detour(Walker walker, const Step* step, const double* x) noexcept nogil:
    cdef const Detour* detour = &walker.detours[~step.key]
    cdef int32_t child = follow(&detour.split, x[detour.split.column])
    return detour.stop if child < 0 else step.child + child

"""Putting a node's categories in the order in which the best set of them is a prefix.

For a target, or for two classes, the best way to divide categories in two is to order them by their
mean, and to cut that order somewhere (Fisher, 1958; Breiman et al., 1984). Missing values count as
one more category. With more classes no one order does that, so each class's share gives one.
"""

cdef struct Ordering:
    # Given
    Sorter* sorter
    const Lexicon* labels
    uint64_t* keys            # by item, its category's mean as an order key
    uint64_t* places          # entries that are ranked by key, with the items' places for ids
    # Made
    const uint64_t* entries   # the same with the items' own ids, to be swept like numbers
    int32_t label             # whose share is the mean; -1 before a column's first ordering
    int32_t class_index       # its place in `Totals.by_class`
    # On the way
    int step
    int32_t at
    int64_t weight            # of the category at hand
    int64_t sum


cdef enum:
    AVERAGE  # each category, leaving the key at its last item
    SPREAD   # that key to its other items
    SORT_MEANS
    NAME     # the items by their own ids


cdef bint next_ordering(
    Ordering* o, const Tally* tally, const Totals* t, int64_t* budget
) noexcept nogil:
    """Go on to the next label, by value, that gives an order. Gives whether there is one."""
    cdef int32_t label, index, after = o.label
    cdef int64_t least = (t.weight + MOST_ORDERINGS - 1) // MOST_ORDERINGS
    cdef uint32_t place
    if after >= 0 and tally.used <= 2:  # the other class's order is this one reversed
        return False
    o.label = -1 if o.labels else 0
    o.step, o.at, o.weight, o.sum = AVERAGE, 0, 0, 0
    budget[0] -= tally.room
    for place in range(tally.room):
        label = <int32_t>tally.shares[place].tag - 1
        if label < 0 or (after >= 0 and not precedes(o.labels, after, label)):
            continue
        index = class_index(t, label, place)
        if tally.used > MOST_ORDERINGS and t.by_class[index].total < least:
            continue
        if o.label < 0 or precedes(o.labels, label, o.label):
            o.label, o.class_index = label, index
    return o.label >= 0


cdef void average(
    Ordering* o, GainKind kind, const Totals* t, const uint64_t* items, int32_t count, int32_t stop
) noexcept nogil:
    cdef int64_t weight, flagged
    cdef uint32_t item
    cdef int32_t i
    for i in range(o.at, stop):
        item = id_of(items[i])
        weight = t.items.weights[item] if t.items.weights else 1
        o.weight += weight
        if kind == VARIANCE:
            o.sum += t.items.targets[item]
        elif kind == TWO_CLASS_GINI:
            flagged = flagged_weight(t, item)
            o.sum += flagged if o.label == <int32_t>t.flagged else weight - flagged
        elif <int32_t>t.items.classes[item] == o.class_index:
            o.sum += weight
        if i + 1 == count or ends_run(items, i):
            o.keys[i] = order_key(<double>o.sum / o.weight)
            o.weight = o.sum = 0


cdef bint order_items(
    Ordering* o,
    GainKind kind,
    const Totals* t,
    const uint64_t* items,
    int32_t count,
    int64_t* budget,
) noexcept nogil:
    """Spends from `budget`; gives whether the items are in order."""
    cdef uint64_t* named = o.sorter.spare  # which is free until the next sort
    cdef int32_t i, place, stop
    while budget[0] > 0:
        if o.step == SORT_MEANS:
            if sort_run(o.sorter, budget):
                o.step = NAME
            continue
        stop = pause_at(o.at, count, budget)
        if o.step == AVERAGE:
            average(o, kind, t, items, count, stop)
        elif o.step == SPREAD:
            for i in range(max(o.at, 1), stop):
                place = count - 1 - i
                if not ends_run(items, place):
                    o.keys[place] = o.keys[place + 1]
        else:
            for i in range(o.at, stop):
                named[i] = entry(rank_of(o.places[i]), id_of(items[id_of(o.places[i])]))
        o.at = stop
        if stop == count:
            if o.step == NAME:
                o.entries = named
                return True
            o.step, o.at = o.step + 1, 0
            if o.step == SORT_MEANS:
                sort_begin(o.sorter, o.keys, o.places, count)
    return False

"""A build's own copy of the columns, each in the form that is quickest to search.

For Gini with unit weights a column is *binned* (see `bins`). Otherwise, one with few distinct
values is *coded*: each row has the rank of its value, and a node counts its rows by rank (see
`grouping`). Any other column is *sorted* once, and then partitioned at every split, so that each
node has a sorted range of it. All forms lead to the same split.

Rows are known by their id, a number from 0 within the build. Every step can pause anywhere: it
spends from `budget`, and gives whether it has finished.
"""

cdef enum:
    MOST_CELLS = 4096  # pairs of a value and a label that a coded column may have
    GATHER_WORK = 4    # charged for a value, where one step of a scan is 1

cdef enum Form:
    NUMBERED  # its values are numbered in the order in which they were met; it becomes CODED
    KEYED     # it has too many values for that, so each row has an order key; it becomes SORTED
    CODED
    SORTED
    BINNED

cdef struct Feature:
    Form form
    Bins* bins            # BINNED needs nothing else but the last two
    uint64_t* entries     # KEYED: order keys by id; SORTED: entries, as `sorting` makes them
    uint16_t* cells       # by id. NUMBERED: the value's number; CODED: rank << label_bits | label
    double* values        # by number, and then by rank. A missing value has the last rank
    uint16_t* numbers     # a hash table from a value to its number
    int hash_bits         # it has 2 to this power places
    int32_t distinct      # how many values there are
    int32_t numbered      # KEYED: this many rows came before it had too many values
    int32_t constant_from  # the range of a node in which it has one value
    int32_t constant_to

cdef struct Features:
    # Given
    const Store* store
    uint32_t* slots         # by id
    uint32_t* labels        # by id
    int32_t rows
    size_t id_room          # of a binned column: its rows, and any that are renumbered
    int32_t width
    int32_t label_count     # where the labels are few
    bint bins_columns       # wherever that can be done
    bint is_drawn           # whether a node tries only some of the columns
    int label_bits          # 0 in regression
    int32_t most_values     # of a coded column
    # Made
    Feature* each
    int32_t unbinned        # how many columns
    Binner binner
    int32_t* sorted         # the columns that are not coded
    int32_t sorted_count
    uint64_t* differences   # by column, the bits in which the rows of the block at hand differ
    uint64_t* untaken       # room for the entries of further columns
    uint64_t* free_entries  # where the next sort puts its result
    Sorter sorter
    # How far the current step has come
    int step
    int32_t row
    int32_t column
    int32_t copied
    int32_t moved


cdef inline bint is_prepared(const Feature* feature) noexcept nogil:
    return feature.form >= CODED


cdef inline bint is_known_constant(const Feature* feature, const Node* node) noexcept nogil:
    """Whether the column was found to have one value at this node, or above it."""
    return feature.constant_from <= node.start < feature.constant_to


cdef inline void note_constant(Feature* feature, const Node* node) noexcept nogil:
    feature.constant_from, feature.constant_to = node.start, node.start + node.built_rows


cdef inline bint sorted_varies(const Feature* feature, const Node* node) noexcept nogil:
    """A sorted column that is constant at a node is not partitioned, and stays constant below."""
    cdef const uint64_t* entries = feature.entries + node.start
    return rank_of(entries[0]) != rank_of(entries[node.built_rows - 1])


cdef inline double value_of(
    const Features* features, int32_t column, uint64_t entry
) noexcept nogil:
    """The value that an entry of a sorted column, or a group of a coded one, stands for."""
    if rank_of(entry) == MISSING_RANK:
        return NAN
    if features.each[column].form == CODED:
        return features.each[column].values[rank_of(entry)]
    return value_at(features.store, features.slots[id_of(entry)], column)


cdef enum:
    BLOCK = 32        # rows that are gathered together, a column at a time
    WIDE = 24         # columns
    LINE_VALUES = 8   # in a cache line
    PLACES_PER_VALUE = 4        # a hash table has at least this many places for each value
    MOST_PROBES = 12  # a column whose values collide more often than this is sorted instead

cdef enum:  # the steps of `prepare`
    MAKE_KEYS
    SORT_KEYS
    RECODE


cdef inline void lay_out_numbers(
    const Features* f, Feature* feature, Workspace* space
) noexcept nogil:
    cdef int hash_bits = bit_length(PLACES_PER_VALUE * max(f.most_values, 1) - 1)
    feature.cells = <uint16_t*>carve(space, 2 * <size_t>f.rows if f.most_values else 0)
    feature.values = <double*>carve(space, 8 * (f.most_values + 1))
    feature.numbers = <uint16_t*>carve(space, 2 << hash_bits)


cdef void features_lay_out(Features* f, Workspace* space) noexcept nogil:
    cdef size_t column, rows = f.rows, width = f.width
    cdef Feature measured  # while there is no block, these two stand in for each column's
    cdef Bins measured_bins
    cdef Feature* feature
    cdef int32_t room = 0
    f.each = <Feature*>carve(space, width * sizeof(Feature))
    f.differences = <uint64_t*>carve(space, 8 * width)
    f.sorted = <int32_t*>carve(space, 4 * width)
    f.binner, f.unbinned = Binner(f.store, f.slots, &f.sorter), 0
    for column in range(width):
        feature = &f.each[column] if space.block else &measured
        memset(feature, 0, sizeof(Feature))
        if f.bins_columns:
            room = bins_wanted(f.store, column, f.rows, f.label_count, f.is_drawn)
        if room:
            feature.form, feature.bins = BINNED, <Bins*>carve(space, sizeof(Bins))
            feature.bins = feature.bins if space.block else &measured_bins
            feature.bins.column, feature.bins.room = column, room
            feature.bins.cells = <uint16_t*>carve(space, 2 * f.id_room)
            bins_lay_out(feature.bins, f.store, f.rows, f.label_count, f.is_drawn, space)
        else:
            lay_out_numbers(f, feature, space)
            f.unbinned += 1
    sorter_lay_out(&f.sorter, space, rows)
    f.sorter.spare = <uint64_t*>carve(space, 8 * rows)
    f.free_entries = <uint64_t*>carve(space, 8 * rows if f.unbinned else 0)
    f.untaken = <uint64_t*>carve(space, 8 * rows * f.unbinned)


# Gathering

cdef inline size_t hash_place(double value, int hash_bits) noexcept nogil:
    cdef uint64_t bits = bits_of(value)
    return (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - hash_bits)


cdef inline uint16_t* find_place(const Feature* feature, double value) noexcept nogil:
    """Where the value's number is, or belongs. NULL if too many other values are in the way."""
    cdef size_t probe, place = hash_place(value, feature.hash_bits)
    cdef uint16_t* number
    for probe in range(MOST_PROBES):
        number = &feature.numbers[(place + probe) & ((<size_t>1 << feature.hash_bits) - 1)]
        if not number[0] or bits_of(feature.values[number[0]]) == bits_of(value):
            return number
    return NULL


cdef inline void size_table(const Features* f, Feature* feature) noexcept nogil:
    """Make room for a block of new values. Most columns never need more than the first table."""
    cdef int32_t number, places = PLACES_PER_VALUE * min(feature.distinct + BLOCK, f.most_values)
    cdef uint16_t* place
    if places <= 1 << feature.hash_bits:
        return
    feature.hash_bits = bit_length(min(2 * places, PLACES_PER_VALUE * f.most_values) - 1)
    memset(feature.numbers, 0, 2 << feature.hash_bits)
    feature.values[0] = -0.0  # what an empty place leads to; the store holds no such value
    for number in range(1, feature.distinct + 1):
        place = find_place(feature, feature.values[number])
        if place:  # else the value gets a second number, and both get the same rank
            place[0] = number


cdef inline bint number_block(
    const Features* f, Feature* feature, const double** rows, size_t column, int count
) noexcept nogil:
    """Number each value, from 1. Gives whether the column still has few of them."""
    size_table(f, feature)
    cdef uint16_t* cells = feature.cells + f.row
    cdef const uint16_t* numbers = feature.numbers
    cdef const double* values = feature.values
    cdef int i, hash_bits = feature.hash_bits, looked_up = count if f.differences[f.column] else 1
    cdef int64_t seen = f.row + count
    cdef uint16_t* place
    cdef uint16_t number = 0
    cdef double value
    for i in range(looked_up):
        value = rows[i][column]
        number = numbers[hash_place(value, hash_bits)]
        if rarely(bits_of(values[number]) != bits_of(value)):
            place = find_place(feature, value)
            if not place or (not place[0] and feature.distinct == f.most_values):
                return False
            if not place[0]:
                feature.distinct += 1
                place[0], feature.values[feature.distinct] = feature.distinct, value
            number = place[0]
        cells[i] = number
    for i in range(looked_up, count):
        cells[i] = number
    # With few values, some of so many rows would be equal: the birthday paradox.
    return feature.distinct < seen or seen * seen < 8 * f.most_values or f.rows <= f.most_values


cdef inline void bin_block(
    const Features* f, const Bins* bins, const double** rows, size_t column, int count
) noexcept nogil:
    cdef double[BLOCK] values
    cdef uint16_t* cells = bins.cells + f.row
    cdef int i, looked_up = count if f.differences[f.column] else 1
    cdef uint16_t cell
    for i in range(looked_up):
        values[i] = rows[i][column]
    find_bins(bins, values, looked_up, cells)
    cell = cells[0]
    for i in range(looked_up, count):
        cells[i] = cell


cdef inline void gather_block(
    Features* f, const double** rows, size_t column, int count
) noexcept nogil:
    cdef Feature* feature = &f.each[f.column]
    cdef uint64_t* keys
    cdef int i
    if feature.form == BINNED:
        bin_block(f, feature.bins, rows, column, count)
        return
    if feature.form == NUMBERED:
        if f.most_values and number_block(f, feature, rows, column, count):
            return
        feature.form, feature.numbered, feature.entries = KEYED, f.row, f.untaken
        f.untaken += f.rows
        f.sorted[f.sorted_count] = f.column
        f.sorted_count += 1
    keys = feature.entries + f.row
    for i in range(count):
        keys[i] = order_key(rows[i][column])


cdef inline void compare_rows(
    Features* f, const double** rows, int32_t count, int32_t ahead, size_t columns
) noexcept nogil:
    """Find the columns that have one value in the block, as most do in a wide, sparse table.
    Meanwhile the rows of the next block are loaded."""
    cdef uint64_t* differences = f.differences
    cdef const double* first = rows[0]
    cdef size_t column, compared = columns if columns >= WIDE else 0
    cdef int32_t i
    memset(differences, 0, 8 * compared)
    memset(differences + compared, 1, 8 * (f.width - compared))
    for i in range(count):
        if count + i < ahead:
            for column in range(columns // LINE_VALUES + 1):
                prefetch(rows[count + i] + column * LINE_VALUES)
            prefetch(rows[count + i] + columns)
        for column in range(compared):
            differences[column] |= bits_of(rows[i][column]) ^ bits_of(first[column])


cdef bint gather(
    Features* f, const Node* top, const uint32_t* ids, int64_t* budget
) noexcept nogil:
    """Read every row's values from the store. `ids` are those of the build's first node."""
    cdef const double* rows[2 * BLOCK]  # the block's, and then those of the next block
    cdef const double* copies[BLOCK]
    cdef double[BLOCK] copied
    cdef int32_t i, column, count, ahead, narrowest
    while f.row < f.rows:
        count, ahead = min(f.rows - f.row, <int>BLOCK), min(f.rows - f.row, 2 * <int>BLOCK)
        narrowest = f.width  # rows that came before a column did have no place for it
        for i in range(ahead):
            rows[i] = values_of(row_at(f.store, f.slots[f.row + i]))
            narrowest = min(narrowest, width_of(f.store, f.slots[f.row + i]))
        if f.column == 0:
            if budget[0] <= 0:
                return False
            compare_rows(f, rows, count, ahead, narrowest)
        while f.column < f.width:
            if budget[0] <= 0:
                return False
            column = f.column
            if f.row == 0 and f.each[column].form == BINNED:
                make_scale(f.each[column].bins, &f.binner, top, ids, budget)
            if column < narrowest:
                gather_block(f, rows, column, count)
            else:
                for i in range(count):
                    copied[i], copies[i] = value_at(f.store, f.slots[f.row + i], column), &copied[i]
                gather_block(f, copies, 0, count)
            budget[0] -= GATHER_WORK * count
            f.column += 1
        f.row, f.column = f.row + count, 0
    f.row = 0
    return True


# Preparing

cdef void rank_values(Features* f, Feature* feature) noexcept nogil:
    """Put the sorted values in order, and turn the hash table into one from number to cell."""
    cdef double* in_order = <double*>f.sorter.spare
    cdef const uint64_t* entries = f.free_entries
    cdef int32_t i, rank = -1
    for i in range(feature.distinct):
        rank += i == 0 or rank_of(entries[i]) != rank_of(entries[i - 1])  # NaNs differ in bits
        in_order[rank] = feature.values[id_of(entries[i]) + 1]
        feature.numbers[id_of(entries[i]) + 1] = rank << f.label_bits
    feature.distinct = rank + 1
    memcpy(feature.values, in_order, 8 * feature.distinct)


cdef bint code(Features* f, Feature* feature, int64_t* budget) noexcept nogil:
    cdef uint16_t* cells = feature.cells
    cdef const uint16_t* by_number = feature.numbers
    cdef const uint32_t* labels = f.labels
    cdef int32_t i, stop
    if feature.distinct == 1:  # it is never counted
        feature.constant_to = f.rows
        return True
    if f.step == MAKE_KEYS:  # a coded column has left its room for entries untaken
        for i in range(feature.distinct):
            f.untaken[i] = order_key(feature.values[i + 1])
        sort_begin(&f.sorter, f.untaken, f.free_entries, feature.distinct)
        f.step = SORT_KEYS
    if f.step == SORT_KEYS:
        if not sort_run(&f.sorter, budget):
            return False
        rank_values(f, feature)
        budget[0] -= 2 * feature.distinct
        f.step = RECODE
    stop = pause_at(f.row, f.rows, budget)
    if f.label_bits:
        for i in range(f.row, stop):
            cells[i] = by_number[cells[i]] | labels[i]
    else:
        for i in range(f.row, stop):
            cells[i] = by_number[cells[i]]
    f.row = stop
    return stop == f.rows


cdef bint sort(Features* f, Feature* feature, int64_t* budget) noexcept nogil:
    cdef int32_t i, stop
    if f.step == MAKE_KEYS:
        stop = pause_at(f.row, feature.numbered, budget)
        for i in range(f.row, stop):
            feature.entries[i] = order_key(feature.values[feature.cells[i]])
        f.row = stop
        if stop < feature.numbered:
            return False
        sort_begin(&f.sorter, feature.entries, f.free_entries, f.rows)
        f.step = SORT_KEYS
    if not sort_run(&f.sorter, budget):
        return False
    feature.entries, f.free_entries = f.free_entries, feature.entries
    return True


cdef bint prepare(Features* f, int32_t column, int64_t* budget) noexcept nogil:
    """Make a gathered column CODED or SORTED."""
    cdef Feature* feature = &f.each[column]
    if not (code(f, feature, budget) if feature.form == NUMBERED else sort(f, feature, budget)):
        return False
    feature.form = CODED if feature.form == NUMBERED else SORTED
    f.step, f.row = MAKE_KEYS, 0
    return True


# Partitioning

cdef inline int32_t divide_entries(
    uint64_t* entries, size_t at, size_t stop, size_t moved, uint64_t* spare, const uint8_t* sides
) noexcept nogil:
    """Keep the left rows in place and set the right ones aside, in order and without a branch."""
    cdef size_t i, right = moved
    cdef uint64_t[4] group
    cdef size_t[4] side
    cdef uint64_t item
    while at + 4 <= stop:  # reading ahead, so that no load waits to learn where a store goes
        for i in range(4):
            group[i] = entries[at + i]
            side[i] = sides[id_of(group[i])]
        for i in range(4):
            entries[at + i - right] = spare[right] = group[i]
            right += side[i]
        at += 4
    for i in range(at, stop):
        item = entries[i]
        entries[i - right] = spare[right] = item
        right += sides[id_of(item)]
    return right


cdef inline bint needs_dividing(
    const Features* f, int32_t column, const Node* node, const uint8_t* sides
) noexcept nogil:
    """A threshold's own column already has its left rows first, unless missing ones join them."""
    cdef const Feature* feature = &f.each[column]
    if column != node.split.column or tests_category(&node.split):
        return sorted_varies(feature, node)
    return not sides[id_of(feature.entries[node.start + node.built_rows - 1])]


cdef bint partition(
    Features* f, const Node* node, const uint8_t* sides, int64_t* budget
) noexcept nogil:
    """Give each child of the node its range of every sorted column. `sides` is by id."""
    cdef int32_t column, stop, rows = node.built_rows, left = node.children[0].built_rows
    cdef uint64_t* spare = f.sorter.spare
    cdef uint64_t* entries
    while f.column < f.sorted_count:
        column = f.sorted[f.column]
        if budget[0] <= 0 or not (is_prepared(&f.each[column]) or prepare(f, column, budget)):
            return False
        budget[0] -= 2
        if f.row or needs_dividing(f, column, node, sides):
            entries = f.each[column].entries + node.start
            stop = pause_at(f.row, rows, budget)
            f.moved = divide_entries(entries, f.row, stop, f.moved, spare, sides)
            f.row = stop
            if stop < rows:
                return False
            # Copying back is some eight times cheaper per row.
            stop = f.copied + min(f.moved - f.copied, 8 * min(max(budget[0], 8), <int64_t>rows))
            memcpy(entries + left + f.copied, spare + f.copied, 8 * <size_t>(stop - f.copied))
            budget[0] -= (stop - f.copied) >> 3
            f.copied = stop
            if stop < f.moved:
                return False
        f.column += 1
        f.row = f.copied = f.moved = 0
    f.column = 0
    return True

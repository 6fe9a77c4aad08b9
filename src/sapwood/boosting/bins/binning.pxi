# Turning each column into small numbers: bins of about equal counts, or one for each category.
#
# The bins depend on all of the witness's values and on nothing else, not even on their order.
# Columns whose bins occur in few combinations are then bundled, so that one byte stands for them
# all.

cdef enum:
    READ_WORK = 6
    BINNING_WORK = 50        # at most, for one value
    COLUMNS_PER_BINNER = 16  # so that the binners take less memory than the table does

# The most bins that the columns can have, with those for missing values.
cdef struct BinRoom:
    size_t total
    size_t of_numbers
    size_t widest
    size_t wide  # in all the columns that have too many for a byte

# Bins one column after another. With threads, several work side by side.
cdef struct Binner:
    BinnedColumn column
    uint64_t* keys       # by row: the order key of its value
    uint16_t* by_row     # the result
    int32_t present      # rows with a value
    int32_t fullest      # the rows in `column.common`
    int32_t filled       # rows in the bin that is being filled, or in all the categories' bins
    int32_t counts[64]   # of gaps or of categories, by the number of bits in their sizes
    int64_t spent

    # Numbers
    Sorter sorter
    uint64_t* entries    # what the sort makes of the keys
    double* values       # the distinct ones, in order
    int32_t* below       # how many rows have a lower value than each of those
    int32_t distinct
    int32_t heavy        # a value with this many rows fills a bin alone
    double wide_gap      # see `width_of_gap`
    double least_width   # of a gap that gets an edge
    int32_t reserved     # bins for the wide gaps and heavy values to come
    int32_t light_rows   # rows of all other values that no finished bin holds
    int32_t stops[BYTE_CODES]  # how many rows each bin and those before it have
    int32_t bin

    # Categories
    int32_t* numbering   # by code: first a count of rows, then ~bin, which is negative
    int32_t least_rows   # that a category needs for a bin
    char apart[64]       # so that two threads share no cache line

# Takes the binners' columns, one at a time.
cdef struct Bundler:
    Binner* binners
    int32_t binner_count
    int32_t untried      # the first of the `given` columns that no binner has had
    int32_t given
    int32_t busy         # how many binners have a column, and how many of those have been taken
    int32_t taken
    uint32_t* lots       # by bin: what it adds to a row's hash
    uint8_t* unused      # memory for the codes of new bundles

    int32_t limit        # on the codes of a bundle of several columns
    int32_t host         # the bundle that the column is trying to join
    uint8_t* merged      # by row: its code if the column does
    int32_t size         # how many of those codes there are so far; over the limit if too many
    uint16_t pairs[BYTE_CODES]  # by new code: the old code times `limit`, plus the column's bin
    uint16_t* numbering  # by such a pair: its new code plus 1; zero between uses

cdef Step[6] BINNING = [clear_tables, next_columns, map_codes, interleave, clear_histograms, NULL]
cdef Step[3] COLUMNS = [find_bins, take_next_column, NULL]
cdef Step[4] KEEPING = [draw_lots, add_to_hashes, bundle_column, NULL]


cdef inline Binner* binner_of(const Fit* fit) noexcept nogil:
    return <Binner*>fit.binner


cdef inline Bundler* bundler_of(const Fit* fit) noexcept nogil:
    return <Bundler*>fit.bundler


# Memory

cdef BinRoom lay_out_bins(Fit* fit, Workspace* space) noexcept nogil:
    """This borrows the rounds' arrays by row, so those must have their places."""
    cdef size_t rows = fit.rows.count, width = fit.rows.width, size, codes = 0, bytes_by_row = 0
    cdef BinRoom room = BinRoom(0, 0, 0, 0)
    cdef BinnedColumn column
    cdef Bundler b
    cdef int32_t at
    memset(&b, 0, sizeof(Bundler))
    fit.bins.columns = <BinnedColumn*>carve_lines(space, width * sizeof(BinnedColumn))
    fit.bins.bundles = <Bundle*>carve_lines(space, width * sizeof(Bundle))
    for at in range(fit.rows.width):
        if fit.store.layout.columns[at].kind == UNTYPED:
            continue
        memset(&column, 0, sizeof(BinnedColumn))
        column.column, column.categories = at, fit.store.layout.columns[at].categories
        if column.categories:
            codes = max(codes, <size_t>column.categories.size)
            size = min(column.categories.size, fit.rows.count // fewest_category_rows(&fit.grower))
            size = min(size, <size_t>MAX_CATEGORIES) + 2
        else:
            column.direction = fit.recipe.directions[at] if at < fit.recipe.directed_columns else 0
            size = min(fit.recipe.max_bins, fit.rows.count + 1) + 1
            room.of_numbers += size
        room.total, room.widest = room.total + size, max(room.widest, size)
        room.wide += size * (size > BYTE_CODES)
        bytes_by_row += 1 + (size > BYTE_CODES)
        column.marks = <double*>carve_lines(space, 8 * size)
        if space.block:
            fit.bins.columns[b.given] = column
        b.given += 1
    fit.bins.column_count = b.given
    fit.bins.maps = <CodeMap*>carve_lines(space, width * sizeof(CodeMap))
    b.limit = min(max(fit.rows.count // fit.grower.max_leaves, 16), <int32_t>BYTE_CODES)
    b.numbering = <uint16_t*>carve_lines(space, 2 * b.limit * b.limit)
    b.lots = <uint32_t*>carve_lines(space, 4 * room.widest)
    b.merged = <uint8_t*>carve_lines(space, rows)
    b.unused = <uint8_t*>carve_lines(space, (rows + 1) * bytes_by_row)
    fit.bins.blocks = <uint8_t*>carve_lines(space, rows * width + 8)  # for whole words
    b.binner_count = min(fit.lane_count, max(b.given // COLUMNS_PER_BINNER, 2))
    b.binners = <Binner*>carve_lines(space, b.binner_count * sizeof(Binner))
    for at in range(b.binner_count):
        lay_out_binner(fit, space, &b, at, codes)
    fit.bundler = carve_lines(space, sizeof(Bundler))
    if space.block:
        bundler_of(fit)[0] = b
    return room


cdef void lay_out_binner(
    Fit* fit, Workspace* space, Bundler* b, int32_t at, size_t codes
) noexcept nogil:
    cdef size_t rows = fit.rows.count
    cdef Binner binner
    memset(&binner, 0, sizeof(Binner))
    if at:
        binner.keys = <uint64_t*>carve_lines(space, 8 * rows)
        binner.entries = <uint64_t*>carve_lines(space, 16 * rows)
        binner.below = <int32_t*>carve_lines(space, 4 * rows + 4)
        binner.by_row = <uint16_t*>carve_lines(space, 2 * rows)
    else:
        binner.keys, binner.entries = <uint64_t*>fit.member.scores, <uint64_t*>fit.grower.gradients
        binner.below = <int32_t*>fit.grower.orders[0]
        binner.by_row = <uint16_t*>fit.grower.orders[1]
    binner.numbering = <int32_t*>carve_lines(space, 4 * codes)
    sorter_lay_out(&binner.sorter, space, rows)
    if space.block:
        binner.sorter.spare = binner.entries + rows
        binner.values = <double*>binner.sorter.spare
        b.binners[at] = binner


# The columns, one for each binner at a time

cdef Outcome bin_columns(Fit* fit) noexcept nogil:
    """Fill in `fit.bins`, without the columns that cannot split the rows, and `Rows.hashes`."""
    fit.bins.column_count = 0
    return take(fit, BINNING)


cdef Outcome clear_tables(Fit* fit) noexcept nogil:
    return in_order(fit, clear_numbering, bundler_of(fit).limit, bundler_of(fit).limit // 8)


cdef Outcome next_columns(Fit* fit) noexcept nogil:
    cdef Bundler* b = bundler_of(fit)
    cdef int32_t at
    b.busy, b.taken = min(b.binner_count, b.given - b.untried), 0
    for at in range(b.busy):
        b.binners[at].column = fit.bins.columns[b.untried + at]
    b.untried += b.busy
    return repeat(fit, COLUMNS) if b.busy else NEXT


cdef Outcome start_column(Fit* fit, Binner* binner) noexcept nogil:
    fit.binner = binner
    binner.present = binner.fullest = binner.filled = binner.spent = 0
    memset(binner.counts, 0, sizeof(binner.counts))
    return take(fit, CATEGORIES) if binner.column.categories else take(fit, NUMBERS)


cdef Outcome find_bins(Fit* fit) noexcept nogil:
    cdef Bundler* b = bundler_of(fit)
    if b.busy == 1:
        return start_column(fit, b.binners)
    return shared(fit, run_binners, b.busy, fit.rows.count)


cdef void run_binners(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """A fit with threads need not pause. So each binner takes its steps in a fit of its own."""
    cdef Binner* binners = bundler_of(fit).binners
    cdef Fit own = fit[0]
    cdef Lane own_lane
    cdef int64_t at
    own_lane.fit, own.lanes, own.lane_count = &own, &own_lane, 1
    for at in range(begin, end):
        own.nesting = own.in_pass = own.spent = 0
        start_column(&own, &binners[at])
        fit_run(&own, UNLIMITED // 2)
        binners[at].spent = own.spent - fit.cost


cdef Outcome read_column(Fit* fit) noexcept nogil:
    return on_rows(fit, read_keys, READ_WORK)


cdef void read_keys(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const uint32_t* slots = fit.member.result.slots
    cdef uint64_t* keys = binner_of(fit).keys
    cdef int32_t column = binner_of(fit).column.column
    cdef int64_t row
    # The bins are written in no order. Their pages must arrive one by one, not in one update.
    memset(binner_of(fit).by_row + begin, 0, 2 * (end - begin))
    for row in range(begin, end):
        prefetch(place_of(fit.store, slots[min(row + 16, end - 1)], column))
        keys[row] = order_key(value_at(fit.store, slots[row], column))


cdef Outcome take_next_column(Fit* fit) noexcept nogil:
    """A column is kept unless all rows fall in one bin."""
    cdef Bundler* b = bundler_of(fit)
    cdef Binner* binner
    while b.taken < b.busy:
        fit.binner = binner = &b.binners[b.taken]
        fit.spent += binner.spent
        b.taken += 1
        if fit.rows.count - binner.present > binner.fullest:
            binner.column.common = binner.column.bins
            binner.fullest = fit.rows.count - binner.present
        if binner.fullest < fit.rows.count:
            binner.column.spread = 1 - binner.fullest / <double>fit.rows.count
            fit.bins.columns[fit.bins.column_count] = binner.column
            fit.bins.column_count += 1
            fit.bins.total_bins += binner.column.bins + 1
            fit.bins.constrained |= binner.column.direction != 0
            return repeat(fit, KEEPING)
    return NEXT


# The rows' hashes

cdef Outcome draw_lots(Fit* fit) noexcept nogil:
    return in_order(fit, hash_bins, binner_of(fit).column.bins + 1, 4) if fit.rows.hashes else NEXT


cdef void hash_bins(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """A category counts by its spelling, as its bin depends on the order in which rows came."""
    cdef const BinnedColumn* column = &binner_of(fit).column
    cdef const Spelling* word
    cdef uint64_t name
    cdef int64_t at
    for at in range(begin, end):
        name = at
        if column.categories and at < column.bins - 1:
            word = &word_at(column.categories, <int32_t>column.marks[at]).spelling
            name = hash_text(word.text, word.rest, 0) if word.text else mix(bits_of(word.number))
        bundler_of(fit).lots[at] = <uint32_t>mix(mix(fit.bins.column_count) + name)


cdef Outcome add_to_hashes(Fit* fit) noexcept nogil:
    return on_rows(fit, add_lots, 1) if fit.rows.hashes else NEXT


cdef void add_lots(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const uint16_t* by_row = binner_of(fit).by_row
    cdef const uint32_t* lots = bundler_of(fit).lots
    cdef uint32_t* hashes = fit.rows.hashes
    cdef int64_t row
    for row in range(begin, end):
        hashes[row] += lots[by_row[row]]

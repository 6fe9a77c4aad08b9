"""Summed ensembles of small trees, on a thousand rows at once.

Sets of rows are bit masks, so one vector instruction answers a split for hundreds of rows. Each row
is placed once among the values that a column's splits use. A tree then divides the mask of all rows
from its root down, and the leaves' masks are merged into each row's leaf number. The scores are
still added tree by tree, so they are exactly those of a walk, on any machine.
"""

cdef extern from * nogil:
    """
    typedef unsigned long long sw_words __attribute__((vector_size(32), aligned(8), may_alias));
    #define sw_no_rows() ((sw_words){0})
    """
    ctypedef uint64_t Words "sw_words"  # DOUBLE_LANES words of a mask
    Words no_rows "sw_no_rows"()
    const bint IS_BIG_ENDIAN "PY_BIG_ENDIAN"

cdef enum:
    MASK_PARTS = 4
    MASK_WORDS = 16
    MASK_BYTES = 128
    MASK_ROWS = 1024
    MOST_LEAVES = 256  # a leaf's number is one byte, and in larger trees a walk is quicker
    FEW_VALUES = 48    # up to here, comparing each row with all of a scale's beats a search
    ADJACENT = 8       # scales whose columns are read in one pass over the rows
    TOGETHER = 4       # trees whose answers are added in one pass over the scores

# One bit for each row of a block: row r has bit r // MASK_BYTES of byte r % MASK_BYTES.
cdef struct Mask:
    Words[MASK_PARTS] parts

# The values that splits compare one column with, in order.
cdef struct Scale:
    int32_t column
    int32_t is_categorical
    int32_t first_value
    int32_t count

# One column's values, in the order of `place_of`.
cdef struct Column:
    double[MASK_ROWS + 8] values  # the extra line keeps the columns apart in the cache

# Where one tree sends a block's rows.
cdef struct Outcome:
    Mask[8] digits  # as bytes, each row's leaf number
    double[MOST_LEAVES] answers


cdef bint suits(flat) except -1:
    sizes = np.diff(flat.roots, append=len(flat.nodes))
    return sizes.max() < 2 * MOST_LEAVES and flat.nodes["missing"].min() >= 0


@cython.final
cdef class MaskScorer:
    """For summed trees that `suits` accepts, with the output that each tree adds to."""

    cdef const Scale* scales
    cdef const double* values
    cdef const int32_t* terms       # node after node, the masks whose rows take child 0
    cdef const int32_t* first_term  # by node
    cdef const int32_t* roots
    cdef const int32_t* trees       # those that add something, output by output
    cdef const int32_t* outputs     # of those trees, and then -1
    cdef const int32_t* first_child
    cdef const double* answers      # by node
    cdef int32_t scale_count, mask_count, tree_count
    cdef list owners

    def __cinit__(self, flat, outputs):
        nodes = flat.nodes
        owners, values, is_categorical = flat.tested_values()
        # Number the distinct values by column, kind and size.
        numbers, ranks = np.unique(values, return_inverse=True)
        kinds = 2 * nodes["column"].take(owners).astype(np.int64) + is_categorical
        keys, ranks = np.unique(kinds << 32 | ranks, return_inverse=True)
        distinct, starts_scale = numbers[keys & 0xFFFFFFFF], np.diff(keys >> 32, prepend=-1) != 0
        first, scale = np.flatnonzero(starts_scale), (np.cumsum(starts_scale) - 1)[ranks]
        counts, kinds = np.diff(first, append=len(keys)), keys[first] >> 32
        # A scale has a mask for each value, then one for other rows, and one for missing values.
        at = np.flatnonzero((np.diff(owners, prepend=-1) != 0) & (nodes["missing"][owners] == 0))
        terms = np.concatenate([ranks + 2 * scale, (first + counts + 1)[scale[at]] + 2 * scale[at]])
        owners = np.concatenate([owners, owners[at]])
        order = np.argsort(owners, kind="stable")

        self.owners = []
        self.scales = <const Scale*>keep(self, np.c_[kinds // 2, kinds % 2, first, counts])
        self.terms = keep(self, terms[order])
        self.first_term = keep(self, np.bincount(owners + 1, minlength=len(nodes) + 1).cumsum())
        self.roots = keep(self, np.append(flat.roots, len(nodes)))
        order = np.argsort(outputs, kind="stable")[np.count_nonzero(outputs < 0):]
        self.trees, self.outputs = keep(self, order), keep(self, np.append(outputs[order], -1))
        self.first_child = keep(self, nodes["first_child"])
        self.values = <const double*>borrow(self.owners, distinct)
        self.answers = <const double*>borrow(self.owners, flat.values())
        self.scale_count, self.tree_count = len(first), len(order)
        self.mask_count = len(distinct) + 2 * len(first)

    cdef int add_scores(
        self, const double* x, int rows, Py_ssize_t width, double* raw, Py_ssize_t outputs
    ) except -1 nogil:
        """Add the answers for up to MASK_ROWS rows to `raw`, which has `outputs` for each row."""
        cdef Py_ssize_t size = (self.mask_count + 2 * MOST_LEAVES) * sizeof(Mask)
        cdef Mask* masks = <Mask*>allocate(size + ADJACENT * sizeof(Column))
        cdef size_t places = (rows + MASK_BYTES - 1) // MASK_BYTES * MASK_BYTES  # used in a Column
        cdef Column* columns
        cdef Outcome[TOGETHER] outcomes
        cdef const Scale* scale
        cdef int32_t index, output, count = 0
        columns = <Column*>(<char*>masks + size)
        memset(columns, 0, ADJACENT * sizeof(Column) * (rows < MASK_ROWS))
        for index in range(self.scale_count):
            scale = &self.scales[index]
            if index % ADJACENT == 0:
                read_columns(scale, self.scale_count - index, x, rows, width, columns)
            place_rows(
                scale, self.values + scale.first_value, columns[index % ADJACENT].values, places,
                masks + scale.first_value + 2 * index,
            )
        for index in range(self.tree_count):
            number_rows(self, self.trees[index], masks, masks + self.mask_count, &outcomes[count])
            output, count = self.outputs[index], count + 1
            if count == TOGETHER:
                add_outcomes(outcomes, TOGETHER, rows, raw + output, outputs)
                count = 0
            elif self.outputs[index + 1] != output:
                add_outcomes(outcomes, count, rows, raw + output, outputs)
                count = 0
        free(masks)
        return 0


cdef const int32_t* keep(MaskScorer scorer, array) except? NULL:
    return <const int32_t*>borrow(scorer.owners, np.ascontiguousarray(array, dtype=np.int32))


# A mask is handled part by part, and never copied whole, so that it can stay in registers.

cdef inline void clear(Mask* mask) noexcept nogil:
    cdef int part
    for part in range(MASK_PARTS):
        mask.parts[part] = no_rows()


cdef inline void merge(Mask* into, const Mask* other) noexcept nogil:
    cdef int part
    for part in range(MASK_PARTS):
        into.parts[part] |= other.parts[part]


cdef inline size_t place_of(size_t row) noexcept nogil:
    """In a `Column`, each MASK_WORDS neighbours have the same bit of successive words of a mask."""
    return row - row % MASK_BYTES + row % 8 * MASK_WORDS + row % MASK_BYTES // 8


cdef inline uint64_t bit_at(size_t place) noexcept nogil:
    cdef size_t byte = place % MASK_BYTES // MASK_WORDS
    return bit(8 * (7 - byte if IS_BIG_ENDIAN else byte) + place // MASK_BYTES)


cdef void read_columns(
    const Scale* scales, int count, const double* x, int rows, Py_ssize_t width, Column* columns
) noexcept nogil:
    """Those of the next ADJACENT scales. They share few lines of the cache, which are read once."""
    cdef Py_ssize_t[ADJACENT] given
    cdef size_t at, row, place
    for at in range(ADJACENT):
        given[at] = scales[min(<int>at, count - 1)].column
    for row in range(<size_t>rows):
        prefetch(x + (row + 16) * width + given[ADJACENT - 1])
        place = place_of(row)
        for at in range(ADJACENT):
            columns[at].values[place] = x[row * width + given[at]]


cdef enum Test:
    AT_MOST
    EQUAL
    IS_NAN


cdef inline void compare_rows(
    const double* column, size_t size, Test test, double value, Mask* mask
) noexcept nogil:
    cdef const Doubles* own = <const Doubles*>column
    cdef Doubles given = spread(value)
    cdef Mask rows
    cdef Flags passes
    cdef size_t first, step, part
    clear(&rows)
    for first in range(size // MASK_BYTES):
        for step in range(8):
            for part in range(MASK_PARTS):
                if test == AT_MOST:
                    passes = at_most(own[part], given)
                elif test == EQUAL:
                    passes = equal(own[part], given)
                else:
                    passes = ~equal(own[part], own[part])
                rows.parts[part] |= <Words>passes & bit_at(step * MASK_WORDS) << first
            own += MASK_PARTS
    for part in range(MASK_PARTS):
        mask.parts[part] = rows.parts[part]


cdef vectorized place_rows(
    const Scale* scale, const double* values, const double* column, size_t size, Mask* masks
) noexcept nogil:
    """Give each value the mask of the rows that are of that category, or at most that number."""
    cdef int32_t place
    if scale.count > FEW_VALUES:
        search_rows(scale, values, column, size, masks)
        return
    for place in range(scale.count):
        if scale.is_categorical:
            compare_rows(column, size, EQUAL, values[place], &masks[place])
        else:
            compare_rows(column, size, AT_MOST, values[place], &masks[place])
    compare_rows(column, size, IS_NAN, 0, &masks[scale.count + 1])


cdef inline void search_rows(
    const Scale* scale, const double* values, const double* column, size_t size, Mask* masks
) noexcept nogil:
    cdef int32_t[MASK_ROWS] places
    cdef size_t at
    cdef int32_t place, half, count = scale.count
    memset(places, 0, sizeof(places))
    memset(masks, 0, (count + 2) * sizeof(Mask))
    while count > 1:  # a binary search for all rows together, so that none waits for its last step
        half = count >> 1
        for at in range(size):
            places[at] += half * (values[places[at] + half - 1] < column[at])
        count -= half
    count = scale.count
    for at in range(size):
        place = places[at]
        if scale.is_categorical:
            place += (count - place) * (values[place] != column[at])
        else:
            place += values[place] < column[at]
        place = count + 1 if column[at] != column[at] else place
        (<uint64_t*>&masks[place])[at % MASK_WORDS] |= bit_at(at)
    for place in range(1, 0 if scale.is_categorical else count):
        merge(&masks[place], &masks[place - 1])


cdef vectorized number_rows(
    MaskScorer scorer, int32_t tree, const Mask* masks, Mask* reach, Outcome* outcome
) noexcept nogil:
    """Find each row's leaf in one tree. `reach` has room for each node's rows."""
    cdef const Mask* leaves[MOST_LEAVES]
    cdef int32_t root = scorer.roots[tree], node, child, term, part, leaf, digit, count = 0
    cdef Mask rows
    cdef Words here
    memset(reach, -1, sizeof(Mask))
    for node in range(root, scorer.roots[tree + 1]):
        child = scorer.first_child[node] - root
        if child < 0:
            leaves[count], outcome.answers[count] = &reach[node - root], scorer.answers[node]
            count += 1
            continue
        clear(&rows)
        for term in range(scorer.first_term[node], scorer.first_term[node + 1]):
            merge(&rows, &masks[scorer.terms[term]])
        for part in range(MASK_PARTS):
            here = reach[node - root].parts[part]
            reach[child].parts[part] = here & rows.parts[part]
            reach[child + 1].parts[part] = here & ~rows.parts[part]
    for digit in range(8):  # the rows whose leaf's number has this binary digit
        clear(&rows)
        leaf = 1 << digit
        while leaf < count:
            merge(&rows, leaves[leaf])
            leaf = (leaf + 1) | 1 << digit
        for part in range(MASK_PARTS):
            outcome.digits[digit].parts[part] = rows.parts[part]
    swap_bits(outcome.digits, 4, 0x0F0F0F0F0F0F0F0FULL)
    swap_bits(outcome.digits, 2, 0x3333333333333333ULL)
    swap_bits(outcome.digits, 1, 0x5555555555555555ULL)


cdef inline void swap_bits(Mask* masks, int apart, uint64_t pattern) noexcept nogil:
    """One of the three steps that exchange bit i of a byte in mask j with bit j of it in mask i."""
    cdef Words differ
    cdef int low, part
    for low in range(8):
        for part in range(0 if low & apart else MASK_PARTS):
            differ = (masks[low].parts[part] >> apart ^ masks[low | apart].parts[part]) & pattern
            masks[low].parts[part] ^= differ << apart
            masks[low | apart].parts[part] ^= differ


cdef inline void add_outcomes(
    const Outcome* outcomes, int count, int rows, double* scores, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t row, tree
    cdef double score
    for row in range(rows):
        score = scores[row * stride]
        for tree in range(count):
            score += outcomes[tree].answers[(<const uint8_t*>outcomes[tree].digits)[row]]
        scores[row * stride] = score

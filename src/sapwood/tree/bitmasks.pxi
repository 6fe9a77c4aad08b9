"""Summed ensembles of small trees, on a thousand rows at once.

Sets of rows are bit masks, so one vector instruction answers a split for hundreds of rows. Each row
is placed once among the values that a column's splits use. A tree then divides the mask of all rows
from its root down, and the leaves' masks are merged into each row's leaf number. The scores are
still added tree by tree, so they are exactly those of a walk, on any machine.
"""

cdef enum:
    MASK_WORDS = 16
    MASK_BYTES = 128
    MASK_ROWS = 1024
    MOST_LEAVES = 256  # a leaf's number is one byte, and in larger trees a walk is quicker
    TOGETHER = 4       # trees whose answers are added in one pass over the scores

# One bit for each row of a block: row r has bit r // MASK_BYTES of byte r % MASK_BYTES.
cdef struct Mask:
    uint64_t[MASK_WORDS] words

# The values that splits compare one column with, in order.
cdef struct Scale:
    int32_t column
    int32_t is_categorical
    int32_t first_value
    int32_t count

# Where one tree sends a block's rows.
cdef struct Outcome:
    Mask[8] digits  # as bytes, each row's leaf number
    double[MOST_LEAVES] answers

cdef Mask NO_ROW, EVERY_ROW
memset(&EVERY_ROW, -1, sizeof(Mask))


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
        cdef Mask* masks = <Mask*>allocate((self.mask_count + 2 * MOST_LEAVES) * sizeof(Mask))
        cdef Outcome[TOGETHER] outcomes
        cdef const Scale* scale
        cdef int32_t index, output, count = 0
        if not masks:
            raise MemoryError
        memset(masks, 0, self.mask_count * sizeof(Mask))
        for index in range(self.scale_count):
            scale = &self.scales[index]
            place_rows(
                scale, self.values + scale.first_value, x + scale.column, rows, width,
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


cdef inline void merge(Mask* into, const Mask* other) noexcept nogil:
    cdef int word
    for word in range(MASK_WORDS):
        into.words[word] |= other.words[word]


cdef void place_rows(
    const Scale* scale, const double* values, const double* x, int rows, Py_ssize_t width,
    Mask* masks,
) noexcept nogil:
    """Give each value the mask of the rows that are of that category, or at most that number."""
    cdef int32_t[MASK_ROWS] places
    cdef double[MASK_ROWS] column
    cdef int32_t row, place, half, count = scale.count
    for row in range(rows):
        column[row], places[row] = x[row * width], 0
    while count > 1:  # a binary search for all rows together, so that none waits for its last step
        half = count >> 1
        for row in range(rows):
            places[row] += half * (values[places[row] + half - 1] < column[row])
        count -= half
    count = scale.count
    for row in range(rows):
        place = places[row]
        if scale.is_categorical:
            place += (count - place) * (values[place] != column[row])
        else:
            place += values[place] < column[row]
        place = count + 1 if column[row] != column[row] else place
        (<uint8_t*>&masks[place])[row & (MASK_BYTES - 1)] |= 1 << (row // MASK_BYTES)
    for place in range(1, 0 if scale.is_categorical else count):
        merge(&masks[place], &masks[place - 1])


cdef void number_rows(
    MaskScorer scorer, int32_t tree, const Mask* masks, Mask* reach, Outcome* outcome
) noexcept nogil:
    """Find each row's leaf in one tree. `reach` has room for each node's rows."""
    cdef const Mask* leaves[MOST_LEAVES]
    cdef int32_t root = scorer.roots[tree], node, child, term, word, leaf, digit, count = 0
    cdef Mask rows, here
    reach[0] = EVERY_ROW
    for node in range(root, scorer.roots[tree + 1]):
        child = scorer.first_child[node] - root
        if child < 0:
            leaves[count], outcome.answers[count] = &reach[node - root], scorer.answers[node]
            count += 1
            continue
        rows = NO_ROW
        for term in range(scorer.first_term[node], scorer.first_term[node + 1]):
            merge(&rows, &masks[scorer.terms[term]])
        here = reach[node - root]
        for word in range(MASK_WORDS):
            reach[child].words[word] = here.words[word] & rows.words[word]
            reach[child + 1].words[word] = here.words[word] & ~rows.words[word]
    for digit in range(8):  # the rows whose leaf's number has this binary digit
        rows, leaf = NO_ROW, 1 << digit
        while leaf < count:
            merge(&rows, leaves[leaf])
            leaf = (leaf + 1) | 1 << digit
        outcome.digits[digit] = rows
    swap_bits(outcome.digits, 4, 0x0F0F0F0F0F0F0F0FULL)
    swap_bits(outcome.digits, 2, 0x3333333333333333ULL)
    swap_bits(outcome.digits, 1, 0x5555555555555555ULL)


cdef inline void swap_bits(Mask* masks, int apart, uint64_t pattern) noexcept nogil:
    """One of the three steps that exchange bit i of a byte in mask j with bit j of it in mask i."""
    cdef uint64_t differ
    cdef int low, word
    for low in range(8):
        for word in range(0 if low & apart else MASK_WORDS):
            differ = (masks[low].words[word] >> apart ^ masks[low | apart].words[word]) & pattern
            masks[low].words[word] ^= differ << apart
            masks[low | apart].words[word] ^= differ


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

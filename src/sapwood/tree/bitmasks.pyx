"""Summed ensembles of small trees, on a thousand rows at once.

Sets of rows are bit masks, so one vector instruction answers a split for hundreds of rows. Each row
is placed once among the values that a column's splits use. A tree then divides the mask of all rows
from its root down, and the leaves' masks are merged into each row's leaf number. The scores are
still added tree by tree, so they are exactly those of a walk, on any machine.
"""

cimport cython
from libc.stdint cimport uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from sapwood.kernels.memory cimport allocate
from sapwood.tree.walking cimport borrow

import numpy as np


cdef enum:
    MOST_LEAVES = 256  # a leaf's number is one byte, and in larger trees a walk is quicker

# SPREAD[b] has the eight bits of b in its eight bytes.
cdef uint64_t[256] SPREAD = np.unpackbits(np.arange(256, dtype="u1"), bitorder="little").view("u8")


def suits(flat):
    sizes = np.diff(flat.roots, append=len(flat.nodes))
    return sizes.max() < 2 * MOST_LEAVES and flat.nodes["missing"].min() >= 0


@cython.final
cdef class MaskScorer:
    """For summed trees that `suits` accepts, with the output that each tree adds to."""

    def __cinit__(self, flat, outputs):
        nodes = flat.nodes
        owners, values, is_categorical = flat.tested_values()
        # Number the distinct values by column, kind and size.
        kinds = 2 * nodes["column"][owners] + is_categorical
        order = np.lexsort((values, kinds))
        owners, values, kinds = owners[order], values[order], kinds[order]
        starts_scale = np.diff(kinds, prepend=-1) != 0
        is_new = starts_scale | (values != np.roll(values, 1))
        rank, scale = np.cumsum(is_new) - 1, np.cumsum(starts_scale) - 1
        first, distinct = rank[starts_scale], values[is_new]
        counts, kinds = np.diff(first, append=len(distinct)), kinds[starts_scale]
        # A scale has a mask for each value, then one for other rows, and one for missing values.
        takers, at = np.unique(owners, return_index=True)
        at = at[nodes["missing"][takers] == 0]
        terms = np.concatenate([rank + 2 * scale, (first + counts + 1)[scale[at]] + 2 * scale[at]])
        owners = np.concatenate([owners, owners[at]])
        order = np.argsort(owners, kind="stable")

        self.owners = []
        self.scales = <const Scale*>keep(self, np.c_[kinds // 2, kinds % 2, first, counts])
        self.terms = keep(self, terms[order])
        self.first_term = keep(self, np.searchsorted(owners[order], np.arange(len(nodes) + 1)))
        self.roots = keep(self, np.append(flat.roots, len(nodes)))
        self.outputs, self.first_child = keep(self, outputs), keep(self, nodes["first_child"])
        self.values = <const double*>borrow(self.owners, distinct)
        self.answers = <const double*>borrow(self.owners, flat.values())
        self.scale_count, self.tree_count = len(first), len(flat.roots)
        self.mask_count = len(distinct) + 2 * len(first)

    cdef int add_scores(
        self, const double* x, int rows, Py_ssize_t width, double* raw, Py_ssize_t outputs
    ) except -1 nogil:
        cdef Mask* masks = <Mask*>allocate((self.mask_count + 2 * MOST_LEAVES) * sizeof(Mask))
        cdef uint64_t[8 * MASK_WORDS] numbers
        cdef double[MOST_LEAVES] answers
        cdef const Scale* scale
        cdef double* scores
        cdef int32_t index, row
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
            if self.outputs[index] >= 0:
                number_rows(self, index, masks, masks + self.mask_count, numbers, answers)
                scores = raw + self.outputs[index]
                for row in range(rows):
                    scores[row * outputs] += answers[(<uint8_t*>numbers)[row]]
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
        masks[place].words[row >> 6] |= (<uint64_t>1) << (row & 63)
    for place in range(1, 0 if scale.is_categorical else count):
        merge(&masks[place], &masks[place - 1])


cdef void number_rows(
    MaskScorer scorer, int32_t tree, const Mask* masks, Mask* reach, uint64_t* numbers,
    double* answers,
) noexcept nogil:
    """Write each row's leaf number in one tree, a byte each, and the leaves' answers by number."""
    cdef const Mask* leaves[MOST_LEAVES]
    cdef int32_t root = scorer.roots[tree], node, child, term, word, leaf, count = 0, digit = 0
    cdef Mask left, here
    memset(reach, -1, sizeof(Mask))
    for node in range(root, scorer.roots[tree + 1]):
        child = scorer.first_child[node] - root
        if child < 0:
            leaves[count], answers[count] = &reach[node - root], scorer.answers[node]
            count += 1
            continue
        memset(&left, 0, sizeof(Mask))
        for term in range(scorer.first_term[node], scorer.first_term[node + 1]):
            merge(&left, &masks[scorer.terms[term]])
        here = reach[node - root]
        for word in range(MASK_WORDS):
            reach[child].words[word] = here.words[word] & left.words[word]
            reach[child + 1].words[word] = here.words[word] & ~left.words[word]
    memset(numbers, 0, MASK_ROWS)
    while 1 << digit < count:
        # The rows whose leaf's number has this binary digit.
        memset(&left, 0, sizeof(Mask))
        leaf = 1 << digit
        while leaf < count:
            merge(&left, leaves[leaf])
            leaf = (leaf + 1) | 1 << digit
        for word in range(MASK_WORDS):
            for term in range(8):
                numbers[8 * word + term] |= SPREAD[left.words[word] >> 8 * term & 255] << digit
        digit += 1

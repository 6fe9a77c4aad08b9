cimport cython
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport UINT64_MAX, int32_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from sapwood.kernels.hashing cimport bits_of, double_of
from sapwood.kernels.intrinsics cimport prefetch, rarely, vectorized
from sapwood.kernels.lanes cimport Doubles, Flags, at_most, equal, spread
from sapwood.kernels.memory cimport allocate
from sapwood.kernels.sorting cimport order_key
from sapwood.table.schema cimport Schema
from sapwood.table.vocabulary cimport Lexicon, precedes
from sapwood.tree.evidence cimport multiply, multiply_by_density, settle_odds
from sapwood.tree.flattening cimport Answer, Evidence, FlatNode, split_of
from sapwood.tree.link cimport Link, apply_link, likeliest
from sapwood.tree.split cimport CategorySet, Split, follow, set_codes, set_find

import numpy as np

from sapwood.tree.flat import LINKS

include "walking.pxi"
include "bitmasks.pxi"


cdef enum:
    BLOCK = 1024            # rows that go down one tree while it is in the cache
    MOST_SCRATCH = 1 << 18  # numbers for one block
    FEW_ROWS = 8            # below this, a row goes down many trees at once instead
    WORTH_MASKS = 256       # rows

# What a leaf of a classifying tree adds to one class.
cdef struct Ballot:
    double share
    int32_t label

cdef struct Voter:
    double vote
    int32_t root
    int32_t output  # of a tree whose leaves hold one number
    int32_t node_count, first_ballot, ballot_count

# One call's own memory, for a block of rows.
cdef struct Scratch:
    uint64_t* keys
    double* sums     # `outputs` for each row
    double* classes  # two numbers for each label


@cython.final
cdef class CompiledTrees:
    """The schema must be the one whose codes the trees use, and must not change meanwhile."""

    cdef Schema schema
    cdef const Lexicon* labels
    cdef Walker walker
    cdef MaskScorer scorer  # made when summed trees first meet a large batch
    cdef object summed      # their flat form, until then
    cdef Voter* voters
    cdef int32_t voter_count
    cdef double total_vote
    cdef bint is_single, is_summed, has_ballots
    cdef Ballot* ballots
    cdef Py_ssize_t outputs  # how many sums a row has: one for each label, or each raw score
    cdef Link link
    cdef const double* base  # where a row's sums start; NULL for zeros
    cdef const int32_t* link_labels
    cdef int32_t* first_evidence  # by node, or -1; NULL without naive Bayes
    cdef const Evidence* evidence
    cdef int32_t evidence_count, node_count
    cdef const double* numbers
    cdef const int32_t* sets
    cdef list owners

    def __cinit__(self, Schema schema not None, flat):
        self.schema, self.labels, self.owners = schema, schema.layout.labels, []
        self.walker, self.node_count = Walker(flat, schema.layout.width), len(flat.nodes)
        self.is_single, self.is_summed = flat.combination == "single", flat.combination == "summed"
        self.has_ballots = self.labels != NULL and not self.is_summed
        self.outputs = self.labels.size if self.has_ballots else 1
        if self.is_summed:
            self.summed, self.outputs, self.link = flat, len(flat.base), LINKS.index(flat.link)
            self.base = <const double*>borrow(self.owners, flat.base)
            self.link_labels = <const int32_t*>borrow(self.owners, flat.labels)
        if self.has_ballots and len(flat.base):
            by_code = np.bincount(flat.labels, flat.base, self.outputs)
            self.base = <const double*>borrow(self.owners, by_code)
            self.total_vote = 1
        fill_leaves(self, flat)
        if len(flat.evidence):
            index_evidence(self, flat)

    @property
    def least_stride(self):
        """How many rows take about as long as a caller may go without looking for Ctrl-C."""
        return max((1 << 21) // max(self.voter_count, 1), WORTH_MASKS)

    def answer(self, const double[:, ::1] values, double[:, ::1] out, Question question):
        """Answer each row in the same row of the zeroed `out`."""
        cdef Py_ssize_t rows = values.shape[0]
        if self.summed is not None and rows >= WORTH_MASKS:
            flat, self.summed = self.summed, None  # other threads walk in the meantime
            if flat is not None and suits(flat):
                self.scorer = MaskScorer(flat, flat.outputs())
        cdef const double* x = &values[0, 0] if values.shape[1] else NULL
        with nogil:
            self.answer_rows(x, rows, question, &out[0, 0], out.shape[1])

    cdef int answer_rows(
        self, const double* x, Py_ssize_t rows, Question question, double* out, Py_ssize_t stride
    ) except -1 nogil:
        cdef bint by_masks = rows >= WORTH_MASKS and self.scorer is not None
        cdef Py_ssize_t row, count, width = self.walker.width
        cdef Py_ssize_t keys = 0 if by_masks else self.walker.key_count
        cdef Py_ssize_t block = min(rows, MASK_ROWS if by_masks else BLOCK)
        cdef Py_ssize_t labels = self.labels.size if self.labels else 0
        cdef Scratch scratch
        block = min(block, MOST_SCRATCH // (keys + self.outputs + 1) + 1)
        keys *= groups(block) * LANES
        scratch.keys = <uint64_t*>allocate(8 * (keys + block * self.outputs + 2 * labels + 1))
        scratch.sums = <double*>(scratch.keys + keys)
        scratch.classes = scratch.sums + block * self.outputs
        try:
            while rows:
                count = min(block, rows)
                start_sums(self, scratch.sums, count)
                if by_masks:
                    self.scorer.add_scores(x, count, width, scratch.sums, self.outputs)
                elif self.is_single and self.has_ballots and question == PREDICTION:
                    choose_labels(self, x, count, &scratch)
                else:
                    add_leaves(self, x, count, &scratch)
                for row in range(count):
                    conclude(self, &scratch, row, question, out + row * stride)
                x, out, rows = x + count * width, out + count * stride, rows - count
        finally:
            free(scratch.keys)
        return 0


cdef int answer_compiled(trees, const double* x, Question question, double* out) except -1:
    return (<CompiledTrees?>trees).answer_rows(x, 1, question, out, 0)


# Compiling

cdef int fill_leaves(CompiledTrees trees, flat) except -1:
    """Give each leaf its number, or the place and count of its ballots, and list the voters."""
    cdef list passing = []
    cdef const FlatNode* nodes = <const FlatNode*>borrow(passing, flat.nodes)
    cdef const Answer* answers = <const Answer*>borrow(passing, flat.answers)
    cdef const int32_t[::1] roots = flat.roots
    cdef const double[::1] votes = flat.votes
    cdef Py_ssize_t tree, room = len(flat.answers) * (2 if trees.outputs == 2 else 1)
    cdef int32_t index, speaker, end, used = 0, total = len(flat.answers), last = trees.node_count
    # By node: the nearest one with answers, at or above it; and its leaf's contents, once made.
    cdef int32_t* speakers = <int32_t*>take(passing, last * sizeof(int32_t))
    cdef uint64_t* made = <uint64_t*>take(passing, last * sizeof(uint64_t))
    cdef Step* step
    cdef Voter* voter
    trees.ballots = <Ballot*>take(trees.owners, trees.has_ballots * room * sizeof(Ballot))
    trees.voters = <Voter*>take(trees.owners, roots.shape[0] * sizeof(Voter))
    with nogil:
        for tree in range(roots.shape[0]):
            voter = &trees.voters[trees.voter_count]
            voter[0] = Voter(votes[tree], roots[tree], -1, 0, used, 0)
            for index in range(voter.root, roots[tree + 1] if tree + 1 < roots.shape[0] else last):
                end = nodes[index + 1].first_answer if index + 1 < last else total
                speaker, made[index] = index, 0
                if end > nodes[index].first_answer:
                    voter.output = answers[end - 1].output
                elif index != voter.root:
                    speaker = speakers[nodes[index].parent]
                    end = nodes[speaker + 1].first_answer
                speakers[index], step = speaker, &trees.walker.steps[index]
                if step.key < 0:
                    step = &trees.walker.steps[trees.walker.detours[~step.key].stop]
                if step.mask or end == nodes[speaker].first_answer:
                    continue
                if not trees.has_ballots:
                    step.limit = bits_of(voter.vote * answers[end - 1].answer)
                    continue
                if not made[speaker]:
                    made[speaker] = cast_ballots(
                        trees, &nodes[speaker], answers, end, voter.vote, &used
                    )
                step.limit = made[speaker]
            voter.node_count, voter.ballot_count = index + 1 - voter.root, used - voter.first_ballot
            trees.total_vote += voter.vote
            trees.voter_count += voter.vote > 0 and voter.output >= 0
    return 0


cdef inline uint64_t cast_ballots(
    CompiledTrees trees, const FlatNode* node, const Answer* answers, int32_t end, double vote,
    int32_t* used,
) noexcept nogil:
    """Append a node's ballots, a single tree's winner first. Gives their place and count."""
    cdef Ballot* ballots = trees.ballots + used[0]
    cdef int32_t k, best = 0, count = end - node.first_answer
    answers += node.first_answer
    for k in range(count):
        ballots[k] = Ballot(vote * answers[k].answer, answers[k].output)
        if trees.is_single and k and beats(&answers[k], &answers[best], node.weight, trees.labels):
            best = k
    ballots[0], ballots[best] = ballots[best], ballots[0]
    if count == 1 and trees.outputs == 2:  # adding 0 is cheaper than a mispredicted branch
        ballots[1], count = Ballot(0, 1 - ballots[0].label), 2
    used[0] += count
    return <uint64_t>(used[0] - count) << 32 | count


cdef inline bint beats(
    const Answer* a, const Answer* b, double weight, const Lexicon* labels
) noexcept nogil:
    if a.answer != b.answer:
        return a.answer > b.answer
    # Where answers are plain shares, the heavier class wins even if the two round to one share.
    if a.amount != b.amount and a.amount / weight == b.amount / weight == a.answer:
        return a.amount > b.amount
    return precedes(labels, a.output, b.output)


cdef int index_evidence(CompiledTrees trees, flat) except -1:
    cdef int32_t index
    trees.evidence = <const Evidence*>borrow(trees.owners, flat.evidence)
    trees.numbers = <const double*>borrow(trees.owners, flat.numbers)
    trees.sets = <const int32_t*>borrow(trees.owners, flat.sets)
    trees.evidence_count = len(flat.evidence)
    trees.first_evidence = <int32_t*>take(trees.owners, trees.node_count * sizeof(int32_t))
    memset(trees.first_evidence, -1, trees.node_count * sizeof(int32_t))
    for index in range(trees.evidence_count):
        if trees.evidence[index].column < 0:
            trees.first_evidence[trees.evidence[index].node] = index
    return 0


# Predicting

cdef inline void start_sums(CompiledTrees trees, double* sums, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t row, k
    if not trees.base:
        memset(sums, 0, rows * trees.outputs * sizeof(double))
        return
    for row in range(rows):
        for k in range(trees.outputs):
            sums[row * trees.outputs + k] = trees.base[k]


cdef void add_leaves(
    CompiledTrees trees, const double* x, Py_ssize_t rows, const Scratch* scratch
) noexcept nogil:
    """Add each tree's answer to each row's sums, in the order of the trees."""
    cdef int32_t[LANES] leaves
    cdef int32_t lane, count, tree, row, group, first
    trees.walker.make_keys(x, rows, scratch.keys)
    if rows < FEW_ROWS:
        for row in range(rows):
            for group in range(groups(trees.voter_count)):
                first = group * LANES
                count = min(LANES, trees.voter_count - first)
                for lane in range(LANES):
                    leaves[lane] = trees.voters[first + min(lane, count - 1)].root
                trees.walker.descend_trees(x + row * trees.walker.width, scratch.keys + row, leaves)
                for lane in range(count):
                    add_leaf(trees, &trees.voters[first + lane], leaves[lane], x, row, scratch)
        return
    for tree in range(trees.voter_count):
        for group in range(groups(rows)):
            first = group * LANES
            if tree + 1 < trees.voter_count:
                fetch_part(trees, &trees.voters[tree + 1], group, groups(rows))
            count = find_leaves(trees, tree, x, first, rows, scratch, leaves)
            if trees.has_ballots and trees.outputs == 2 and not trees.first_evidence:
                add_pairs(trees, leaves, count, scratch.sums + 2 * first)
                continue
            for lane in range(count):
                add_leaf(trees, &trees.voters[tree], leaves[lane], x, first + lane, scratch)


cdef inline void add_pairs(
    CompiledTrees trees, const int32_t* leaves, int count, double* sums
) noexcept nogil:
    """`add_leaf` for many rows, where there are two classes and so two ballots, or none."""
    cdef const Ballot* ballots
    cdef uint64_t contents
    cdef Py_ssize_t lane
    for lane in range(count):
        contents = trees.walker.steps[leaves[lane]].limit
        ballots = trees.ballots + (contents >> 32)
        if contents:
            sums[2 * lane] += ballots[ballots[0].label].share
            sums[2 * lane + 1] += ballots[1 - ballots[0].label].share


cdef inline void fetch_part(
    CompiledTrees trees, const Voter* voter, size_t part, size_t parts
) noexcept nogil:
    """Start loading a share of the next tree, so that all of it is in the cache at its turn."""
    cdef const char* steps = <const char*>(trees.walker.steps + voter.root)
    cdef const char* ballots = <const char*>(trees.ballots + voter.first_ballot)
    cdef size_t line, lines = min(voter.node_count * sizeof(Step) // (64 * parts) + 1, <size_t>64)
    for line in range(part * lines, (part + 1) * lines):
        prefetch(steps + 64 * line)
    lines = min(voter.ballot_count * sizeof(Ballot) // (64 * parts) + 1, <size_t>64)
    for line in range(part * lines, (part + 1) * lines):
        prefetch(ballots + 64 * line)


cdef inline int32_t groups(int32_t lanes) noexcept nogil:
    return (lanes + LANES - 1) // LANES


cdef inline int find_leaves(
    CompiledTrees trees, int32_t tree, const double* x, int32_t first, int32_t rows,
    const Scratch* scratch, int32_t* leaves,
) noexcept nogil:
    """Walk the next rows from `first` down one tree, and give how many they are."""
    cdef int32_t lane, count = min(LANES, rows - first), root = trees.voters[tree].root
    cdef Py_ssize_t width = trees.walker.width, keys = trees.walker.key_count
    for lane in range(LANES):
        leaves[lane] = root if lane < count else trees.walker.rest
    trees.walker.descend_rows(x + first * width, scratch.keys + first * keys, leaves)
    return count


cdef inline void add_leaf(
    CompiledTrees trees, const Voter* voter, int32_t leaf, const double* x, Py_ssize_t row,
    const Scratch* scratch,
) noexcept nogil:
    cdef uint64_t contents = trees.walker.steps[leaf].limit
    cdef double* sums = scratch.sums + row * trees.outputs
    cdef const Ballot* ballots
    cdef uint32_t k
    if not trees.has_ballots:
        sums[voter.output] += double_of(contents)
    elif not (trees.first_evidence and add_odds(trees, voter.vote, leaf, x, row, scratch)):
        ballots = trees.ballots + (contents >> 32)
        for k in range(<uint32_t>contents):
            sums[ballots[k].label] += ballots[k].share


cdef void choose_labels(
    CompiledTrees trees, const double* x, Py_ssize_t rows, const Scratch* scratch
) noexcept nogil:
    """A single tree decides by weights, which can differ where their shares round to one number.

    So in place of the shares, only the winner gets a sum.
    """
    cdef int32_t[LANES] leaves
    cdef int32_t lane, group, first, row
    cdef uint64_t contents
    trees.walker.make_keys(x, rows, scratch.keys)
    for group in range(groups(rows) if trees.voter_count else 0):
        first = group * LANES
        for lane in range(find_leaves(trees, 0, x, first, rows, scratch, leaves)):
            row, contents = first + lane, trees.walker.steps[leaves[lane]].limit
            if trees.first_evidence and add_odds(trees, NAN, leaves[lane], x, row, scratch):
                continue
            if contents:
                scratch.sums[row * trees.outputs + trees.ballots[contents >> 32].label] = 1


cdef bint add_odds(
    CompiledTrees trees, double vote, int32_t leaf, const double* x, Py_ssize_t row,
    const Scratch* scratch,
) noexcept nogil:
    """Add a naive-Bayes leaf's shares of a vote, or for NaN its odds. False if it cannot tell."""
    cdef int32_t index = trees.first_evidence[leaf] if leaf < trees.node_count else -1
    if index < 0:
        return False
    cdef const double* priors = trees.numbers + trees.evidence[index].first_number
    cdef int32_t k, classes = <int32_t>priors[0]
    cdef double* exponents = scratch.classes
    cdef double* factors = exponents + classes
    cdef double* sums = scratch.sums + row * trees.outputs
    cdef double share, total = 0
    for k in range(classes):
        exponents[k], factors[k] = 0, priors[2 + 2 * k]
    index += 1
    while index < trees.evidence_count and trees.evidence[index].column >= 0:
        weigh(trees, &trees.evidence[index], x + row * trees.walker.width, exponents, classes)
        index += 1
    if not settle_odds(exponents, factors, classes):
        return False
    for k in range(classes):
        total += factors[k]
    for k in range(classes):
        share = factors[k] if isnan(vote) else vote * (factors[k] / total)
        sums[<int32_t>priors[1 + 2 * k]] += share
    return True


cdef inline void weigh(
    CompiledTrees trees, const Evidence* evidence, const double* x, double* exponents, int classes
) noexcept nogil:
    cdef const double* numbers = trees.numbers + evidence.first_number
    cdef double* factors = exponents + classes
    cdef double mean, precision, value = x[evidence.column]
    cdef Py_ssize_t k, position
    if evidence.subset >= 0:
        position = set_find(<const CategorySet*>(trees.sets + evidence.subset), value)
        for k in range(classes if position >= 0 else 0):
            multiply(&exponents[k], &factors[k], numbers[position * classes + k])
    elif not isnan(value):
        for k in range(classes):
            mean, precision = numbers[1 + 2 * k], numbers[2 + 2 * k]
            multiply_by_density(&exponents[k], &factors[k], value, numbers[0], mean, precision)


cdef inline void conclude(
    CompiledTrees trees, const Scratch* scratch, Py_ssize_t row, Question question, double* out
) noexcept nogil:
    """From one row's sums to its answer."""
    cdef const double* sums = scratch.sums + row * trees.outputs
    cdef bint names_label = trees.labels != NULL and question == PREDICTION
    cdef double* result = scratch.classes if names_label else out
    cdef Py_ssize_t k
    if question == RAW_SCORES:
        memcpy(out, sums, trees.outputs * sizeof(double))
        return
    if names_label:
        memset(result, 0, trees.labels.size * sizeof(double))
    if trees.is_summed:
        apply_link(trees.link, sums, trees.outputs, trees.link_labels, result)
    elif trees.voter_count:
        for k in range(trees.outputs):
            result[k] = sums[k] / trees.total_vote
    elif not trees.labels:
        result[0] = NAN
    if names_label:
        out[0] = likeliest(result, trees.labels)

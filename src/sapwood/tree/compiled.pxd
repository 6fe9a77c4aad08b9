"""The predictor's core: flat trees that answer encoded rows. Threads share it without a lock."""

cimport cython
from libc.stdint cimport int32_t

from sapwood.table.schema cimport Schema
from sapwood.table.vocabulary cimport Lexicon
from sapwood.tree.bitmasks cimport MaskScorer
from sapwood.tree.flattening cimport Evidence
from sapwood.tree.link cimport Link
from sapwood.tree.walking cimport Walker


cpdef enum Question:
    PREDICTION     # the mean, or the likeliest label's code; NaN for no answer
    PROBABILITIES  # by label's code; all zero for no answer
    RAW_SCORES     # of summed trees, by output

# What a leaf of a classifying tree adds to one class.
cdef struct Ballot:
    double share
    int32_t label

cdef struct Voter:
    double vote
    int32_t root
    int32_t output  # of a tree whose leaves hold one number
    int32_t node_count, first_ballot, ballot_count


@cython.final
cdef class CompiledTrees:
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

    # `out` comes zeroed, with `stride` numbers for each row.
    cdef int answer_rows(
        self, const double* x, Py_ssize_t rows, Question question, double* out, Py_ssize_t stride
    ) except -1 nogil

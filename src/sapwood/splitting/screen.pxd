"""Ruling out most splits of a node from its counts by bin. It serves Gini with unit weights.

Let D be the length of the vector that has, for each class, its rows on the left less its fair share
of that side. A split's score is D² n / (left × right). So the counts give the score at every edge
between two bins, and the best of those is a *floor* for the best split. One row moves D only so
far, which gives each bin a *ceiling*. Only bins whose ceiling reaches the floor are searched (see
`shortlist`). Both bounds are in single precision, with margins that cover its rounding.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t

from sapwood.splitting.bins cimport Binner, Bins
from sapwood.splitting.node cimport Node
from sapwood.splitting.runs cimport FEW_LABELS, Runs


cdef struct Screen:
    # Given for the build
    const Binner* binner
    const uint32_t* labels  # by id
    const Runs* runs        # the node's
    int32_t least_rows      # of a side
    # The node
    const Node* node
    const uint32_t* ids     # of the build, ordered so that the node and its sibling have ranges
    const Node* sibling     # if it is the smaller one, and has not been built yet
    Runs sibling_runs       # found when first needed
    float shares[FEW_LABELS]   # by run, as is the next
    float strides[FEW_LABELS]  # how far one row moves D
    float tolerance         # within which scores tie
    float floor
    # The column at hand
    int step
    bint subtracts          # its sibling's counts from its parent's
    int32_t run
    int32_t at
    bint varies


cdef void screen_begin(
    Screen* screen, const Node* node, const uint32_t* ids, double tolerance
) noexcept nogil
# Count a column, give its bins their ceilings, and raise the floor. Spends from `budget`, and gives
# whether that is done; `varies` then says whether the column has two values at the node.
cdef bint screen_column(Screen* screen, Bins* bins, int64_t* budget) noexcept nogil
# How many of the node's rows a search of this screened column would have to read.
cdef int32_t count_suspects(const Screen* screen, const Bins* bins) noexcept nogil

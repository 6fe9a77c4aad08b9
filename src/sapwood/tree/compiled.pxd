"""The predictor's core: flat trees that answer encoded rows. Threads share it without a lock."""

cpdef enum Question:
    PREDICTION     # the mean, or the likeliest label's code; NaN for no answer
    PROBABILITIES  # by label's code; all zero for no answer
    RAW_SCORES     # of summed trees, by output


# One row's answer from `CompiledTrees`. `out` comes zeroed.
cdef int answer_compiled(trees, const double* x, Question question, double* out) except -1

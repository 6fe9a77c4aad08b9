cdef class FrozenLearner(Learner):
    """A learner that has stopped learning. It never takes its lock, and shares no scratch row."""

    cdef object flat

    def __cinit__(self, Schema schema not None, flat):
        self.flat, self.compiled = flat, CompiledTrees(schema, flat)

    def flatten(self, along=None):
        return self.flat

    def compiled_for(self, rows):
        return self.compiled

    def raw_scores(self, cells):
        """Summed trees' scores before the link, one column for each output."""
        if not self.flat.has_answer:
            raise no_answer()
        if self.flat.combination != "summed":
            raise TypeError("only summed trees have raw scores")
        scores = np.zeros((len(cells), len(self.flat.base)))
        if scores.size:
            self._answer_all(cells, scores, RAW_SCORES)
        return scores

    def predict_one(self, x):
        return self.ask(x, PREDICTION)

    def predict_proba_one(self, x):
        return self.ask(x, PROBABILITIES)

    def answer_one(self, x, bint with_proba):
        return self.ask(x, PROBABILITIES if with_proba else PREDICTION)

    def encode_row(self, x):
        cdef double[::1] row = np.empty(self.schema.layout.width + 1)
        self.schema.read_into(x, &row[0], PREDICT)
        return row.base[:self.schema.layout.width].tolist()

    cdef object ask(self, x, Question question):
        if question == PROBABILITIES and self.schema.labels is None:
            raise TypeError("a regressor has no probabilities")
        cdef size_t width = self.schema.layout.width
        cdef size_t labels = self.schema.layout.labels.size if self.schema.layout.labels else 0
        cdef double* row = <double*>calloc(width + labels + 1, sizeof(double))
        if not row:
            raise MemoryError
        try:
            self.schema.read_into(x, row, PREDICT)
            answer_compiled(self.compiled, row, question, row + width)
            if question == PREDICTION:
                return as_prediction(self.schema.labels, row[width])
            return as_probabilities(self.schema.labels, row + width)
        finally:
            free(row)

"""`class_weight` in the stream models, which multiplies each row's weight as it is learned."""


cdef class WeighingLearner(Learner):
    """The base of a stream tree's learner and of a forest's. Their labels' codes never change."""

    cdef Vocabulary named  # the labels that were given a factor; None without `class_weight`
    cdef dict given        # by code in `named`
    cdef double[::1] by_code
    cdef int32_t known     # how many labels `by_code` covers

    def __cinit__(self, schema, options, *args, **kwargs):
        if factors := options.class_weight:
            self.named, self.by_code = Vocabulary(), np.empty(MAX_CLASSES)
            self.given = {self.named.add(label, 0): factor for label, factor in factors.items()}

    def check_labels(self, labels):
        if self.named is not None:
            check_named_labels(self.parameters["class_weight"], labels)

    cdef int look_up_new_labels(self) except -1:
        cdef Vocabulary labels = self.schema.labels
        cdef int32_t code
        if labels.lexicon.size > self.by_code.shape[0]:
            raise ValueError("there are too many classes")
        for code in range(self.known, labels.lexicon.size):
            label = labels.value(code)
            self.by_code[code] = 1 if label is None else self.given.get(self.named.find(label), 1)
        self.known = labels.lexicon.size
        return 0

    def weigh_all(self, const double[::1] targets, const double[::1] weights):
        cdef double[::1] products = np.empty(weights.shape[0])
        cdef Py_ssize_t row
        for row in range(min(targets.shape[0], weights.shape[0])):
            products[row] = weigh(self, <int32_t>targets[row], weights[row])
        return products.base


cdef double HEAVIEST = MAX_MAGNITUDE


cdef inline double weigh(WeighingLearner learner, int32_t label, double weight) except -1 nogil:
    if learner.named is None:
        return weight
    if label >= learner.known:
        with gil:
            learner.look_up_new_labels()
    return min(weight * learner.by_code[label], HEAVIEST)

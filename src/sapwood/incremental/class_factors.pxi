"""`class_weight` in the stream models, which multiplies each row's weight as it is learned."""


@cython.final
cdef class ClassFactors:
    def __cinit__(self, Vocabulary labels not None, class_weight):
        self.labels, self.named, self.largest = labels, Vocabulary(), MAX_MAGNITUDE
        self.given = {self.named.add(label, 0): factor for label, factor in class_weight.items()}
        self.by_code = np.empty(MAX_CLASSES)

    cdef int catch_up(self) except -1:
        cdef int32_t code
        if self.labels.lexicon.size > self.by_code.shape[0]:
            raise ValueError("there are too many classes")
        for code in range(self.known, self.labels.lexicon.size):
            label = self.labels.value(code)
            self.by_code[code] = 1 if label is None else self.given.get(self.named.find(label), 1)
        self.known = self.labels.lexicon.size
        return 0

    def weigh_all(self, const double[::1] targets, const double[::1] weights):
        cdef double[::1] products = np.empty(weights.shape[0])
        cdef Py_ssize_t row
        for row in range(min(targets.shape[0], weights.shape[0])):
            products[row] = self.weigh(<int32_t>targets[row], weights[row])
        return products.base

cimport cython
from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy

from sapwood.kernels.intrinsics cimport prefetch
from sapwood.tree.split cimport count_branches, follow, set_codes

import numpy as np

from sapwood.tree.flat import ANSWER, EVIDENCE, NODE, FlatTrees


cdef enum:
    FORESIGHT = 16  # how far down the queue the learner's nodes are being loaded


@cython.final
cdef class Buffer:
    """An array that grows. NumPy holds its memory, since it asks for huge pages where that pays."""

    def __cinit__(self, size_t item_size):
        self.item_size = item_size
        self.grow(0)

    cdef int grow(self, size_t items) except -1 nogil:
        # Room that is never written to costs nothing.
        cdef size_t room = min(4 * (self.count + items) + 64, <size_t>INT32_MAX)
        cdef char* moved
        if self.count + items >= room:
            raise MemoryError
        with gil:
            memory = np.empty(room * self.item_size, np.uint8)
            moved = <char*><size_t>memory.__array_interface__["data"][0]
            if self.count:
                with nogil:  # other threads may be predicting
                    memcpy(moved, self.data, self.count * self.item_size)
            self.memory, self.data, self.room = memory, moved, room
        return 0

    def items(self, dtype):
        return self.memory[:self.count * self.item_size].view(dtype)


@cython.final
cdef class Flattener:
    """With `along`, an encoded row, the nodes beside that row's path become leaves."""

    def __cinit__(self, Schema schema not None, along=None):
        self.schema, self.index = schema, -1
        if along is not None:
            if len(along) != schema.layout.width:
                raise ValueError("the row was encoded for other columns")
            self.along, self.has_path = np.array(along, dtype=np.float64), True
        self.nodes, self.answers = Buffer(sizeof(FlatNode)), Buffer(sizeof(Answer))
        self.roots, self.votes = Buffer(sizeof(int32_t)), Buffer(sizeof(double))
        self.sets, self.queue = Buffer(sizeof(int32_t)), Buffer(sizeof(void*))
        self.evidence, self.numbers = Buffer(sizeof(Evidence)), Buffer(sizeof(double))

    cdef int add_tree(self, const void* root, double vote) except -1 nogil:
        self.root = self.on_path = self.nodes.count
        self.queue.count = 0
        (<int32_t*>self.roots.append(1))[0] = self.root
        (<double*>self.votes.append(1))[0] = vote
        return enqueue(self, root, -1)

    cdef bint next_node(self) noexcept nogil:
        cdef const void** queue = <const void**>self.queue.data
        cdef size_t place = self.index + 1 - self.root
        if place >= self.queue.count:
            return False
        if place + FORESIGHT < self.queue.count and queue[place + FORESIGHT]:
            prefetch(queue[place + FORESIGHT])
            prefetch(<const char*>queue[place + FORESIGHT] + 64)
            prefetch(<const char*>queue[place + FORESIGHT] + 128)
        self.index += 1
        self.node = queue[place]
        (<FlatNode*>self.nodes.data)[self.index].first_answer = self.answers.count
        return True

    cdef int add_split(
        self, const Split* split, const void** children, double gain
    ) except -1 nogil:
        cdef FlatNode* node = <FlatNode*>self.nodes.data + self.index
        cdef int32_t child
        if self.has_path:
            if self.index != self.on_path:
                return 0
            child = follow(split, self.along[split.column])
            self.on_path = -1 if child < 0 else <int32_t>self.nodes.count + child
        node.column, node.missing = split.column, split.missing
        node.gain, node.first_child = gain, self.nodes.count
        if split.subset:
            node.subset = self.add_set(set_codes(split.subset), split.subset.count)
        else:
            node.low, node.high = split.low, split.high
        for child in range(count_branches(split)):
            enqueue(self, children[child], self.index)
        return 0

    cdef double* add_evidence(
        self, int32_t column, const int32_t* codes, int32_t count, size_t numbers
    ) except NULL nogil:
        cdef int32_t subset = self.add_set(codes, count) if count else -1
        (<Evidence*>self.evidence.append(1))[0] = Evidence(
            self.index, column, subset, self.numbers.count
        )
        return <double*>self.numbers.append(numbers)

    cdef int32_t add_set(self, const int32_t* codes, int32_t count) except -1 nogil:
        cdef int32_t* block = <int32_t*>self.sets.append(1 + count)
        block[0] = count
        memcpy(block + 1, codes, count * sizeof(int32_t))
        return self.sets.count - count - 1

    def finish(self, combination, criterion, *, link="identity", base=(), labels=(), bayes=False):
        """The trees as `FlatTrees`, which says what these arguments mean."""
        if not self.roots.count:  # one empty tree spares all readers a special case
            self.add_tree(NULL, combination == "summed")
        return FlatTrees(
            combination,
            criterion,
            self.nodes.items(NODE),
            self.answers.items(ANSWER),
            self.roots.items(np.int32),
            self.votes.items(np.float64),
            self.sets.items(np.int32),
            link,
            np.array(base, dtype=np.float64),
            np.array(labels, dtype=np.int32),
            bool(bayes),
            self.evidence.items(EVIDENCE),
            self.numbers.items(np.float64),
        )


def no_trees(schema):
    """Flat trees that have no answer."""
    return Flattener(schema).finish("averaged", "gain")


cdef inline int enqueue(Flattener flattener, const void* node, int32_t parent) except -1 nogil:
    (<const void**>flattener.queue.append(1))[0] = node
    (<FlatNode*>flattener.nodes.append(1))[0] = FlatNode(0, 0, 0, 0, -1, 0, -1, parent, -1, 0)
    return 0

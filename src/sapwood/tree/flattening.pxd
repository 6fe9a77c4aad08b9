"""How a learner hands over its trees, whatever its own nodes look like.

The flattener keeps a queue of the learner's nodes, which it never reads itself:

    flattener = Flattener(schema, along)
    flattener.add_tree(root, vote)
    while flattener.next_node():
        node = <Node*>flattener.node
        flattener.set_weight(node.weight)
        flattener.add_answer(output, amount, answer)  # once for each output that the node has
        if node.children[0]:
            flattener.add_split(&node.split, <const void**>node.children, gain)
    return flattener.finish("averaged", "gini")

`flat.py` says what the results mean.
"""

cimport cython
from libc.stdint cimport int32_t

from sapwood.table.schema cimport Schema
from sapwood.tree.split cimport CategorySet, Split


# The records of `flat.NODE`, `flat.ANSWER` and `flat.EVIDENCE`.
cdef struct FlatNode:
    double low
    double high
    double weight
    double gain
    int32_t column
    int32_t missing
    int32_t subset
    int32_t parent
    int32_t first_child
    int32_t first_answer

cdef packed struct Answer:
    double amount
    double answer
    int32_t output

cdef struct Evidence:
    int32_t node
    int32_t column
    int32_t subset
    int32_t first_number


cdef inline Split split_of(const FlatNode* node, const int32_t* sets) noexcept nogil:
    cdef const int32_t* subset = sets + node.subset if node.subset >= 0 else NULL
    return Split(node.low, node.high, node.column, node.missing, <const CategorySet*>subset)


@cython.final
cdef class Buffer:
    cdef object memory
    cdef char* data
    cdef size_t item_size, count, room

    cdef int grow(self, size_t items) except -1 nogil

    cdef inline void* append(self, size_t items) except NULL nogil:
        """Room for more items at the end. Earlier items may move."""
        if self.count + items >= self.room:
            self.grow(items)
        self.count += items
        return self.data + (self.count - items) * self.item_size


@cython.final
cdef class Flattener:
    cdef const void* node  # the learner's node that `next_node` came to; NULL for an absent child
    cdef int32_t index     # its place among the flat nodes
    cdef Schema schema
    cdef const double[::1] along
    cdef bint has_path
    cdef int32_t root, on_path
    cdef Buffer nodes, answers, roots, votes, sets, evidence, numbers, queue

    # Start a tree, once the last is done. `vote` is its weight in an average; else give 1.
    cdef int add_tree(self, const void* root, double vote) except -1 nogil
    # Move to the tree's next node, parents before children. False when the tree is done.
    cdef bint next_node(self) noexcept nogil
    # `children` has two nodes, or for a multiway split one for each category. The split is copied.
    cdef int add_split(self, const Split* split, const void** children, double gain) except -1 nogil
    # Room for the numbers of one piece of a naive-Bayes leaf's evidence; see `evidence.pxd`.
    cdef double* add_evidence(
        self, int32_t column, const int32_t* codes, int32_t count, size_t numbers
    ) except NULL nogil
    cdef int32_t add_set(self, const int32_t* codes, int32_t count) except -1 nogil

    cdef inline void set_weight(self, double weight) noexcept nogil:
        (<FlatNode*>self.nodes.data)[self.index].weight = weight

    cdef inline int add_answer(self, int32_t output, double amount, double answer) except -1 nogil:
        """A class's code, weight and probability; or an output's number, value and value.

        A node without answers leaves them to its nearest ancestor that has some.
        """
        (<Answer*>self.answers.append(1))[0] = Answer(amount, answer, output)
        return 0

    cdef inline const void* upcoming(self, size_t ahead) noexcept nogil:
        """A later node in the queue, or NULL, so that what it points to can be prefetched."""
        cdef size_t place = self.index - self.root + ahead
        return (<const void**>self.queue.data)[place] if place < self.queue.count else NULL

    cdef inline const FlatNode* parent(self) noexcept nogil:
        """NULL at a root. Its answers run from its `first_answer` to that of the node after it."""
        cdef const FlatNode* nodes = <FlatNode*>self.nodes.data
        return nodes + nodes[self.index].parent if self.index != self.root else NULL

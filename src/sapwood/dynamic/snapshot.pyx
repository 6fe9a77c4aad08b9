"""A grove's rows and nodes as arrays, and back. `state.py` checks whatever comes in."""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from sapwood.dynamic.fudy_wc cimport resume_shadows
from sapwood.dynamic.grove cimport hash_row, put_row, tidy, total_work
from sapwood.dynamic.keys cimport key_object
from sapwood.dynamic.log cimport DELETION, Cursor, log_read
from sapwood.dynamic.node cimport (
    SQUARED_ERROR,
    Base,
    Node,
    Test,
    Tree,
    branch,
    count_test,
    decides,
    new_node,
)
from sapwood.dynamic.predictor cimport Predictor
from sapwood.dynamic.store cimport (
    AGES,
    ALIVE,
    Record,
    Row,
    Store,
    record_at,
    row_at,
    value_at,
    values_of,
    width_of,
)
from sapwood.dynamic.tally cimport Share, tally_add, tally_mean
from sapwood.dynamic.upkeep cimport Shadow
from sapwood.kernels.exact cimport exact_value
from sapwood.kernels.intrinsics cimport prefetch
from sapwood.kernels.memory cimport pool_take

import numpy as np


# A node as it is saved. A leaf has the column -1.
cdef packed struct Saved:
    double low
    double high
    int32_t column
    int32_t missing
    int64_t witness_rows
    int64_t stale_rows
    double witness_weight
    double stale_weight
    double witness_low
    double witness_high

NODE_FIELDS = np.dtype([
    ("low", "f8"),
    ("high", "f8"),
    ("column", "i4"),
    ("missing", "i4"),
    ("witness_rows", "i8"),
    ("stale_rows", "i8"),
    ("witness_weight", "f8"),
    ("stale_weight", "f8"),
    ("witness_low", "f8"),
    ("witness_high", "f8"),
])


# Rows

cdef object live_slots(const Grove* grove):
    cdef const Store* store = &grove.store
    cdef uint32_t[::1] slots = np.empty(store.rows, dtype=np.uint32)
    cdef int64_t[::1] serials = np.empty(store.rows, dtype=np.int64)
    cdef uint32_t slot, found = 0
    for slot in range(1, store.last_slot + 1):
        if row_at(store, slot).died == ALIVE:
            slots[found], serials[found] = slot, record_at(store, slot).serial
            found += 1
    return slots.base[np.argsort(serials.base, kind="stable")]


cdef inline void read_values(const Store* store, uint32_t slot, double* out) noexcept nogil:
    cdef int32_t column, held = width_of(store, slot)
    memcpy(out, values_of(row_at(store, slot)), held * sizeof(double))
    for column in range(held, store.layout.width):
        out[column] = NAN


cdef int copy_rows(const Grove* source, Grove* target) except -1:
    cdef const Store* store = &source.store
    cdef double[::1] x = np.empty(store.layout.width + 1)
    cdef const uint32_t[::1] slots = live_slots(source)
    cdef const Record* record
    cdef const Row* held
    cdef Py_ssize_t row
    with nogil:
        for row in range(slots.shape[0]):
            record, held = record_at(store, slots[row]), row_at(store, slots[row])
            read_values(store, slots[row], &x[0])
            put_row(
                target, &x[0], held.target, hash_row(target, &x[0], held.target), held.weight,
                &record.key, record.time, 0,
            )
    target.latest = source.latest
    target.next_key, target.keys_left = source.next_key, source.keys_left
    return 0


def read_rows(Predictor engine not None, chosen=None):
    """The rows in these slots, or all in their order of arrival. Keys are an array or a list."""
    cdef const Store* store = &engine.grove.store
    cdef const uint32_t[::1] slots = live_slots(engine.grove) if chosen is None else chosen
    cdef Py_ssize_t row, rows = slots.shape[0]
    cdef double[:, ::1] values = np.empty((rows, store.layout.width))
    cdef double[::1] targets = np.empty(rows), weights = np.empty(rows)
    cdef int64_t[::1] times = np.empty(rows, np.int64), numbers = np.empty(rows, np.int64)
    cdef bint has_text = False
    cdef uint32_t slot
    for row in range(rows):
        slot = slots[row]
        if not 0 < slot <= store.last_slot or row_at(store, slot).died != ALIVE:
            raise KeyError(f"slot {slot} holds no row")
        if store.layout.width:
            read_values(store, slot, &values[row, 0])
        targets[row], weights[row] = row_at(store, slot).target, row_at(store, slot).weight
        times[row], numbers[row] = record_at(store, slot).time, record_at(store, slot).key.number
        has_text |= record_at(store, slot).key.text != NULL
    keys = numbers.base
    if has_text:
        keys = [key_object(&record_at(store, slots[row]).key) for row in range(rows)]
    return keys, values.base, targets.base, weights.base, times.base


def read_counters(Predictor engine not None):
    cdef const Grove* grove = engine.grove
    return {"latest": grove.latest, "next_key": grove.next_key if grove.keys_left else None}


def read_load(Predictor engine not None):
    """The first tree's weight, the count of rows, the oldest's slot, the latest time and serial."""
    cdef const Grove* grove = engine.grove
    cdef double weight = exact_value(&grove.trees.root.tally.weight)
    return weight, grove.store.rows, grove.store.oldest, grove.latest, grove.next_serial


def read_age(Predictor engine not None, uint32_t slot):
    """A row's key, time, serial and weight, and the slots below it in the heap of ages."""
    cdef const Store* store = &engine.grove.store
    if not 0 < slot <= store.last_slot or row_at(store, slot).died != ALIVE:
        raise KeyError(f"slot {slot} holds no row")
    cdef const Record* record = record_at(store, slot)
    younger = (record.below[<int>AGES][0], record.below[<int>AGES][1])
    return key_object(&record.key), record.time, record.serial, row_at(store, slot).weight, younger


# Nodes

cdef inline bint is_open(const Node* node, const double* x) noexcept nogil:
    """Whether a walk goes below the node. Along a row, the nodes beside its path are leaves."""
    cdef const Node* parent = node.parent
    if x and parent and parent.children[branch(&parent.test, x[parent.test.column])] != node:
        return False
    return node.children[0] != NULL


cdef inline Node* next_in_preorder(Node* node, const double* x=NULL) noexcept nogil:
    if is_open(node, x):
        return node.children[0]
    while node.parent and node == node.parent.children[1]:
        node = node.parent
    return node.parent.children[1] if node.parent else NULL


cdef Tree* tree_at(Predictor engine, int32_t index) except NULL:
    if not 0 <= index < engine.grove.plan.tree_count:
        raise IndexError(index)
    return &engine.grove.trees[index]


cdef const double* row_of(Predictor engine, const double[::1] along) except? NULL:
    if along is not None and along.shape[0] != engine.schema.layout.width:
        raise ValueError("the row was encoded for other columns")
    return &along[0] if along is not None and along.shape[0] else NULL


def count_nodes(Predictor engine not None, int32_t index, const double[::1] along=None):
    cdef const double* x = row_of(engine, along)
    cdef Node* node = tree_at(engine, index).root
    cdef Py_ssize_t count = 0
    while node:
        node, count = next_in_preorder(node, x), count + 1
    return count


def read_nodes(Predictor engine not None, int32_t index, const double[::1] along=None):
    """A tree's tests and clocks in preorder, as an array of NODE_FIELDS."""
    cdef const double* x = row_of(engine, along)
    cdef Node* node = tree_at(engine, index).root
    cdef Saved[::1] nodes = np.zeros(count_nodes(engine, index, along), dtype=NODE_FIELDS)
    cdef Py_ssize_t at
    for at in range(nodes.shape[0]):
        nodes[at] = Saved(
            0, 0, -1, 0, node.witness_rows, node.stale_rows, node.witness_weight, node.stale_weight,
            node.witness_low, node.witness_high,
        )
        if is_open(node, x):
            nodes[at].low, nodes[at].high = node.test.low, node.test.high
            nodes[at].column, nodes[at].missing = node.test.column, node.test.missing
        node = next_in_preorder(node, x)
    return nodes.base


def read_tallies(Predictor engine not None, int32_t index, const double[::1] along=None):
    """Each node's weight, with its mean or `{label's code: weight}`, in preorder."""
    cdef const double* x = row_of(engine, along)
    cdef Node* node = tree_at(engine, index).root
    cdef const Share* share
    cdef uint32_t i
    tallies = []
    while node:
        value = tally_mean(&node.tally) if engine.schema.labels is None else {}
        for i in range(node.tally.room):
            share = &node.tally.shares[i]
            if share.rows:
                value[share.tag - 1] = exact_value(&share.weight)
        tallies.append((exact_value(&node.tally.weight), value))
        node = next_in_preorder(node, x)
    return tallies


def read_shadows(Predictor engine not None, int32_t index):
    """For tests: the depth and the round of each shadow under way."""
    cdef Node* node = tree_at(engine, index).root
    shadows = []
    while node:
        if node.shadow:
            shadows.append((node.depth, (<Shadow*>node.shadow).round))
        node = next_in_preorder(node)
    return shadows


def read_members(Predictor engine not None, int32_t index):
    """The slots of the rows that a tree holds."""
    cdef const Tree* tree = tree_at(engine, index)
    cdef const Node* root = tree.root
    cdef uint32_t[::1] slots = np.empty(root.tally.rows, dtype=np.uint32)
    cdef Cursor cursor = Cursor(NULL, 0, 0)
    cdef Py_ssize_t at, found = 0
    cdef uint32_t update
    for at in range(root.built_rows + root.log.count):
        update = root.base.slots[at] if at < root.built_rows else log_read(&root.log, &cursor)
        if not update & DELETION and row_at(tree.store, update).died == ALIVE:
            slots[found] = update
            found += 1
    return slots.base[:found]


cdef int deal_rows(Tree* tree) except -1 nogil:
    """Give each node its totals, and its rows as a range of one base, as a build would."""
    cdef size_t size = sizeof(Base) + 4 * <size_t>tree.rows
    cdef Base* base = <Base*>pool_take(tree.pool, size)
    cdef Node* node = tree.root
    cdef int32_t at
    if not base:
        raise MemoryError
    base[0] = Base(0, size, <uint32_t*>(base + 1))
    for at in range(tree.rows):
        base.slots[at] = log_read(&tree.history, &tree.applied)
    node.built_rows = tree.rows
    while node:
        if decides(tree, node):
            node.base = base
            base.users += 1
        deal_node(tree, node, base.slots + node.start)
        node = next_in_preorder(node)
    return 0


cdef int deal_node(Tree* tree, Node* node, uint32_t* slots) except -1 nogil:
    cdef bint classifies = tree.rule.criterion != SQUARED_ERROR
    cdef int32_t at, left = 0, rows = node.built_rows
    cdef const Row* row
    cdef uint32_t slot
    for at in range(rows):
        slot, row = slots[at], row_at(tree.store, slots[min(at + 8, rows - 1)])
        prefetch(row)
        prefetch(values_of(row) + node.test.column)
        row = row_at(tree.store, slot)
        if tally_add(&node.tally, classifies, row.target, row.weight, tree.pool) < 0:
            raise MemoryError
        if node.children[0]:
            slots[at], slots[left] = slots[left], slot
            left += not branch(&node.test, value_at(tree.store, slot, node.test.column))
    if node.children[0]:
        node.children[0].start, node.children[0].built_rows = node.start, left
        node.children[1].start, node.children[1].built_rows = node.start + left, rows - left
    return 0


def plant(Predictor engine not None, int32_t index, const Saved[::1] nodes not None):
    """Give a tree that has applied nothing these checked nodes, and count its rows into them."""
    cdef Tree* tree = tree_at(engine, index)
    cdef Node* node = tree.root
    cdef const Saved* saved
    cdef Py_ssize_t at
    for at in range(nodes.shape[0]):
        saved = &nodes[at]
        if not node or (saved.column >= 0 and not decides(tree, node)):
            raise ValueError("the nodes do not form a tree within the depth limit")
        if saved.column >= 0:
            node.children[0], node.children[1] = new_node(tree, node, 0), new_node(tree, node, 1)
            if not node.children[0] or not node.children[1]:
                raise MemoryError
            node.test = Test(saved.low, saved.high, saved.column, saved.missing)
            count_test(tree, &node.test, 1)
        tree.height = max(tree.height, node.depth)
        node = next_in_preorder(node)
    if node:
        raise ValueError("the nodes do not form a tree")
    if tree.applied.count or tree.history.count != tree.rows:
        raise ValueError("a row has expired")
    with nogil:
        deal_rows(tree)
    node = tree.root
    for at in range(nodes.shape[0]):
        saved = &nodes[at]
        if not decides(tree, node) and saved.stale_rows + saved.stale_weight != 0:
            raise ValueError("a leaf at the depth limit cannot be stale")
        node.witness_rows, node.witness_weight = saved.witness_rows, saved.witness_weight
        node.stale_rows, node.stale_weight = saved.stale_rows, saved.stale_weight
        node.witness_low, node.witness_high = saved.witness_low, saved.witness_high
        node = next_in_preorder(node)
    if tree.rule.worst_case:
        with nogil:
            resume_shadows(tree)


def finish_loading(Predictor engine not None, int64_t latest, next_key, int64_t work):
    cdef Grove* grove = engine.grove
    if latest < grove.latest or (next_key is not None and next_key < grove.next_key):
        raise ValueError("the counters are behind the rows")
    grove.latest = latest
    grove.keys_left = grove.keys_left and next_key is not None
    grove.next_key = 2**63 - 1 if next_key is None else next_key
    tidy(grove, True)
    grove.store.work += work - total_work(grove)
    grove.tidied_work = work

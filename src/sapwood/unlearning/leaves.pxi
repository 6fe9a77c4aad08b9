"""The rows of a leaf, as a hash set of slots. An inner node's rows are those of its leaves.

The set is the leaf's `base`, and has `built_rows` members. It is probed linearly, and 0 is a gap.
"""

cdef enum:
    LINE = 64  # of the cache


cdef inline size_t room_of(const Node* leaf) noexcept nogil:
    return (leaf.base.size - sizeof(Base)) >> 2 if leaf.base else 0


cdef inline size_t home_of(const Node* leaf, uint32_t slot, uint64_t room) noexcept nogil:
    # The salt keeps rows that come in another leaf's order from crowding one end.
    return (mix(leaf.path + slot) >> 32) * room >> 32


cdef inline size_t after(size_t place, size_t room) noexcept nogil:
    return place + 1 if place + 1 < room else 0


cdef inline void put_slot(Node* leaf, uint32_t slot) noexcept nogil:
    cdef size_t room = room_of(leaf), place = home_of(leaf, slot, room)
    while leaf.base.slots[place]:
        place = after(place, room)
    leaf.base.slots[place] = slot


cdef inline int make_room(const Tree* tree, Node* leaf, int32_t rows) except -1 nogil:
    """Give the node a new, empty set. A failure changes nothing."""
    cdef size_t size = sizeof(Base) + 8 * (<size_t>rows + 1)
    leaf.base = <Base*>pool_require(tree.pool, size)
    memset(leaf.base, 0, size)
    leaf.base[0] = Base(1, size, <uint32_t*>(leaf.base + 1))
    return 0


cdef inline int fill_leaf(const Job* job, Node* node) except -1 nogil:
    """Give the job's rows to a node that has no set."""
    cdef int32_t i
    make_room(job.tree, node, job.rows)
    for i in range(job.rows):
        put_slot(node, job.items[i].slot)
    node.built_rows = job.rows
    return 0


cdef inline int resize_leaf(Tree* tree, Node* leaf) except -1 nogil:
    cdef size_t i, room = room_of(leaf)
    cdef Base* old = leaf.base
    make_room(tree, leaf, leaf.built_rows)
    for i in range(room):
        if old.slots[i]:
            put_slot(leaf, old.slots[i])
    release_base(tree, old)
    tree.work += room
    return 0


cdef inline int add_to_leaf(Tree* tree, Node* leaf, uint32_t slot) except -1 nogil:
    if 4 * (<size_t>leaf.built_rows + 1) > 3 * room_of(leaf):
        resize_leaf(tree, leaf)
    put_slot(leaf, slot)
    leaf.built_rows += 1
    return 0


cdef inline int remove_from_leaf(Tree* tree, Node* leaf, uint32_t slot) except -1 nogil:
    """The row has left even if this fails."""
    cdef uint32_t* slots = leaf.base.slots
    cdef size_t home, place, room = room_of(leaf), gap = home_of(leaf, slot, room)
    while slots[gap] != slot:
        gap = after(gap, room)
    place = after(gap, room)
    while slots[place]:  # a later slot moves up, unless the gap lies before its home
        home = home_of(leaf, slots[place], room)
        if not (gap < home <= place if gap < place else home > gap or home <= place):
            slots[gap], gap = slots[place], place
        place = after(place, room)
    slots[gap] = 0
    leaf.built_rows -= 1
    return resize_leaf(tree, leaf) if room > 8 * (<size_t>leaf.built_rows + 2) else 0


cdef inline void prefetch_block(const void* block, size_t size) noexcept nogil:
    """Loading NULL would cost a walk through the page tables every time."""
    cdef size_t line
    for line in range((size + LINE - 1) // LINE if block else 0):
        prefetch(<const char*>(<size_t>block + line * LINE))


cdef inline void chain_nodes(Node* top) noexcept nogil:
    """Link a subtree's nodes by `next`, level by level, so that their cache misses overlap."""
    cdef Node* node = top
    cdef Node* last = top
    while True:
        prefetch_block(node.tally.shares, LINE)
        prefetch_block(node.shadow, 2 * LINE)
        if not node.children[0]:
            prefetch_block(node.base, 2 * LINE)
        else:
            prefetch_block(node.children[0], sizeof(Node))
            prefetch_block(node.children[1], sizeof(Node))
            last.next = node.children[0]
            last = node.children[0].next = node.children[1]
        if node == last:
            break
        node = node.next
    last.next = NULL


cdef inline int32_t list_slots(Node* top, uint32_t* out) noexcept nogil:
    """Write a subtree's slots to `out`, which needs room for one more. Gives how many."""
    cdef Node* node = top
    cdef const uint32_t* slots
    cdef int32_t found = 0
    cdef size_t i
    chain_nodes(top)
    while node:
        if node.base:
            slots = node.base.slots
            for i in range(room_of(node)):
                out[found] = slots[i]
                found += slots[i] != 0
        node = node.next
    return found

"""PLASTIC's restructuring (Heyden et al., 2024): a node changes its test and keeps its subtree."""


cdef int restructure(TreeState* tree, StreamNode* node, StreamTest test) except -1 nogil:
    """Make an inner node ask `test`. A failed allocation leaves the tree valid, if half done."""
    cdef bint is_done = False
    try:
        if test.form == THRESHOLD and node.test.column == test.column:
            move_threshold(tree, node, test.value)
        else:
            decouple(tree, node, test)
            reorder_and_rebuild(tree, node, test)
            seed_children(tree, node, &node.observers)
        tidy(tree, node, True)
        is_done = True
    finally:
        if not is_done:
            tidy(tree, node, False)
    return 0


# 1. Decouple: every path down from the node comes to end at the new test.

cdef int decouple(TreeState* tree, StreamNode* top, StreamTest test) except -1 nogil:
    cdef Walk walk = walk_from(top, False)
    cdef StreamNode* node
    while step(&walk):
        node = walk.node
        if not walk.leaving and (
            not node.test.form
            or node.test.column == test.column
            or node.depth - top.depth + 1 >= tree.settings.max_branch_length
        ):
            convert(tree, node, test)
            walk.leaving = True
    return 0


cdef int convert(TreeState* tree, StreamNode* end, StreamTest test) except -1 nogil:
    """Make the last node of a path ask exactly `test`."""
    if not end.test.form or end.test.column != test.column:
        return force_split(tree, end, test)
    if end.test.form == test.form and end.test.value == test.value:
        return 0
    if test.form == EQUALS:
        return move_under_rest(tree, end, test)
    if test.form == MULTIWAY:
        return widen_to_multiway(tree, end, test)
    if not (end.children[0] and end.children[1]):
        return force_split(tree, end, test)
    move_threshold(tree, end, test.value)
    return 0


cdef void move_threshold(TreeState* tree, StreamNode* node, double threshold) noexcept nogil:
    """Below the node, remove the sides that no row can reach any more."""
    cdef Walk walk
    cdef StreamNode* below
    cdef int side
    node.test.value = threshold
    for side in range(2):
        walk = walk_from(node.children[side], False)
        while step(&walk):
            below = walk.node
            if not walk.leaving and below.test.form and below.test.column == node.test.column:
                if below.test.value <= threshold if side else below.test.value >= threshold:
                    destroy(tree, below.children[1 - side])
                    below.children[1 - side] = NULL


cdef int fall_back(TreeState* tree, StreamNode* leaf, const StreamNode* former) except -1 nogil:
    """A leaf that the observer had nothing for answers as before, on at most one row's weight."""
    if leaf.counts.labels.count:
        return 0
    cdef double total = counts_total(&former.counts)
    return counts_merge(&tree.node_memory, &leaf.counts, &former.counts, 1 / max(total, 1.0))


cdef int force_split(TreeState* tree, StreamNode* end, StreamTest test) except -1 nogil:
    cdef int32_t position
    split(tree, end, test)
    for position in range(end.width):
        fall_back(tree, end.children[position], end)
    return 0


cdef int move_under_rest(TreeState* tree, StreamNode* end, StreamTest test) except -1 nogil:
    """To "A = v" from another test of A, which goes under "A != v" with its subtrees."""
    cdef StreamNode* old = new_node(tree, NULL)
    cdef StreamNode* heir = end  # which takes the old test back after a failure
    swap_below(end, old)
    try:
        force_split(tree, end, test)
        heir = end.children[1]
    finally:
        swap_below(heir, old)
        destroy(tree, old)
    return 0


cdef int widen_to_multiway(TreeState* tree, StreamNode* end, StreamTest test) except -1 nogil:
    """To a multiway test from "A = u": u keeps its subtree."""
    cdef StreamNode* old = new_node(tree, NULL)
    cdef bint is_done = False
    swap_below(end, old)
    try:
        split(tree, end, test)
        if old.children[0]:
            exchange(sprout(tree, end, <int32_t>old.test.value), old.children[0])
        is_done = True
    finally:
        if not is_done:
            swap_below(end, old)
        destroy(tree, old)
    return 0


cdef void exchange(StreamNode* a, StreamNode* b) noexcept nogil:
    """Two subtrees take each other's place."""
    a.parent.children[a.position], b.parent.children[b.position] = b, a
    a.parent, b.parent = b.parent, a.parent
    a.position, b.position = b.position, a.position


# 2 and 3. Put the new test first in each branch, and merge the branches with equal beginnings.

cdef int reorder_and_rebuild(TreeState* tree, StreamNode* top, StreamTest test) except -1 nogil:
    """The new levels are drafted first, so that a failure moves nothing."""
    if top.test.column == test.column:
        return 0
    cdef StreamNode* draft = new_node(tree, NULL)
    cdef StreamNode** path = NULL
    try:
        set_test(tree, draft, test)
        path = <StreamNode**>allocate((longest_branch(top, test.column) + 1) * sizeof(StreamNode*))
        lay_branches(tree, top, draft, path, False)
        lay_branches(tree, top, draft, path, True)
        swap_below(top, draft)
    finally:
        free(path)
        destroy(tree, draft)
    return 0


cdef StreamNode* next_end(Walk* walk, int32_t column) noexcept nogil:
    while step(walk):
        if not walk.leaving and walk.node.test.column == column:
            walk.leaving = True
            return walk.node
    return NULL


cdef int32_t longest_branch(StreamNode* top, int32_t column) noexcept nogil:
    cdef Walk walk = walk_from(top, False)
    cdef int32_t longest = 0
    while next_end(&walk, column):
        longest = max(longest, walk.node.depth - top.depth)
    return longest


cdef int lay_branches(
    TreeState* tree, StreamNode* top, StreamNode* draft, StreamNode** path, bint moves
) except -1 nogil:
    """Make a place in the draft for each carried subtree, and with `moves` put it there."""
    cdef int32_t position, length
    cdef Walk walk = walk_from(top, False)
    cdef StreamNode* end
    cdef StreamNode* place
    while next_end(&walk, draft.test.column):
        end, length = walk.node, walk.node.depth - top.depth
        path[length] = end
        for position in range(length - 1, -1, -1):
            path[position] = path[position + 1].parent
        for position in range(end.width):
            if end.children[position]:
                place = lay_branch(tree, draft, outcome_at(end, position), path, length)
                if moves:
                    exchange(place, end.children[position])
    return 0


cdef StreamNode* lay_branch(
    TreeState* tree, StreamNode* draft, int32_t outcome, StreamNode** path, int32_t length
) except NULL nogil:
    """Follow `outcome`, then the conditions of `path`, making whatever nodes are not there yet."""
    cdef StreamNode* node = sprout(tree, draft, outcome)
    cdef int32_t i
    for i in range(length):
        if not node.test.form:
            set_test(tree, node, path[i].test)
        node = sprout(tree, node, outcome_at(path[i], path[i + 1].position))
    return node


# Tidying

cdef enum:
    NO_LABEL = -1
    MIXED = -2


cdef inline int32_t join(int32_t a, int32_t b) noexcept nogil:
    return b if a == NO_LABEL else a if b == NO_LABEL or a == b else MIXED


cdef bint is_needless(const StreamNode* node) noexcept nogil:
    """Whether it has no children, or they hold only the class that all leaves below predict."""
    cdef int32_t position
    cdef const Keys* labels
    for position in range(node.width):
        if node.children[position]:
            labels = &node.children[position].counts.labels
            if labels.count != 1 or labels.codes[0] != node.agreed:
                return False
    return True


cdef int tidy(TreeState* tree, StreamNode* top, bint sums) except -1 nogil:
    """Renumber the depths, and collapse what is needless or too deep. Only `sums` can fail."""
    cdef Walk walk = walk_from(top, False)
    cdef StreamNode* node
    while step(&walk):
        node = walk.node
        if not walk.leaving:
            node.agreed = NO_LABEL
            node.depth = node.depth if node == top else node.parent.depth + 1
            continue
        if node.test.form and (
            not node.width
            or node != top and (node.depth >= tree.settings.max_depth or is_needless(node))
        ):
            if sums:
                sum_children(tree, node)
            collapse(tree, node)
        if not node.test.form:
            node.agreed = majority(&node.counts, tree.features.layout.labels)
        if node != top:
            node.parent.agreed = join(node.parent.agreed, node.agreed)
    return 0

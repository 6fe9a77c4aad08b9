"""PLASTIC's restructuring (Heyden et al., 2024): a node changes its test and keeps its subtree."""


cdef int restructure(TreeState* tree, StreamNode* node, StreamTest test) noexcept nogil:
    """Make an inner node ask `test`. A failed allocation leaves the tree valid, if half done."""
    cdef int status = 0
    if test.form == THRESHOLD and node.test.column == test.column:
        move_threshold(tree, node, test.value)
    elif (
        decouple(tree, node, test) < 0
        or reorder_and_rebuild(tree, node, test) < 0
        or seed_children(tree, node, &node.observers) < 0
    ):
        status = -1
    return status | tidy(tree, node)


# 1. Decouple: every path down from the node comes to end at the new test.

cdef int decouple(TreeState* tree, StreamNode* top, StreamTest test) noexcept nogil:
    cdef Walk walk = walk_from(top, False)
    cdef StreamNode* node
    while step(&walk):
        node = walk.node
        if not walk.leaving and (
            not node.test.form
            or node.test.column == test.column
            or node.depth - top.depth + 1 >= tree.settings.max_branch_length
        ):
            if convert(tree, node, test) < 0:
                return -1
            walk.leaving = True
    return 0


cdef int convert(TreeState* tree, StreamNode* end, StreamTest test) noexcept nogil:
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


cdef int fall_back(TreeState* tree, StreamNode* leaf, const StreamNode* former) noexcept nogil:
    """A leaf that the observer had nothing for answers as before, on at most one row's weight."""
    if leaf.counts.labels.count:
        return 0
    cdef double total = counts_total(&former.counts)
    return counts_merge(&tree.node_memory, &leaf.counts, &former.counts, 1 / max(total, 1.0))


cdef int force_split(TreeState* tree, StreamNode* end, StreamTest test) noexcept nogil:
    cdef int32_t position
    if split(tree, end, test) < 0:
        return -1
    for position in range(end.width):
        if fall_back(tree, end.children[position], end) < 0:
            return -1
    return 0


cdef int move_under_rest(TreeState* tree, StreamNode* end, StreamTest test) noexcept nogil:
    """To "A = v" from another test of A, which goes under "A != v" with its subtrees."""
    cdef StreamNode* old = new_node(tree, NULL)
    if not old:
        return -1
    swap_below(end, old)
    cdef int status = force_split(tree, end, test)
    if status < 0:
        swap_below(end, old)
    else:
        swap_below(end.children[1], old)
    destroy(tree, old)
    return status


cdef int widen_to_multiway(TreeState* tree, StreamNode* end, StreamTest test) noexcept nogil:
    """To a multiway test from "A = u": u keeps its subtree."""
    cdef StreamNode* old = new_node(tree, NULL)
    cdef StreamNode* place = NULL
    if not old:
        return -1
    swap_below(end, old)
    cdef int status = split(tree, end, test)
    if status == 0 and old.children[0]:
        place = sprout(tree, end, <int32_t>old.test.value)
        status = 0 if place else -1
    if place:
        exchange(place, old.children[0])
    elif status < 0:
        swap_below(end, old)
    destroy(tree, old)
    return status


cdef void exchange(StreamNode* a, StreamNode* b) noexcept nogil:
    """Two subtrees take each other's place."""
    a.parent.children[a.position], b.parent.children[b.position] = b, a
    a.parent, b.parent = b.parent, a.parent
    a.position, b.position = b.position, a.position


# 2 and 3. Put the new test first in each branch, and merge the branches with equal beginnings.

cdef int reorder_and_rebuild(TreeState* tree, StreamNode* top, StreamTest test) noexcept nogil:
    """The new levels are drafted first, so that a failure moves nothing."""
    if top.test.column == test.column:
        return 0
    cdef StreamNode* draft = new_node(tree, NULL)
    cdef int status = -1
    if draft and set_test(tree, draft, test) == 0:
        status = lay_branches(tree, top, draft)
    if status == 0:
        swap_below(top, draft)
    destroy(tree, draft)
    return status


cdef StreamNode* next_end(Walk* walk, int32_t column) noexcept nogil:
    while step(walk):
        if not walk.leaving and walk.node.test.column == column:
            walk.leaving = True
            return walk.node
    return NULL


cdef int lay_branches(TreeState* tree, StreamNode* top, StreamNode* draft) noexcept nogil:
    """Go over the branches twice: to make a place for each carried subtree, then to move it."""
    cdef int32_t position, length, longest = 0
    cdef int moving
    cdef Walk walk = walk_from(top, False)
    cdef StreamNode* end
    cdef StreamNode* place
    while next_end(&walk, draft.test.column):
        longest = max(longest, walk.node.depth - top.depth)
    cdef StreamNode** path = <StreamNode**>allocate((longest + 1) * sizeof(StreamNode*))
    if not path:
        return -1
    for moving in range(2):
        walk = walk_from(top, False)
        while next_end(&walk, draft.test.column):
            end, length = walk.node, walk.node.depth - top.depth
            path[length] = end
            for position in range(length - 1, -1, -1):
                path[position] = path[position + 1].parent
            for position in range(end.width):
                if end.children[position]:
                    place = lay_branch(tree, draft, outcome_at(end, position), path, length)
                    if not place:
                        free(path)
                        return -1
                    if moving:
                        exchange(place, end.children[position])
    free(path)
    return 0


cdef StreamNode* lay_branch(
    TreeState* tree, StreamNode* draft, int32_t outcome, StreamNode** path, int32_t length
) noexcept nogil:
    """Follow `outcome`, then the conditions of `path`, making whatever nodes are not there yet."""
    cdef StreamNode* node = sprout(tree, draft, outcome)
    cdef int32_t i
    for i in range(length):
        if not node or (not node.test.form and set_test(tree, node, path[i].test) < 0):
            return NULL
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


cdef int tidy(TreeState* tree, StreamNode* top) noexcept nogil:
    """Renumber the depths, and collapse what is needless or too deep."""
    cdef Walk walk = walk_from(top, False)
    cdef StreamNode* node
    cdef int status = 0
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
            status |= collapse(tree, node)
        if not node.test.form:
            node.agreed = majority(&node.counts, tree.features.layout.labels)
        if node != top:
            node.parent.agreed = join(node.parent.agreed, node.agreed)
    return status

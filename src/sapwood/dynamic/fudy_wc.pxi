"""FuDy-WC (Bressan and Sozio, 2024, Algorithms 2 and 3).

A node that nears its limit starts a shadow, which advances only when an update reaches the node.
In the first half of its window the shadow builds a tree on a snapshot. In each next half of what
remains it replays the updates that came meanwhile, and rebuilds the topmost nodes that they made
too stale. On the last update it replaces the node.

Time is measured in shares of the node's witness: an update takes the larger of its share of the
rows and its share of the weight.

Many shadows are thrown away, because an ancestor's lands first. One that looks set for that puts
its work off, as long as it could still finish at a higher pace. Its tree is the same.
"""

# As shares of epsilon. A shadow starts in time for the longest window; the root's starts earlier,
# and so lands before its descendants have spent much on shadows that it would throw away.
cdef double START = 0.75, ROOT_END = 0.65
# Inside a shadow the mark rises from here to START, so that a delivered node has its own window.
cdef double FIRST_MARK = 0.5
# How many times its pace a shadow may take, to make up for work that it has put off. The shadows
# on one path may all hurry at once, whereas a forest's trees seldom peak on the same update.
cdef double HASTE_ALONE = 1.5, HASTE_IN_FOREST = 2
# A bound keeps this much above the cost so far, and rises at most so many times.
cdef double MARGIN = 1.2, MOST_RISE = 3
# A single tree's window and the shares above, for the benchmark that times its updates to them.
SHARES = (0.25, START, ROOT_END - 0.25, FIRST_MARK)

cdef enum:
    MOST_ROUNDS = 32  # of a shadow

# A moment in a shadow's window. Time is a share of the node's witness.
cdef struct Clock:
    int round
    double left       # of the window
    double round_end  # the value of `left` at which this round is due

# A node's replacement in the making: DELAY-APX (Algorithm 3).
cdef struct Shadow:
    Node* root           # NULL during the first round
    Build build
    Node* rebuilt        # the node of the shadow that `build` replaces
    int64_t tick         # of the last deletion replayed
    Cursor replayed      # in the log of the node that it shadows
    int64_t batch        # updates to replay in this round
    Node* marked
    Node* topmost        # those marked that have no marked ancestor
    int64_t bound        # on the work of this round's builds
    int64_t noise_bound  # the same if their labels prove to be noise; 0 in a forest
    int64_t spent
    int rounds
    double window        # its whole time
    Clock now
    Clock done           # how far its work has come, which may be behind
    int64_t batch_ends[MOST_ROUNDS + 1]  # by round, the length of the log when that began


cdef int fudy_wc(Tree* tree, uint32_t slot) except -1 nogil:
    """Restore the promises after an update to this row was counted."""
    cdef double weight = row_at(tree.store, slot).weight
    cdef Node* node = tree.root
    cdef double step, to_come, horizon = INFINITY
    while node:
        if is_small(tree, node):
            if is_past(node, tree.rule.epsilon):
                return rebuild(tree, node, SUBTREE)
        elif node.shadow or is_due_to_start(tree, node):
            if not node.shadow:
                start(tree, node, weight)
            # The updates until it lands, for each one so far. At the pace of the past, the shadow
            # with the fewest lands first.
            to_come = (<Shadow*>node.shadow).now.left * node.witness_rows / node.stale_rows
            step = max(1.0 / node.witness_rows, weight / node.witness_weight)
            if delay_apx(tree, node, step, to_come > horizon):
                return 0
            horizon = min(horizon, to_come)
        node = child_for(tree, node, slot)
    return 0


cdef inline bint is_due_to_start(const Tree* tree, const Node* node) noexcept nogil:
    # A forest's roots age at one pace. They start out of step, or all would need room at once.
    cdef double root_start = (ROOT_END - tree.rule.shadow_span) * (1 - tree.early)
    return is_past(node, tree.rule.epsilon * (START if node.parent else root_start))


cdef int start(Tree* tree, Node* node, double weight) except -1 nogil:
    """The window opens just before the update of this weight, which the snapshot includes."""
    cdef double epsilon = tree.rule.epsilon
    cdef double staleness = max(
        (node.stale_rows - 1.0) / node.witness_rows,
        (node.stale_weight - weight) / node.witness_weight,
    )
    cdef Shadow* shadow = <Shadow*>pool_require(tree.pool, sizeof(Shadow))
    memset(shadow, 0, sizeof(Shadow))
    node.shadow = shadow
    if not node.parent:
        tree.early = 0
    shadow.window = max(min(tree.rule.shadow_span * epsilon, epsilon - staleness), 0.0)
    shadow.now = shadow.done = Clock(0, shadow.window, shadow.window / 2)
    shadow.rounds = bit_length(<int64_t>(shadow.window * node.witness_rows) | 1)
    shadow.tick, shadow.replayed = tree.tick, log_end(&node.log)
    shadow.batch_ends[0] = node.log.count
    add_to_bounds(tree, shadow, node)
    return build_begin(&shadow.build, tree, node, tree.tick, SUBTREE)


cdef inline void add_to_bounds(const Tree* tree, Shadow* shadow, const Node* node) noexcept nogil:
    shadow.bound += build_bound(tree, node, False)
    if tree.rule.is_alone:
        shadow.noise_bound += build_bound(tree, node, True)


cdef int delay_apx(Tree* tree, Node* node, double step, bint may_wait) except -1 nogil:
    """Advance the node's shadow by one update's time. Gives whether it has replaced the node."""
    cdef Shadow* shadow = <Shadow*>node.shadow
    cdef double left, haste = HASTE_ALONE if tree.rule.is_alone else HASTE_IN_FOREST
    if step > shadow.now.left or is_past(node, tree.rule.epsilon):
        land(tree, node)
        return True
    pass_time(shadow, node, step)
    left = haste * shadow.now.left if may_wait else shadow.now.left
    step = min(shadow.done.left - left, haste * step)
    if step > 0:
        work_for(tree, node, step)
    return False


cdef inline void enter_round(const Shadow* shadow, Clock* clock, int number) noexcept nogil:
    clock.round, clock.round_end = number, ldexp(shadow.window, -number - 1)


cdef inline void pass_time(Shadow* shadow, const Node* node, double step) noexcept nogil:
    """This alone decides which updates each round replays, and so what the shadow's tree is."""
    cdef Clock* now = &shadow.now
    while step >= now.left - now.round_end:  # a heavy row may take several rounds
        step -= now.left - now.round_end
        now.left = now.round_end
        if now.round + 1 >= shadow.rounds:
            break
        enter_round(shadow, now, now.round + 1)
        shadow.batch_ends[now.round] = node.log.count
    now.left -= step


cdef int work_for(Tree* tree, Node* node, double step) except -1 nogil:
    """Do the work that belongs to this much time."""
    cdef Shadow* shadow = <Shadow*>node.shadow
    cdef Clock* done = &shadow.done
    while step >= done.left - done.round_end:
        work(tree, node, 1, 1)
        step -= done.left - done.round_end
        done.left = done.round_end
        if done.round == shadow.now.round:
            return 0
        begin_round(shadow, done.round + 1)
    # The replay takes the first quarter of a round, for only then is the rest of its work known.
    work(tree, node, 4 * step / done.round_end, step / (done.left - done.round_end))
    done.left -= step
    return 0


cdef void begin_round(Shadow* shadow, int number) noexcept nogil:
    shadow.batch = shadow.batch_ends[number] - shadow.batch_ends[shadow.done.round]
    shadow.bound = shadow.noise_bound = shadow.spent = shadow.build.foreseen = 0
    enter_round(shadow, &shadow.done, number)


cdef int land(Tree* tree, Node* node) except -1 nogil:
    """Finish the rounds that have begun, and a last one for the updates since."""
    cdef Shadow* shadow = <Shadow*>node.shadow
    work_for(tree, node, INFINITY)
    shadow.batch_ends[shadow.rounds] = node.log.count
    begin_round(shadow, shadow.rounds)
    work(tree, node, 1, 1)
    if node == tree.root:
        tree.height = shadow.build.height  # else a tree that was once deep would overrate its work
    replace(tree, &tree.root, node, shadow.root)
    shadow.root = NULL
    return 0


cdef int work(Tree* tree, Node* node, double of_batch, double of_builds) except -1 nogil:
    """Do these shares of the round's batch, and of what remains of its builds."""
    cdef Shadow* shadow = <Shadow*>node.shadow
    cdef int64_t steps = UNLIMITED if of_builds >= 1 else <int64_t>ceil(of_batch * shadow.batch)
    cdef int64_t bound, batch_end = shadow.batch_ends[shadow.done.round]
    cdef double rise
    while steps > 0 and shadow.replayed.count < batch_end:
        replay(tree, shadow, log_read(&node.log, &shadow.replayed))
        steps -= 1
    while steps > 0 and shadow.marked:
        sift(tree, shadow)
        steps -= 1
    if shadow.marked or shadow.replayed.count < batch_end:
        return 0
    if of_builds >= 1:
        return build(tree, shadow, UNLIMITED)
    # What a binned build costs depends on its rows, so its bound rises with its cost so far.
    bound = shadow.bound
    if shadow.build.foreseen:
        rise = MARGIN * shadow.spent / shadow.build.foreseen
        bound = <int64_t>(bound * min(max(rise, 1.0), MOST_RISE))
    # Noise may show only late in a round, with little time left to make up for it.
    bound = max(bound, shadow.noise_bound)
    # Should the bound still prove too low, the pace rises with the work done: so steeply that
    # even a far deeper tree is finished before the round's last update.
    steps = max(bound - shadow.spent, shadow.spent // 3, 8 * (shadow.spent - bound))
    return build(tree, shadow, <int64_t>(of_builds * steps) + 1)


cdef int replay(Tree* tree, Shadow* shadow, uint32_t update) except -1 nogil:
    cdef uint32_t slot = update & ~DELETION
    cdef double epsilon = tree.rule.epsilon
    cdef double rise = (START - FIRST_MARK) * shadow.done.round / shadow.rounds
    cdef double mark = epsilon * (FIRST_MARK + rise)
    cdef Node* node = shadow.root
    if update & DELETION:
        shadow.tick = row_at(tree.store, slot).died
    while node:
        prefetch_node(node)
        reserve_update(tree, node, update)
        count_update(tree, node, update)
        # A small node needs no window, so it may go to the limit.
        if not node.marked and is_past(node, epsilon if is_small(tree, node) else mark):
            node.marked = True
            node.next, shadow.marked = shadow.marked, node
        if node.marked:
            break  # all below it will be rebuilt
        node = child_for(tree, node, slot)
    return 0


cdef void sift(Tree* tree, Shadow* shadow) noexcept nogil:
    """Keep the next marked node unless an ancestor is marked too."""
    cdef Node* node = shadow.marked
    cdef Node* above = node.parent
    shadow.marked = node.next
    while above and not above.marked:
        above = above.parent
        tree.work += 1
    if not above:
        node.next, shadow.topmost = shadow.topmost, node
        add_to_bounds(tree, shadow, node)


cdef int build(Tree* tree, Shadow* shadow, int64_t budget) except -1 nogil:
    cdef int64_t granted = budget
    while budget > 0 and (shadow.build.job or shadow.topmost):
        if not shadow.build.job:
            shadow.rebuilt, shadow.topmost = shadow.topmost, shadow.topmost.next
            build_begin(&shadow.build, tree, shadow.rebuilt, shadow.tick, SUBTREE)
        if build_run(&shadow.build, &budget):
            tree.height = max(tree.height, shadow.build.height)
            if shadow.root:
                replace(tree, &shadow.root, shadow.rebuilt, build_end(&shadow.build, False))
            else:
                shadow.root = build_end(&shadow.build, False)
    shadow.spent += granted - budget
    return 0


cdef int resume_shadows(Tree* tree) except -1 nogil:
    """After loading: build the shadows that should be under way, so that no update has to."""
    # A finished shadow can land on the next update that reaches it, so those below it need none.
    cdef Node* waiting = tree.root
    cdef Node* node
    cdef int side
    waiting.next = NULL
    while waiting:
        node, waiting = waiting, waiting.next
        if not is_small(tree, node) and is_due_to_start(tree, node):
            start(tree, node, 0)
            work(tree, node, 1, 1)
            (<Shadow*>node.shadow).now.left = 0
        elif node.children[0]:
            for side in range(2):
                node.children[side].next, waiting = waiting, node.children[side]
    return 0

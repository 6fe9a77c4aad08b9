# The learner. It checks new rows, keeps the trees level with the store, and predicts.

cdef Recipe recipe_of(settings) except *:
    cdef Recipe recipe
    memset(&recipe, 0, sizeof(Recipe))
    recipe.loss = (<LossKind?>settings.loss).make(settings.loss_parameter)
    recipe.plain, recipe.effort = vars(settings.plain), vars(settings.effort)
    for shape in settings.shapes[:MAX_MEMBERS]:
        recipe.shapes[recipe.shape_count] = vars(shape)
        recipe.shape_count += 1
    recipe.auto_rate, recipe.auto_leaf = settings.auto_rate, settings.auto_leaf
    recipe.max_depth, recipe.max_bins = settings.max_depth, settings.max_bins
    recipe.l2_regularization, recipe.seed = settings.l2_regularization, settings.seed
    recipe.epsilon, recipe.responsiveness = settings.epsilon, settings.responsiveness
    recipe.worst_case = settings.schedule == "worst-case"
    return recipe


cdef void score_classes(
    const Ensemble* e, const double* x, double* scores, int32_t* codes
) noexcept nogil:
    """The raw score and the code of each of the ensemble's classes."""
    cdef double[MAX_CLASSES] by_output
    cdef int32_t at, output
    score_row(e, x, by_output)
    for at in range(e.class_count):
        output, codes[at] = output_of(e, &e.classes[at]), e.classes[at].code
        scores[at] = by_output[output] if output >= 0 else constant_score(e, &e.classes[at])


cdef class BoostedTrees(KeyedLearner):
    cdef Booster* booster
    cdef readonly object settings
    cdef const int8_t[::1] directions  # what the recipe points to
    cdef double lowest_target          # that the loss takes
    cdef bint awaits_columns           # whether a constrained column has yet to show its type

    def __cinit__(self, schema, settings):
        cdef Recipe recipe = recipe_of(settings)
        if settings.loss.classifies == (self.schema.labels is None):
            raise ValueError("the loss does not suit the kind of model")
        self.settings = settings
        self.hold(RowStore(self.schema, settings, packs=True))
        self.booster = booster_new(&recipe, self.store)
        self.lowest_target = settings.loss.lowest_target
        self.awaits_columns = bool(settings.monotonic)
        if settings.date_parts:  # a constrained date has none, since they fall as well as rise
            schema.divide_dates(partial(checks.directions, settings))

    def __dealloc__(self):
        booster_free(self.booster)

    # Refusing input

    def check_batch(self, batch):
        checks.check_batch(self.settings, batch)

    cdef int check_one(self, x, y) except -1:
        if self.schema.target < self.lowest_target:
            checks.check_targets(self.settings, np.array([self.schema.target]), in_batch=False)
        if self.schema.target < 0 and self.schema.layout.labels:  # a new label has no code yet
            checks.check_class_room(self.settings, self.schema, 1)
        if self.awaits_columns:
            self.awaits_columns = checks.check_row_types(self.settings, self.schema, x)
        return 0

    cdef int find_directions(self) except -1:
        """Constraints name columns, and columns may come late."""
        directions = np.zeros(self.schema.layout.width, dtype=np.int8)
        directions[self.schema.sources] = checks.directions(self.settings, self.schema.features)
        self.directions = directions
        self.booster.recipe.directed_columns = self.directions.shape[0]
        self.booster.recipe.directions = &self.directions[0] if self.directions.shape[0] else NULL
        return 0

    # Following the store

    cdef int catch_up(self) except -1 nogil:
        if self.booster.recipe.directed_columns != self.schema.layout.width:
            with gil:
                self.find_directions()
        return apply_history(self.booster, self.threads)

    cdef int catch_up_batch(self) except -1:
        if self.store.histories.log.count - self.store.histories.applied.count <= 2:
            return self.catch_up()  # taking the GIL back could take longer than this does
        with nogil:
            return self.catch_up()

    cdef int renew(self) except -1:
        """A sparse store's rows move to a new one, which replaces it only when all is done."""
        cdef BoostedTrees fresh = self
        if self.rows.is_sparse:
            fresh = BoostedTrees(self.schema, self.settings)
        try:
            if fresh is not self:
                self.rows.copy_to(fresh.rows)
            fresh.find_directions()
            with nogil:
                refit(fresh.booster, self.threads)
            fresh.booster.arrived = 0  # those guesses came of rows that may have gone
            if fresh is not self:
                fresh.store.work += self.work
                self.booster, fresh.booster = fresh.booster, self.booster
                self.rows, fresh.rows = fresh.rows, self.rows
                self.store, fresh.store = fresh.store, self.store
                self.directions = fresh.directions
        finally:
            if fresh is not self:
                hold_codes(fresh.booster, fresh.booster.live, False)
                if fresh.booster.shadow:
                    hold_codes(fresh.booster, fresh.booster.shadow, False)
                store_disown(fresh.store)
        return 0

    @property
    def work(self):
        return self.store.work + self.booster.work

    # Predicting

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        cdef const Ensemble* e = self.booster.live
        cdef double[MAX_CLASSES] scores
        cdef int32_t[MAX_CLASSES] codes
        score_classes(e, x, scores, codes)
        if e.class_count == 2:
            scores[0] = scores[1] - scores[0]
        apply_link(LOGISTIC if e.class_count == 2 else SOFTMAX, scores, e.class_count, codes, out)

    cdef double predict_row(self, const double* x) noexcept nogil:
        cdef const Ensemble* e = self.booster.live
        cdef double score, answer = NAN
        if self.schema.layout.labels:
            answer = self.predict_by_vote(x)
        elif e.outputs:
            score_row(e, x, &score)
            apply_link(e.recipe.loss.link, &score, 1, NULL, &answer)
        return answer

    def flatten(self, along=None):
        cdef const Ensemble* e = self.booster.live
        cdef Flattener flattener = Flattener(self.schema, along)
        cdef int32_t at, output
        cdef int32_t[::1] places = np.zeros(e.outputs + 1, dtype=np.int32)  # by output, in `base`
        if not e.witness_rows:
            return no_trees(self.schema)
        link, base, labels = LINKS[e.recipe.loss.link], [e.base[0] if e.outputs else 0.0], []
        if self.schema.labels is not None:
            link, labels = "softmax", self.schema.labels.codes()
            base, place_of = [ABSENT] * len(labels), {code: at for at, code in enumerate(labels)}
            for at in range(e.class_count):
                place, output = place_of[e.classes[at].code], output_of(e, &e.classes[at])
                base[place] = e.base[output] if output >= 0 else constant_score(e, &e.classes[at])
                if output >= 0 and len(labels) > 2:
                    places[output] = place
            if len(labels) == 2:
                link, base = "logistic", [base[1] - base[0]]
        add_trees(e, flattener, &places[0])
        return flattener.finish("summed", "gain", link=link, base=base, labels=labels)

    def freezing_pays(self, rows):
        return rows >= 500

    @property
    def plans(self):
        cdef const Ensemble* e = self.booster.live
        return [e.plans[at] for at in range(e.members)]

    @property
    def progress(self):
        """The share of the fit under way that is done, at least. Any thread may ask at any time."""
        cdef const Fit* fit = &self.booster.fit
        return min(fit.passed / max(<double>(fit.bound - fit.fixed_work), 1.0), 1.0)

    def count_nodes(self):
        return self.booster.live.node_count


cdef int add_trees(const Ensemble* e, Flattener flattener, const int32_t* places) except -1:
    """An inner node's value is the mean over the rows that are below it now."""
    cdef double[::1] weights = np.empty(e.node_count), values = np.empty(e.node_count)
    cdef const void* children[2]
    cdef const BoostNode* node
    cdef int32_t tree, at, child
    cdef double share
    for at in range(e.node_count - 1, -1, -1):
        child = e.nodes[at].child
        if child:
            weights[at] = weights[child] + weights[child + 1]
            share = weights[child] / weights[at] if weights[at] else 0.5
            values[at] = share * values[child] + (1 - share) * values[child + 1]
        else:
            weights[at] = e.nodes[at].weight / G_SCALE * e.scale.weight_unit
            values[at] = e.values[at]
    for tree in range(e.trees):
        flattener.add_tree(e.nodes + e.roots[tree], 1)
        while flattener.next_node():
            node = <const BoostNode*>flattener.node
            at = node - e.nodes
            flattener.set_weight(weights[at])
            flattener.add_answer(places[tree % e.outputs], values[at], values[at])
            if node.child:
                children[0], children[1] = e.nodes + node.child, e.nodes + node.child + 1
                flattener.add_split(&node.split, children, node.gain)
    return 0


assert checks.MAX_CLASSES == MAX_CLASSES

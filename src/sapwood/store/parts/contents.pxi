"""The Python object that owns a `Store`, and reads its rows out as arrays."""


cdef inline int check_held(const Store* store, uint32_t slot) except -1:
    if not 0 < slot <= store.last_slot or row_at(store, slot).died != ALIVE:
        raise KeyError(f"slot {slot} holds no row")
    return 0


cdef inline bint is_code(const Lexicon* lexicon, double value) noexcept nogil:
    if not (0 <= value < lexicon.size and value == <int32_t>value):
        return False
    return word_at(lexicon, <int32_t>value).value != NULL


cdef inline bint suits(const ColumnLayout* column, double value) noexcept nogil:
    if isnan(value):
        return True
    if column.categories:
        return is_code(column.categories, value)
    return column.kind != UNTYPED and not isinf(value)


@cython.final
cdef class RowStore:
    """Each row goes to `per_row` of the `readers`, which its key and the `seed` choose.

    A store that `packs` its values is smaller, but each value is a little slower to read.
    """

    def __cinit__(
        self, Schema schema not None, settings, int32_t readers=1, int32_t per_row=1,
        uint64_t seed=0, bint packs=False,
    ):
        cdef Store* store = &self.store
        cdef size_t size = readers * (sizeof(History) + sizeof(History*))
        if not 1 <= per_row <= readers:
            raise ValueError("the settings are out of range")
        if settings.class_weight == "balanced" and schema.labels is None:
            raise ValueError("only a classifier takes class weights")
        self.schema, self.settings = schema, settings
        store.layout, store.seed = &schema.layout, int.from_bytes(os.urandom(8)) | 1
        store.window_rows, store.window_micros = settings.window_rows, settings.window_micros
        store.latest, store.keys_left, store.packs = NO_TIME, True, packs
        store.readers, store.readers_per_row, store.sharing_seed = readers, per_row, seed
        store.histories = <History*>allocate(size)
        memset(store.histories, 0, size)
        store.members = <History**>(store.histories + readers)
        for reader in range(readers):
            store.histories[reader].pool = &store.pool
        self.declared, self.keys_given = set(), False
        store.balance.is_kept, store.balance.fits = settings.class_weight == "balanced", MOST_FITS
        self.weigh_classes(settings.class_weight if type(settings.class_weight) is dict else {})

    def __dealloc__(self):
        store_destroy(&self.store)

    def __len__(self):
        return self.store.rows

    @property
    def text_keys(self):
        return self.store.text_keys

    @property
    def timed_rows(self):
        return self.store.timed_rows

    @property
    def changed(self):
        """Whether any row has come or gone since the learner equalled a fresh fit."""
        return self.store.changed

    @changed.setter
    def changed(self, bint changed):
        self.store.changed = changed

    @property
    def version(self):
        """A value that is different after any row has come or gone, and in any other store."""
        return mix(self.store.seed), self.store.tick, self.store.next_serial

    @property
    def is_sparse(self):
        """Whether a renewal should move the rows to a new store, with `copy_to`.

        That pays where many slots are free, and it is the only way to change the class weights.
        """
        if self.next_weights is not None:
            return True
        return self.store.last_slot > self.store.rows + self.store.rows // 4 + 1024

    @property
    def spare_fits(self):
        """How many fits are saved up for keeping the classes in balance."""
        return self.store.balance.fits

    @spare_fits.setter
    def spare_fits(self, double fits):
        if not 0 <= fits <= MOST_FITS:
            raise ValueError("the spare fits are out of range")
        self.store.balance.fits = fits

    def weigh_classes(self, dict class_weights not None):
        """Set the factor of each label's rows, before any row is written. Other labels get 1."""
        cdef Vocabulary labels = Vocabulary()
        cdef int32_t place, code
        if self.store.last_slot or (class_weights and self.schema.labels is None):
            raise ValueError("only the empty store of a classifier takes class weights")
        by_code = {labels.add(label, 0): float(factor) for label, factor in class_weights.items()}
        factors, order = list(by_code.values()), labels.codes()
        cdef ClassWeight* table = <ClassWeight*>allocate(len(order) * sizeof(ClassWeight))
        for place, code in enumerate(order):
            table[place] = ClassWeight(word_at(&labels.lexicon, code).spelling, factors[code])
        free(self.store.class_weights)
        self.store.class_weights, self.store.weighted_classes = table, len(order)
        self.class_weights, self.weighted_labels, self.factors = class_weights, labels, factors

    def class_weight(self, label):
        code = self.weighted_labels.find(label)
        return 1.0 if code < 0 else self.factors[code]

    def declare(self, codes):
        """Keep these labels among the classes for good, by counting one more use of each."""
        for code in set(codes) - self.declared:
            if self.schema.labels is None or self.schema.labels.value(code) is None:
                raise ValueError("a declared class is unknown")
            count_use(self.store.layout.labels, code, 1)
            self.declared.add(code)

    def check_encoded(self, const double[:, ::1] values, const double[::1] targets):
        """Refuse rows from a file unless the schema could have encoded them."""
        cdef const Store* store = &self.store
        cdef Py_ssize_t row, column
        for row in range(targets.shape[0]):
            for column in range(store.layout.width):
                if not suits(&store.layout.columns[column], values[row, column]):
                    raise ValueError("a value does not suit its column")
            if store.layout.labels and not is_code(store.layout.labels, targets[row]):
                raise ValueError("a label is unknown")

    def slots(self):
        """The slots of the rows held, in their order of arrival."""
        cdef const Store* store = &self.store
        cdef uint32_t[::1] slots = np.empty(store.rows, dtype=np.uint32)
        cdef uint32_t slot, found = 0
        cdef int64_t latest = -1
        cdef bint in_order = True
        for slot in range(1, store.last_slot + 1):
            if row_at(store, slot).died == ALIVE:
                slots[found], found = slot, found + 1
                in_order &= serial_of(store, slot) > latest
                latest = serial_of(store, slot)
        if in_order:
            return slots.base
        cdef int64_t[::1] serials = np.empty(store.rows, dtype=np.int64)
        for found in range(store.rows):
            serials[found] = serial_of(store, slots[found])
        return slots.base[np.argsort(serials.base, kind="stable")]

    def read(self, chosen=None, bint given_weights=False):
        """The keys, values, targets, weights and times of the rows in these slots, or of all.

        The weights are those that a learner sees, or with `given_weights` those of the user.
        """
        cdef const Store* store = &self.store
        cdef const uint32_t[::1] slots = self.slots() if chosen is None else chosen
        cdef Py_ssize_t row, rows = slots.shape[0]
        cdef double[:, ::1] values = np.empty((rows, store.layout.width))
        cdef double[::1] targets = np.empty(rows), weights = np.empty(rows)
        cdef int64_t[::1] times = np.empty(rows, np.int64), numbers = np.empty(rows, np.int64)
        cdef bint has_text = False
        cdef uint32_t slot
        for row in range(rows):
            slot = slots[row]
            check_held(store, slot)
            if store.layout.width:
                read_row(store, slot, store.layout.width, &values[row, 0])
            targets[row], weights[row] = row_at(store, slot).target, row_at(store, slot).weight
            if given_weights:
                weights[row] = given_weight_of(store, slot)
            times[row], numbers[row] = time_of(store, slot), key_of(store, slot).number
            has_text |= key_of(store, slot).text != NULL
        keys = numbers.base
        if has_text:
            keys = [key_object(key_of(store, slots[row])) for row in range(rows)]
        return keys, values.base, targets.base, weights.base, times.base

    def find_copies(self, batch):
        """The slot of each row's oldest copy. A row that is given again gets its next copy."""
        cdef const double[:, ::1] values = batch.values
        cdef const double[::1] targets = batch.targets
        cdef uint32_t[::1] slots = np.zeros(values.shape[0], dtype=np.uint32)
        cdef Py_ssize_t row, found = 0
        cdef int64_t work = self.store.work
        while found < values.shape[0]:
            slots[found] = find_oldest_copy(
                &self.store, &values[found, 0] if values.shape[1] else NULL,
                values.shape[1], targets[found],
            )
            if not slots[found]:
                break
            hide_copy(&self.store, slots[found])
            found += 1
        for row in range(found):
            show_copy(&self.store, slots[row])
        self.store.work = work  # a refused call changes nothing
        if found < values.shape[0]:
            raise KeyError(f"row {found} is not held, or not that many times")
        return slots.base

    def read_age(self, uint32_t slot):
        """A row's key, time, serial and weight, and the slots below it in the heap of ages."""
        cdef const Store* store = &self.store
        check_held(store, slot)
        below = younger(store, slot, 0), younger(store, slot, 1)
        key, weight = key_object(key_of(store, slot)), row_at(store, slot).weight
        return key, time_of(store, slot), serial_of(store, slot), weight, below

    def read_expiring(self, int64_t now):
        """The slots and times of the rows that would leave a window of time that ended `now`."""
        cdef Py_ssize_t row, rows = find_expiring(&self.store, now, NULL)
        cdef uint32_t[::1] slots = np.empty(rows, dtype=np.uint32)
        cdef int64_t[::1] times = np.empty(rows, dtype=np.int64)
        if rows:
            find_expiring(&self.store, now, &slots[0])
        for row in range(rows):
            times[row] = time_of(&self.store, slots[row])
        return slots.base, times.base

    def count_categories(self):
        """For each column of categories, how many of the rows held have each code."""
        cdef const Store* store = &self.store
        cdef int64_t[::1] counts
        cdef double code
        cdef Py_ssize_t at
        cdef uint32_t slot
        chosen = [at for at in range(store.layout.width) if store.layout.columns[at].categories]
        sizes = [store.layout.columns[at].categories.size for at in chosen]
        cdef const int64_t[::1] columns = np.array(chosen, dtype=np.int64)
        cdef const int64_t[::1] starts = np.cumsum([0, *sizes], dtype=np.int64)
        counts = np.zeros(sum(sizes), dtype=np.int64)
        for slot in range(1, store.last_slot + 1 if chosen else 0):
            if row_at(store, slot).died == ALIVE:
                for at in range(columns.shape[0]):
                    code = value_at(store, slot, columns[at])
                    if not isnan(code):
                        counts[starts[at] + <int64_t>code] += 1
        return dict(zip(chosen, np.split(counts.base, starts.base[1:])))

    def sample(self, Py_ssize_t size):
        """The slots of about this many rows, or of all.

        In a fresh fit they depend on the rows alone, and so tell nothing of deleted ones. After a
        change they are drawn from the slots, which takes no pass over all the rows.
        """
        cdef const Store* store = &self.store
        cdef uint32_t slot
        if store.rows <= size:
            return self.slots()
        random = np.random.default_rng(0)
        if not store.changed:
            return random.choice(self.slots(), size, replace=False)
        drawn = 1 + random.choice(store.last_slot, size * store.last_slot // store.rows, False)
        held = [slot for slot in drawn.tolist() if row_at(store, slot).died == ALIVE]
        return np.array(held, dtype=np.uint32)

    def read_window(self):
        """The oldest row's slot, the latest time seen, and the next row's serial."""
        return self.store.oldest, self.store.latest, self.store.next_serial

    def counters(self):
        next_key = self.store.next_key if self.store.keys_left else None
        return {"latest": self.store.latest, "next_key": next_key}

    def restore_counters(self, int64_t latest, next_key):
        cdef Store* store = &self.store
        if latest < store.latest or (next_key is not None and next_key < store.next_key):
            raise ValueError("the counters are behind the rows")
        store.latest = latest
        store.keys_left = store.keys_left and next_key is not None
        store.next_key = INT64_MAX if next_key is None else next_key

    def copy_to(self, RowStore other not None):
        """Put every row in an empty store of the same schema, in their order of arrival."""
        cdef const Store* store = &self.store
        cdef double[::1] x = np.empty(store.layout.width + 1)
        cdef const uint32_t[::1] slots = self.slots()
        cdef double target
        cdef uint32_t slot
        cdef Key key
        cdef Py_ssize_t row
        other.weigh_classes(self.class_weights if self.next_weights is None else self.next_weights)
        other.declared, other.unused_index = self.declared, self.unused_index
        other.keys_given = self.keys_given
        with nogil:
            for row in range(slots.shape[0]):
                slot = slots[row]
                key, target = key_of(store, slot), row_at(store, slot).target
                read_row(store, slot, store.layout.width, &x[0])
                put_row(
                    &other.store, &x[0], target, hash_row(&other.store, &x[0], target),
                    given_weight_of(store, slot), &key, time_of(store, slot), 0,
                )
        other.restore_counters(**self.counters())
        other.shows_deleted, other.spare_fits = self.shows_deleted, self.spare_fits

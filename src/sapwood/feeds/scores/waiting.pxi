# The predictions for rows that wait for a label, in a few dozen bytes each.
#
# A dict would take over a hundred bytes a row, so records of one length are packed into many short
# strings of bytes. The digest of a row's key chooses the string, and is then searched for in it.
# A change makes a new string, so a save can share the strings instead of copying them all.

MOST_ROWS, MOST_BYTES = 1_100_000, 48_000_000
FEW_BYTES = 8 << 20

cdef enum:
    BUCKETS = 1 << 14

# A record is this, then the answer, then zeros up to the length that all records have.
cdef packed struct Wait:
    uint64_t digest
    uint32_t serial       # tells the order of arrival, and may wrap around
    uint8_t was_learned   # the row has had a label before, so it must not be predicted again
    uint16_t group        # which of the columns `marks` is of
    uint8_t[MARKS] marks


cdef inline Wait wait_in(const char* record) noexcept:
    cdef Wait wait
    memcpy(&wait, record, sizeof(Wait))
    return wait


@cython.final
cdef class Waiting:
    """Past a limit, the oldest rows leave."""

    cdef list buckets  # each has its oldest record first
    cdef Py_ssize_t size
    cdef uint32_t serial
    cdef readonly Py_ssize_t count

    def __cinit__(self):
        self.buckets, self.size = [b""] * BUCKETS, sizeof(Wait)

    cdef bytes get(self, uint64_t digest, bint remove):
        """The row's record, or None."""
        if not self.count:
            return None
        cdef bytes bucket = self.buckets[digest % BUCKETS]
        cdef const char* records = bucket
        cdef Py_ssize_t at = 0, end = len(bucket)
        while at < end and memcmp(records + at, &digest, sizeof(digest)):
            at += self.size
        if at == end:
            return None
        if remove:
            self.buckets[digest % BUCKETS] = records[:at] + records[at + self.size:end]
            self.count -= 1
        return records[at:at + self.size]

    cdef int add(self, Wait wait, bytes answer) except -1:
        """The row must not be here already."""
        if <Py_ssize_t>sizeof(Wait) + len(answer) > self.size:
            self.widen(sizeof(Wait) + len(answer))
        self.serial += 1
        wait.serial = self.serial
        cdef bytes record = (<char*>&wait)[:sizeof(Wait)] + answer
        if len(record) < self.size:
            record = record.ljust(self.size, b"\0")
        self.buckets[wait.digest % BUCKETS] += record
        self.count += 1
        return self.make_room(self.size)

    cdef int widen(self, Py_ssize_t size) except -1:
        """A new class makes the answers longer."""
        self.make_room(size)
        wider = [b""] * BUCKETS
        for number, bucket in enumerate(self.buckets if self.count else ()):
            for at in range(0, len(bucket), self.size):
                wider[number] += bucket[at:at + self.size].ljust(size, b"\0")
        self.buckets, self.size = wider, size
        return 0

    cdef int make_room(self, Py_ssize_t size) except -1:
        """An eleventh leaves at a time, since finding the oldest takes a pass over all."""
        cdef Py_ssize_t most = min(<Py_ssize_t>MOST_ROWS, <Py_ssize_t>MOST_BYTES // size)
        if self.count <= most:
            return 0
        ages = {at: self.ages(bucket) for at, bucket in enumerate(self.buckets) if bucket}
        staying, every = most * 10 // 11, np.concatenate(list(ages.values()))
        every.partition(staying)
        for at, age in ages.items():
            leaving = np.count_nonzero(age >= every[staying])
            self.buckets[at] = self.buckets[at][leaving * self.size:]
            self.count -= leaving
        return 0

    cdef ages(self, bytes bucket):
        return np.uint32(self.serial) - self.as_table(bucket)[:, 8:12].copy().view(np.uint32)[:, 0]

    cdef as_table(self, bytes records):
        return np.ndarray((len(records) // self.size, self.size), np.uint8, records)

    def state(self):
        """The latest serial number, and tables of the records. Few are copied, and many shared."""
        parts = [b"".join(self.buckets)] if self.count * self.size < FEW_BYTES else self.buckets
        return {"serial": self.serial, "tables": [self.as_table(part) for part in parts if part]}

    def restore(self, dict state not None):
        """A table of one bucket gives way, in the state, to one that shares this memory."""
        cdef const uint8_t[:, ::1] table
        cdef const char* record
        cdef Py_ssize_t at, row
        cdef list tables = state["tables"]
        self.serial = state["serial"]
        for at in range(len(tables)):
            table = tables[at]
            if not self.count and table.shape[1] >= <Py_ssize_t>sizeof(Wait):
                self.size = table.shape[1]
            if table.shape[1] != self.size or not table.shape[0]:
                raise ValueError("the waiting rows are malformed")
            for row in range(table.shape[0]):
                record = <const char*>&table[row, 0]
                self.buckets[wait_in(record).digest % BUCKETS] += record[:self.size]
                self.count += 1
            if len(tables) > 1:
                tables[at] = self.as_table(self.buckets[wait_in(record).digest % BUCKETS])

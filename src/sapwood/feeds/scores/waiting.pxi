# The predictions for rows that wait for a label, in a few dozen bytes each.
#
# A dict would take over a hundred bytes a row, so records of one length are packed into many short
# byte arrays. The digest of a row's key chooses the array, and is then searched for in it.

MOST_ROWS, MOST_BYTES = 1_100_000, 48_000_000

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

    cdef list buckets  # each has its oldest record first, or is None
    cdef Py_ssize_t size
    cdef uint32_t serial
    cdef readonly Py_ssize_t count

    def __cinit__(self):
        self.buckets, self.size = [None] * BUCKETS, sizeof(Wait)

    cdef bytes get(self, uint64_t digest, bint remove):
        """The row's record, or None."""
        if not self.count or (bucket := self.buckets[digest % BUCKETS]) is None:
            return None
        cdef const char* records = <bytearray>bucket
        cdef Py_ssize_t at = 0, end = len(<bytearray>bucket)
        while at < end and memcmp(records + at, &digest, sizeof(digest)):
            at += self.size
        if at == end:
            return None
        cdef bytes record = records[at:at + self.size]
        if remove:
            del bucket[at:at + self.size]
            self.count -= 1
        return record

    cdef bytearray bucket_for(self, uint64_t digest):
        if self.buckets[digest % BUCKETS] is None:
            self.buckets[digest % BUCKETS] = bytearray()
        return self.buckets[digest % BUCKETS]

    cdef int add(self, Wait wait, bytes answer) except -1:
        """The row must not be here already."""
        if <Py_ssize_t>sizeof(Wait) + len(answer) > self.size:
            self.widen(sizeof(Wait) + len(answer))
        self.serial += 1
        wait.serial = self.serial
        cdef bytearray bucket = self.bucket_for(wait.digest)
        cdef Py_ssize_t at = len(bucket)
        PyByteArray_Resize(bucket, at + self.size)
        cdef char* record = <char*>bucket + at
        memset(record, 0, self.size)
        memcpy(record, &wait, sizeof(Wait))
        memcpy(record + sizeof(Wait), <const char*>answer, len(answer))
        self.count += 1
        return self.make_room(self.size)

    cdef int widen(self, Py_ssize_t size) except -1:
        """A new class makes the answers longer."""
        self.make_room(size)
        wider = [None] * BUCKETS
        for number, bucket in enumerate(self.buckets):
            if bucket:
                wider[number] = bytearray()
                for at in range(0, len(bucket), self.size):
                    wider[number] += bucket[at:at + self.size].ljust(size, b"\0")
        self.buckets, self.size = wider, size
        return 0

    cdef int make_room(self, Py_ssize_t size) except -1:
        """An eleventh leaves at a time, since finding the oldest takes a pass over all."""
        cdef Py_ssize_t most = min(<Py_ssize_t>MOST_ROWS, <Py_ssize_t>MOST_BYTES // size)
        if self.count <= most:
            return 0
        buckets, staying = [bucket for bucket in self.buckets if bucket], most * 10 // 11
        ages = [np.uint32(self.serial) - self.serials(bucket) for bucket in buckets]
        too_old = np.partition(np.concatenate(ages), staying)[staying]
        for bucket, age in zip(buckets, ages):
            leaving = np.count_nonzero(age >= too_old)
            del bucket[:leaving * self.size]
            self.count -= leaving
        return 0

    cdef serials(self, bucket):
        table = np.frombuffer(bucket, np.uint8).reshape(-1, self.size)
        return table[:, 8:12].copy().view(np.uint32)[:, 0]

    def state(self):
        """A table of the records, one bucket after another, and the latest serial number."""
        records = b"".join(filter(None, self.buckets))
        return np.frombuffer(records, np.uint8).reshape(-1, self.size), self.serial

    def restore(self, const uint8_t[:, ::1] table not None, uint32_t serial):
        if self.count or table.shape[1] < <Py_ssize_t>sizeof(Wait):
            raise ValueError("the waiting rows are malformed")
        self.size, self.serial = table.shape[1], serial
        cdef const char* record
        for row in range(table.shape[0]):
            record = <const char*>&table[<Py_ssize_t>row, 0]
            self.bucket_for(wait_in(record).digest).extend(record[:self.size])
            self.count += 1

"""Keys from Python's values, and back."""


cdef int read_key(object value, Key* key) except -1:
    cdef Py_ssize_t length
    if isinstance(value, str):
        key.text = PyUnicode_AsUTF8AndSize(value, &length)
        key.number = length
        return 0
    if type(value) is not int:
        if isinstance(value, (bool, np.timedelta64)) or not isinstance(value, (int, np.integer)):
            raise ValueError(f"a key must be an integer or a string, got {value!r:.60}")
    try:
        key.text, key.number = NULL, int(value)
    except OverflowError:
        raise ValueError(f"the key {value} does not fit in 64 bits; give it as a string") from None
    return 0


cdef object key_object(Key key):
    return PyUnicode_DecodeUTF8(key.text, key.number, NULL) if key.text else key.number


@cython.final
cdef class Keys:
    """A batch's keys, from an int64 array or a list."""

    def __cinit__(self, source):
        cdef Py_ssize_t row = 0
        self.source, self.count = source, len(source)
        if not isinstance(source, list):
            self.numbers = source
            return
        self.items = <Key*>allocate(self.count * sizeof(Key))
        try:
            for row in range(self.count):
                read_key(source[row], &self.items[row])
        except ValueError as error:
            raise located(error, "keys", row) from None

    def __dealloc__(self):
        free(self.items)

    def array(self):
        """As int64 if all are integers, else as objects."""
        if isinstance(self.source, list) and any([isinstance(key, str) for key in self.source]):
            return np.array([key_object(self.items[at]) for at in range(self.count)], dtype=object)
        return np.array(self.source, dtype=np.int64)

    def check_distinct(self, error):
        keys = self.array() if self.items else self.source
        if keys.dtype != object:
            keys = keys if (keys[1:] > keys[:self.count - 1]).all() else np.sort(keys)
            twice = keys[1:][keys[1:] == keys[:self.count - 1]].tolist()
        else:
            seen = set()
            twice = [key for key in keys if key in seen or seen.add(key)]
        if twice:
            raise error(f"the key {twice[0]!r} is given twice")

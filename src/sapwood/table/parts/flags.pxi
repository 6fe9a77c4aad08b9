# What a schema notes about each column as it learns. Only schema.pyx looks at this.

from cpython.bytearray cimport PyByteArray_AS_STRING

cdef tuple BOOLEAN = (bool, np.bool_)


# What a column has had, as bits.
cdef enum:
    HAD_MISSING = 1
    HAD_DATES = 2  # as its numbers
    HAD_TEXT = 4   # among its categories, and likewise the next two
    HAD_BOOLEANS = 8
    HAD_OTHERS = 16
    HAD_CATEGORIES = 28
    HAD_OTHER_UNITS = 32  # its first number was no date in seconds
    IS_PART = 64


cdef inline unsigned char* had(Schema schema) noexcept:
    return <unsigned char*>PyByteArray_AS_STRING(schema.flags)


cdef int widen(Schema schema, name, int flags) except -1:
    """Append an encoded column that has no kind yet."""
    cdef int32_t column = schema.layout.width
    cdef size_t size = (column + 1) * sizeof(ColumnLayout)
    schema.layout.columns = <ColumnLayout*>reallocate(schema.layout.columns, size)
    schema.row = <double*>reallocate(schema.row, (column + 1) * sizeof(double))
    schema.recent_columns = <int32_t*>reallocate(schema.recent_columns, 4 * (column + 1))
    schema.layout.columns[column] = ColumnLayout(UNTYPED, NULL)
    schema.row[column], schema.recent_columns[column] = NAN, -1
    schema.names.append(name)
    schema.vocabularies.append(None)
    schema.recent_keys.append(schema.positions)  # a dict is never a key
    schema.flags.append(flags)
    schema.layout.width += 1
    return 0


cdef list flagged(Schema schema, int bit):
    return [column for column in range(schema.layout.width) if had(schema)[column] & bit]


cdef int flag(Schema schema, int bit, set columns) except -1:
    cdef int32_t column
    for column in range(schema.layout.width):
        had(schema)[column] = had(schema)[column] & ~bit | (bit if column in columns else 0)
    return 0


cdef inline void note_missing(Schema schema, const double* row) noexcept:
    cdef unsigned char* flags = had(schema)
    cdef int32_t column
    for column in range(schema.layout.width):
        flags[column] |= HAD_MISSING if isnan(row[column]) else 0


cdef inline int sort_of(object category) except -1:
    if isinstance(category, str):
        return HAD_TEXT
    return HAD_BOOLEANS if isinstance(category, BOOLEAN) else HAD_OTHERS


cdef inline bint has_other_sorts(Schema schema, int32_t column, object category) except -1:
    cdef int sorts = had(schema)[column] & HAD_CATEGORIES
    return sorts & ~HAD_TEXT if isinstance(category, str) else sorts & HAD_TEXT

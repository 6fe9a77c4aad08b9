# The columns that a schema derives from its dates, since a tree cannot find the hour in a count of
# seconds. They are encoded columns like any other, but no input has them. The user's own columns
# are the schema's `features`.
#
# A date is an instant in UTC by the time that it is a number, and so are its parts. One without a
# zone counts as UTC, which leaves its hour as it was written.

from libc.math cimport floor, fmod

from itertools import combinations


cdef enum PartKind:
    HOUR
    WEEKDAY
    DAY_OF_YEAR
    DIFFERENCE

cdef struct Part:
    int32_t column
    int32_t kind
    int32_t date     # the column that it comes from
    int32_t earlier  # the column that a difference subtracts; otherwise the same again

cdef enum:
    MOST_COMPARED = 4  # date columns, since their differences grow with the square
    DAY = 86400

cdef tuple PART_NAMES = ("hour({})", "weekday({})", "day_of_year({})", "{} - {}")


cdef inline double remainder_of(double whole, double divisor) noexcept nogil:
    """From 0 up, also for the days before 1970."""
    return fmod(fmod(whole, divisor) + divisor, divisor)


cdef inline int days_before(int years) noexcept nogil:
    """The days in this many years, counted from the start of one such as 1601 or 2001."""
    return 365 * years + years // 4 - years // 100 + years // 400


cdef inline double part_value(int32_t kind, double seconds, double earlier) noexcept nogil:
    cdef double days = floor(seconds / DAY)
    cdef int day, years
    if kind == DIFFERENCE or isnan(seconds):
        return seconds - earlier
    if kind == HOUR:
        return floor((seconds - days * DAY) / 3600)
    if kind == WEEKDAY:
        return remainder_of(days + 3, 7)  # Monday is 0, and 1970 began on a Thursday
    # The calendar repeats every 400 years, and one such cycle began 369 years before 1970.
    day = <int>remainder_of(days + days_before(369), days_before(400))
    years = day // 365
    return day - days_before(years - (days_before(years) > day)) + 1


cdef inline void fill_parts(Schema schema, double* row) noexcept:
    cdef const Part* part
    cdef Py_ssize_t at
    for at in range(len(schema.parts)):
        part = <const Part*>PyByteArray_AS_STRING(schema.packed_parts) + at
        row[part.column] = part_value(part.kind, row[part.date], row[part.earlier])


cdef object part_values(int32_t kind, const double[:] dates, const double[:] earlier):
    cdef double[::1] values = np.empty(min(dates.shape[0], earlier.shape[0]))
    cdef Py_ssize_t row
    for row in range(values.shape[0]):
        values[row] = part_value(kind, dates[row], earlier[row])
    return values.base


cdef list wanted_parts(Schema schema):
    """The parts that a fresh fit would give the dates, in its order, as (kind, date, earlier)."""
    if schema.undivided is None:
        return []
    columns = zip(schema.sources, schema.undivided(schema.features))
    dates = [at for at, is_undivided in columns if schema.form(at) == "date" and not is_undivided]
    parts = [(kind, date, date) for date in dates for kind in range(<int>DIFFERENCE)]
    for earlier, date in combinations(dates[:<int>MOST_COMPARED], 2):
        parts.append((<int>DIFFERENCE, date, earlier))
    return parts[:MAX_COLUMNS - len(schema.features)]


cdef int add_part(Schema schema, tuple part) except -1:
    cdef int32_t column = schema.layout.width, date, earlier
    kind, date, earlier = part
    names = [schema.names[date], schema.names[earlier]]
    name = PART_NAMES[kind].format(*[n if isinstance(n, str) else f"x[{n}]" for n in names])
    while name in schema.positions:
        name += "_"
    widen(schema, name, IS_PART | (had(schema)[date] | had(schema)[earlier]) & HAD_MISSING)
    schema.set_kind(column, NUMBER, "duration" if kind == DIFFERENCE else None)
    schema.packed_parts += np.array([column, *part], np.int32).tobytes()
    schema.parts[column] = part
    return 0


cdef int add_new_parts(Schema schema) except -1:
    """Columns are only ever appended, so the parts of a date that comes late go last."""
    if schema.has_new_dates:
        schema.has_new_dates, present = False, set(schema.parts.values())
        for part in wanted_parts(schema):
            if part not in present and schema.layout.width < MAX_COLUMNS:
                add_part(schema, part)
    return 0


cdef object by_feature(Schema schema, amounts, axis):
    if not schema.parts:
        return amounts
    amounts = np.moveaxis(np.array(amounts, dtype=np.float64), axis, 0)
    for column, (_, date, earlier) in schema.parts.items():
        amounts[date] += amounts[column] / 2
        amounts[earlier] += amounts[column] / 2
    return np.ascontiguousarray(np.moveaxis(amounts[schema.sources], 0, axis))

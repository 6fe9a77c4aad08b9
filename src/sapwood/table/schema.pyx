cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GET_ITEM
from libc.math cimport NAN, fabs, isnan
from libc.stdlib cimport free

from sapwood.kernels.memory cimport reallocate
from sapwood.table.cells cimport CATEGORY, NUMBER, UNTYPED, is_temporal, kind_of, plain, to_number

import difflib
from bisect import bisect_left

import numpy as np

from sapwood.table.alignment import as_row, check_mask, check_name, column_order, matches_by_label
from sapwood.table.errors import InColumn, located
from sapwood.table.forms import Seconds, check_form, date_seconds, form_of, is_in_other_units
from sapwood.table.spellings import check_not_numbers, tidied, twin_of
from sapwood.table.vocabulary import check_category

MAX_COLUMNS = 10_000
MAX_CLASSES = 65_535
# A weight, a target or their product may be this large, so that sums of them stay finite.
MAX_MAGNITUDE = 1e300
cdef double largest = MAX_MAGNITUDE
# Up to this many classes, one that has lost its rows is never displaced by a new one.
cdef int REMEMBERED_CLASSES = 256

include "parts/flags.pxi"
include "parts/date_parts.pxi"
include "parts/quick_values.pxi"
include "parts/schema_state.pxi"


@cython.final
cdef class Schema:
    def __cinit__(self, bint classifies, categorical=None, bint adds_columns=False, recycles=False):
        self.names, self.positions, self.vocabularies, self.recent_keys = [], {}, [], []
        self.features, self.sources, self.headings, self.forms_by_column = [], [], {}, {}
        self.flags, self.parts, self.packed_parts = bytearray(), {}, bytearray()
        self.declared = [] if categorical is None else list(categorical)
        if self.declared and all([isinstance(item, bool) for item in self.declared]):
            self.mask = categorical
            self.declared = [at for at, item in enumerate(self.declared) if item]
        self.adds_columns, self.recycles = adds_columns, recycles
        if classifies:
            self.labels = Vocabulary(REMEMBERED_CLASSES if recycles else None)
            self.layout.labels = &self.labels.lexicon

    def __dealloc__(self):
        free(self.layout.columns)
        free(self.row)
        free(self.recent_columns)

    # Columns

    @property
    def named(self):
        return any([isinstance(name, str) for name in self.features])

    @property
    def forms(self):
        """For each column, how its numbers are shown."""
        return [self.form(column) for column in range(self.layout.width)]

    def matches_by_label(self, labels):
        return matches_by_label(labels, self.headings)

    def names_for(self, labels):
        """The names of the columns with these labels. Any other label stays as it is."""
        found = [self.headings.get(str(label)) for label in labels]
        if None in found and all([label in self.positions for label in labels]):
            return list(labels)
        return [label if name is None else name for label, name in zip(labels, found)]

    def form(self, column):
        return self.forms_by_column.get(column)

    def kind(self, int32_t column):
        return self.layout.columns[column].kind if 0 <= column < self.layout.width else UNTYPED

    def is_declared(self, name, column):
        """Whether `categorical_features` lists this column, by name or by index."""
        declared = self.declared
        if not declared or column in self.parts:
            return False
        return name in declared or column - bisect_left(list(self.parts), column) in declared

    def define(self, list names, headings=None, parts=()):
        """Take the first columns. A model is not kept if its first call fails.

        `parts` are a saved schema's parts of dates, by column.
        """
        if not names and not self.adds_columns:
            raise ValueError("the first row has no columns")
        self.check_room(len(names) + len(parts))
        if self.mask is not None:
            check_mask(self.mask, names, self.adds_columns)
        for name in names:
            self.add_column(name)
            while self.layout.width in parts:
                add_part(self, parts[self.layout.width])
        if headings is not None:
            if len(set(headings)) < len(headings) or set(map(type, headings)) != {str}:
                raise ValueError("the columns' labels must differ as text")
            self.headings = dict(zip(headings, names)) | self.headings
        for name in self.declared:
            if not (self.adds_columns or name in self.positions or name in range(len(names))):
                raise ValueError(f"categorical_features: {self.unknown_column(name)}")
        self.defined = True

    def check_room(self, new_columns):
        if self.layout.width + new_columns > MAX_COLUMNS:
            raise ValueError(
                f"{self.layout.width + new_columns:,} columns; the limit is {MAX_COLUMNS:,}"
            )

    def add_column(self, name):
        cdef int32_t column = self.layout.width
        if name in self.positions:
            raise ValueError(f"there are two columns named {name!r}")
        widen(self, name, HAD_MISSING if self.defined else 0)  # in the earlier rows
        if not isinstance(name, str) and name != len(self.features):
            if str(name) not in self.positions:
                self.headings[str(name)] = name
        self.positions[name] = column
        self.features.append(name)
        self.sources.append(column)
        if self.is_declared(name, column):
            self.set_kind(column, CATEGORY)

    def set_kind(self, int32_t column, Kind kind, form=None):
        cdef Vocabulary vocabulary
        if not 0 <= column < self.layout.width or self.layout.columns[column].kind != UNTYPED:
            return
        if kind == CATEGORY:
            vocabulary = self.vocabularies[column] = Vocabulary(0 if self.recycles else None)
            self.layout.columns[column].categories = &vocabulary.lexicon
        elif kind == NUMBER and form is not None:
            self.forms_by_column[column] = form
            had(self)[column] |= HAD_DATES if form == "date" else 0
            if form == "date":
                self.has_new_dates = True
        self.layout.columns[column].kind = kind

    def unknown_column(self, name):
        near = difflib.get_close_matches(str(name), map(str, self.features), n=1, cutoff=0)
        hint = f"; the nearest known name is {near[0]!r}" if near else ""
        if not self.named:
            hint = "; the model's columns have no names"
        return ValueError(f"unknown column {name!r}{hint}")

    # Parts of dates

    def divide_dates(self, undivided):
        """Give each date its parts, unless its entry in `undivided(features)` is true."""
        self.undivided = undivided

    @property
    def has_late_parts(self):
        """Whether a column came after some parts, so that a fresh fit has another order."""
        fresh = enumerate(wanted_parts(self), len(self.features))
        return bool(self.parts) and self.parts != dict(fresh)

    def add_new_parts(self):
        add_new_parts(self)

    def part_values(self, column, numbers):
        """A part for many rows. `numbers` gives the values of a column."""
        kind, date, earlier = self.parts[column]
        return part_values(kind, numbers(date), numbers(earlier))

    def by_feature(self, amounts, axis=-1):
        """Add each part's amount to its date's. A difference goes half to each of its dates."""
        return by_feature(self, amounts, axis)

    # Values

    @property
    def learned_missing(self):
        """The columns in which a missing value was learned."""
        return flagged(self, HAD_MISSING)

    @learned_missing.setter
    def learned_missing(self, columns):
        flag(self, HAD_MISSING, set(columns))

    @property
    def in_other_units(self):
        """The columns of plain numbers whose first was no date in seconds."""
        return flagged(self, HAD_OTHER_UNITS)

    @in_other_units.setter
    def in_other_units(self, columns):
        flag(self, HAD_OTHER_UNITS, set(columns))

    def note_missing(self, const double[:, ::1] rows not None):
        cdef Py_ssize_t row
        if rows.shape[0] and rows.shape[1] != self.layout.width:
            raise ValueError("the rows do not fit the model")
        for row in range(rows.shape[0]):
            note_missing(self, &rows[row, 0])

    def add_category(self, int32_t column, value):
        cdef int32_t code = self.vocabularies[column].add(value, self.call)
        had(self)[column] |= sort_of(value)
        return code

    def known_as(self, int32_t column, value):
        """What an unknown category stands for: a known one in another form, or itself."""
        if not 0 <= column < self.layout.width:
            return value
        if self.is_tidied and isinstance(value, str):
            if (text := tidied(value)) != value and self.vocabularies[column].find(text) >= 0:
                return text
        if not has_other_sorts(self, column, value):
            return value
        only_booleans = had(self)[column] & HAD_CATEGORIES == HAD_BOOLEANS
        return twin_of(self.vocabularies[column], value, only_booleans)

    # Labels

    def check_label(self, label):
        """Raise unless `label` can be a class beside the known ones."""
        cdef Kind kind = kind_of(label)
        if kind == UNTYPED:
            raise ValueError("the label is missing")
        check_category(label)
        label = plain(label)
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(
                f"Unknown label type: continuous ({label!r}); a classifier needs classes"
            )
        for code in range(self.labels.lexicon.size):
            known = self.labels.value(code)
            if known is not None:
                return check_alike(label, known)

    def check_class_room(self, new_classes):
        if len(self.labels) + new_classes > MAX_CLASSES:
            total = self.labels.count_kept() + new_classes
            if total > MAX_CLASSES:
                raise ValueError(f"{total:,} classes; the limit is {MAX_CLASSES:,}")

    def begin_call(self):
        self.call += 1

    # One row

    cdef int check_example(self, object x, object y, object weight) except -1:
        self.call += 1
        self.novel = False
        try:
            self.weight = PyFloat_AS_DOUBLE(weight) if type(weight) is float else to_number(weight)
            if not 0 <= self.weight <= largest:
                raise ValueError(f"must be from 0 to {MAX_MAGNITUDE}, got {weight!r}")
        except (TypeError, ValueError) as error:
            raise located(error, "weight") from None
        try:
            if self.labels is None:
                self.target = to_number(y)
                if isnan(self.target):
                    raise ValueError("the target is missing")
                if fabs(self.target) * max(self.weight, 1.0) > largest:
                    raise ValueError(f"the weighted target is beyond {MAX_MAGNITUDE}")
            else:
                self.target = find_label(self.labels, y, self.call)
                if self.target < 0:
                    self.check_label(y)
                    self.check_class_room(1)
                    self.novel = True
        except (TypeError, ValueError) as error:
            raise located(error, "y") from None
        return self.read_row(x, CHECK)

    cdef int adopt_example(self, object x, object y) except -1:
        if self.novel:
            self.read_row(x, ADOPT)
            if self.labels is not None:
                self.target = self.labels.add(y, self.call)
        if self.has_new_dates:
            add_new_parts(self)
            fill_parts(self, self.row)
        note_missing(self, self.row)
        return 0

    cdef int read_row(self, object x, Purpose purpose) except -1:
        return self.read_into(x, NULL, purpose)

    cdef int read_into(self, object x, double* row, Purpose purpose) except -1:
        if isinstance(x, dict):
            if self.names and type(self.names[0]) is not str and self.headings:
                x = dict(zip(self.names_for(x), x.values()))
            return self.read_dict(<dict>x, row, purpose)
        if type(x) is not list and type(x) is not tuple:
            if type(x) is not np.ndarray:
                x = as_row(x, self)
                if type(x) is dict:
                    return self.read_into(x, row, purpose)
            if x.ndim != 1:
                raise ValueError(
                    f"a row must be a dict, a sequence or a 1-D array, got shape {x.shape}; take "
                    "one from a table with X[i], X.iloc[i] or X.row(i, named=True)"
                )
            x = list(x) if x.dtype.kind in "Mm" else x.tolist()
        return self.read_sequence(x, row, purpose)

    cdef int read_sequence(self, object x, double* row, Purpose purpose) except -1:
        cdef int32_t column, position = 0
        if not self.defined:
            self.define(list(range(len(x))))
        if len(x) != len(self.features):
            raise ValueError(f"the row has {len(x)} values, but the model has {len(self.features)}")
        row = row if row else self.row
        for column in range(self.layout.width):
            if not had(self)[column] & IS_PART:
                value, position = x[position], position + 1
                if not read_plainly(self, column, value, &row[column]):
                    self.read_cell(column, value, row, purpose)
        fill_parts(self, row)
        return 0

    cdef int read_dict(self, dict x, double* row, Purpose purpose) except -1:
        cdef int32_t column, position = 0
        if not self.defined:
            self.define(column_order(x))
        if purpose == ADOPT:
            for name in column_order([key for key in x if key not in self.positions]):
                self.add_column(name)
        row = row if row else self.row
        for column in range(self.layout.width):
            row[column] = NAN
        for key, value in x.items():
            if (
                position < self.layout.width
                and <void*>PyList_GET_ITEM(self.recent_keys, position) == <void*>key
            ):
                column = self.recent_columns[position]
            else:
                column = self.place_key(key, value, purpose)
                if column >= 0 and position < self.layout.width:
                    self.recent_keys[position], self.recent_columns[position] = key, column
            if column >= 0 and not read_plainly(self, column, value, &row[column]):
                self.read_cell(column, value, row, purpose)
            position += 1
        fill_parts(self, row)
        if self.novel and purpose == CHECK and self.adds_columns:
            self.check_room(len([key for key in x if key not in self.positions]))
        return 0

    cdef int32_t place_key(self, object key, object value, Purpose purpose) except -2:
        """The key's column, or -1 for one that is ignored or not yet added."""
        column = self.positions.get(key)
        if column is None and self.named and not isinstance(key, (str, int)):
            column = self.positions.get(str(key))  # as a frame's label would be named
        if column is not None:
            return column
        if not self.adds_columns:
            raise self.unknown_column(key)
        if purpose == CHECK:
            self.novel = True
            check_name(key)
            try:
                check_category(value)
            except (TypeError, ValueError) as error:
                raise located(error, InColumn(key)) from None
        return -1

    cdef int read_cell(self, int32_t column, object value, double* row, Purpose purpose) except -1:
        """The general way to read a value. The callers try `read_plainly` first."""
        cdef Kind kind = self.layout.columns[column].kind
        cdef Vocabulary vocabulary
        cdef uint64_t call = 0 if purpose == PREDICT else self.call
        try:
            if kind == NUMBER:
                row[column] = to_number(value)
                if had(self)[column] & HAD_DATES and is_plain_number(value):
                    row[column] = date_seconds(row[column])
                elif value is not None and (type(value) is Seconds or is_temporal(value)):
                    check_form(value, self.form(column), had(self)[column] & HAD_OTHER_UNITS)
            elif type(value) is not str and kind_of(value) == UNTYPED:
                row[column] = NAN
            elif kind == CATEGORY:
                vocabulary = <Vocabulary>self.vocabularies[column]
                row[column] = vocabulary.find(value, call)
                if row[column] < 0 and (self.is_tidied or has_other_sorts(self, column, value)):
                    row[column] = vocabulary.find(self.known_as(column, value), call)
                if row[column] < 0 and purpose == ADOPT:
                    row[column] = self.add_category(column, value)
                elif row[column] < 0:
                    if purpose == CHECK and type(value) is not str and had(self)[column] & HAD_TEXT:
                        if not self.is_declared(self.names[column], column):
                            check_not_numbers(vocabulary)
                    self.novel = True
            elif purpose == ADOPT:
                self.set_kind(column, kind_of(value), form_of(value))
                had(self)[column] |= HAD_OTHER_UNITS if is_in_other_units(value) else 0
                return self.read_cell(column, value, row, purpose)
            else:
                check_category(value)
                row[column], self.novel = NAN, True
        except (TypeError, ValueError) as error:
            raise located(error, InColumn(self.names[column])) from None
        return 0

    def encode_row(self, x):
        """One row as a prediction sees it."""
        self.read_row(x, PREDICT)
        return [self.row[column] for column in range(self.layout.width)]

    # Saving

    def state(self, with_parts=True):
        return state_of(self, list(range(self.layout.width)) if with_parts else self.sources)

    def restore(self, state):
        """Give a new schema the columns and codes that `state()` listed, checking them."""
        restore(self, state)


def check_alike(label, other):
    """Text and numbers have no common order, and "1" beside 1 is nearly always a mistake."""
    if isinstance(label, str) != isinstance(other, str):
        raise ValueError(f"labels mix text and other types: {label!r} and {other!r}")


cpdef bint is_plain_number(object value) except -1:
    """Whether this is a number that does not say its unit, as a date does."""
    return type(value) is not Seconds and not is_temporal(value) and kind_of(value) == NUMBER

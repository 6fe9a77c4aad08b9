"""Tables of rows to numbers, and predicted codes back to labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.table.alignment import check_aligned
from sapwood.table.cells import Columns, Kind, Source, find_infinity
from sapwood.table.columns import (
    Coded,
    Column,
    Frame,
    as_coded,
    as_column,
    as_date_seconds,
    as_frame,
    as_numbers,
    begins_in_other_units,
    has_temporal,
    type_of_column,
)
from sapwood.table.errors import (
    InColumn,
    Place,
    RowValueError,
    UnknownValuesWarning,
    UnlabelledError,
    located,
    warn,
)
from sapwood.table.forms import Form, check_form
from sapwood.table.matching import match
from sapwood.table.parsing.numerals import stray_word
from sapwood.table.pieces import Cells, as_doubles, pieces
from sapwood.table.schema import LABEL_DTYPES, MAX_MAGNITUDE, Schema, check_alike
from sapwood.table.spellings import folded, twins
from sapwood.table.vocabulary import Vocabulary, check_category

Floats = NDArray[np.float64]


@dataclass
class Batch:
    """Rows that have been checked and turned into numbers, but not yet learned.

    Reading a batch leaves the schema alone, so that a refused call changes nothing. Until `adopt`
    is called, a category or a label that the schema does not know has the code -1, and waits in one
    of the `new_` fields.
    """

    schema: Schema
    cells: Cells = field(default_factory=lambda: np.empty((0, 0)))  # maybe the user's
    targets: Floats = field(default_factory=lambda: np.empty(0))
    weights: Floats = field(default_factory=lambda: np.empty(0))
    new_names: list[str | int] = field(default_factory=list)
    new_kinds: dict[int, tuple[Kind, Form | None]] = field(default_factory=dict)
    new_units: list[int] = field(default_factory=list)  # see `Schema.in_other_units`
    new_categories: dict[int, Coded] = field(default_factory=dict)
    new_labels: Coded | None = None
    label_dtype: str | None = None
    announced: Coded | None = None  # labels that come ahead of their rows
    index: Any = None  # the pandas index of X, or else of y
    lacking: dict[int, NDArray[np.bool_]] = field(default_factory=dict)  # for `absent`

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def values(self) -> Floats:
        """All the rows as one matrix. A reader that takes slices of `cells` saves its memory."""
        self.cells = as_doubles(self.cells[:])
        return self.cells

    def absent(self, column: int) -> NDArray[np.bool_]:
        """Which rows did not mention the column at all, as opposed to giving a missing value."""
        return self.lacking.get(column, np.broadcast_to(False, len(self)))

    def adopt(self) -> None:
        """Add the new columns, categories and labels. Call it once nothing can refuse the rows."""
        schema = self.schema
        for name in self.new_names:
            schema.add_column(name)
        for column, (kind, form) in self.new_kinds.items():
            schema.set_kind(column, kind, form)
        if self.new_units:
            schema.in_other_units += self.new_units
        for column, coded in self.new_categories.items():
            codes = _added(partial(schema.add_category, column), coded)
            if isinstance(self.cells, Columns):
                self.cells.replace(column, Source(coded.indexes, [*codes, np.nan]))
            else:
                self.cells[:, column] = coded.spread(codes)
        self._add_parts()
        if isinstance(self.cells, Columns):
            schema.learned_missing += self.cells.with_missing()
        else:
            for _, values in pieces(self.cells, 0, len(self)):
                schema.note_missing(values)
        if self.new_labels is not None:
            if not schema.labels:
                schema.label_dtype = self.label_dtype
            self.targets = self.new_labels.spread(_added(self._add_label, self.new_labels))
        if self.announced is not None:
            _added(self._add_label, self.announced)

    def _add_parts(self) -> None:
        """Append the parts of the dates that these rows are the first to have."""
        schema, cells, width = self.schema, self.cells, len(self.schema.names)
        schema.add_new_parts()
        new = range(width, len(schema.names))
        if isinstance(cells, Columns):
            for column in new:
                cells.append(Source(schema.part_values(column, cells.numbers)))
        elif new:
            parts = [schema.part_values(column, cells.T.__getitem__) for column in new]
            self.cells = np.ascontiguousarray(np.column_stack([cells, *parts]))

    def _add_label(self, label: Any) -> int:
        assert self.schema.labels is not None
        return self.schema.labels.add(label, self.schema.call)


def _added(add: Callable[[Any], int], coded: Coded) -> list[int]:
    """The code of each level. New ones are numbered as one row at a time would number them."""
    codes = [0] * len(coded.levels)
    for level in coded.by_arrival():
        codes[level] = add(coded.levels[level])
    return codes


def read_cells(schema: Schema, X: Any, owner: str = "the model") -> Cells:
    """Check and encode rows to predict. This never changes the schema."""
    batch = Batch(schema)
    _read_features(batch, as_frame(X), owner, learning=False)
    return batch.cells


def read_rows(schema: Schema, X: Any, owner: str = "the model") -> Floats:
    """The same, as one matrix."""
    return as_doubles(read_cells(schema, X, owner)[:])


def read_examples(
    schema: Schema, X: Any, y: Any, weights: Any = None, owner: str = "the model"
) -> Batch:
    """Check and encode rows to learn. This changes the schema only if it had no columns yet.

    `owner` is what the error messages call the model.
    """
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None")
    check_aligned(X=X, y=y, sample_weight=weights)
    schema.begin_call()
    batch = Batch(
        schema, index=next((part.index for part in (X, y) if hasattr(part, "iloc")), None)
    )
    _read_features(batch, as_frame(X), owner, learning=True)
    batch.weights = _read_weights(weights, len(batch))
    target = read_column(flattened(y), "y", len(batch))
    if schema.labels is None:
        batch.targets = _read_targets(target, batch.weights)
    else:
        _read_labels(batch, target)
        dtype = getattr(y, "dtype", None)
        if isinstance(dtype, np.dtype):
            name = "U" if dtype.kind == "U" else dtype.str[1:]
            batch.label_dtype = name if name in LABEL_DTYPES else None
    return batch


def read_classes(batch: Batch, classes: Any) -> Coded:
    """Check the labels that `partial_fit` announces with a batch."""
    announced, coded = Batch(batch.schema), as_coded(as_column(classes, "classes"), "classes")
    _read_labels(announced, coded, "classes")
    if announced.new_labels and batch.new_labels:
        check_alike(announced.new_labels.levels[0], batch.new_labels.levels[0])
    return coded


def read_column(values: Any, place: str, rows: int) -> Column:
    """Take an argument that must have one value for each row. `place` is its name."""
    if isinstance(values, set | frozenset):
        raise TypeError(f"{place} is a set, which has no order to pair with the rows; give a list")
    column = as_column(values, place)
    if len(column) != rows:
        raise ValueError(f"{place} has {len(column)} values, but X has {rows} rows")
    return column


def _read_features(batch: Batch, frame: Frame, owner: str, learning: bool) -> None:
    """Fill in the batch's `cells`, and note the columns and categories that are new."""
    schema = batch.schema
    if frame.rows == 0 and not (frame.columns and schema.defined):
        batch.cells = np.empty((0, len(schema.names)))
        return
    columns, batch.new_names, batch.lacking = match(schema, frame, owner, learning)
    names = schema.names + batch.new_names
    kinds = [schema.kind(index) for index in range(len(names))]
    for index, column in enumerate(columns):
        if column is not None and kinds[index] == Kind.UNTYPED:
            declared = schema.is_declared(names[index], index)
            batch.new_kinds[index] = (Kind.CATEGORY, None) if declared else type_of_column(column)
            kinds[index] = batch.new_kinds[index][0]
            is_plain = isinstance(column, np.ndarray) or column.is_text
            if learning and kinds[index] == Kind.CATEGORY and is_plain and not declared:
                columns[index] = coded = as_coded(column, InColumn(names[index]))
                _check_not_numbers(coded, InColumn(names[index]))
    forms = schema.forms + [None] * len(batch.new_names)
    for index, (_, form) in batch.new_kinds.items():
        forms[index] = form
    if frame.matrix is not None and Kind.CATEGORY not in kinds and "date" not in forms:
        batch.cells = frame.matrix
        infinity = _first_infinity(batch.cells)
    else:
        sources = []
        for index, column in enumerate(columns):
            place = InColumn(names[index])
            if column is None:
                sources.append(Source(np.broadcast_to(np.nan, frame.rows)))
            elif kinds[index] == Kind.CATEGORY:
                coded = as_coded(column, place)
                sources.append(
                    _read_categories(batch, index, coded, place, learning, frame.checked)
                )
            elif forms[index] == "date" and not frame.checked:
                sources.append(Source(as_date_seconds(column, place)))
            elif isinstance(column, np.ndarray) and column.dtype == np.int64:
                sources.append(Source(column))
            else:
                sources.append(Source(as_numbers(column, place)))
        batch.cells = Columns(frame.rows, sources)
        firsts = [(source.first_infinity(), index) for index, source in enumerate(sources)]
        infinity = min(((row, index) for row, index in firsts if row is not None), default=None)
    if infinity:
        raise RowValueError("infinity is not allowed", InColumn(names[infinity[1]]), infinity[0])
    if isinstance(cells := batch.cells, Columns):  # as it is wherever there are dates
        for index in schema.parts:
            cells.replace(index, Source(schema.part_values(index, cells.numbers)))
    for index, (kind, _) in batch.new_kinds.items():
        if kind == Kind.NUMBER and begins_in_other_units(columns[index]):
            batch.new_units.append(index)
    for index, column in enumerate(columns if frame.matrix is None else ()):
        if kinds[index] == Kind.NUMBER and column is not None and has_temporal(column):
            _check_form(batch, index, column, forms[index], InColumn(names[index]))


def _first_infinity(cells: Cells) -> tuple[int, int] | None:
    for part, values in pieces(cells, 0, len(cells)):
        if found := find_infinity(values):
            return part.start + found[0], found[1]
    return None


def _check_form(batch: Batch, index: int, column: Column, form: Form | None, place: Place) -> None:
    in_other_units = index in batch.schema.in_other_units + batch.new_units
    if not isinstance(column, np.ndarray) or column.dtype == object:
        check = partial(check_form, known=form, in_other_units=in_other_units)
        as_coded(column, place).convert_levels(check, place)
    elif not (missing := np.isnat(column)).all():  # one value speaks for all of its type
        try:
            check_form(column[row := int(missing.argmin())], form, in_other_units)
        except ValueError as error:
            raise located(error, place, row) from None


def _check_not_numbers(coded: Coded, place: Place) -> None:
    """Refuse a new column that only a stray word makes one of categories."""
    if (level := stray_word(coded.levels)) is not None:
        raise RowValueError(
            f"{coded.levels[level]!r:.60} stands among numbers; convert the column to numbers, "
            "with None or NaN for no value, or list it in categorical_features",
            place,
            int(np.argmax(coded.indexes == level)),
        )


def _read_categories(
    batch: Batch, column: int, coded: Coded, place: Place, learning: bool, checked: bool
) -> Source:
    schema = batch.schema
    known = schema.vocabularies[column] if column < len(schema.names) else None
    call = schema.call if learning else 0
    respelt: dict[Any, Any] = {}

    def find(value: Any) -> int:
        if known is None:
            check_category(value)
            return -1
        if (code := known.find(value, call)) >= 0:
            return code
        try:
            if (twin := schema.known_as(column, value)) is value:
                return code
        except ValueError:
            if checked:
                return code
            raise
        respelt[value] = twin
        return known.find(twin, call)

    codes = coded.convert_levels(find, place)
    if -1 in codes and learning:
        levels = [respelt.get(value, value) for value in coded.levels] if respelt else coded.levels
        batch.new_categories[column] = _without_twins(replace(coded, levels=levels), codes)
    elif known and max(codes, default=0) < 0 and 2 <= len(codes) <= len(coded) / 2:
        # Values that never repeat are probably ids, and a single one is simply a new category.
        _check_unknown(coded, known, place, schema.is_partial)
    return Source(coded.indexes, [*codes, np.nan])


def _check_unknown(coded: Coded, known: Vocabulary, place: Place, is_partial: bool) -> None:
    """For a column to predict from in which no value is known: they may all be misspelt."""
    texts = {folded(value): value for value in known.values() if isinstance(value, str)}
    alike = [value for value in coded.levels if isinstance(value, str) and folded(value) in texts]
    # A predictor lacks most of the categories that were learned, so one match is all it can ask.
    if alike and (is_partial or len(alike) == len(coded.levels)):
        value = alike[0]
        raise RowValueError(
            f"no value is a known category, and {value!r:.60} is only another spelling of "
            f"{texts[folded(value)]!r:.60}; spell them as they were learned",
            place,
        )
    if not is_partial:
        message = f"none of the values in {place} is a category that the model knows"
        warn(f"{message}; check their spelling and type", UnknownValuesWarning)


def _without_twins(coded: Coded, codes: list[float]) -> Coded:
    """Make one category of a new 10 and a new "10", as learning them one by one would."""
    if len({isinstance(value, str) for value in coded.levels}) < 2:
        return coded
    levels, earlier = list(coded.levels), Vocabulary()
    for level in coded.by_arrival():
        if codes[level] < 0 and len(fitting := twins(earlier, levels[level])) == 1:
            levels[level] = fitting[0]
        else:
            earlier.add(levels[level], 0)
    return replace(coded, levels=levels)


def flattened(y: Any) -> Any:
    """Make a target that was given as a matrix of one column one-dimensional, with a warning."""
    shape = getattr(y, "shape", None)
    if isinstance(y, list | tuple) and y and isinstance(y[0], list | np.ndarray):
        shape = (y := np.array(y, dtype=object)).shape
    elif shape is None and hasattr(y, "__array__") and not hasattr(y, "to_pylist"):
        shape = (y := np.asarray(y)).shape
    if shape is not None and len(shape) == 2 and shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning  # slow to import

        message = "A column-vector y was passed when a 1d array was expected"
        warn(message, DataConversionWarning)
        return np.asarray(y).ravel()
    return y


def _refuse_first(
    bad: NDArray[np.bool_], place: str, cause: str, kind: type[RowValueError] = RowValueError
) -> None:
    """Raise an error that names the first row for which `bad` is true, if there is one."""
    if bad.any():
        raise kind(cause, place, int(np.argmax(bad)))


def _read_weights(weights: Any, rows: int) -> Floats:
    if weights is None:
        return np.ones(rows)
    place = "sample_weight"
    if isinstance(weights, float | int | np.floating | np.integer):
        weights = np.full(rows, weights)
    numbers = as_numbers(read_column(weights, place, rows), place) + 0.0
    _refuse_first(np.isnan(numbers), place, "the weight is missing")
    valid = (numbers >= 0) & (numbers <= MAX_MAGNITUDE)
    _refuse_first(~valid, place, f"a weight must be from 0 to {MAX_MAGNITUDE}, never negative")
    return numbers


def _read_targets(column: Column, weights: Floats) -> Floats:
    numbers = as_numbers(column, "y") + 0.0
    _refuse_first(np.isnan(numbers), "y", "the target is missing (NaN)", UnlabelledError)
    _refuse_first(np.isinf(numbers), "y", "infinity is not allowed")
    too_large = np.abs(numbers) > MAX_MAGNITUDE / np.maximum(weights, 1)
    _refuse_first(too_large, "y", f"the weighted target is beyond {MAX_MAGNITUDE}")
    return numbers


def _read_labels(batch: Batch, column: Column, place: str = "y") -> None:
    schema, labels = batch.schema, batch.schema.labels
    assert labels is not None
    coded = as_coded(column, place)
    _refuse_first(coded.indexes < 0, place, "the label is missing", UnlabelledError)

    def find(label: Any) -> int:
        code = labels.find(label, schema.call)
        if code < 0:
            schema.check_label(label)
            check_alike(label, coded.levels[0])
        return code

    codes = coded.convert_levels(find, place)
    batch.targets = coded.spread(codes)
    if -1 in codes:
        schema.check_class_room(codes.count(-1))
        batch.new_labels = coded


def sorted_labels(schema: Schema) -> NDArray[Any]:
    """The classes in order, as an array of the type they came in."""
    assert schema.labels is not None
    values = [schema.labels.value(code) for code in schema.labels.codes()]
    if schema.label_dtype == "U" or all(type(value) in (bool, int, float) for value in values):
        for dtype in (schema.label_dtype, None):
            try:
                typed = np.array(values, dtype=dtype)
            except (OverflowError, ValueError):
                continue
            if typed.tolist() == values:
                return typed
    return np.fromiter(values, dtype=object)


def decode_labels(schema: Schema, codes: Floats) -> NDArray[Any]:
    """The labels with these codes; None for NaN, which stands for no prediction."""
    assert schema.labels is not None
    classes, order = sorted_labels(schema), schema.labels.codes()
    positions = np.full(max(order, default=0) + 2, len(order))
    positions[order] = np.arange(len(order))
    if (unanswered := np.isnan(codes)).any():
        classes = np.fromiter([*classes.tolist(), None], dtype=object)
        codes = np.where(unanswered, -1, codes)
    return np.take(classes, positions[codes.astype(np.intp)])

"""The types of values. Each source maps its own types to these, and all else follows from them."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.table.cells import Kind, kind_of
from sapwood.table.forms import FORMS, Form, Seconds, form_of
from sapwood.table.wording import counted

_MOST_CLASSES = 50  # whole numbers with more values than this are taken for a quantity
_ROWS_LOOKED_AT = 1_000_000


class ValueType(StrEnum):
    INTEGER = "integer"
    REAL = "real"
    BOOLEAN = "boolean"
    TEXT = "text"
    DATE = "date"  # with or without a time of day
    TIME = "time"
    DURATION = "duration"

    @property
    def kind(self) -> Kind:
        """How a model learns a column of this type, unless it is declared categorical."""
        return Kind.CATEGORY if self in (ValueType.BOOLEAN, ValueType.TEXT) else Kind.NUMBER

    @property
    def form(self) -> Form | None:
        return cast(Form, self.value) if self.value in FORMS else None

    @property
    def measures(self) -> bool:
        """Whether a target of this type is a quantity, whatever its values."""
        return self.kind == Kind.NUMBER and self is not ValueType.INTEGER


def type_of_value(value: object) -> ValueType:
    """For a Python value that is not missing."""
    if kind_of(value) == Kind.CATEGORY:
        return ValueType.BOOLEAN if isinstance(value, bool) else ValueType.TEXT
    return ValueType(form_of(value) or ("integer" if isinstance(value, int) else "real"))


def type_of_arrow(arrow: pa.DataType) -> ValueType:
    """A dictionary has the type of its values, and any type that is not listed is text."""
    arrow = arrow.value_type if pa.types.is_dictionary(arrow) else arrow
    tests = {
        pa.types.is_integer: ValueType.INTEGER,
        pa.types.is_floating: ValueType.REAL,
        pa.types.is_decimal: ValueType.REAL,
        pa.types.is_boolean: ValueType.BOOLEAN,
        pa.types.is_time: ValueType.TIME,
        pa.types.is_duration: ValueType.DURATION,
        pa.types.is_temporal: ValueType.DATE,
    }
    return next((found for test, found in tests.items() if test(arrow)), ValueType.TEXT)


def as_target(labels: list[Any], skips_malformed: bool) -> pa.Array:
    """A sample of a feed's plain labels, as an array for `holds_classes`."""
    numbers = [label for label in labels if type(label) in (int, float, Seconds)]
    if len(numbers) == len(labels) or (skips_malformed and 2 * len(numbers) > len(labels)):
        return pa.array([float(max(min(number, 1e300), -1e300)) for number in numbers])
    return pa.array(labels if all(type(label) is bool for label in labels) else [""])


def holds_classes(target: Iterable[pa.Array], only_classes: bool) -> tuple[bool, str]:
    """Whether a target holds classes or a quantity, and what about its values says so.

    `only_classes` gives whole numbers to a model that cannot do regression.
    """
    distinct: set[float] = set()
    rows = 0
    for array in target:
        found = type_of_arrow(array.type)
        if pa.types.is_dictionary(array.type):
            return True, "categories"
        if found.form:
            return False, "times"
        if found.kind == Kind.CATEGORY:
            return True, "true and false" if found is ValueType.BOOLEAN else "text"
        numbers = pc.unique(array.cast(pa.float64(), safe=False))
        numbers = numbers.filter(pc.is_finite(numbers))
        if pc.not_equal(pc.floor(numbers), numbers).true_count:
            return False, "fractions"
        distinct.update(numbers.to_pylist())
        rows += len(array)
        if len(distinct) > _MOST_CLASSES:
            return only_classes, f"over {_MOST_CLASSES} different whole numbers"
        if rows >= _ROWS_LOOKED_AT:
            break
    if not distinct:
        return True, "no values"
    repeated = len(distinct) <= max(3, rows / 2)
    return repeated or only_classes, counted(len(distinct), "different whole number")

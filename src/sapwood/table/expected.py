"""What a model expects of later input. Every command and feed reads its values by this."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from sapwood.table.cells import Kind
from sapwood.table.conventions import Conventions
from sapwood.table.parsing.inference import Evidence, Rules, TextColumn, trim
from sapwood.table.roles import Roles
from sapwood.table.schema import Schema
from sapwood.table.spellings import MISSING, tidied
from sapwood.table.types import ValueType, type_of_value
from sapwood.table.vocabulary import Vocabulary

# A code as a spreadsheet or a data frame saves it, having taken it for a number: 20 or 20.0.
AS_NUMBER = re.compile(r"(0|[1-9][0-9]{0,37})(\.0)?")


class Expected:
    """A model's columns, their roles and types, and the conventions of its files.

    The schema is read at each call, so the answers follow a model that is still learning.
    """

    def __init__(self, schema: Schema, roles: Roles, metadata: Mapping[str, Any]) -> None:
        self.schema, self.roles = schema, roles
        self.conventions = Conventions.saved(metadata)
        self._missing = {word.lower() for word in self.conventions.missing}
        self._missing_numbers: set[float] = set()
        for word in self._missing:
            with suppress(ValueError):
                self._missing_numbers.add(float(word))
        # A schema knows its features' forms, but not those of the target and the time.
        self._dates = metadata.get("date_columns", ())
        # Whether the model has learned its times as plain numbers.
        self.time_counts = roles.time in {Roles.saved(metadata).time} - set(self._dates)
        self._knows_target = "columns" in metadata and "feed" not in metadata

    @property
    def features(self) -> list[str] | None:
        """The names that a file has for the features; None if they are matched by order."""
        schema = self.schema
        if schema.named:
            return list(map(str, schema.features))
        numbered = list(schema.headings) == list(map(str, range(len(schema.headings))))
        return None if numbered else list(schema.headings)

    def _position(self, name: str) -> int:
        return self.schema.positions.get(self.schema.headings.get(name, name), -1)

    def kind(self, name: str) -> Kind:
        """Whether the model takes the column's values as numbers or as categories."""
        schema, roles = self.schema, self.roles
        if name in (roles.time, roles.weight):
            return Kind.NUMBER
        if name == roles.target:
            return Kind.NUMBER if schema.labels is None else Kind.CATEGORY
        if (column := self._position(name)) >= 0:
            return Kind(schema.kind(column))
        return Kind.CATEGORY if schema.is_declared(name, -1) else Kind.UNTYPED

    def vocabulary(self, name: str) -> Vocabulary | None:
        """The column's categories, or the target's classes."""
        if name == self.roles.target:
            return self.schema.labels
        column = self._position(name)
        return None if column < 0 else self.schema.vocabularies[column]

    def type(self, name: str) -> ValueType | None:
        """The column's type; None if it has no values yet, or categories of several types.

        This looks at each of the column's categories, so ask once and not for every row.
        """
        if self.kind(name) == Kind.NUMBER:
            form = self.schema.form(self._position(name))
            return ValueType(form or ("date" if name in self._dates else "real"))
        vocabulary = self.vocabulary(name)
        samples = {type(v): v for v in (vocabulary.values() if vocabulary else ()) if v is not None}
        found = set(map(type_of_value, samples.values()))
        if ValueType.TEXT in found and not all(issubclass(each, str) for each in samples):
            return None  # such as bytes, which would no longer match if they were read as text
        if not found and vocabulary is not None and self.schema.is_partial:
            return ValueType.TEXT  # no value is tested, so any will do
        if found == {ValueType.INTEGER, ValueType.REAL}:
            return ValueType.REAL
        return found.pop() if len(found) == 1 else None

    def is_declared(self, name: str) -> bool:
        """Whether `categorical_features` lists the column."""
        return self.schema.is_declared(name, self._position(name))

    def may_hold_times(self, name: str) -> bool:
        """Whether a column that is not known as dates or times may still have learned some."""
        return name == self.roles.time or (name == self.roles.target and not self._knows_target)

    def types(self) -> dict[str, ValueType]:
        """The type of each named column that has one."""
        names = [*(self.features or ()), *self.roles.needed()]
        return {name: found for name in names if (found := self.type(name))}

    def known_markers(self, name: str) -> frozenset[str]:
        """The usual words for a missing value, such as NA, that are categories in this column."""
        known = self.vocabulary(name)
        texts = (tidied(each) for each in (known.values() if known else ()) if type(each) is str)
        return MISSING.intersection(filter(None, texts))

    def is_missing(self, value: Any) -> bool:
        """Whether this is one of the words or numbers that `--missing` named."""
        if isinstance(value, str):
            return value.lower() in self._missing
        return type(value) in (int, float) and value in self._missing_numbers

    def read_value(self, name: str, text: str, date_order: str | None = None) -> Any:
        """The number, date or time that this text spells; None for a word such as NA."""
        column = TextColumn(name, Rules(ValueType.REAL, date_order=date_order))
        column.see(cells := trim(pa.array([text])), None)
        _, convert = column.settle(Evidence(remembered=self.conventions))
        return convert(cells)[0].as_py()

"""What a model expects of later input. Every command and feed reads its values by this."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from sapwood.table.cells import Kind, to_number
from sapwood.table.conventions import Conventions
from sapwood.table.inference import Evidence, Rules, TextColumn, trim
from sapwood.table.roles import Roles
from sapwood.table.schema import Schema
from sapwood.table.spellings import MISSING
from sapwood.table.types import ValueType, type_of_value
from sapwood.table.vocabulary import Vocabulary
from sapwood.table.wording import listed, quote

# A code as a spreadsheet or a data frame saves it, having taken it for a number: 20 or 20.0.
AS_NUMBER = re.compile(r"(0|[1-9][0-9]*)(\.0)?")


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
        self._codes: dict[str, dict[str, list[str]]] = {}

    @property
    def features(self) -> list[str] | None:
        """The names that a file has for the features; None if they are matched by order."""
        schema = self.schema
        if schema.named:
            return list(map(str, schema.names))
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

    def types(self) -> dict[str, ValueType]:
        """The type of each named column that has one."""
        names = [*(self.features or ()), *self.roles.needed()]
        return {name: found for name in names if (found := self.type(name))}

    def known_markers(self, name: str) -> frozenset[str]:
        """The usual words for a missing value, such as NA, that are categories in this column."""
        known = self.vocabulary(name)
        return frozenset(word for word in MISSING if word and known and known.find(word) >= 0)

    def has_codes(self, name: str) -> bool:
        """Whether the column's text has codes of digits, and is not to be taken as written."""
        if name not in self._codes:
            known = None if name in self.conventions.text else self.vocabulary(name)
            self._codes[name] = {}
            for code in known.values() if known else ():
                if isinstance(code, str) and code.isascii() and code.isdigit():
                    self._codes[name].setdefault(code.lstrip("0") or "0", []).append(code)
        return bool(self._codes[name])

    def match_codes(self, name: str, values: Iterable[str]) -> dict[str, str]:
        """For each unknown value such as 20, the one known code such as 020 that it stands for."""
        known = self.vocabulary(name)
        if not known or not self.has_codes(name):
            return {}
        matched = {}
        for value in values:
            if (number := AS_NUMBER.fullmatch(value)) and known.find(value) < 0:
                fitting = self._codes[name].get(number[1], [])
                if len(fitting) > 1:
                    raise ValueError(
                        f"{quote(value)} in column {quote(name)} may have lost its zeros, and fits "
                        f"the known codes {listed(sorted(fitting), 8)}; write the code in full, or "
                        "list the column in --text if it is a new one"
                    )
                if fitting:
                    matched[value] = fitting[0]
        return matched

    def is_missing(self, value: Any) -> bool:
        """Whether this is one of the words or numbers that `--missing` named."""
        if isinstance(value, str):
            return value.lower() in self._missing
        return type(value) in (int, float) and value in self._missing_numbers

    def read_text(self, name: str, text: str) -> Any:
        """One value that a person wrote, read as a cell of the model's files would be.

        Numbers and dates become floats; other text stays, or becomes the code that it stands for.
        A column of numbers takes this slowly, so a feed tries its own format first.
        """
        if self.is_missing(text):
            return None
        if self.kind(name) != Kind.NUMBER:
            return self.match_codes(name, [text]).get(text, text)
        value = self.read_value(name, text)
        return None if value is None else to_number(value)

    def read_value(self, name: str, text: str, date_order: str | None = None) -> Any:
        """The number, date or time that this text spells; None for a word such as NA."""
        column = TextColumn(name, Rules(ValueType.REAL, date_order=date_order))
        column.see(cells := trim(pa.array([text])), None)
        _, convert = column.settle(Evidence(remembered=self.conventions))
        return convert(cells)[0].as_py()

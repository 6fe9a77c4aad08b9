"""The options that steer reading: the user's own, and what a model knows of the table."""

import codecs
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sapwood.table.cells import Kind
from sapwood.table.conventions import MARKS, Conventions
from sapwood.table.expected import Expected
from sapwood.table.parsing import dates
from sapwood.table.parsing.inference import Rules
from sapwood.table.spellings import MISSING, folded, spelt_as
from sapwood.table.types import ValueType
from sapwood.table.wording import quote, suggest

FORMATS = ("csv", "tsv", "parquet", "jsonl", "arff", "libsvm", "xlsx")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class IfPresent(str):
    """A name in `drop` that the source need not have, such as one that a model remembers."""


class AllDroppedError(ValueError):
    """`drop` has named every column of the source."""


@dataclass
class Options:
    """The arguments of `read`, checked, and what a command knows of the table beforehand."""

    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    date_order: str | None = None
    key: str | None = None
    drop: frozenset[str] = frozenset()
    text: Collection[str] = ()
    numbers: Collection[str] = ()
    limit: int | None = None
    seed: int = 0
    missing: Collection[str] = ()
    footer: bool | None = None

    target: str | None = None  # empty if it is the last column
    time: str | None = None
    types: Mapping[str, ValueType] = field(default_factory=dict)  # `text` and `numbers` join these
    categorical: Collection[object] = ()  # the columns that a new model declares so
    expected: Expected | None = None
    holds: Callable[[str], bool] = lambda key: False  # a row whose key is held is always data
    # The reader fills these in: the decimal mark or the date order of each column that showed
    # one, the columns of `text` in which words such as NA were kept, and those with percent signs.
    shown: dict[str, str] = field(default_factory=dict)
    as_written: list[str] = field(default_factory=list)
    percent: list[str] = field(default_factory=list)
    # Also: the header's spelling of each name that an option spelt otherwise; by column, the held
    # keys whose rows did not mention it; and the key, column and text of a last cell that no line
    # break follows.
    spelt: dict[str, str] = field(default_factory=dict)
    absent: dict[str, list[str]] = field(default_factory=dict)
    unended: tuple[str, str, str] | None = None

    def __post_init__(self) -> None:
        for flag, value, allowed in [
            ("--format", self.format, FORMATS),
            ("--decimal", self.decimal, MARKS),
            ("--date-order", self.date_order, dates.ORDERS),
        ]:
            if value is not None and value not in allowed:
                raise ValueError(f"{flag} must be one of {' '.join(allowed)} and not {value!r}")
        for flag, count in [("--limit", self.limit), ("--seed", self.seed)]:
            if count is not None and operator.index(count) < 0:
                raise ValueError(f"{flag} must not be negative")
        if self.separator is not None:
            self.separator = mark = _SEPARATORS.get(self.separator, self.separator)
            if len(mark) != 1 or mark in '"\r\n':
                raise ValueError(f"--separator must be one character, tab or space, not {mark!r}")
        elif self.format == "tsv":
            self.separator = "\t"
        try:
            "".encode(codecs.lookup("utf-8" if self.encoding is None else self.encoding).name)
        except (LookupError, UnicodeError):
            raise ValueError(f"--encoding: there is no encoding {self.encoding!r:.60}") from None
        for both in sorted(set(self.text).intersection(self.numbers)):
            raise ValueError(f"column {quote(both)} cannot be both text and numbers")
        asked = dict.fromkeys(self.text, ValueType.TEXT)
        asked |= dict.fromkeys(self.numbers, ValueType.REAL)
        if self.key is not None and self.key in self.types:  # 7 and "7" are different keys
            asked.pop(self.key, None)
        self.types = {**self.types, **asked}
        self.conventions = Conventions() if self.expected is None else self.expected.conventions
        self.missing_words = frozenset(
            word.strip().lower() for word in [*self.missing, *self.conventions.missing]
        )

    @property
    def native_decimal(self) -> str:
        """How to spell a format's real numbers, so that they agree with those written as text."""
        return self.decimal or self.conventions.decimal or "."

    def remembered(self, native: bool) -> Conventions:
        """The model's conventions, as they apply to this file.

        `native` says that the format stores real numbers, as JSON and xlsx do. Their decimal mark
        is then not in doubt, whatever the model's other files were like.
        """
        if not native:
            return self.conventions
        orders = {name: r for name, r in self.conventions.readings.items() if r not in MARKS}
        decimal = self.conventions.decimal if self.conventions.complete else self.native_decimal
        return replace(self.conventions, decimal=decimal, readings=orders)

    def is_exact(self, name: str) -> bool:
        """Whether the column's numbers are categories or classes, which must not be rounded."""
        expected = self.expected
        return name in self.categorical or bool(expected and expected.kind(name) == Kind.CATEGORY)

    def rules(self, name: str, native: bool = False) -> Rules:
        """What the options and the model say about one column. `native` is as in `remembered`."""
        markers = MISSING if self.expected is None else MISSING - self.expected.known_markers(name)
        if name in self.conventions.text:
            markers = frozenset([""])
        return Rules(
            wanted=self.types.get(name),
            is_key=name == self.key,
            decimal="," if native and self.native_decimal == "," else self.decimal,
            date_order=self.date_order,
            missing=self.missing_words,
            markers=markers,
            as_written=name in self.text and name != self.key,
            exact=self.is_exact(name),
        )

    def found(self) -> Conventions:
        """How the file that was read is written: as the options say, and as its values showed."""
        said = Conventions(
            self.decimal, self.date_order, {}, [*self.missing], self.as_written, self.encoding
        )
        return said.over(replace(Conventions.shown_by(self.shown), percent=self.percent))

    def _own_names(self) -> set[str]:
        expected = self.expected
        if not expected:
            return set()
        return {*(expected.features or ()), *expected.roles.needed(), *expected.roles.drop}

    def _all_names(self) -> set[str]:
        named = {*self._own_names(), *self.drop, *self.types, *self.text, *self.numbers}
        return named | {name for name in (self.key, self.target, self.time) if name}

    def respellings(self) -> Callable[[str], bool]:
        """A quick test of whether `meet` could make anything of a column's name."""
        named = self._all_names()
        alike = set(map(folded, named))
        return lambda name: name not in named and folded(name) in alike

    def meet(self, header: Sequence[str]) -> list[str]:
        """Match names that differ only in case or spaces, where only one column fits.

        Gives the header with the model's spelling of the model's columns. For any other column
        the options take the header's spelling.
        """
        own, given = self._own_names(), set(header)
        named = {*own, *self.drop, *self.types, self.key, self.target, self.time}
        free = [name for name in header if name not in named]
        renamed = {spelt_as(name, free): name for name in sorted(own - given)}
        met = [renamed.get(name, name) for name in header]

        def respell(name: str) -> str:
            if name in own or name in met or (found := spelt_as(name, met)) == name:
                return name
            self.spelt[name] = found
            return type(name)(found)

        self.key, self.target, self.time = (
            name and respell(name) for name in (self.key, self.target, self.time)
        )
        self.drop = frozenset(map(respell, self.drop))
        self.text, self.numbers = list(map(respell, self.text)), list(map(respell, self.numbers))
        # The model's type for its key stands, however an option spells that column.
        by_key = sorted(self.types, key=lambda name: name == self.key)
        self.types = {respell(name): self.types[name] for name in by_key}
        return met

    def note_absent(self, key: str, names: Iterable[str]) -> None:
        """Remember that the row with this key did not mention these columns."""
        if self.holds(key):
            for name in names:
                self.absent.setdefault(name, []).append(key)

    def is_new(self, name: str) -> bool:
        """Whether a model would take its type for this column from this file."""
        expected = self.expected
        if expected is None:
            return True
        is_taken = expected.schema.adds_columns or name in (expected.features or ())
        return is_taken and expected.kind(name) == Kind.UNTYPED

    def kept(self, names: Sequence[str]) -> list[str]:
        """The names that `drop` leaves. It is an error if none is left, or if two are the same."""
        for name in sorted(self.drop.difference(names)):
            if not isinstance(name, IfPresent):
                raise ValueError(f"--drop: there is no column {quote(name)}{suggest(name, names)}")
        kept = [name for name in names if name not in self.drop]
        if not names:
            raise ValueError("there are no columns")
        if not kept:
            raise AllDroppedError("--drop leaves no columns")
        seen = set()
        for name in kept:
            if name in seen:
                raise ValueError(
                    f"two columns are named {quote(name)}; rename one, or leave both out "
                    "with --drop"
                )
            seen.add(name)
        return kept

    def cap(self, n_rows: int) -> int:
        """How many of these rows `limit` allows."""
        return n_rows if self.limit is None else min(n_rows, self.limit)

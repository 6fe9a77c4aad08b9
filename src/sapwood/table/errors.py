"""Errors about a value that say where it is, both in their message and as data."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self


class InColumn(NamedTuple):
    """The place of a value that is in one of the features."""

    name: str | int

    def __str__(self) -> str:
        return f"column {self.name!r}"


# A feature, or the name of another argument of the call, such as "y", "keys" or "times".
Place = InColumn | str


class RowError(Exception):
    """A refused value. Every instance is also a ValueError or a TypeError.

    Attributes
    ----------
    cause : str
        What is wrong, without the place.
    place : InColumn, str or None
        The feature or the argument that holds the value; None if the whole row is at fault.
    row : int or None
        The row's index in the batch; None in a call that takes one row.
    """

    advice: ClassVar[str] = ""  # how every `cause` of this type ends, after its `finding`

    def __init__(self, finding: str, place: Place | None, row: int | None = None) -> None:
        self.finding, self.cause, self.place, self.row = finding, finding + self.advice, place, row
        where = ([] if place is None else [str(place)]) + ([] if row is None else [f"row {row}"])
        super().__init__(f"{', '.join(where)}: {self.cause}")

    def in_row(self, row: int) -> Self:
        return type(self)(self.finding, self.place, row)

    @property
    def column(self) -> str | int | None:
        """The feature's name, if the value is in a feature."""
        return self.place.name if isinstance(self.place, InColumn) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.finding, self.place, self.row)


class RowValueError(RowError, ValueError):
    pass


class RowTypeError(RowError, TypeError):
    pass


class UnlabelledError(RowValueError):
    """A row of a batch has no label or target."""


class UnknownValuesWarning(UserWarning):
    """A column's values are new to the model in a way that suggests a mistake."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code that called sapwood."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("sapwood."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def located(error: Exception, place: Place | None, row: int | None = None) -> RowError:
    """The same kind of error, saying where."""
    return (RowTypeError if isinstance(error, TypeError) else RowValueError)(str(error), place, row)


@contextmanager
def rows_from(offset: int) -> Iterator[None]:
    """Make an error about a row of a batch name that row's place in the whole stream."""
    try:
        yield
    except RowError as error:
        if error.row is None:
            raise
        raise error.in_row(error.row + offset) from None

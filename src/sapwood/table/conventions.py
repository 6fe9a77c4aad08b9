"""How a model's files are written. A model keeps this in `metadata_["conventions"]`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from sapwood.table.parsing.dates import ORDERS

MARKS = (".", ",")


@dataclass(frozen=True)
class Conventions:
    """What a model's files have shown, or its user has said. It settles a later file's doubts.

    A "reading" is one way to read a column's cells: a decimal mark, or an order of dates.
    """

    decimal: str | None = None
    date_order: str | None = None
    readings: dict[str, str] = field(default_factory=dict)  # only where the columns disagree
    missing: list[str] = field(default_factory=list)  # the user's words for a missing value
    text: list[str] = field(default_factory=list)  # columns that are taken as written
    encoding: str | None = None  # only if it had to be named
    text_keys: bool = False  # remembered, since an empty model has no key to show their type
    complete: bool = True  # False if the model learned files before there was this record
    percent: list[str] = field(default_factory=list)  # columns in which 0.1 was written as 10%

    @classmethod
    def saved(cls, metadata: Mapping[str, Any]) -> Self:
        """The conventions that a model remembers, checked."""
        if "conventions" not in metadata:
            return cls(complete="columns" not in metadata or "feed" in metadata)
        try:
            saved = cls(**metadata["conventions"])
            words = [*saved.missing, *saved.text, *saved.percent, saved.encoding or ""]
            valid = saved.decimal in (None, *MARKS) and saved.date_order in (None, *ORDERS)
            valid &= set(saved.readings.values()) <= {*MARKS, *ORDERS}
            if valid and all(isinstance(word, str) for word in words):
                return saved
        except (AttributeError, TypeError):
            pass
        raise ValueError(
            'the model\'s metadata_["conventions"] is not a record of how its files are written'
        )

    def metadata(self) -> dict[str, Any]:
        """The entry for `metadata_`, without the fields that have their defaults."""
        default = asdict(Conventions())
        return {"conventions": {n: v for n, v in asdict(self).items() if v != default[n]}}

    def over(self, other: "Conventions") -> "Conventions":
        """These conventions, and the other's where these are silent."""
        return Conventions(
            self.decimal or other.decimal,
            self.date_order or other.date_order,
            other.readings | self.readings,
            list(dict.fromkeys(self.missing + other.missing)),
            list(dict.fromkeys(self.text + other.text)),
            self.encoding or other.encoding,
            self.text_keys or other.text_keys,
            self.complete and other.complete,
            list(dict.fromkeys(self.percent + other.percent)),
        )

    @classmethod
    def shown_by(cls, readings: Mapping[str, str]) -> Self:
        """The conventions that a file shows, given the reading of each column that needed one.

        If its columns agree on a decimal mark or a date order, that becomes the convention.
        Otherwise each column's own reading is kept.
        """
        agreed: list[str | None] = []
        exceptions: dict[str, str] = {}
        for choices in (MARKS, ORDERS):
            alike = {name: reading for name, reading in readings.items() if reading in choices}
            found = set(alike.values())
            exceptions |= alike if len(found) > 1 else {}
            agreed.append(found.pop() if len(found) == 1 else None)
        return cls(agreed[0], agreed[1], exceptions)

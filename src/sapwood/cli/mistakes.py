"""Finds the likely mistakes in a table, each as one sentence that names the way to settle it."""

from collections.abc import Iterator
from typing import Any

from sapwood.streams.conforming import distinct
from sapwood.streams.stream import Stream
from sapwood.table.cells import Kind, kind_of
from sapwood.table.expected import Expected
from sapwood.table.types import ValueType, type_of_arrow
from sapwood.table.wording import counted, listed, quote

_FEWEST_IDS, _MOST_LOOKED_AT = 10, 20_000  # rows


def ids(stream: Stream, features: list[str], has_key: bool) -> Iterator[str]:
    """Features with a new text in each row, on which rules would test single rows."""
    first = next(iter(stream), None)
    for name in features if first is not None else ():
        if type_of_arrow(stream.schema.field(name).type) is ValueType.TEXT:
            values = first[name][:_MOST_LOOKED_AT]  # type: ignore[index]
            if len(values) >= _FEWEST_IDS and len(distinct(values)) >= 0.99 * len(values):
                as_key = "" if has_key else "name it with --key or "
                yield (
                    f"column {quote(name)} has a new value in each row; "
                    f"if it is an id, {as_key}leave it out with --drop"
                )


def new_classes(stream: Stream, target: str, expected: Expected) -> Iterator[str]:
    if known := expected.schema.labels:
        labels = {label: None for batch in stream for label in distinct(batch[target]).to_pylist()}
        if new := [label for label in labels if _is_unknown(label, known)]:
            classes = [known.value(code) for code in known.codes()]
            yield (
                f"column {quote(target)} has {counted(len(new), 'new class')}, {listed(new, 8)}; "
                f"the model knows {listed(classes, 8)}"
            )


def all_unknown(stream: Stream, expected: Expected) -> list[str]:
    """The features that have values, of which the model knows none."""
    if expected.schema.is_partial:
        return []
    known = {
        n: v for n in expected.roles.features(stream.schema.names) if (v := expected.vocabulary(n))
    }
    filled = set()
    for batch in stream if known else ():
        for name in list(known):
            values = distinct(batch[name]).to_pylist()
            filled |= {name} if values else set()
            if not all(_is_unknown(value, known[name]) for value in values):
                del known[name]
        if not known:
            break
    return [name for name in known if name in filled]


_all_unknown = all_unknown


def _is_unknown(value: Any, known: Any) -> bool:
    """False also for a value that is missing or bad, which the model will name with its row."""
    try:
        return kind_of(value) != Kind.UNTYPED and bool(known.find(value) < 0)
    except (TypeError, ValueError):
        return False

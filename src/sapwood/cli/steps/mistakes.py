"""Finds the likely mistakes in a table, each as one sentence that names the way to settle it."""

from collections.abc import Iterator

from sapwood.streams.conforming import distinct, is_unknown
from sapwood.streams.stream import Stream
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
        if new := [label for label in labels if is_unknown(label, known)]:
            classes = [known.value(code) for code in known.codes()]
            yield (
                f"column {quote(target)} has {counted(len(new), 'new class')}, {listed(new, 8)}; "
                f"the model knows {listed(classes, 8)}"
            )

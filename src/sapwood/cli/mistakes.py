"""Finds the likely mistakes in a table, each as one sentence that names the way to settle it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.files.layout import names_keys
from sapwood.streams.options import Options
from sapwood.streams.stream import Stream, converted
from sapwood.table.cells import Kind, kind_of
from sapwood.table.expected import AS_NUMBER, Expected
from sapwood.table.inference import Converter
from sapwood.table.types import ValueType, type_of_arrow
from sapwood.table.wording import counted, listed, quote

_FEWEST_IDS, _MOST_LOOKED_AT = 10, 20_000  # rows
# Recent dates as days since 1970, as a spreadsheet's day numbers, and as digits without dashes.
_DAYS = [(10_000, 60_000), (1900_01_01, 2100_01_01)]


def ids(stream: Stream, features: list[str], has_key: bool) -> Iterator[str]:
    """Features with a new value in each row, on which rules would test single rows."""
    first = next(iter(stream), None)
    for name in features if first is not None else ():
        found = type_of_arrow(stream.schema.field(name).type)
        is_named_so = names_keys(name) or _names_an_index(name, stream.schema.names)
        if found is ValueType.TEXT or (found is ValueType.INTEGER and is_named_so):
            values = first[name][:_MOST_LOOKED_AT]  # type: ignore[index]
            if len(values) >= _FEWEST_IDS and len(_distinct(values)) >= 0.99 * len(values):
                as_key = "" if has_key else "name it with --key or "
                yield (
                    f"column {quote(name)} has a new value in each row; "
                    f"if it is an id, {as_key}leave it out with --drop"
                )


def _names_an_index(name: str, names: list[str]) -> bool:
    """pandas and R save their rows' labels in a first column whose header is empty."""
    return name in ("index", "Unnamed: 0") or (name == "column1" and "column2" not in names)


def early_times(stream: Stream, time: str | None, options: Options) -> Iterator[str]:
    """Dates such as 20250301 or 45717 would pass for seconds, and never leave a window."""
    if time is None or time in options.numbers or not stream.n_rows:
        return
    if type_of_arrow(stream.schema.field(time).type) in (ValueType.INTEGER, ValueType.REAL):
        ends = pc.min_max(next(iter(stream))[time].cast(pa.float64(), safe=False)).as_py()
        if any(low <= (ends["min"] or 0) <= (ends["max"] or 0) < high for low, high in _DAYS):
            yield (
                f"column {quote(time)} has numbers such as {ends['min']:.10g}, which count as "
                "seconds; if they are dates, save them as dates, or else list it in --numbers"
            )


def new_classes(stream: Stream, target: str, expected: Expected) -> Iterator[str]:
    if known := expected.schema.labels:
        labels = {label: None for batch in stream for label in _distinct(batch[target]).to_pylist()}
        if new := [label for label in labels if _is_unknown(label, known)]:
            classes = [known.value(code) for code in known.codes()]
            yield (
                f"column {quote(target)} has {counted(len(new), 'new class')}, {listed(new, 8)}; "
                f"the model knows {listed(classes, 8)}"
            )


def as_expected(stream: Stream, options: Options, expected: Expected) -> tuple[Stream, list[str]]:
    """The stream with codes spelt as the model knows them, and notes on all that is unlike it."""
    notes = [note for field in stream.schema if (note := _check_dates(stream, field, options))]
    stream = _with_known_codes(stream, options, expected, notes)
    if unknown := _all_unknown(stream, expected):
        notes.append(
            f"no value in {'column' if len(unknown) == 1 else 'the columns'} {listed(unknown, 8)} "
            "is a category that the model knows; check their spelling, and --encoding"
        )
    return stream, notes


def _check_dates(stream: Stream, field: pa.Field, options: Options) -> str | None:
    """A spreadsheet's day numbers would pass for seconds in January 1970."""
    name, known, found = field.name, options.types.get(field.name), type_of_arrow(field.type)
    if known is None or known.kind != Kind.NUMBER or known.form == found.form:
        return None
    if name in options.numbers or all(batch[name].null_count == len(batch) for batch in stream):
        return None
    if known.form and not found.form:
        raise ValueError(
            f"the model knows column {quote(name)} as dates or times, but here it has numbers; "
            "save them as dates, or if they are seconds since 1970, list the column in --numbers"
        )
    if options.expected and name == options.expected.roles.time and not known.form:
        return None
    return (
        f"the model knows column {quote(name)} as {known.form or 'number'}s, but here it has "
        f"{found.form}s, which count as seconds; --numbers says that this is meant"
    )


def _with_known_codes(
    stream: Stream, options: Options, expected: Expected, notes: list[str]
) -> Stream:
    texts = [name for name in stream.schema.names if options.types.get(name) is ValueType.TEXT]
    coded = [name for name in texts if name not in options.text and expected.has_codes(name)]
    matches: dict[str, dict[str, str]] = {name: {} for name in coded}
    for batch in stream if coded else ():
        for name in coded:
            values = _distinct(batch[name]).cast(pa.string())
            numbers = values.filter(pc.match_substring_regex(values, f"^{AS_NUMBER.pattern}$"))
            matches[name] |= expected.match_codes(name, numbers.to_pylist())
    columns: dict[str, tuple[pa.DataType, Converter]] = {}
    for field in stream.schema:
        columns[field.name] = field.type, lambda cells: cells
        if matched := matches.get(field.name):
            columns[field.name] = pa.string(), partial(_replaced, matched)
            value, code = next(iter(matched.items()))
            others = f", and {len(matched) - 1:,} more alike" if len(matched) > 1 else ""
            notes.append(
                f"in column {quote(field.name)}, read {quote(value)} as the known code "
                f"{quote(code)}{others}; --text takes a column as written"
            )
    return (
        converted(stream, stream.n_rows, columns, Options(), ())
        if any(matches.values())
        else stream
    )


def _replaced(matched: dict[str, str], cells: pa.Array) -> pa.Array:
    cells = cells.cast(pa.string())
    codes = pa.array(matched.values()).take(pc.index_in(cells, pa.array(matched.keys())))
    return pc.coalesce(codes, cells)


def _all_unknown(stream: Stream, expected: Expected) -> list[str]:
    """The features that have values, of which the model knows none."""
    if expected.schema.is_partial:
        return []
    known = {
        n: v for n in expected.roles.features(stream.schema.names) if (v := expected.vocabulary(n))
    }
    filled = set()
    for batch in stream if known else ():
        for name in list(known):
            values = _distinct(batch[name]).to_pylist()
            filled |= {name} if values else set()
            if not all(_is_unknown(value, known[name]) for value in values):
                del known[name]
        if not known:
            break
    return [name for name in known if name in filled]


def _is_unknown(value: Any, known: Any) -> bool:
    """False also for a value that is missing or bad, which the model will name with its row."""
    try:
        return kind_of(value) != Kind.UNTYPED and bool(known.find(value) < 0)
    except (TypeError, ValueError):
        return False


def _distinct(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return values.dictionary.take(pc.unique(values.indices).drop_null())
    return pc.unique(values.drop_null())

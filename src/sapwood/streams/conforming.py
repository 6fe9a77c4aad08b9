"""Passes a table's columns through the model's converters, where their values need it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.options import Options
from sapwood.streams.stream import Stream, converted
from sapwood.table.cells import Kind, kind_of
from sapwood.table.columns import as_column, as_numbers
from sapwood.table.converters import ColumnConverter, TimeNumbers
from sapwood.table.expected import Expected
from sapwood.table.forms import Seconds, as_arrow
from sapwood.table.parsing.dates import TIMESTAMP
from sapwood.table.parsing.inference import Converter
from sapwood.table.types import ValueType, type_of_arrow
from sapwood.table.vocabulary import Vocabulary
from sapwood.table.wording import listed, quote

Change = tuple[pa.DataType, Converter] | None
_NUMBERS = (ValueType.INTEGER, ValueType.REAL)


def as_expected(stream: Stream, options: Options) -> Stream:
    """The stream with its times as dates, and its values as the model, if any, would hold them."""
    changes: dict[str, Change] = {}
    notes = list(stream.notes)
    for name in stream.schema.names:
        found = type_of_arrow(stream.schema.field(name).type)
        if name == options.key or (options.expected is None and name != options.time):
            continue
        if options.expected is None:
            if found in _NUMBERS and name not in options.numbers:
                changes[name] = _times(stream, name, TimeNumbers(name))
            continue
        convert = ColumnConverter(options.expected, name)
        if convert.kind == Kind.NUMBER and found.form != convert.form:
            changes[name] = _of_other_form(stream, name, convert, options)
        elif convert.kind == Kind.CATEGORY and found is ValueType.TEXT and name not in options.text:
            changes[name] = _categories(stream, name, convert, notes)
    if any(changes.values()):
        same = {field.name: (field.type, lambda cells: cells) for field in stream.schema}
        columns = {name: changes.get(name) or kept for name, kept in same.items()}
        stream = converted(stream, stream.n_rows, columns, Options(), notes)
    if options.expected and (unknown := _all_unknown(stream, options.expected)):
        stream.notes.append(
            f"no value in {'column' if len(unknown) == 1 else 'the columns'} {listed(unknown, 8)} "
            "is a category that the model knows; check their spelling, and --encoding"
        )
    return stream


def _all_unknown(stream: Stream, expected: Expected) -> list[str]:
    """The features that have values, of which the model knows none."""
    if expected.schema.is_partial:
        return []
    features = expected.roles.features(stream.schema.names)
    known = {name: found for name in features if (found := expected.vocabulary(name))}
    filled = set()
    for batch in stream if known else ():
        for name in list(known):
            values = distinct(batch[name]).to_pylist()
            filled |= {name} if values else set()
            if not all(is_unknown(value, known[name]) for value in values):
                del known[name]
        if not known:
            break
    return [name for name in known if name in filled]


def is_unknown(value: Any, known: Vocabulary) -> bool:
    """False also for a value that is missing or bad, which the model will name with its row."""
    try:
        return kind_of(value) != Kind.UNTYPED and known.find(value) < 0
    except (TypeError, ValueError):
        return False


def distinct(values: pa.Array) -> pa.Array:
    """The different values, without null."""
    if values.type == pa.string_view():  # which Arrow cannot filter
        values = values.cast(pa.large_string())
    if pa.types.is_dictionary(values.type):
        return values.dictionary.take(pc.unique(values.indices).drop_null())
    return pc.unique(values).drop_null()


def _each(
    stream: Stream, name: str, convert: Callable[[Any], Any], advice: str
) -> Iterator[tuple[Any, Any]]:
    """Each batch's different values, with what they become. An error names the first row."""
    done = 0
    for batch in stream:
        for value in distinct(batch[name]).to_pylist():
            try:
                yield value, convert(value)
            except ValueError as error:
                row = done + batch[name].to_pylist().index(value) + 1
                raise ValueError(f"column {quote(name)}, row {row:,}: {error}{advice}") from None
        done += len(batch)


def _categories(stream: Stream, name: str, convert: ColumnConverter, notes: list[str]) -> Change:
    if convert.type is not ValueType.TEXT:
        return None
    advice = ", or list the column in --text if it is a new one"
    matched = {old: new for old, new in _each(stream, name, convert, advice) if old != new}
    if respelt := [(old, new) for old, new in matched.items() if new and new != old.strip()]:
        (old, new), more = respelt[0], len(respelt) - 1
        notes.append(
            f"in column {quote(name)}, read {quote(old)} as the known "
            f"{'code' if new.isdigit() else 'value'} {quote(new)}"
            f"{f', and {more:,} more alike' if more else ''}; --text takes a column as written"
        )
    old, new = (pa.array(part, pa.string()) for part in (matched.keys(), matched.values()))

    def replace(cells: pa.Array) -> pa.Array:
        places = pc.index_in(cells := cells.cast(pa.string()), old)
        return pc.if_else(places.is_valid(), new.take(places), cells)

    return (pa.string(), replace) if matched else None


def _of_other_form(stream: Stream, name: str, convert: ColumnConverter, options: Options) -> Change:
    """Numbers where the model has dates or times, or the other way round."""
    has_numbers = type_of_arrow(stream.schema.field(name).type) in _NUMBERS
    become_dates = has_numbers and convert.form == "date"
    if name in options.numbers:
        if not has_numbers and name in convert.expected.roles.features([name]):
            return pa.float64(), lambda cells: pa.array(as_numbers(as_column(cells, name), name))
        return (TIMESTAMP, partial(_dates, float)) if become_dates else None
    if name == options.time and has_numbers:
        return _times(stream, name, convert)
    advice = "; if it is meant as seconds, list the column in --numbers"
    for _ in _each(stream, name, convert, advice):
        if not has_numbers:  # all of them are of one type
            break
    return (TIMESTAMP, partial(_dates, convert)) if become_dates else None


def _times(stream: Stream, name: str, convert: Callable[[float], float]) -> Change:
    """A column of times that has numbers: all are seconds, or all stand for dates."""
    ends = [pc.min_max(batch[name].cast(pa.float64(), safe=False)).as_py() for batch in stream]
    numbers = [number for end in ends for number in end.values() if number is not None]
    advice = ", or if it does count seconds, list the column in --numbers"
    try:
        if not numbers or not isinstance(convert(min(numbers)), Seconds):
            return None
    except ValueError as error:
        raise ValueError(f"column {quote(name)}: {error}{advice}") from None

    def as_date(number: float) -> float:
        if not isinstance(seconds := convert(number), Seconds | None):
            raise ValueError(f"{number:.15g} is no date, though other times are; correct it")
        return seconds

    for _ in _each(stream, name, as_date, advice):
        pass
    return TIMESTAMP, partial(_dates, convert)


def _dates(convert: Callable[[Any], Any], numbers: pa.Array) -> pa.Array:
    known = distinct(numbers)
    seconds = np.array([convert(number) for number in known.to_pylist()], np.float64)
    dates = as_arrow(seconds, "date")
    if dates.type != TIMESTAMP:
        raise ValueError("a number of seconds is past the year 9999")
    return dates.take(pc.index_in(numbers, known))

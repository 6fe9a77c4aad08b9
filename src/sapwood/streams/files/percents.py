"""Finds plain numbers in a column of percentages, where 10 may mean 10% or ten times the whole."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.options import Options
from sapwood.table.cells import Kind
from sapwood.table.parsing.inference import Converter
from sapwood.table.parsing.numerals import have_units
from sapwood.table.wording import quote


def check_percents(
    name: str, has_signs: bool, batches: Iterable[pa.RecordBatch], read: Converter, options: Options
) -> list[str]:
    """Compare a column of numbers with the model's files, and its cells with each other.

    `has_signs` says whether any cell has a percent sign, and `read` gives the cells' numbers. This
    gives the notes for the user, and lists the column in `options.percent` if the model should.
    """
    had_signs = name in options.conventions.percent
    is_new = options.expected is None or options.expected.kind(name) == Kind.UNTYPED
    if has_signs and (is_new or had_signs):
        options.percent.append(name)
    if name in options.numbers or not (has_signs or had_signs):
        return []
    column = f"column {quote(name)}"
    settle = "--numbers says that this is meant"
    if largest := _largest_plain(name, batches, read):
        others = "other cells" if has_signs else "the model's files"
        found = f"{column} has the plain number {largest:.10g}, while {others} have percent signs"
        if abs(largest) > 1:
            raise ValueError(
                f"{found}; add the sign if that means {largest:.10g}%, or list the column in "
                f"--numbers if it means {100 * largest:,.10g}%"
            )
        return [f"{found}, so it counts as {100 * largest:.10g}%; {settle}"]
    if not (is_new or had_signs):
        raise ValueError(
            f"{column} has percent signs, but the model has no record of them there; remove them "
            "if it learned 10 for 10%, or list the column in --numbers if it learned 0.1"
        )
    return []


def _largest_plain(name: str, batches: Iterable[pa.RecordBatch], read: Converter) -> float:
    """Of the numbers that have no unit, the one furthest from zero; 0 if there is none."""
    ends = [0.0]
    for batch in batches:
        if name in batch.schema.names:
            cells = batch[name]
            numbers = read(cells).cast(pa.float64(), safe=False)
            plain = numbers.filter(pc.invert(have_units(cells.cast(pa.string()))))
            ends += filter(None, pc.min_max(plain.filter(pc.is_finite(plain))).as_py().values())
    return max(ends, key=abs)

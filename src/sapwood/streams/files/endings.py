"""Tells whether delimited text was cut off in its last line."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.options import Options
from sapwood.table.parsing.inference import is_value
from sapwood.table.wording import quote

CUT_OFF = "the file may be cut off"


def check_short_row(
    names: list[str], cells: int, short_rows: Counter[int], is_ended: bool, options: Options
) -> None:
    """Refuse a last row that has only this many cells, unless such rows are the file's habit.

    `short_rows` counts the rows that lack cells, this one included, by how many they have.
    """
    absent = names[cells:]
    if options.expected is None:
        is_key_list = options.target is None and names[:cells] == [options.key]
    else:
        is_key_list = bool(options.key) and not options.target
    may_be_whole = short_rows.total() > 1 or is_key_list or options.drop.issuperset(absent)
    if not (short_rows[cells] > 1 or (is_ended and may_be_whole)):
        raise ValueError(
            f"the last line has no cell for {quote(absent[0])}, so {CUT_OFF}; if it is whole, give "
            "that line a separator for each empty cell"
        )


def check_last_cell(batch: pa.RecordBatch, options: Options) -> None:
    """For text without a final line end: refuse a last word that only begins a common one."""
    name, cells = batch.schema.names[-1], batch.columns[-1]
    cell = cells[-1].as_py()
    if name in options.drop or name == options.key:
        return
    if options.key in batch.schema.names:
        options.unended = batch[options.key][-1].as_py(), name, cell
    if not cell or is_value(cell) or pc.equal(cells, cell).true_count > 1:
        return
    known = options.expected and options.expected.vocabulary(name)
    if known and known.find(cell) >= 0:
        return
    longer = pc.value_counts(cells[:-1].filter(pc.starts_with(cells[:-1], cell))).to_pylist()
    wholes = [each["values"] for each in longer if each["counts"] > 1]
    wholes += [v for v in (known.values() if known else ()) if str(v or "").startswith(cell)]
    if wholes:
        raise unended(cell, str(wholes[0]))


def unended(cell: str, whole: str) -> ValueError:
    return ValueError(
        f"the last line ends in {quote(cell)} where {quote(whole)} may be meant, so {CUT_OFF}; if "
        "it is whole, end it with a line break"
    )

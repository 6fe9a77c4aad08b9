"""Gives types to columns of text cells, from all their values.

A column starts with every reading open (numbers with a decimal point, day-first dates, ...).
Each value rules out those that it does not fit, and a column with none left is text.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams import dates, numerals
from sapwood.streams.spool import Spool
from sapwood.streams.stream import Options, Stream, quote

MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"]
)
# These are missing among numbers and dates, and are ordinary categories among words.
PLACEHOLDERS = MISSING | {
    *("-", "--", "\u2013", "\u2014", ".", "None", "none", "na", "n.a.", "N.A.", "NAN", "Null"),
    *("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
}
_MARKS = (".", ",")
_READINGS = (*_MARKS, "bool", "time", *dates.ORDERS)
_NULL = pa.scalar(None, pa.string())
_EMPTY, _MISSING, _PLACEHOLDERS, _BOOLS = (
    pa.array(sorted(words)) for words in ([""], MISSING, PLACEHOLDERS, ["true", "false"])
)


def trim(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, " \t\n\r\u00a0\u202f\u2009\u3000\u200b\ufeff")


def _without(cells: pa.Array, words: pa.Array) -> pa.Array:
    found = pc.is_in(cells, words)
    return pc.if_else(found, _NULL, cells) if found.true_count else cells


def _any(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(cells, pattern).true_count)


def whole_numbers(cells: pa.Array) -> bool:
    """Whether each cell is an integer that would be written back the same, unlike 007 or +7."""
    try:
        cells.slice(0, 16).cast(pa.int64())
        return bool(cells.cast(pa.int64()).cast(pa.string()).equals(cells))
    except pa.ArrowInvalid:
        return False


class Column:
    """What the values seen so far say about one column."""

    def __init__(self, name: str, options: Options) -> None:
        self.name = name
        self.is_key = name == options.key
        self.must_be_text = name in options.text
        self.must_be_number = name in options.numbers
        closed = {"bool"} if self.must_be_number else set()
        if options.decimal:
            closed |= set(_MARKS) - {options.decimal}
        if options.date_order:
            closed |= set(dates.ORDERS) - {options.date_order}
        self.open = [] if self.must_be_text else [r for r in _READINGS if r not in closed]
        self.filled = False  # it has a value that is not missing
        self.n_typed = 0  # values that are not placeholders either
        self.whole = True  # its numbers are integers that fit 64 bits
        self.unclear: str | None = None  # a value on which the open readings differ
        self.misfit: tuple[int, str] | None = None  # the row and value that made it text

    def see(self, cells: pa.Array, first_row: int) -> None:
        if not self.filled:
            self.filled = _without(cells, _MISSING).null_count < len(cells)
        if not self.open:
            return
        cells = _without(cells, _EMPTY if self.is_key else _PLACEHOLDERS)
        values = cells.drop_null()
        if not len(values):
            return
        before = self.open
        self.open = self._fitting(values)
        if self.open:
            self.n_typed += len(values)
            return
        # Bisect for the value that closed the last reading, to name it.
        low, high = 0, len(cells)
        while high - low > 1:
            middle = (low + high) // 2
            self.open = before
            part = cells[low:middle].drop_null()
            if left := self._fitting(part) if len(part) else before:
                before, low = left, middle
                self.n_typed += len(part)
            else:
                high = middle
        self.open = []
        self.misfit = row, value = first_row + low, cells[low].as_py()
        if self.must_be_number:
            raise ValueError(
                f"column {quote(self.name)} must hold {'integers' if self.is_key else 'numbers'}, "
                f"but row {row:,} has {quote(value)}"
                + ("" if self.is_key else "; correct it, or check --decimal and --date-order")
            )

    def _fitting(self, values: pa.Array) -> list[str]:
        """The open readings that fit all these values."""
        marks = [mark for mark in self.open if mark in _MARKS]
        if marks and whole_numbers(values):
            return marks
        if self.is_key:
            return []
        if marks and (marks := self._fitting_marks(values, marks)):
            return marks
        if "bool" in self.open and not pc.is_in(pc.ascii_lower(values), _BOOLS).false_count:
            return ["bool"]
        if not dates.is_date(values[0].as_py()):
            return []
        values = pc.unique(values)
        parsed = {r: dates.parse(values, r) for r in self.open if r in ("time", *dates.ORDERS)}
        fitting = [reading for reading, found in parsed.items() if not found.null_count]
        for other in fitting[1:]:
            differing = values.filter(pc.not_equal(parsed[fitting[0]], parsed[other]))
            if len(differing) and not self.unclear:
                self.unclear = differing[0].as_py()
        return fitting

    def _fitting_marks(self, values: pa.Array, marks: list[str]) -> list[str]:
        if not self.must_be_number and _any(values, r"^0[0-9]+$"):
            return []  # a code, whose zeros matter
        is_plain = (floats := numerals.plain(values)) is not None and pc.all(
            pc.is_finite(floats)
        ).as_py()
        marks = [
            mark
            for mark in marks
            if (mark == "." and is_plain) or not numerals.matches(values, mark).false_count
        ]
        if len(marks) == 2 and not self.unclear:
            marked = values.filter(pc.match_substring_regex(values, "[.,]"))
            self.unclear = marked[0].as_py() if len(marked) else None
        if self.whole and marks:
            # Whether 1.234 is whole depends on the mark, and is settled with it.
            fraction = f"|[{marks[0]}]" if len(marks) == 1 else ""
            self.whole = not _any(values, f"[a-zA-Z%]|(?:[0-9][^0-9]?){{19}}{fraction}")
        return marks

    def settle(
        self, proven: set[str], usual_mark: str | None
    ) -> tuple[pa.DataType, Callable[[pa.Array], pa.Array]]:
        """The column's type and its converter. `proven` holds other columns' sole readings."""
        if self.is_key:
            to = pa.int64() if self.open else pa.string()
            return to, lambda cells: _without(cells, _EMPTY).cast(to)
        if not self.n_typed and self.must_be_number:
            return pa.float64(), lambda cells: pa.nulls(len(cells), pa.float64())
        if not self.filled and not self.must_be_text:
            return pa.null(), lambda cells: pa.nulls(len(cells))
        if not self.open or not self.n_typed:
            return pa.string(), lambda cells: _without(cells, _MISSING)
        reading = self._choose(proven, usual_mark)
        if reading in _MARKS:
            whole = self.whole and not (len(self.open) == 2 and reading in (self.unclear or ""))
            to = pa.int64() if whole else pa.float64()
            return to, lambda cells: numerals.parse(_without(cells, _PLACEHOLDERS), reading, to)
        if reading == "bool":
            return pa.bool_(), lambda cells: _without(cells, _PLACEHOLDERS).cast(pa.bool_())
        to = pa.time64("us") if reading == "time" else dates.TIMESTAMP
        return to, lambda cells: dates.parse(_without(cells, _PLACEHOLDERS), reading)

    def _choose(self, proven: set[str], usual_mark: str | None) -> str:
        if len(self.open) == 1 or not self.unclear:
            return self.open[0]
        if self.open[0] in _MARKS and usual_mark and usual_mark in self.unclear:
            return usual_mark
        if len(agreed := proven.intersection(self.open)) == 1:
            return agreed.pop()
        where = f"{quote(self.unclear)} in column {quote(self.name)}"
        if self.open[0] in _MARKS:
            raise ValueError(
                f"{where} could have a decimal mark or a thousands separator; "
                "say which mark is the decimal one with --decimal . or --decimal ,"
            )
        if "dmy" in self.open and ("." in self.unclear[:3] or self.unclear[3:4].isalpha()):
            return "dmy"  # as in 01.02.2024 and 01-Feb-24, which nobody writes another way
        if len(self.open) == 2 and "ymd" in self.open and "/" in self.unclear:
            return self.open[0]
        flags = " or ".join(f"--date-order {order}" for order in self.open)
        raise ValueError(f"the date {where} can be read in several ways; settle it with {flags}")


def typed(
    batches: Iterable[pa.RecordBatch],
    names: Sequence[str],
    options: Options,
    notes: list[str],
    *,
    unnamed: Iterable[str] = (),
    usual_mark: str | None = None,
) -> Stream:
    """Read batches of trimmed text cells to the end or the limit, and give the columns types.

    `names` and `notes` may grow meanwhile, and a batch may lack columns. Columns in `unnamed` are
    left out if empty. `usual_mark` is the decimal mark to assume in a number such as 1.234.
    """
    spool = Spool()
    columns: dict[str, Column] = {}
    for batch in batches:
        batch = batch.slice(0, options.cap(spool.n_rows + batch.num_rows) - spool.n_rows)
        batch = batch.select([name for name in batch.schema.names if name not in options.drop])
        for name, cells in zip(batch.schema.names, batch.columns, strict=True):
            if name not in columns:
                columns[name] = Column(name, options)
            columns[name].see(cells, spool.n_rows + 1)
        spool.add(batch)
        if spool.n_rows == options.limit:
            break

    empty = {name for name in unnamed if name in columns and not columns[name].filled}
    kept = [columns.get(n) or Column(n, options) for n in options.kept(names) if n not in empty]
    proven = {column.open[0] for column in kept if len(column.open) == 1}
    if "," in proven:
        usual_mark = None
    settled = {column.name: column.settle(proven, usual_mark) for column in kept}
    schema = pa.schema([(name, to) for name, (to, _) in settled.items()])
    for column in kept:
        if column.misfit and column.n_typed >= 10 and not column.is_key:
            row, value = column.misfit
            notes.append(f"column {quote(column.name)} is text, as row {row:,} has {quote(value)}")

    def convert() -> Iterator[pa.RecordBatch]:
        for batch in spool:
            cells = dict(zip(batch.schema.names, batch.columns, strict=True))
            arrays = [
                converter(cells[name]) if name in cells else pa.nulls(batch.num_rows, to)
                for name, (to, converter) in settled.items()
            ]
            yield pa.record_batch(arrays, schema=schema)

    return Stream(schema, spool.n_rows, convert, notes)

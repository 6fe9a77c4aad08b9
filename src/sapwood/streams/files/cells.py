"""From batches of text cells, whatever their format, to a stream of typed columns."""

from collections.abc import Iterable, Sequence
from typing import Literal

import pyarrow as pa

from sapwood.streams.files.percents import check_percents
from sapwood.streams.files.spool import Spool
from sapwood.streams.files.strays import check_strays
from sapwood.streams.options import Options
from sapwood.streams.stream import Stream, converted
from sapwood.table.parsing.inference import Evidence, TextColumn, normalise

# How likely the point in 1.234 is to be a decimal one. "usual" means unless there is a sign of
# decimal commas. "native" means that the format has real numbers, which are spelt with points, so
# that commas elsewhere prove nothing.
Point = Literal["unknown", "usual", "native"]


class Cells:
    """Collects batches of trimmed cells, up to the limit. A batch may lack some columns."""

    def __init__(self, options: Options, point: Point) -> None:
        self.options, self.point = options, point
        self.spool = Spool()
        self.columns: dict[str, TextColumn] = {}

    @property
    def full(self) -> bool:
        return self.spool.n_rows == self.options.limit

    def column(self, name: str) -> TextColumn:
        if name not in self.columns:
            self.columns[name] = TextColumn(name, self.options.rules(name, self.point == "native"))
        return self.columns[name]

    def add(self, batch: pa.RecordBatch) -> None:
        options, done = self.options, self.spool.n_rows
        batch = batch.slice(0, options.cap(done + batch.num_rows) - done)
        seen = {}
        for name, cells in zip(batch.schema.names, batch.columns, strict=True):
            if name not in options.drop:
                seen[name] = cells if name == options.key else normalise(cells)
                self.column(name).see(seen[name], done + 1)
        self.spool.add(pa.record_batch(seen) if seen else batch.select([]))

    def stream(self, names: Sequence[str], unnamed: Iterable[str], notes: list[str]) -> Stream:
        """The rows so far, with types. Columns in `unnamed` are left out if they are empty."""
        options, native = self.options, self.point == "native"
        empty = {name for name in unnamed if name in self.columns and not self.columns[name].filled}
        kept = [self.column(name) for name in options.kept(names) if name not in empty]
        if not kept:
            raise ValueError("there are no columns with values")
        last = [column.name for column in kept if not column.is_key][-1:]
        for column in kept:
            column.is_target = column.name in (last if options.target == "" else [options.target])
        proven = {column.open[0] for column in kept if len(column.open) == 1}
        if native and "," in proven:
            proven.add(".")
        remembered = options.remembered(native)
        evidence = Evidence(proven, remembered, usual_point=self.point != "unknown")
        settled = {column.name: column.settle(evidence) for column in kept}
        # The points of real numbers say nothing of how their owner writes numbers as text.
        options.shown = {
            c.name: c.shown for c in kept if c.shown and (c.shown != "." or not native)
        }
        options.as_written = [column.name for column in kept if column.as_written]
        remarks = [remark for column in kept if (remark := column.remark(remembered))]
        remarks += [note for c in kept if options.is_new(c.name) for note in check_strays(c)]
        for name, (to, read) in settled.items():
            if name != options.key and to in (pa.int64(), pa.float64()):
                has_signs = self.columns[name].has_percents
                remarks += check_percents(name, has_signs, self.spool, read, options)
        return converted(self.spool, self.spool.n_rows, settled, options, notes + remarks)

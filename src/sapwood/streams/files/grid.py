"""Reads a grid's rows below its header. Each is read, refused or counted in a note."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sapwood.streams.files import endings, footers
from sapwood.streams.files.cells import Cells, Point
from sapwood.streams.files.layout import SAMPLE_ROWS, Layout, Row
from sapwood.streams.files.spool import in_lists
from sapwood.streams.options import Options
from sapwood.streams.stream import Stream, batch_rows
from sapwood.table.parsing.inference import trim
from sapwood.table.wording import counted, quote

_FOOTER_ROWS = 10
Block = list[pa.Array]  # columns of cells; a null stands for a cell that the line did not have


def read_grid(rows: Iterator[Row], options: Options, notes: Iterable[str] = ()) -> Stream:
    """Read a table from rows such as a sheet's, which may lack their last cells."""
    sample = list(islice(rows, SAMPLE_ROWS))
    width = max((len(cells) for _, cells in sample), default=0)

    def padded(rows: Iterable[Row]) -> Iterator[Row]:
        return ((line, cells + [""] * (width - len(cells))) for line, cells in rows)

    def with_gaps(rows: Iterable[Row]) -> Iterator[Row]:
        last = layout.first_line
        for line, cells in rows:
            yield from [(line - 1, [])] if line > last + 1 else []
            yield (last := line), cells

    layout = Layout(list(padded(sample)), options, unit="row")
    layout.notes += notes
    body = Body(layout)
    below = padded(row for row in chain(sample, rows) if row[0] >= layout.first_line)
    return body.stream(body.blocks(with_gaps(below)), "native")


class Body:
    """Turns the rows below a layout's header into a stream, and counts what it leaves out."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.options, self.width = layout, layout.options, len(layout.names)
        self._left_out: Counter[str] = Counter()
        self._first_comment = self._first_short = 0  # their lines
        self._omits_cells = False  # whether a row of several cells was short
        self._short_rows: Counter[int] = Counter()  # by their numbers of cells
        self._last_cells = self.width  # how many the last row so far has
        self.is_ended = True  # whether a line break follows the last row; set when the rows end

    def blocks(self, rows: Iterable[Row]) -> Iterator[Block]:
        """Rows of any length as columns of cells."""
        most = min(batch_rows(self.width), 8192 if self.layout.unit == "row" else 2**16)
        for table in in_lists(self._evened(rows), lambda: most):
            yield [pa.array(cells, pa.string()) for cells in zip(*table, strict=True)]

    def _evened(self, rows: Iterable[Row]) -> Iterator[tuple[list[str | None], int]]:
        """Each row with exactly the table's width, and the length of its text.

        Comments are left out, and a row with extra cells that are not empty is an error.
        """
        layout, width, after_blank = self.layout, self.width, False
        for line, cells in rows:
            if len(cells) != width and not any(map(str.strip, cells)):
                if width == 1 or not after_blank:  # in a single column, it is an empty cell
                    yield [None] * width if width > 1 else [""], 0
                after_blank = True
                continue
            after_blank = False
            if len(cells) != width and layout.is_comment(cells):
                self._left_out["comment"] += 1
                self._first_comment = self._first_comment or line
                continue
            if any(map(str.strip, cells[width:])):
                extra = next(filter(str.strip, cells[width:]))
                raise ValueError(
                    f"{layout.unit} {line:,} has {len(cells)} cells, but the table has {width} "
                    f"columns; the first extra one is {quote(extra)}"
                    + "; quote cells that hold the separator, or check --separator"
                    * (layout.unit == "line")
                )
            if len(cells) < width - len(layout.unnamed) * bool(layout.header):
                self._first_short = self._first_short or line
                self._omits_cells |= len(cells) > 1
                self._short_rows[len(cells)] += 1
                if (key := layout.key_in(cells)) is not None:
                    self.options.note_absent(key, layout.names[len(cells) :])
            yield [*cells[:width], *[None] * (width - len(cells))], sum(map(len, cells))

    def stream(self, blocks: Iterable[Block], point: Point) -> Stream:
        """Read all the blocks. Rows that may be a footer are held back until more data follows."""
        layout, cells = self.layout, Cells(self.options, point)
        held = pa.record_batch([pa.array([], pa.string())] * self.width, names=layout.names)
        held_apart, last = np.zeros(0, bool), held
        for batch, apart in self._batches(blocks):
            if len(held):
                batch = pa.Table.from_batches([held, batch]).combine_chunks().to_batches()[0]
            end, last = self._end_of_data(batch), batch if len(batch) else last
            held, held_apart = batch.slice(end), np.concatenate([held_apart, apart])[end:]
            cells.add(batch.slice(0, end))
            if cells.full:
                break
        else:
            if self._read_footer(held, held_apart, cells) == len(held) and len(last):
                self._check_ending(last)
        return cells.stream(layout.names, layout.unnamed, self._notes())

    def _check_ending(self, last: pa.RecordBatch) -> None:
        names, cells = self.layout.names, self._last_cells
        if self._short_rows[cells]:
            endings.check_short_row(names, cells, self._short_rows, self.is_ended, self.options)
        elif not self.is_ended and self.width > 1:
            endings.check_last_cell(last, self.options)

    def _batches(
        self, blocks: Iterable[Block]
    ) -> Iterator[tuple[pa.RecordBatch, NDArray[np.bool_]]]:
        """Trimmed cells, without blank rows and without the header where joined files repeat it.

        With each batch comes whether each row stands apart: below a blank one, or cut short.
        """
        header = self.layout.header if self.width > 1 else None
        after_blank, blanks = False, 0  # blank rows are counted only if data follows them
        for block in blocks:
            is_short = block[-1].is_null().to_numpy(zero_copy_only=False)
            given = block
            block = [trim(cells.fill_null("") if cells.null_count else cells) for cells in block]
            blank = _rows_equal(block, [""] * self.width)
            repeats = _rows_equal(block, header) if header else np.zeros_like(blank)
            kept = ~(blank | repeats)
            if kept.any():
                row = int(np.flatnonzero(kept)[-1])
                self._last_cells = sum(cells[row].is_valid for cells in given)
            written = np.cumsum(blank & ~is_short) + blanks
            before_data = int(written[kept][-1]) if kept.any() else 0
            self._left_out.update({"empty row": before_data, "repeated header": int(repeats.sum())})
            blanks = int(written[-1]) - before_data
            apart = np.r_[after_blank, blank[:-1]] | (is_short & (not self._omits_cells))
            after_blank = bool(blank[-1])
            batch = pa.record_batch(block, names=self.layout.names)
            yield batch if kept.all() else batch.filter(kept), apart[kept]

    def _end_of_data(self, batch: pa.RecordBatch) -> int:
        """Where the last rows start that would look like a footer if no data followed them."""
        end = len(batch)
        while end > max(0, len(batch) - _FOOTER_ROWS) and self.options.footer is not False:
            cells = [column[end - 1].as_py() for column in batch.columns]
            if not footers.looks_like_one(cells) or self.layout.has_held_key(cells):
                break
            first = next(i for i, cell in enumerate(cells) if cell)
            if (
                pc.equal(batch.column(first), cells[first]).true_count > 1
                and not self.options.footer
            ):
                break  # a name that other rows have too is a category
            end -= 1
        return end

    def _read_footer(self, held: pa.RecordBatch, apart: NDArray[np.bool_], cells: Cells) -> int:
        """Keep the rows that fit the table, up to the first that does not. Gives their count."""
        layout, kept = self.layout, 0
        if len(held) and self.options.footer is None:
            body = cells.stream(layout.names, layout.unnamed, [])
            rows = held.to_pylist()
            while kept < len(rows) and footers.fits(rows[kept], apart[kept], body):
                kept += 1
        cells.add(held.slice(0, kept))
        for index, row in enumerate(held.to_pylist()):
            start = quote(next(filter(None, row.values()), ""))
            layout.notes.append(
                f"kept the row {start} at the end; if it is a total or a remark, give --footer"
                if index < kept
                else f"left out the row {start} at the end; if it is data, give --no-footer"
            )
        return kept

    def _notes(self) -> list[str]:
        unit, notes = self.layout.unit, list(self.layout.notes)
        for noun, count in (+self._left_out).items():
            since = f", from {unit} {self._first_comment:,}" if noun == "comment" else ""
            notes.append(f"left out {counted(count, noun)}{since}")
        if self._first_short:
            notes.append(
                f"{unit} {self._first_short:,} is the first with fewer than {self.width} cells; "
                "the absent ones count as missing"
            )
        return notes


def _rows_equal(block: Block, row: list[str]) -> NDArray[np.bool_]:
    """Which of the block's rows have exactly these cells."""
    same = pc.equal(block[0], row[0])
    for cells, cell in zip(block[1:], row[1:], strict=False):
        if not same.true_count:
            break
        same = pc.and_(same, pc.equal(cells, cell))
    return np.asarray(same.to_numpy(zero_copy_only=False))

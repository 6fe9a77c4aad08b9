"""Worksheets of xlsx workbooks."""

import warnings
from collections.abc import Iterator
from datetime import timedelta
from itertools import chain, islice
from typing import IO, Any
from zipfile import ZipFile

import openpyxl

from sapwood.streams.files.layout import SAMPLE_ROWS, Layout, Row
from sapwood.streams.stream import Options, Stream, batch_rows
from sapwood.table.wording import quote, suggest

_MAX_ROWS = 2**20  # Excel's own
_MAX_HELD = 2**28  # bytes of the parts that openpyxl holds in memory, such as shared strings


def read_excel(file: IO[bytes], options: Options) -> Stream:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        try:
            parts = ZipFile(file).infolist()
            held = [p for p in parts if p.filename.endswith(".xml") and "sheets/" not in p.filename]
            if sum(part.file_size for part in held) > _MAX_HELD:
                raise ValueError("its text takes over 256 MiB; save it as CSV")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        except Exception as error:  # openpyxl passes on whatever its parsers raise
            raise ValueError(f"cannot read this as an xlsx workbook: {error}") from None
        sheet, others = _choose(book.worksheets, options.sheet)
        rows = _rows(sheet, options.decimal or ".")
        sample = list(islice(rows, SAMPLE_ROWS))
        width = max((len(cells) for _, cells in sample), default=0)

        def padded(rows: Any) -> Iterator[Row]:
            return ((line, cells + [""] * (width - len(cells))) for line, cells in rows)

        layout = Layout(list(padded(sample)), options, unit="row")
        if others:
            layout.notes.append(f"read the sheet {quote(sheet.title)}; --sheet chooses another")
        body = padded(row for row in chain(sample, rows) if row[0] >= layout.first_line)
        size = min(batch_rows(width), 8192)
        blocks = iter(lambda: list(islice(body, size)), [])
        return layout.stream(map(layout.arrays, blocks), "native")


def _choose(sheets: list[Any], wanted: str | int | None) -> tuple[Any, bool]:
    """The sheet to read, and whether it was picked from several."""
    titles = [sheet.title for sheet in sheets]
    if wanted is not None:
        if wanted in titles:
            return sheets[titles.index(wanted)], False
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(sheets):
            return sheets[int(wanted) - 1], False
        raise ValueError(
            f"--sheet: there is no sheet {quote(str(wanted))}{suggest(str(wanted), titles)}; "
            f"the sheets are {', '.join(map(quote, titles))}"
        )
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    starts = [(sheet, list(islice(_rows(sheet), 20))) for sheet in visible]
    filled = [sheet for sheet, start in starts if start]
    # A cover or a page of notes has no two rows with several cells.
    tables = [s for s, start in starts if sum(len(c) - c.count("") > 1 for _, c in start) > 1]
    if not filled:
        raise ValueError("there are no rows")
    if len(tables) > 1:
        names = ", ".join(quote(sheet.title) for sheet in tables)
        raise ValueError(f"several sheets hold tables ({names}); choose one with --sheet")
    return (tables or filled)[0], len(filled) > 1


def _rows(sheet: Any, decimal: str = ".") -> Iterator[Row]:
    """The rows that are not blank, without their empty last cells."""
    sheet.reset_dimensions()  # some programs record a wrong size
    try:
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > _MAX_ROWS:
                raise ValueError(f"it has over {_MAX_ROWS:,} rows")
            cells = [_spell(cell, decimal) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells
    except Exception as error:
        raise ValueError(f"the sheet {quote(sheet.title)} is damaged: {error}") from None


def _spell(cell: Any, decimal: str) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and value >= 0 and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))  # 7 shown as 007
    if isinstance(value, float):
        return repr(value).replace(".", decimal)
    return str(value).strip()

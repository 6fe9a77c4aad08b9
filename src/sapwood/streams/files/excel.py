"""Worksheets of xlsx workbooks."""

import re
import warnings
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import IO, Any
from zipfile import ZipFile

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from sapwood.streams.files.grid import read_grid
from sapwood.streams.files.layout import Row
from sapwood.streams.options import Options
from sapwood.streams.stream import MAX_LINE, Stream, check_width
from sapwood.table.wording import listed, quote, suggest

_MAX_ROWS = 2**20  # Excel's own
_MAX_HELD = 2**28  # bytes of the parts that openpyxl holds in memory, such as shared strings
# A real sheet packs to a tenth or a twentieth. A large part that packs far better is a bomb.
_MAX_PACKING, _SMALL_PART = 100, 2**23
# A number format that shows 0.1 as 10%. A sign that is quoted or escaped is only a label.
_PERCENT = re.compile(r'(?:"[^"]*+"|[\\_*].|[^"\\_*%])*+%.*')


def read_excel(file: IO[bytes], options: Options) -> Stream:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        try:
            _check_sizes(ZipFile(file))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        except Exception as error:  # openpyxl passes on whatever its parsers raise
            raise ValueError(f"cannot read this as an xlsx workbook: {error}") from None
        sheet, others = _choose(book.worksheets, options)
        notes = [f"read the sheet {quote(sheet.title)}; --sheet chooses another"] if others else []
        return read_grid(_rows(sheet, options.native_decimal), options, notes)


def _check_sizes(archive: ZipFile) -> None:
    """openpyxl builds a whole row or string before it gives any of it, so its size is limited."""
    parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
    if sum(part.file_size for part in parts if "sheets/" not in part.filename) > _MAX_HELD:
        raise ValueError("its text takes over 256 MiB; save it as CSV")
    if any(part.file_size > max(_SMALL_PART, _MAX_PACKING * part.compress_size) for part in parts):
        raise ValueError(f"it unpacks to over {_MAX_PACKING} times its size; save it as CSV")


def _choose(sheets: list[Any], options: Options) -> tuple[Any, bool]:
    """The sheet to read, and whether it was picked from several."""
    titles, wanted = [sheet.title for sheet in sheets], options.sheet
    if wanted is not None:
        if wanted in titles:
            return sheets[titles.index(wanted)], False
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(sheets):
            return sheets[int(wanted) - 1], False
        raise ValueError(
            f"--sheet: there is no sheet {quote(str(wanted))}{suggest(str(wanted), titles)}; "
            f"the sheets are {listed(titles)}"
        )
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    starts = {s: [[*cells.values()] for _, cells in islice(_filled_rows(s), 20)] for s in visible}
    filled = [sheet for sheet in visible if starts[sheet]]
    tables = [sheet for sheet in filled if _is_table(starts[sheet], options)]
    if not filled:
        raise ValueError("there are no rows")
    if len(tables) > 1:
        names = listed([sheet.title for sheet in tables])
        raise ValueError(f"several sheets hold tables ({names}); choose one with --sheet")
    return (tables or filled)[0], len(filled) > 1


def _is_table(start: list[list[str]], options: Options) -> bool:
    """Whether a sheet's first rows are those of a table or a list of keys, not a cover or notes."""
    alone = [cells[0] for cells in start if len(cells) == 1]
    return len(start) - len(alone) > 1 or options.key in alone or any(map(options.holds, alone))


def _rows(sheet: Any, decimal: str) -> Iterator[Row]:
    """The rows that are not blank, without their empty last cells."""
    for number, cells in _filled_rows(sheet, decimal):
        check_width(width := max(cells))
        if sum(map(len, cells.values())) > MAX_LINE:
            raise ValueError(f"row {number:,} is longer than the limit of {MAX_LINE:,} characters")
        yield number, [cells.get(column, "") for column in range(1, width + 1)]


def _filled_rows(sheet: Any, decimal: str = ".") -> Iterator[tuple[int, dict[int, str]]]:
    """Each row that is not blank, as its filled cells by their columns' numbers."""
    sheet.reset_dimensions()  # some programs record a wrong size
    try:
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > _MAX_ROWS:
                raise ValueError(f"it has over {_MAX_ROWS:,} rows")
            written = (cell for cell in row if cell is not EMPTY_CELL and cell.value is not None)
            if cells := {c.column: text for c in written if (text := _spell(c, decimal))}:
                yield number, cells
    except Exception as error:
        raise ValueError(f"the sheet {quote(sheet.title)} is damaged: {error}") from None


def _spell(cell: Any, decimal: str) -> str:
    value = cell.value
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and value >= 0 and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))  # 7 shown as 007
    if type(value) in (int, float) and _PERCENT.fullmatch(cell.number_format):
        return _as_percent(value).replace(".", decimal)
    if isinstance(value, float):
        return repr(value).replace(".", decimal)
    return str(value).strip()


def _as_percent(fraction: float) -> str:
    """Exactly, and never with three decimals, which could pass for a group of thousands."""
    digits = f"{Decimal(repr(fraction)).scaleb(2):f}"
    return digits + ("0%" if digits[-4:-3] == "." else "%")

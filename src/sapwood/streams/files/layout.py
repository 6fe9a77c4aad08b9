"""Finds the table in a grid of cells: titles above it, its header, and the rows to leave out."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.files.cells import Point, typed
from sapwood.streams.stream import Options, Stream, check_width
from sapwood.table import dates, numerals
from sapwood.table.inference import MISSING, PLACEHOLDERS, trim
from sapwood.table.wording import quote

SAMPLE_ROWS = 200
_FOOTER_ROWS = 10
Row = tuple[int, list[str]]  # a line number and its cells


def _is_value(cell: str) -> bool:
    cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell)
    return numerals.is_number(cell) or cell.lower() in ("true", "false") or dates.is_date(cell)


def _filled(cells: Sequence[str]) -> int:
    return len(cells) - cells.count("")


def _names_keys(cell: str, key: str) -> bool:
    name = cell.casefold()
    return name == key.casefold() or bool(re.fullmatch(r"(.*[_ ])?(id|key)s?", name))


def _is_header(first: list[str], body: list[list[str]], options: Options) -> bool:
    """Whether `first` is unlike the rows below it."""
    named = {options.key, *options.drop, *options.types}
    if any(cell in named and not _is_value(cell) for cell in first):
        return True
    if len(first) == 1 and options.key is not None:
        # In a list of keys, a key taken for a header would silently stay in the model.
        return _names_keys(first[0], options.key)
    if len(first) > 2 and first[:-1] == [str(i) for i in range(len(first) - 1)]:
        return True  # a data frame's default names
    values = recurring = words = novel = labels = 0
    repeats = body.count(first)  # as in joined files
    for i, cell in enumerate(first):
        below = [row[i] for row in body if i < len(row) and row[i] not in PLACEHOLDERS]
        if cell in PLACEHOLDERS:
            continue
        if _is_value(cell):
            if below and not any(map(_is_value, below[:20])) and cell not in below:
                novel += 1
            else:
                values += 1
        elif below.count(cell) > repeats:
            recurring += 1
        elif below and all(map(_is_value, below[:20])):
            labels += 1
        else:
            words += 1
            novel += len(below) >= 20 and min(Counter(below).values()) >= 5
    if not values:
        return bool(labels) or recurring <= words
    numbers = [int(cell) for cell in first if re.fullmatch(r"[0-9]{1,4}", cell)]
    counting = len(numbers) >= values > 1 and numbers == list(range(numbers[0], numbers[-1] + 1))
    if counting and (labels or (numbers[0] >= 1900 and not recurring)):
        return True  # numbered columns, or years
    if labels >= values:
        return True
    if labels and not recurring:
        raise ValueError(
            "the first row has both names and numbers above columns of numbers; "
            "say what it is with --header or --no-header"
        )
    return novel > recurring


def _names_values(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row is all words, and one of them stands above numbers or dates."""
    if any(cell in PLACEHOLDERS or _is_value(cell) for cell in cells[1:]) or _is_value(cells[0]):
        return False
    columns = ([cell for cell in c if cell not in PLACEHOLDERS] for c in zip(*body, strict=False))
    return any(column and all(map(_is_value, column)) for column in columns)


def _is_units(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row has words such as "kg" above numbers, and nothing else."""
    if all(re.fullmatch(r"[-=:+ ]{3,}", cell) for cell in cells):
        return True  # a rule under the header
    words = [(i, cell) for i, cell in enumerate(cells) if cell not in MISSING]
    for i, cell in words:
        below = [row[i] for row in body if i < len(row) and row[i] not in PLACEHOLDERS]
        if _is_value(cell) or not below or not all(map(_is_value, below)):
            return False
    return len(words) > 1 or (len(cells) > 1 and any(cell[0] in "([" for _, cell in words))


def _is_footer(cells: list[str]) -> bool:
    """Whether a last row is a total, or a remark such as "Source: ..."."""
    first, *rest = filter(None, cells)
    if re.fullmatch(r"(?i)(grand )?(totals?|sum|summe|gesamt):?", first):
        return bool(rest) and all(map(numerals.is_number, rest))
    is_remark = " " in first or not any(map(str.isalnum, first))
    return len(cells) > 2 and not rest and is_remark and not _is_value(first)


class Layout:
    """The columns of a table, and the line on which its data starts, from its first rows."""

    def __init__(self, sample: list[Row], options: Options, unit: str = "line") -> None:
        self.options, self.unit = options, unit
        self.notes: list[str] = []
        self._short = False
        stripped = [(line, [cell.strip() for cell in cells]) for line, cells in sample]
        rows = [(line, cells) for line, cells in stripped if any(cells)]
        if not rows:
            raise ValueError("there are no rows")
        check_width(max(len(cells) for _, cells in rows))
        start, has_header = self._find_start([cells for _, cells in rows])
        if start:
            self.notes.append(f"left out the text above {unit} {rows[start][0]}")
        self.first_line, first = rows[start]
        self.header = first if has_header else None
        below = [cells for _, cells in rows[start + 1 :]]
        if has_header:
            self.first_line += 1
            names = [first[0].removeprefix("# "), *first[1:]]
            if len(first) == 1 and options.key is not None and _names_keys(first[0], options.key):
                names = [options.key]
            if below and all(len(c) == len(first) + 1 and c[-1] for c in below) and first[-1]:
                raise ValueError(
                    f"the header on {unit} {rows[start][0]} has {len(first)} names, but the rows "
                    f"have {len(first) + 1} cells; name every column, or check --separator"
                )
        else:
            names = [""] * max(len(cells) for cells in [first, *below[:20]])
            if len(names) == 1 and options.key is not None:
                names = [options.key]
            elif options.header is None:
                self.notes.append(
                    f"{unit} {self.first_line} looks like data, so the columns are named column1, "
                    "column2, ...; if it is the header, give --header"
                )
        self.names = [" ".join(name.split()) or f"column{i}" for i, name in enumerate(names, 1)]
        self.unnamed = [name for name, given in zip(self.names, names, strict=True) if not given]
        if not has_header:  # only a trailing separator makes a column that is not one
            self.unnamed = self.unnamed[1:][-1:]
        options.kept(self.names)
        if has_header and len(below) > 1 and _is_units(below[0], below[1:21]):
            line = rows[start + 1][0]
            self.notes.append(f"left out {unit} {line}, which looks like units")
            self.first_line = line + 1

    def _find_start(self, rows: list[list[str]]) -> tuple[int, bool]:
        """The index of the table's first row, and whether that is a header."""
        widths = Counter(map(len, rows))
        width = max(widths, key=lambda n: (widths[n], n))
        fills = sorted(map(_filled, rows))
        usual = fills[len(fills) // 2]

        def is_title(cells: list[str]) -> bool:
            if cells[0].startswith("#") and len(cells) != width:
                return True
            if len(cells) >= width and not cells[0] and cells[-1] and width == 2:
                return False  # the header of a series with its index
            return _filled(cells) < usual and _filled(cells) <= max(1, min(2, usual - 2))

        start = next((i for i, cells in enumerate(rows) if not is_title(cells)), 0)
        # A title or a comment may hold the separator, and shows itself by a header further down.
        for i, cells in enumerate(rows[start : start + 20], start):
            if len(cells) >= width and not cells[0].startswith("#"):
                if _names_values(cells, rows[i + 1 : i + 21]):
                    start = i
                break
        has_header = self.options.header
        if has_header is None:
            has_header = _is_header(rows[start], rows[start + 1 :], self.options)
        # Without a header to mark the start, a thin row that has every cell is data.
        while start and not has_header and len(above := rows[start - 1]) >= width:
            if not any(map(_is_value, above)) and above[0] not in (r[0] for r in rows[start:]):
                break
            start -= 1
        return start, has_header

    def arrays(self, rows: Iterable[Row]) -> list[pa.Array]:
        """Rows of any length as columns of cells."""
        width = len(self.names)
        table = []
        for line, cells in rows:
            if len(cells) != width:
                if not any(map(str.strip, cells)) or cells[0].startswith("#"):
                    continue
                if any(map(str.strip, cells[width:])):
                    raise ValueError(
                        f"{self.unit} {line:,} has {len(cells)} cells, but the table has {width} "
                        f"columns; the first extra one is {quote(cells[width])}"
                        + "; quote cells that hold the separator, or check --separator"
                        * (self.unit == "line")
                    )
                if len(cells) < width - len(self.unnamed) * bool(self.header) and not self._short:
                    self._short = True
                    self.notes.append(
                        f"{self.unit} {line:,} is the first with fewer than {width} cells; "
                        "the absent ones count as missing"
                    )
                cells = cells[:width] + [""] * (width - len(cells))
            table.append(cells)
        return [pa.array(cells, pa.string()) for cells in zip(*table, strict=True)]

    def stream(self, blocks: Iterable[list[pa.Array]], point: Point) -> Stream:
        rows = self._without_footer(self._batches(blocks))
        return typed(rows, self.names, self.options, self.notes, self.unnamed, point)

    def _without_footer(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Hold back the last rows of each batch that would be a footer if no data followed."""
        held = None
        for batch in batches:
            if held:
                batch = pa.Table.from_batches([held, batch]).combine_chunks().to_batches()[0]
            end = batch.num_rows
            while end > max(0, batch.num_rows - _FOOTER_ROWS):
                cells = [column[end - 1].as_py() for column in batch.columns]
                i = next(i for i, cell in enumerate(cells) if cell)
                # A name that other rows have too is a category.
                if not _is_footer(cells) or pc.equal(batch.column(i), cells[i]).true_count > 1:
                    break
                end -= 1
            held = batch.slice(end)
            yield batch.slice(0, end)
        for row in held.to_pylist() if held else []:
            start = quote(next(filter(None, row.values()), ""))
            self.notes.append(f"left out the row {start} at the end")

    def _batches(self, blocks: Iterable[list[pa.Array]]) -> Iterator[pa.RecordBatch]:
        """Trim the cells; leave out blank rows, and the header where joined files repeat it."""
        unwanted = [[""] * len(self.names)]
        if self.header and len(self.header) > 1:
            unwanted.append(self.header)
        for arrays in filter(None, blocks):
            arrays = [trim(cells) for cells in arrays]
            batch = pa.record_batch(arrays, names=self.names)
            for row in unwanted:
                same = pc.equal(batch.column(0), row[0])
                for i, cell in enumerate(row):
                    if not same.true_count:
                        break
                    same = pc.and_(same, pc.equal(batch.column(i), cell))
                else:
                    batch = batch.filter(pc.invert(same))
            yield batch

"""CSV and its relatives. Arrow parses the regular blocks, and Python's `csv` the others."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from sapwood.streams.files.layout import SAMPLE_ROWS, Layout, Row
from sapwood.streams.files.text import BLOCK, Text
from sapwood.streams.stream import MAX_LINE, Options, Stream
from sapwood.table import numerals

# Where two fit equally well the rarer wins: commas also occur in numbers and in prose.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\0"


def read_delimited(text: Text, options: Options) -> Stream:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    separator = options.separator
    while (block := text.peek()) and block.isspace():
        text.block()
    if hint := re.match(r'"?sep=(.)"?\n', block, re.IGNORECASE):  # Excel's first line
        separator = separator or hint[1]
        text.put_back(text.block()[hint.end() :])
    separator = separator or _sniff(text.peek(), options)

    # The sample is parsed once more with the rest, from the first line of data.
    before, taken = text.line, list[str]()
    rows = (row for row in _rows(text, separator, taken) if any(map(str.strip, row[1])))
    if separator != _NO_SEPARATOR:  # a long preamble must not crowd out the table
        rows = (row for row in rows if len(row[1]) > 1 or not row[1][0].startswith("# "))
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample and options.key is not None and not options.header:
        sample = [(0, [options.key])]  # an empty list of keys
    layout = Layout(sample, options)
    first = next((line for line, _ in sample if line >= layout.first_line), None)
    if first is not None:
        text.put_back("".join(taken).split("\n", first - 1 - before)[-1])
    blocks = _blocks(text, separator, layout)
    return layout.stream(blocks, "unknown" if separator == ";" else "usual")


def _sniff(block: str, options: Options) -> str:
    """The separator that gives the most lines the same number of cells."""
    filled = (line for line in io.StringIO(block) if line[0] != "#" and not line.isspace())
    lines = list(islice(filled, SAMPLE_ROWS)) or block.splitlines()[:SAMPLE_ROWS]

    def agreement(separator: str) -> tuple[int, int]:
        rows = _reader(iter(lines), separator)
        widths = Counter(len(cells) for cells in rows)
        width = max(widths, key=lambda n: (widths[n], n), default=1)
        split = widths.total() - widths[1]
        return (widths[width] if width > 1 else split * (2 * split > widths.total())), width

    scores = {s: agreement(s) for s in _SEPARATORS if s != options.decimal or s == ","}
    best = max(scores, key=lambda separator: scores[separator][0])
    if scores[best][0]:
        cells = [line.strip() for line in lines]
        one_column = best == "," and "," not in cells[0] and len(cells) > 1
        if one_column and all(map(numerals.is_number, cells[1:])):
            return _NO_SEPARATOR  # a name above numbers with decimal commas
        return best
    words = [line.split() for line in lines[1:]]
    if (
        words
        and (options.key is None or options.key in lines[0].split())
        and agreement(" ")[0] == len(lines)
        and all(any(map(numerals.is_number, row)) for row in words)
    ):
        return " "
    return _NO_SEPARATOR


def _reader(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(text: Text, separator: str, taken: list[str]) -> Iterator[Row]:
    """Parse one block, and as many more lines as its last record needs. `taken` gets the text."""
    number = text.line
    taken.append(text.block())
    pending = io.StringIO(taken[0])
    record: list[str] = []

    def lines() -> Iterator[str]:
        size = 0
        while True:
            line = pending.readline()
            if not line and record and size <= MAX_LINE:
                line = text.next_line()
                taken.append(line)
            size = size + len(line) if record else len(line)
            if record and (not line or size > MAX_LINE):
                raise ValueError(f"the quote that opens on line {number + 1:,} is never closed")
            if not line:
                return
            record.append(line)
            yield line

    for cells in _reader(lines(), separator):
        if len(record) > 1 and not _well_quoted("".join(record), separator):
            raise ValueError(
                f"the quote that opens on line {number + 1:,} does not close at the end of a "
                'cell; write a quote inside a cell as ""'
            )
        yield number + 1, cells
        number += len(record)
        record.clear()


def _well_quoted(record: str, separator: str) -> bool:
    s = re.escape(separator)
    cell = rf'(?: *+"(?:[^"]|"")*+"[ \t]*?|(?! *+")[^{s}\n]*+)'
    return re.fullmatch(rf"{cell}(?:{s}{cell})*\n", record) is not None


def _blocks(text: Text, separator: str, layout: Layout) -> Iterator[list[pa.Array]]:
    width = len(layout.names)
    while block := text.block(max(BLOCK, 1024 * width)):
        arrays = _regular(block, separator, width)
        if arrays is None:
            text.put_back(block)
            arrays = layout.arrays(_rows(text, separator, []))
        yield arrays


def _regular(block: str, separator: str, width: int) -> list[pa.Array] | None:
    """The block's columns, if each line is one whole row."""
    if separator in (" ", _NO_SEPARATOR) or not separator.isascii():
        return None
    if '"' in block:
        last = block[block.rfind("\n", 0, -1) + 1 :]
        padded = ' "' in block and re.search(rf'(?m)(?:^|{re.escape(separator)}) +"', block)
        if padded or not _well_quoted(last, separator):
            return None
    names = [str(i) for i in range(width)]
    data = block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != block.count("\n"):
        return None
    return [column.combine_chunks() for column in table.columns]

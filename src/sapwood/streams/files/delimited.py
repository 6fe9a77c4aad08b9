"""CSV and its relatives. Arrow parses the regular blocks, and Python's `csv` the others."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from sapwood.streams.files.grid import Block, Body
from sapwood.streams.files.layout import SAMPLE_ROWS, Layout, Row
from sapwood.streams.files.text import BLOCK, Text
from sapwood.streams.options import Options
from sapwood.streams.stream import MAX_LINE, Stream, check_width
from sapwood.table.parsing import numerals
from sapwood.table.wording import counted

# Where two fit equally well the rarer wins: commas also occur in numbers and in prose.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\0"
_INSIDE_QUOTES = re.compile(r'(?:[^"]++|"")*+')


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
    before, taken, comments = text.line, list[str](), list[int]()
    sample = list(islice(_sampled(_rows(text, separator, taken), separator, comments), SAMPLE_ROWS))
    if not sample and options.key is not None and not options.header:
        sample = [(0, [options.key])]  # an empty list of keys
    layout = Layout(sample, options)
    # A header may span lines, so the data starts with the next record.
    records = [*comments, *(line for line, _ in sample)]
    if (
        first := min((line for line in records if line >= layout.first_line), default=None)
    ) is not None:
        text.put_back("".join(taken).split("\n", first - 1 - before)[-1])
    if above := sum(line < layout.first_line for line in comments):
        layout.notes.append(f"left out {counted(above, 'comment')} above the data")
    body = Body(layout)
    return body.stream(_blocks(text, separator, body), "unknown" if separator == ";" else "usual")


def _sampled(rows: Iterator[Row], separator: str, comments: list[int]) -> Iterator[Row]:
    """The rows to find the layout by. A long preamble of comments must not crowd them out."""
    for line, cells in rows:
        check_width(len(cells))
        if separator != _NO_SEPARATOR and len(cells) == 1 and cells[0].startswith("# "):
            comments.append(line)
        elif any(map(str.strip, cells)):
            yield line, cells


def _sniff(block: str, options: Options) -> str:
    """The separator that gives the most lines the same number of cells."""
    filled = (line for line in io.StringIO(block) if line[0] != "#" and not line.isspace())
    lines = list(islice(filled, SAMPLE_ROWS)) or block.splitlines()[:SAMPLE_ROWS]
    lines = [line[:BLOCK] for line in lines]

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
    for separator in scores:  # a list of keys whose rows leave out their other cells
        names = [cell.strip() for cell in next(_reader(iter(lines[:1]), separator), [])]
        if len(names) > 1 and options.key in names:
            return separator
    words = [line.split() for line in lines[1:]]
    if (
        words
        and (options.key is None or options.key in lines[0].split())
        and agreement(" ")[0] >= len(lines) - lines[1].startswith('"1" ')  # R's header is short
        and all(any(map(numerals.is_number, row)) for row in words)
    ):
        return " "
    return _NO_SEPARATOR


def _reader(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(text: Text, separator: str, taken: list[str]) -> Iterator[Row]:
    """Parse one block with `csv`, and as much more text as its last record needs.

    All the text that is used is appended to `taken`, so that the caller can put it back.
    """
    number = text.line
    taken.append(block := text.block())
    at, overran = 0, False
    record: list[str] = []

    def pieces() -> Iterator[str]:
        """Lines, but all the lines inside one pair of quotes at once."""
        nonlocal block, at, overran
        size = 0
        while record or at < len(block):
            if at == len(block):
                taken.append(block := text.block())
                at, overran = 0, True
            inside = _INSIDE_QUOTES.match(block, at) if record else None
            start, at = at, block.find("\n", inside.end() if inside else at) + 1 or len(block)
            size = size * bool(record) + at - start
            if record and (not block or size > MAX_LINE):
                raise ValueError(f"the quote that opens on line {number + 1:,} is never closed")
            record.append(block[start:at])
            if len(record) > 2**14:  # nearly each piece opens another cell
                check_width(len(record))
            yield record[-1]

    for cells in _reader(pieces(), separator):
        whole = "".join(record)
        if len(record) > 1 and not _well_quoted(whole, separator):
            raise ValueError(
                f"the quote that opens on line {number + 1:,} does not close at the end of a "
                'cell; write a quote inside a cell as ""'
            )
        if overran:
            text.put_back(block[at:])
            taken[-1] = block = block[:at]
        yield number + 1, cells
        number += whole.count("\n")
        record.clear()


def _well_quoted(record: str, separator: str) -> bool:
    """Whether every quote that opens a cell also closes at that cell's end."""
    s = re.escape(separator)
    cell = rf'(?: *+"(?:[^"]++|"")*+"[ \t]*?|(?! *+")[^{s}\n]*+)'
    return re.fullmatch(rf"{cell}(?:{s}{cell})*\n", record) is not None


def _blocks(text: Text, separator: str, body: Body) -> Iterator[Block]:
    """The rest of the text as columns of cells, parsed by Arrow wherever it is regular."""
    while block := text.block(max(BLOCK, 1024 * body.width)):
        if (arrays := _regular(block, separator, body.width)) is not None:
            yield arrays
        else:
            text.put_back(block)
            yield from body.blocks(_rows(text, separator, []))
    body.is_ended = text.is_ended


def _regular(block: str, separator: str, width: int) -> list[pa.Array] | None:
    """Parse a block with Arrow; None unless each line is one whole row."""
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

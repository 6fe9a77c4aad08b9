"""CSV and its relatives. Arrow parses them, a block of whole records at a time."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from sapwood.streams.files.grid import Block, Body
from sapwood.streams.files.layout import SAMPLE_ROWS, Layout, Row
from sapwood.streams.files.text import BLOCK, Text
from sapwood.streams.options import Options
from sapwood.streams.stream import MAX_LINE, Stream, check_width
from sapwood.table.parsing import numerals
from sapwood.table.schema import MAX_COLUMNS
from sapwood.table.wording import counted

# Where two fit equally well the rarer wins: commas also occur in numbers and in prose.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"  # a control character, which also stands in for those that Arrow cannot take
_OPEN_QUOTE = '"(?:[^"]++|"")*+'
_MOST_CELLS = 2 * MAX_COLUMNS  # far enough past the limit to be refused


def read_delimited(text: Text, options: Options) -> Stream:
    separator = options.separator
    while (block := text.peek()) and block.isspace():
        text.block()
    if hint := re.match(r'"?sep=(.)"?\n', block, re.IGNORECASE):  # Excel's first line
        separator = separator or hint[1]
        text.put_back(text.block()[hint.end() :])
    separator = separator or _sniff(text.peek(), options)

    # The sample is parsed once more with the rest, from the first line of data.
    before, taken, comments = text.line, list[str](), list[int]()
    sample = list(islice(_sampled(text, separator, taken, comments), SAMPLE_ROWS))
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


def _sampled(text: Text, separator: str, taken: list[str], comments: list[int]) -> Iterator[Row]:
    """The rows to find the layout by. A long preamble of comments must not crowd them out.

    All the text that is used is appended to `taken`, so that the caller can put it back.
    """
    while sum(map(len, taken)) < BLOCK and text.peek():
        first = text.line + 1
        taken.append(_whole_records(text, separator, SAMPLE_ROWS))
        for line, cells in _rows(*_parse(taken[-1], separator), separator, first):
            if separator != _NO_SEPARATOR and len(cells) == 1 and cells[0].startswith("# "):
                comments.append(line)
            elif any(map(str.strip, cells)):
                yield line, cells


def _sniff(block: str, options: Options) -> str:
    """The separator that gives the most lines the same number of cells."""
    filled = (line for line in io.StringIO(block) if line[0] != "#" and not line.isspace())
    lines = list(islice(filled, SAMPLE_ROWS)) or block.splitlines()[:SAMPLE_ROWS] or [""]
    lines = [line[:BLOCK].rstrip("\n") + "\n" for line in lines]

    def agreement(separator: str) -> tuple[int, int]:
        single, others = _parse("".join(lines), separator)
        widths = +Counter({1: len(single)}) + Counter(row.actual_columns for row in others)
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
        _, names = next(_rows(*_parse(lines[0], separator), separator, 1))
        if len(names) > 1 and options.key in [name.strip() for name in names]:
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


def _blocks(text: Text, separator: str, body: Body) -> Iterator[Block]:
    """The rest of the text as columns of cells."""
    while block := text.block(max(BLOCK, 1024 * body.width)):
        lines, last = block.count("\n"), block[block.rfind("\n", 0, -1) + 1 :]
        first = text.line - lines + 1
        table, ragged = _parse(block, separator, body.width)
        if len(table) + len(ragged) < lines or not re.fullmatch(_record(separator), last):
            text.put_back(block)  # a quoted cell goes on past the end of its line
            table, ragged = _parse(_whole_records(text, separator, lines), separator, body.width)
        if ragged:
            yield from body.blocks(_rows(table, ragged, separator, first))
        else:
            yield [column.combine_chunks() for column in table.columns]
    body.is_ended = text.is_ended


def _marks(separator: str) -> str:
    return " \t" if separator == " " else re.escape(separator)


def _cell(separator: str) -> str:
    """A pattern for a cell. One that spans lines must end at its closing quote."""
    rest, end = f"[^{_marks(separator)}\n]*+", f"[ \t]*?(?=[{_marks(separator)}\n])"
    return f' *+(?:(?!"){rest}|"(?:[^"\n]++|"")*+"{rest}|{_OPEN_QUOTE}"{end})'


def _record(separator: str) -> str:
    cell = _cell(separator)
    return f"{cell}(?:[{_marks(separator)}]{cell}){{0,{_MOST_CELLS}}}+\n"


def _whole_records(text: Text, separator: str, most: int) -> str:
    """The next records. Arrow would let a stray quote swallow the rows below it without a word."""
    opening = f"the quote that opens on line {text.line + 1:,}"
    block, cell = text.block(), f"{_cell(separator)}[{_marks(separator)}]"
    while not (records := re.match(f"(?:{_record(separator)}){{1,{most}}}+", block)):
        cells = re.match(f"((?:{cell}){{0,{_MOST_CELLS}}}+) *+({_OPEN_QUOTE}\\Z)?", block)
        assert cells
        check_width(len(re.findall(cell, cells[1])))
        if not cells[2]:
            raise ValueError(
                f'{opening} does not close at the end of a cell; write a quote inside a cell as ""'
            )
        more = ""
        while '"' not in more.replace('""', ""):  # each step doubles the text, up to the limit
            room = MAX_LINE - len(block)
            if room <= 0 or not (more := text.block(min(len(block), room))):
                raise ValueError(f"{opening} is never closed")
            block += more
    text.put_back(block[records.end() :])
    return records[0]


def _plain(block: str, separator: str) -> str:
    """The text without what Arrow has no option for: blanks before a quote, and odd separators."""
    is_odd = _delimiter(separator) != separator
    if not (is_odd or ' "' in block):
        return block
    parts = re.split(f'(?<![^{_marks(separator)}\n]) *+({_OPEN_QUOTE}")', "\n" + block)
    if separator == " ":
        parts[::2] = [re.sub("[ \t]+", " ", part) for part in parts[::2]]
        parts[::2] = [part.replace(" \n", "\n").replace("\n ", "\n") for part in parts[::2]]
    if is_odd:
        parts[::2] = [part.replace(separator, _NO_SEPARATOR) for part in parts[::2]]
    return "".join(parts)[1:]


def _delimiter(separator: str) -> str:
    return separator if separator.isascii() and separator != " " else _NO_SEPARATOR


def _parse(block: str, separator: str, width: int = 1) -> tuple[pa.Table, list[InvalidRow]]:
    """The rows that have this many cells, and the text of the others."""
    # Arrow drops one byte order mark, which must not be that of a row where files were joined.
    data = _plain(block, separator).encode("utf-8-sig")
    names, ragged = list(map(str, range(width))), list[InvalidRow]()

    def set_aside(row: InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    table = read_csv(
        pa.BufferReader(data),
        ReadOptions(use_threads=False, block_size=len(data), column_names=names),
        ParseOptions(
            delimiter=_delimiter(separator),
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return table, ragged


def _rows(table: pa.Table, ragged: list[InvalidRow], separator: str, line: int) -> Iterator[Row]:
    """What `_parse` gave, as rows in their order. `line` is the first one's."""
    # The ragged rows are parsed again, in a few groups that are each padded to one width.
    groups, delimiter = defaultdict(list), _delimiter(separator)
    for row in ragged:
        check_width(row.actual_columns)
        groups[1 << row.actual_columns.bit_length()].append(row)
    by_number = {}
    for width, rows in groups.items():
        padded = "".join(f"{r.text}{delimiter * (width - r.actual_columns)}\n" for r in rows)
        for row, cells in zip(rows, _lists(_parse(padded, delimiter, width)[0]), strict=True):
            by_number[row.number] = cells[: row.actual_columns]
    others = _lists(table)
    for number in range(1, len(table) + len(ragged) + 1):
        yield line, (cells := by_number.get(number) or next(others))
        line += 1 + "".join(cells).count("\n")


def _lists(table: pa.Table) -> Iterator[list[str]]:
    return map(list, zip(*(column.to_numpy().tolist() for column in table.columns), strict=True))

"""JSON Lines, and the other shapes in which JSON holds a table."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from sapwood.streams.files.cells import Cells
from sapwood.streams.files.grid import read_grid
from sapwood.streams.files.json_shapes import holds_a_list, records
from sapwood.streams.files.json_values import Scanner
from sapwood.streams.files.layout import Row
from sapwood.streams.files.spool import in_lists
from sapwood.streams.files.text import Text
from sapwood.streams.options import Options
from sapwood.streams.stream import Stream, batch_rows, check_width
from sapwood.table.parsing.inference import trim
from sapwood.table.wording import counted, quote

ARRAY_OF_ARRAYS = r'\[\s*\[\s*(?:["0-9-]|null|true|false|NaN)'


def read_jsonl(text: Text, options: Options) -> Stream:
    scanner = Scanner(text, options.native_decimal)
    try:
        if scanner.starts_with(ARRAY_OF_ARRAYS):
            return read_grid(_grid_rows(scanner), options)
        return _read_records(scanner, options)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _read_records(scanner: Scanner, options: Options) -> Stream:
    names: list[str] = []
    known: set[str] = set()
    notes: list[str] = []
    empty = 0
    met: dict[str, str] = {}  # the names that are read as another
    is_respelling = options.respellings()
    features = options.expected.features or [] if options.expected else []

    def flattened() -> Iterator[tuple[dict[str, str], int]]:
        nonlocal empty
        for record, length in records(scanner, options, notes):
            cells: dict[str, str] = {}
            _flatten(record, "", cells, options)
            if met:
                cells = {met.get(name, name): cell for name, cell in cells.items()}
            if not cells.keys() <= known:
                fresh = [name for name in cells if name not in known]
                if any(map(is_respelling, fresh)):  # `meet` goes through all the names
                    pairs = zip(names + fresh, options.meet(names + fresh), strict=True)
                    met.update((old, new) for old, new in pairs if old != new)
                    cells = {met.get(name, name): cell for name, cell in cells.items()}
                _place(cells, names, known)
            if options.key in cells and (absent := [n for n in features if n not in cells]):
                # An object that is null says so of all its members.
                absent = [n for n in absent if not any(n.startswith(f"{c}.") for c in cells)]
                options.note_absent(cells[options.key].strip(), absent)
            empty += not cells
            if cells:
                yield cells, length

    table = Cells(options, "native")
    limit = None if options.limit is None else max(options.limit, 1)
    for rows in in_lists(islice(flattened(), limit), lambda: batch_rows(len(names))):
        present = sorted(set[str]().union(*rows))
        columns = [pa.array([row.get(n, "") for row in rows], pa.string()) for n in present]
        table.add(pa.record_batch(list(map(trim, columns)), names=present))
    if not names:
        raise ValueError("there are no rows")
    if empty:
        notes.append(f"left out {counted(empty, 'empty object')}")
    # An object that is null in some rows is not a column.
    return table.stream(names, {name.rpartition(".")[0] for name in names}, notes)


def _grid_rows(scanner: Scanner) -> Iterator[Row]:
    for number, _ in enumerate(scanner.items("[", "]"), 1):
        values, _length = scanner.value()
        check_width(len(values) if type(values) is list else 0)
        if type(values) is not list or any(isinstance(value, list | dict) for value in values):
            raise ValueError(f"row {number:,} of the JSON array is not a list of plain values")
        yield number, [_spell(value) for value in values]
    if scanner.peek():
        raise scanner.error("expected nothing after the array")


def _spell(value: str | bool | None) -> str:
    return value if isinstance(value, str) else "" if value is None else str(value).lower()


def _flatten(record: dict[str, Any], prefix: str, cells: dict[str, str], options: Options) -> None:
    check_width(len(cells) + len(record))
    for name, value in record.items():
        name = prefix + name
        if name in cells:
            raise ValueError(f"two columns are named {quote(name)}")
        if type(value) is str:
            cells[name] = value
        elif name in options.drop:
            cells[name] = ""
        elif isinstance(value, dict):
            _flatten(value, name + ".", cells, options)
        elif isinstance(value, list):
            raise holds_a_list(name)
        else:
            cells[name] = _spell(value)


def _place(cells: dict[str, str], names: list[str], known: set[str]) -> None:
    """Put each new name after the one that it follows, so that the last column stays last."""
    check_width(len(known) + len(cells.keys() - known))
    for previous, name in zip([None, *cells], cells, strict=False):
        if name not in known:
            known.add(name)
            last = len(names) - 1 if names[-1:] == [previous] else None
            after = -1 if previous is None else names.index(previous) if last is None else last
            names.insert(after + 1, name)

"""JSON Lines, and any other run or array of JSON objects."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from operator import methodcaller
from typing import Any

import pyarrow as pa

from sapwood.streams.files.cells import typed
from sapwood.streams.files.spool import in_lists
from sapwood.streams.files.text import Text
from sapwood.streams.stream import MAX_LINE, Options, Stream, batch_rows, check_width
from sapwood.table.inference import trim
from sapwood.table.wording import quote

_BETWEEN = re.compile(r"[\s,\[\]\ufeff\x1e]*")


def _objects(text: Text, decimal: str) -> Iterator[tuple[dict[str, Any], int]]:
    """Each object, and the length of its text."""
    # Values stay text, and get their types as the cells of a CSV file do.
    spell = str if decimal == "." else methodcaller("replace", ".", decimal)
    decoder = json.JSONDecoder(parse_int=str, parse_float=spell, parse_constant=str)
    block, start, depth = "", 0, 0
    while True:
        between = _BETWEEN.match(block, start)
        assert between
        start = between.end()
        depth += between[0].count("[") - between[0].count("]")
        if start == len(block):
            block, start = text.block(), 0
            if block:
                continue
            if depth:
                raise ValueError("the JSON array is cut short")
            return
        try:
            if block[start] != "{":
                raise json.JSONDecodeError("expected an object", block, start)
            record, end = decoder.raw_decode(block, start)
        except json.JSONDecodeError as error:
            # Blocks end with a line, so an object that goes on fails at the very end.
            if error.pos == len(block) < start + MAX_LINE and (more := text.block()):
                block, start = block[start:] + more, 0
                continue
            line = text.line - block.count("\n", min(error.pos, len(block) - 1)) + 1
            raise ValueError(f"line {line:,} is not valid JSON: {error.msg}") from None
        yield record, end - start
        start = end


def _flatten(record: dict[str, Any], prefix: str, cells: dict[str, str], options: Options) -> None:
    for name, value in record.items():
        name = prefix + name
        if name in cells:
            raise ValueError(f"two columns are named {quote(name)}")
        if type(value) is str:
            cells[name] = value
        elif value is None or name in options.drop:
            cells[name] = ""
        elif isinstance(value, bool):
            cells[name] = "true" if value else "false"
        elif isinstance(value, dict):
            _flatten(value, name + ".", cells, options)
        else:
            raise ValueError(f"column {quote(name)} holds a list; leave it out with --drop")


def _place(cells: dict[str, str], names: list[str], known: set[str]) -> None:
    """Put each new name after the one that it follows, so that the last column stays last."""
    check_width(len(known) + len(cells.keys() - known))
    for previous, name in zip([None, *cells], cells, strict=False):
        if name not in known:
            known.add(name)
            names.insert(0 if previous is None else names.index(previous) + 1, name)


def read_jsonl(text: Text, options: Options) -> Stream:
    names: list[str] = []
    known: set[str] = set()
    parents: set[str] = set()  # an object that is null in some rows is not a column

    def flattened() -> Iterator[tuple[dict[str, str], int]]:
        limit = None if options.limit is None else max(options.limit, 1)
        for record, length in islice(_objects(text, options.decimal or "."), limit):
            cells: dict[str, str] = {}
            _flatten(record, "", cells, options)
            if not cells.keys() <= known:
                _place(cells, names, known)
            if cells:
                yield cells, length

    def batches() -> Iterator[pa.RecordBatch]:
        for rows in in_lists(flattened(), lambda: batch_rows(len(names))):
            parents.update(name.rpartition(".")[0] for name in names)
            present = sorted(set[str]().union(*rows))
            columns = [pa.array([row.get(n, "") for row in rows], pa.string()) for n in present]
            yield pa.record_batch(list(map(trim, columns)), names=present)
        if not names:
            raise ValueError("there are no rows")

    try:
        return typed(batches(), names, options, [], unnamed=parents, point="native")
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None

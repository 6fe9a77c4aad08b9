"""JSON Lines, and any other run or array of JSON objects."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from sapwood.streams.columns import trim, typed
from sapwood.streams.stream import MAX_LINE, Options, Stream, batch_rows, check_width, quote
from sapwood.streams.text import Text

_BETWEEN = re.compile(r"[\s,\[\]\ufeff\x1e]*")


# Values stay text, and get their types as the cells of a CSV file do.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def _objects(text: Text) -> Iterator[tuple[dict[str, Any], int]]:
    """Each object, and the length of its text."""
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
            record, end = _DECODER.raw_decode(block, start)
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


def read_jsonl(text: Text, options: Options) -> Stream:
    names: list[str] = []
    known: set[str] = set()

    def register(cells: dict[str, str]) -> None:
        """Put each new name after the one that it follows, so that the last stays the last."""
        check_width(len(known | cells.keys()))
        places = {name: (i, 0) for i, name in enumerate(names)}
        anchor = -1
        for i, name in enumerate(cells, 1):
            if name in known:
                anchor = places[name][0]
            else:
                places[name] = (anchor, i)
        names[:] = sorted(places, key=places.__getitem__)
        known.update(cells)

    def batches() -> Iterator[pa.RecordBatch]:
        objects = islice(_objects(text), None if options.limit is None else max(options.limit, 1))
        while True:
            rows, size = [], 0
            for record, length in objects:
                cells: dict[str, str] = {}
                _flatten(record, "", cells, options)
                if not known.issuperset(cells):
                    register(cells)
                rows.append(cells)
                if (size := size + length) > 2**22 or len(rows) >= batch_rows(len(names)):
                    break
            if not names:
                raise ValueError("there are no rows")
            if not rows:
                return
            columns = [pa.array([row.get(n, "") for row in rows], pa.string()) for n in names]
            yield pa.record_batch(list(map(trim, columns)), names=names)

    try:
        return typed(batches(), names, options, [], usual_mark=".")
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None

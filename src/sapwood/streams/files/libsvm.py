"""LIBSVM's `label index:value ...` lines, as the columns x1, x2, ... and then `target`."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from sapwood.streams.files.columnar import conform
from sapwood.streams.files.spool import Spool, in_lists
from sapwood.streams.files.text import Text
from sapwood.streams.options import Options
from sapwood.streams.stream import Stream, batch_rows
from sapwood.table.schema import MAX_COLUMNS
from sapwood.table.wording import quote

_NUMBER = r"[+-]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:e[+-]?+[0-9]++)?+|nan|inf(?:inity)?+)"
LINE = re.compile(
    rf"({_NUMBER})(?:\s++qid:[0-9]++)?+((?:\s++[0-9]++:{_NUMBER})*+)\s*+(?:#.*)?",
    re.IGNORECASE | re.ASCII,
)
_SPARSE = pa.schema([("label", pa.float64()), ("pairs", pa.list_(pa.float64()))])


def _parse(number: int, line: str) -> tuple[float, list[float]]:
    """The label, and indexes and values in turn."""
    if not (match := LINE.fullmatch(line)):
        raise ValueError(
            f"line {number:,} is not one label followed by index:value pairs: {quote(line)}; "
            "if this is not LIBSVM, give --format"
        )
    pairs = list(map(float, match[2].replace(":", " ").split()))
    indexes = pairs[::2]
    if max(indexes, default=0) > MAX_COLUMNS:
        raise ValueError(
            f"line {number:,} has the index {max(indexes):.0f}; "
            f"the limit is {MAX_COLUMNS:,} columns"
        )
    if len(set(indexes)) < len(indexes):
        raise ValueError(f"line {number:,} gives an index twice")
    return float(match[1]), pairs


def read_libsvm(text: Text, options: Options) -> Stream:
    # A file need not mention its last columns, but a model fitted on another file expects them.
    known = [int(name[1:]) for name in options.types if re.fullmatch("x[0-9]{1,5}", name)]
    low, high = min([1, *known]), min(max([0, *known]), MAX_COLUMNS)
    whole = True
    spool = Spool()
    lines = islice((item for item in text.lines() if item[1][0] != "#"), options.limit)
    parsed = ((_parse(number, line), len(line)) for number, line in lines)
    for rows in in_lists(parsed, lambda: 16_384):
        batch = pa.record_batch(list(zip(*rows, strict=True)), schema=_SPARSE)
        indexes = batch["pairs"].flatten().to_numpy()[::2]
        low, high = int(indexes.min(initial=low)), int(indexes.max(initial=high))
        whole = whole and all(label.is_integer() and abs(label) < 2**53 for label, _ in rows)
        spool.add(batch)
    if not spool.n_rows and options.limit != 0:
        raise ValueError("there are no rows")
    fields = [(f"x{i}", pa.float64()) for i in range(low, high + 1)]
    schema = pa.schema([*fields, ("target", pa.int64() if whole else pa.float64())])

    def batches() -> Iterator[pa.RecordBatch]:
        size = batch_rows(len(schema))
        for sparse in spool:
            for start in range(0, sparse.num_rows, size):
                labels, pairs = sparse.slice(start, size).columns
                flat = pairs.flatten().to_numpy()
                owners = np.repeat(np.arange(len(pairs)), pairs.value_lengths().to_numpy() // 2)
                dense = np.zeros((len(fields), len(pairs)))
                dense[flat[::2].astype(np.intp) - low, owners] = flat[1::2]
                yield pa.record_batch([*dense, labels.cast(schema[-1].type)], schema=schema)

    return conform(Stream(schema, spool.n_rows, batches), options)

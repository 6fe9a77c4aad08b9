"""`read`: finds out what a source is, and hands it to the reader of its format."""

import errno
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import pyarrow as pa

from sapwood.streams import datasets
from sapwood.streams.conforming import as_expected
from sapwood.streams.files import libsvm
from sapwood.streams.files.arff import read_arff
from sapwood.streams.files.columnar import conform, read_parquet
from sapwood.streams.files.delimited import read_delimited
from sapwood.streams.files.jsonl import ARRAY_OF_ARRAYS, read_jsonl
from sapwood.streams.files.text import Text, unpack
from sapwood.streams.options import AllDroppedError, Options
from sapwood.streams.stream import Stream
from sapwood.streams.synthetic import generators
from sapwood.table.wording import suggest

_TEXT_READERS = {"jsonl": read_jsonl, "arff": read_arff, "libsvm": libsvm.read_libsvm}
_ENDINGS = {"csv": "csv", "tsv": "csv", "arff": "arff"} | {
    **dict.fromkeys(["jsonl", "ndjson", "json"], "jsonl"),
    **dict.fromkeys(["libsvm", "svm", "svmlight"], "libsvm"),
}


def read(
    source: str | os.PathLike[str],
    *,
    format: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    sheet: str | int | None = None,
    date_order: str | None = None,
    key: str | None = None,
    drop: Iterable[str] = (),
    text: Iterable[str] = (),
    numbers: Iterable[str] = (),
    limit: int | None = None,
    seed: int = 0,
    missing: Iterable[str] = (),
    footer: bool | None = None,
) -> Stream:
    """Read a table in batches, with bounded memory.

    An option left at `None` is worked out from the contents. Where they allow two readings, the
    `ValueError` names the option that settles it.

    Parameters
    ----------
    source : str or path
        A file, `"-"` for standard input, a data set's name, or a generator's name and settings,
        as in `"sea:concept=1/3,every=20000"`. A file of that name comes first.
    format : {"csv", "tsv", "parquet", "jsonl", "arff", "libsvm", "xlsx"}, optional
        By default from the contents, and then from the name. `"jsonl"` stands for any JSON.
    separator : str, optional
        One character, `"tab"`, or `"space"` for runs of blanks.
    decimal : {".", ","}, optional
        The decimal mark. The other one then groups digits.
    encoding : str, optional
        Any name that Python knows. UTF-8, UTF-16 and Windows-1252 need not be named.
    header : bool, optional
        Whether the first row holds names. If not, they are `column1`, `column2` and so on.
    sheet : str or int, optional
        A worksheet's name, or its place from 1.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in dates such as 01/02/03.
    key : str, optional
        The key column. It holds integers if every key is a plain integer, and otherwise the text
        as written. A file of one column without a header is read as this column.
    drop : iterable of str
        Columns to leave out.
    text, numbers : iterable of str
        Columns that stay text, where `NA` among words is a word too, and columns that must be
        numbers (or dates or times). Names that the source lacks are ignored, here and in `key`.
    limit : int, optional
        Stop after this many rows. For a generator, its length, 200,000 by default.
    seed : int
        A generator's seed.
    missing : iterable of str
        More words for a missing value, in any case, such as `"unknown"` or `"-999"`.
    footer : bool, optional
        Whether last rows that look like totals or remarks are left out. By default they are kept
        if they fit the table.

    Returns
    -------
    Stream
        The rows, their schema, and notes on what was left out or assumed.

    Examples
    --------
    >>> read("sea", limit=1000).read_all().column_names
    ['x1', 'x2', 'x3', 'target']
    """
    drop, text, numbers, missing = (
        frozenset([names] if isinstance(names, str) else names)
        for names in (drop, text, numbers, missing)
    )
    how = format, separator, decimal, encoding, header, sheet, date_order
    return open_stream(
        source, Options(*how, key, drop, text, numbers, limit, seed, missing, footer)
    )


def open_stream(source: str | os.PathLike[str], options: Options) -> Stream:
    """`read`, for a command that has made the options itself. Errors name the source."""
    name = "standard input" if source == "-" else os.fspath(source)
    try:
        return as_expected(_open(source, name, options), options)
    except AllDroppedError as error:
        raise AllDroppedError(f"{name}: {error}") from None
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{name}: {error}") from None
    except OSError as error:
        raise type(error)(f"{name}: {error.strerror or error}") from None


def _open(source: str | os.PathLike[str], name: str, options: Options) -> Stream:
    if isinstance(source, str) and source != "-" and not os.path.isfile(source):
        if generators.is_generator(source):
            return conform(generators.generate(source, options.seed, options.limit), options)
        if path := datasets.in_folder(source):
            source = path
        elif source in datasets.DATA_SETS:
            source = datasets.fetched(source)
        elif not os.path.exists(source):
            close = suggest(source.partition(":")[0], [*generators.GENERATORS, *datasets.DATA_SETS])
            raise FileNotFoundError(errno.ENOENT, f"no such file or built-in stream{close}")

    with ExitStack() as files:
        file: IO[bytes] = (
            sys.stdin.buffer if source == "-" else files.enter_context(open(source, "rb"))
        )
        head, file = unpack(file)
        format = options.format or _binary_format(head)
        if format not in ("parquet", "xlsx"):
            text = Text(file, head, options.encoding, options.conventions.encoding)
            format = format or _text_format(text.start, name)
            return _TEXT_READERS.get(format, read_delimited)(text, options)
        if not file.seekable():
            copy = files.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        if format == "xlsx":
            from sapwood.streams.files.excel import read_excel

            return read_excel(file, options)
        stream = read_parquet(file, options, name)
        weakref.finalize(stream, files.pop_all().close)
        return stream


def _binary_format(head: bytes) -> str | None:
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old (.xls) or encrypted workbook; save it as .xlsx or CSV")
    if head.startswith(b"PK\3\4"):
        return "xlsx"
    return "parquet" if head.startswith(b"PAR1\x15") else None


def _text_format(start: str, name: str) -> str:
    """Tell a text's format from its first lines, or else from the ending of the file's name."""
    endings = [s[1:] for s in Path(name.lower()).suffixes if s not in (".gz", ".bz2", ".xz")]
    by_name = _ENDINGS.get(endings[-1]) if endings else None
    lines = (line.strip() for line in start.split("\n", 5000))
    first = [line for line in lines if line and line[0] not in "%#"][:20] or [""]
    if re.match(r"(?i)@(relation|attribute)\s", first[0]):
        return "arff"
    if re.match(r'\{\s*("|$)|\[\s*(\{|$)', first[0]) or re.match(ARRAY_OF_ARRAYS, first[0]):
        return "jsonl"
    if not by_name and any(":" in line and libsvm.LINE.fullmatch(line) for line in first):
        return "libsvm"
    return by_name or "csv"

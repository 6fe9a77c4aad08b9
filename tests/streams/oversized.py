"""Small files that stand for far too much, and the message that each must get."""

import gzip
import io
from zipfile import ZIP_DEFLATED, ZipFile

from tests.streams.test_formats import workbook

MIB = 2**20
_CELL = '<c t="inlineStr"><is><t>{}</t></is></c>'
_HEADER = f"<row>{_CELL.format('a')}{_CELL.format('b')}</row>"


def sheet(*pieces):
    """A workbook whose rows are this XML, below a header. A pair stands for a repeated piece."""
    source, out = ZipFile(io.BytesIO(workbook(Sheet=[["a"]]))), io.BytesIO()
    start = '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
    with ZipFile(out, "w", ZIP_DEFLATED, compresslevel=1) as book:
        for name in source.namelist():
            with book.open(name, "w") as part:
                if not name.endswith("sheet1.xml"):
                    part.write(source.read(name))
                    continue
                for piece in (start, "<sheetData>", _HEADER, *pieces, "</sheetData></worksheet>"):
                    text, times = (piece, 1) if isinstance(piece, str) else piece
                    part.writelines([text.encode()] * times)
    return out.getvalue()


def far_cells(rows, cell):
    """Each row has two numbers, and this cell in the last column, XFD."""
    row = '<row r="{0}"><c><v>1</v></c><c><v>2</v></c>' + cell + "</row>"
    return sheet("".join(row.format(number) for number in range(2, rows + 2)))


def packed(text):
    return gzip.compress(text.encode(), 1)


def cases(mebibytes):
    """Each case's name, a function that makes its file, and a part of the message."""
    opening, closing = _CELL.split("{}")
    size = mebibytes * MIB
    return {
        "xlsx, one huge cell": (
            lambda: sheet("<row>", opening, ("x" * MIB, mebibytes), closing, "</row>"),
            "unpacks to over 100 times",
        ),
        "xlsx, 3 million cells in a row": (
            lambda: sheet("<row>", ("<c/>" * 1000, 3000), "</row>"),
            "unpacks to over 100 times",
        ),
        "xlsx, values in column XFD": (
            lambda: far_cells(20_000, '<c r="XFD{0}"><v>3</v></c>'),
            "limit is 10,000",
        ),
        "csv, an unclosed quote": (
            lambda: packed('a,b\n1,"x\n' + "1,2\n" * (size // 4)),
            "line 2 is never closed",
        ),
        "csv, an unclosed quote before doubled ones": (
            lambda: packed('a,b\n1,"x\n' + '1,""\n' * (size // 5)),
            "line 2 is never closed",
        ),
        "csv, a record of many quoted lines": (
            lambda: packed('a,b\n1,"x\n' + '","\n' * (size // 4)),
            "limit is 10,000",
        ),
        "csv, one huge line": (lambda: packed("a,b\n" + "x" * size), "longer than the limit"),
        "csv, 16 million columns": (lambda: packed("," * 16_000_000 + "a\n"), "limit is 10,000"),
        "json, one huge string": (lambda: packed('[{"a": "' + "x" * size), "longer than the limit"),
        "json, one huge object": (
            lambda: packed("{" + '"1": 1, ' * (size // 8)),
            "longer than the limit",
        ),
        "json, a million keys": (
            lambda: packed("[{" + ",".join(f'"k{n}":1' for n in range(10**6)) + "}]"),
            "limit is 10,000",
        ),
    }

"""Every line of a file is read, refused, or counted in a note."""

import pytest

from sapwood.streams import read
from tests.streams.test_formats import workbook


def firsts(stream):
    return stream.read_all().column(0).to_pylist()


@pytest.mark.parametrize("blocks", ["large", "small"])
def test_rows_that_start_with_a_hash_and_omit_their_last_cell(write, request, blocks):
    if blocks == "small":
        request.getfixturevalue("small_blocks")
    rows = [f"#{i},{i % 7}" + (",late" if i % 4 == 0 else "") for i in range(40)]
    stream = read(write("id,size,remark\n" + "\n".join(rows)), key="id")
    assert firsts(stream) == [f"#{i}" for i in range(40)]


def test_a_long_row_that_starts_with_a_hash_is_an_error(write):
    with pytest.raises(ValueError, match="line 4 has 3 cells"):
        read(write("id,reason\n#1001,gdpr\n#1002\n#1003,moved, asked twice\n"), key="id")


@pytest.mark.parametrize(
    ("contents", "keys"),
    [
        ("id,reason\n#1002\n#1003\n", ["#1002", "#1003"]),
        ("id,reason\nA1,gdpr\n#1002\n", ["A1", "#1002"]),
        ("id,reason\n# 1,gdpr\n# 2\n", ["# 1", "# 2"]),
        ("id,reason\n#fff,gdpr\n#abc\n", ["#fff", "#abc"]),
        ("id,reason\nA1\nA2\nA3\nA4,gdpr\n", ["A1", "A2", "A3", "A4"]),
    ],
)
def test_short_rows_in_a_list_of_keys(write, contents, keys):
    assert firsts(read(write(contents), key="id")) == keys


@pytest.mark.parametrize(
    ("contents", "note"),
    [
        ("a,b\n# one\n1,2\n#two\n# three, four, five\n3,4\n", "left out 3 comments, from line 2"),
        ("# one\n# two\na,b\n1,2\n3,4\n", "left out 2 comments above the data"),
        ("a,b\n1,2\n,\n,\n3,4\n,\n", "left out 2 empty rows"),
        ("a\n1\n\n3\n\n", "left out 1 empty row"),
        ("a,b\n1,2\na,b\n3,4\n", "left out 1 repeated header"),
        ('{"a": 1}\n{}\n{"a": 3}\n', "left out 1 empty object"),
    ],
)
def test_lines_that_are_left_out_are_counted(write, contents, note):
    stream = read(write(contents))
    assert (firsts(stream), stream.notes) == ([1, 3], [note])


ABOVE = "name,a,b\nmean,1,2\nmax,3,9\n"


@pytest.mark.parametrize("as_sheet", [False, True])
@pytest.mark.parametrize(
    ("contents", "is_data"),
    [
        (ABOVE + "sum,5,7", True),
        (ABOVE + "New York,,", True),
        (ABOVE + "sum,4,11", False),
        (ABOVE + "Total,,7", False),
        (ABOVE + "\nNew York,,", False),
        (ABOVE + "Source: our books,,", False),
        (ABOVE + "All figures are in euros,,", False),
        ("id,a,b\n1,1,2\n2,3,9\nsum,5,7", False),
        ("name,a,b\nx,0.333,2\ny,0.333,9\nTotal,0.67,5.5", False),
    ],
)
def test_last_rows_are_kept_where_they_fit_the_table(write, contents, is_data, as_sheet):
    rows = [line.split(",") for line in contents.split("\n")]
    path = write(workbook(Sheet=rows) if as_sheet else contents)
    stream = read(path)
    assert stream.n_rows == 2 + is_data
    assert stream.notes[0].endswith("give --footer" if is_data else "give --no-footer")
    assert (read(path, footer=True).n_rows, read(path, footer=False).n_rows) == (2, 3)


@pytest.mark.parametrize(
    ("header", "options", "name"),
    [
        ("# of rooms,price", {}, "# of rooms"),
        ("# rooms,# doors", {}, "# rooms"),
        ("# rooms,price", {"numbers": ["# rooms"]}, "# rooms"),
        ("# rooms,price", {}, "rooms"),  # as NumPy writes it
        ("# of rooms,price", {"numbers": ["of rooms"]}, "of rooms"),  # as an older model knows it
    ],
)
def test_a_hash_in_the_header(load, header, options, name):
    assert load(f"{header}\n1,2\n3,4\n", **options)[name] == [1, 3]
    assert load(workbook(Sheet=[["# rooms", "price"], [1, 2]]))["# rooms"] == [1]

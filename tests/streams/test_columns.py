from datetime import datetime, time

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.streams import read

FEBRUARY = datetime(2024, 2, 1)


@pytest.fixture(scope="session")
def column(load):
    def column(cells, separator="\t", **options):
        rows = "".join(f'"{cell}"{separator}k\n' for cell in cells)
        return load(f"x{separator}y\n{rows}", header=True, **options)["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "+2", "-3", "NA"], [1, 2, -3, None]),
        (["9007199254740993"], [9007199254740993]),
        (["1", "2.5", "1e3", ".5"], [1.0, 2.5, 1000.0, 0.5]),
        (["1.234"], [1.234]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "5,678,901", "12,34,567"], [1234, 5678901, 1234567]),
        (["1.234", "1.234,5"], [1234.0, 1234.5]),
        (["1 234", "1'234"], [1234, 1234]),
        (["\u22125", "(6)", "7-", "-$8", "9 €"], [-5, -6, -7, -8, 9]),
        (["7%", "-1.1 %", "1e-2"], [0.07, -0.011, 0.01]),
        (["(7%)", "7%", "$7"], [-0.07, 0.07, 7.0]),
        (["007", "12"], ["007", "12"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["none", "some", "-", "?"], ["none", "some", "-", None]),
        (["none", "1"], [None, 1]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["9:05", "1:30:15 PM"], [time(9, 5), time(13, 30, 15)]),
        (["01/02/2024", "13/02/2024"], [FEBRUARY, datetime(2024, 2, 13)]),
        (["02/01/24", "2/13/24"], [FEBRUARY, datetime(2024, 2, 13)]),
        (["2024-02-30"], ["2024-02-30"]),
        (["30/02/2024"], ["30/02/2024"]),
        (["24:00"], ["24:00"]),
        (["1:23.45"], ["1:23.45"]),
        (["31/01/2024 24:00"], [FEBRUARY]),
        *(
            ([spelling], [FEBRUARY])
            for spelling in [
                *("2024-02-01", "2024/2/1", "01.02.2024", "1 Feb 2024", "01-FEB-24"),
                *("February 1st, 2024", "Thu, 01 Feb 2024 00:00:00 GMT", "2024/02/01 12:00 AM"),
                *("2024-02-01T02:00:00+02:00", "31.01.2024 19:00 -0500"),
            ]
        ),
    ],
)
def test_spellings(column, cells, values):
    assert [(type(v), v) for v in column(cells)] == [(type(v), v) for v in values]


def test_ambiguous_values_name_the_flag_that_settles_them(column):
    with pytest.raises(ValueError, match=r"'01/02/2024' in column 'x'.*--date-order dmy or"):
        column(["01/01/2024", "01/02/2024"])
    assert column(["01/02/2024"], date_order="dmy") == [FEBRUARY]
    assert column(["02/01/2024"], date_order="mdy") == [FEBRUARY]
    assert column(["24/02/01"], date_order="ymd") == [FEBRUARY]
    for cell, separator in [("1,234", ","), ("1,234", ";"), ("1.234", ";")]:
        with pytest.raises(ValueError, match=f"'{cell}' in column 'x'.*--decimal"):
            column(["5", cell], separator)
    assert column(["1,234"], decimal=",") == [1.234]
    assert column(["1,234"], decimal=".") == [1234]


def test_another_column_settles_an_ambiguous_one(load):
    assert load("a\tb\n1.234\t0,5\n")["a"] == [1234]
    assert load("a;b\n1.234;0.5\n")["a"] == [1.234]
    assert load("a,b\n01/02/2024,25/02/2024\n")["a"] == [FEBRUARY]


@pytest.mark.usefixtures("small_blocks")
def test_a_late_value_decides_the_whole_column(column, write):
    assert column([""] * 200 + ["low"]) == [None] * 200 + ["low"]
    assert column(["1"] * 200 + ["0.5"]) == [1.0] * 200 + [0.5]
    assert column(["1,250"] * 200 + ["1.250,5", "7"])[0] == 1.25
    assert column(["01/02/2024"] * 200 + ["13/02/2024"])[0] == FEBRUARY
    with pytest.raises(ValueError, match="'x' has numbers or dates, but row 206 has 'low'"):
        read(write("x,y\n" + "1,2\n" * 205 + "low,3\n1,2\n"))


def test_a_late_windows_byte(load):
    contents = ("x,y\n" + ("a" * 100 + ",1\n") * 11_000 + "é,2\n").encode("cp1252")
    assert load(contents)["x"][-1] == "é"


def test_forced_types(column, write):
    assert column(["1", "2.50", "NA"], text=["x", "absent"]) == ["1", "2.50", None]
    assert column(["007", "12"], numbers=["x"]) == [7, 12]
    with pytest.raises(ValueError, match="column 'x' must hold numbers, but row 3 has 'low'"):
        column(["1", "", "low", "2"], numbers=["x"])
    schema = read(write("a,b,c,d\n,,,1\n"), text=["a"], numbers=["b"]).schema
    assert schema.types == [pa.string(), pa.float64(), pa.null(), pa.int64()]


@pytest.mark.parametrize(
    "keys", [["007", "7"], ["1.0"], ["+1"], ["NA", "1"], ["2024-01-01"], ["1" * 20], ["a\xa0b"]]
)
def test_keys_that_are_not_plain_integers_stay_as_written(column, keys):
    assert column(keys, key="x") == keys


def test_a_key_column_can_follow_the_type_of_another_file(column):
    assert column(["12", "-3", ""], key="x") == [12, -3, None]
    assert column(["12"], key="x", text=["x"]) == ["12"]
    with pytest.raises(ValueError, match="must hold integers, but row 2 has '007'"):
        column(["12", "007"], key="x", numbers=["x"])


@pytest.mark.parametrize(
    ("contents", "keys"),
    [
        ("12\n13\n", [12, 13]),
        ("customer\n12\n", [12]),
        ("ID\n12\n", [12]),
        ("A7\nB8\n", ["A7", "B8"]),
        ("A7\n12\n13\n", ["A7", "12", "13"]),
        ("order 1\norder 2\n", ["order 1", "order 2"]),
        ("007", ["007"]),
        ("customer\n", []),
        ("", []),
    ],
)
def test_a_list_of_keys_loses_none_to_a_header(load, contents, keys):
    assert load(contents, "keys.txt", key="customer") == {"customer": keys}


@settings(max_examples=40)
@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(".,"))
def test_floats_come_back_exactly(column, values, mark):
    assert column([repr(v).replace(".", mark) for v in values], decimal=mark) == values


@settings(max_examples=40)
@given(
    st.lists(st.datetimes(datetime(1000, 1, 1)), min_size=1),
    st.sampled_from(
        ["%Y-%m-%d %H:%M:%S.%f", "%d/%m/%Y %H:%M:%S,%f", "%a, %B %d, %Y %I:%M:%S.%f %p"]
    ),
)
def test_dates_come_back_exactly(column, values, layout):
    assert column([v.strftime(layout) for v in values], date_order="dmy") == values

import bz2
import csv
import gzip
import io
import lzma
import unicodedata
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.streams import read
from sapwood.streams.files import text

HEADER = "id,city,joined,balance,churned\n"
BODY = """\
007,São Paulo,2024-01-25,1200.5,yes
008,Köln,2024-02-03,-3.25,no
012,Köln,2023-12-31,,no
"""
CLEAN = HEADER + BODY
TABLE = {
    "id": ["007", "008", "012"],
    "city": ["São Paulo", "Köln", "Köln"],
    "joined": [datetime(2024, 1, 25), datetime(2024, 2, 3), datetime(2023, 12, 31)],
    "balance": [1200.5, -3.25, None],
    "churned": ["yes", "no", "no"],
}
GERMAN = CLEAN.replace(",", ";").replace("1200.5", "1.200,5").replace("3.25", "3,25")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "dos end mark": CLEAN + "\x1a",
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)},
    "title": "Customers, 2024\n\n" + CLEAN,
    "padded title": "Customers,,,,\nMade:,2024-05-01,,,\n,,,,\n" + CLEAN,
    "comments": "# made by a script, today\n" + HEADER + "# more\n" + BODY,
    "blank rows": "\n\n" + CLEAN.replace("yes\n", "yes\n\n,,,,\n  \n") + "\n\n",
    "padded cells": CLEAN.replace(",", " ,  "),
    "padded quotes": CLEAN.replace(",Köln,", ', "Köln" ,'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the body": HEADER + BODY.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("yes\n", "yes\n" + HEADER),
    "units": HEADER + ",,,(EUR),\n" + BODY,
    "total": CLEAN + "Total,,,1197.25,\n",
    "footnote": CLEAN + "\nSource: our books\n",
    "fence": "```csv\n" + CLEAN + "```\n",
    "no-break space": CLEAN.replace(" ", "\xa0"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "wide digits": CLEAN.replace("1200.5", "\uff11\uff12\uff10\uff10\uff0e\uff15"),
    **{f"missing {m}": CLEAN.replace(",,", f",{m},") for m in ("?", "NA", "-", "#DIV/0!")},
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, name):
    assert load(SAVED[name]) == TABLE


@pytest.mark.parametrize(
    ("contents", "names", "n_rows"),
    [
        (BODY, ["column1", "column2", "column3", "column4", "column5"], 3),
        ("1,5;2,5\n3,5;4,5\n", ["column1", "column2"], 2),
        ("1  2.5   3\n 4 5.5 6\n", ["column1", "column2", "column3"], 2),
        ("red,yes\nblue,no\nred,no\nblue,yes\n", ["column1", "column2"], 4),
        ("1,,\n2,3,4\n5,6,7\n", ["column1", "column2", "column3"], 3),
        ("1,,3\n2,,4\n", ["column1", "column2", "column3"], 2),
        ("M,about 3,1,5\nM,4,2,7\nF,5,2,6\n", ["column1", "column2", "column3", "column4"], 3),
        ("colour,ok\nblue,no\nred,no\n", ["colour", "ok"], 2),
        ("0,1,2\n0.5,0.25,1\n", ["0", "1", "2"], 1),
        ("land,2019,2020\nPeru,1.5,2.5\nChad,3.5,1\n", ["land", "2019", "2020"], 2),
        (",a\n0,1.5\n1,2.5\n", ["column1", "a"], 2),
        ("id,tags\n1,a;b\n2,c;d\n", ["id", "tags"], 2),
        ("price\n1,5\n2,25\n", ["price"], 2),
        ("full name\nAda King\nAlan Kay\n", ["full name"], 2),
        ("a,b\n", ["a", "b"], 0),
        ("Sales, March\na,b,c\n1,2,3\n4,5,6\n", ["a", "b", "c"], 2),
        ("# by me, today\na,b\n1,2\n", ["a", "b"], 1),
        ("# a,b\n1,2\n", ["a", "b"], 1),
        pytest.param(
            "\n" * 300 + "# note\n" * 100 + "a,b\n" + "1,2\n" * 3, ["a", "b"], 3, id="late"
        ),
        ("kind,n\nTotal,1\nPart,2\nTotal,3\n", ["kind", "n"], 3),
    ],
)
def test_finding_the_header(write, contents, names, n_rows):
    stream = read(write(contents))
    assert (stream.schema.names, stream.n_rows) == (names, n_rows)


@pytest.mark.parametrize("separator", [",", " ", "\t", "§"])
def test_blanks_around_a_quoted_cell_of_several_lines(load, separator):
    contents = 'a,b,c\n1, "x\n\ny" ,2\n3,z\n4,"w" ,5\n'.replace(",", separator)
    expected = {"a": [1, 3, 4], "b": ["x\n\ny", "z", "w"], "c": [2, None, 5]}
    assert load(contents, separator=separator) == expected


def test_a_byte_order_mark_within_the_text_changes_no_row(write):
    with pytest.raises(ValueError, match="line 4 has 4 cells"):
        read(write('a,b\n1,2\n3,4\n\ufeff"a,x,y",b\n5,6\n'))


def test_options_override_the_guesses(load):
    assert load("1,3\n5,4\n", header=True) == {"1": [5], "3": [4]}
    assert load("a,b\nc,d\n", header=False) == {"column1": ["a", "c"], "column2": ["b", "d"]}
    assert load("a:b\n1:2\n", separator=":") == {"a": [1], "b": [2]}
    assert load("a;b\nc;d\n", format="tsv") == {"a;b": ["c;d"]}
    assert load("a\nМосква\n".encode("cp1251"), encoding="cp1251") == {"a": ["Москва"]}  # noqa: RUF001


@pytest.mark.parametrize(
    ("contents", "note"),
    [
        (BODY, "--header"),
        (SAVED["title"], "above line 3"),
        (SAVED["total"], "'Total'"),
        (SAVED["units"], "line 2"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 is the first with fewer"),
    ],
)
def test_what_is_left_out_or_assumed_is_noted(write, contents, note):
    [found] = read(write(contents)).notes
    assert note in found


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "no rows"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cells.*--separator"),
        ('a,b\n1,"x\n2,y\n', "line 2 is never closed"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "opens on line 2 does not close"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("a,0.5,0.7\n1,2,3\n4,5,6\n", "--header or --no-header"),
        ("город\nМосква\n".encode("cp1251"), "--encoding"),  # noqa: RUF001
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", r"\.xls"),
        ("x," * 20_000 + "x\n", "limit is 10,000"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_file_and_the_cause(write, contents, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(write(contents))


def test_a_line_past_the_limit_is_refused(write):
    with pytest.raises(ValueError, match="line 2 is longer than the limit"):
        read(write("a\n" + "x" * (text.MAX_LINE + 1) + "\n"))


@pytest.mark.usefixtures("small_blocks")
def test_line_numbers_hold_across_blocks(write):
    contents = "Title\n\na,b\n" + '1,"x\ny"\n2,z\n\n' * 100 + "1,2,3\n"
    with pytest.raises(ValueError, match="line 404 has 3 cells"):
        read(write(contents))


@pytest.mark.usefixtures("small_blocks")
def test_a_row_like_a_footer_stays_if_data_follows(load):
    names = [f"row {i}" for i in range(100)]
    contents = "a,b,c\n" + "".join(f"{name},,\nx,1,2\n" for name in names)
    assert load(contents)["a"][::2] == names


cells = st.text('ab,;"\n\t é', max_size=6).map(lambda inner: f"x{inner}y")


@pytest.mark.usefixtures("small_blocks")
@settings(max_examples=60)
@given(
    rows=st.lists(st.tuples(cells, cells, st.integers(-(2**63), 2**63 - 1)), min_size=1),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_comes_back(load, rows, separator, quoting):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, quoting=quoting).writerows(["abc", *rows])
    assert list(zip(*load(out.getvalue()).values(), strict=True)) == rows

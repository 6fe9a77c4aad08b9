"""Words for a missing value, and columns of numbers that they turn into text."""

import json

import pyarrow as pa
import pytest

from sapwood.streams import read
from tests.streams.test_formats import parquet, workbook


@pytest.mark.parametrize("place", [1, 3, 11, 1000])
@pytest.mark.parametrize("spell", [str, "2024-01-{:02}".format], ids=["numbers", "dates"])
def test_a_word_among_numbers_is_refused_wherever_it_is(write, place, spell):
    cells = ["unknown" if row == place else spell(row % 28 + 1) for row in range(1, 1001)]
    path = write("income,y\n" + "".join(f"{cell},a\n" for cell in cells))
    with pytest.raises(
        ValueError, match=f"'income'.* row {place:,} has 'unknown'.*--missing.*--text"
    ):
        read(path)
    assert read(path, text=["income"]).read_all()["income"].to_pylist() == cells
    stream = read(path, missing=["Unknown"])
    assert not stream.notes
    assert stream.read_all()["income"].null_count == 1
    assert stream.schema.field("income").type != pa.string()


INCOMES = [str(20_000 + 37 * row) for row in range(200)]


@pytest.mark.parametrize(
    "cells",
    [
        [*INCOMES, *["unknown", "refused"] * 150],
        [*INCOMES, "12 kg"],
        [*INCOMES, "2024-01-01"],
        [*INCOMES, "0500"],
        [*["0", "1"] * 50, "tbd"],
        ["1.5", "2", "7", "low"],
        [*(f"2024-01-{day:02}" for day in range(1, 29)), "2024-02-31"],
    ],
    ids=lambda cells: cells[-1],
)
def test_other_stray_cells_are_refused(write, cells):
    with pytest.raises(ValueError, match=r"column 'x' has numbers or dates, but row"):
        read(write("x,y\n" + "".join(f"{cell},a\n" for cell in cells)))


def test_numbers_that_parquet_stores_as_text_for_one_word(write):
    path = write(parquet({"x": ["unknown", *INCOMES]}), "data.parquet")
    with pytest.raises(ValueError, match="row 1 has 'unknown'"):
        read(path)
    assert read(path, numbers="x", missing="unknown").schema.types == [pa.int64()]
    assert read(path, text="x").schema.types == [pa.string()]


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"] * 50,
        [*INCOMES, *(f"PC {row}" for row in range(60))],
        [*(f"0{row}" for row in range(1000, 1050)), "none given"],
    ],
    ids=["doors", "tickets", "codes"],
)
def test_categories_that_are_partly_numbers_are_text(load, cells):
    assert load("x,y\n" + "".join(f"{cell},a\n" for cell in cells))["x"] == cells


def test_words_and_codes_get_no_note(write):
    assert not read(write("a,b,c\nred,007,x1\nblue,12,x2\n3,13,x3\ngreen,A,x4\n")).notes


def test_markers_are_missing_among_numbers_in_any_case(load):
    assert load("x,y\n1,a\nNuLL,Null\nN/a,Na\nNONE,NULL\n") == {
        "x": [1, None, None, None],
        "y": ["a", "Null", "Na", None],
    }


TABLE = {"id": [-999, 2], "size": [-999.0, 1.5], "kind": ["UNKNOWN", "b"]}
FILES = {
    "csv": "id,size,kind\n-999,-999.00,UNKNOWN\n2,1.5,b\n",
    "json": json.dumps(TABLE),
    "parquet": parquet(TABLE),
    "dictionary": parquet(TABLE | {"kind": pa.array(TABLE["kind"]).dictionary_encode()}),
    "xlsx": workbook(Sheet=[list(TABLE), *zip(*TABLE.values(), strict=True)]),
    "arff": "@relation r\n@attribute id integer\n@attribute size real\n@attribute kind {a,b}\n"
    "@data\n-999,-999,UNKNOWN\n2,1.5,b\n",
}


@pytest.mark.parametrize("name", FILES)
def test_missing_words_in_every_format_but_never_in_keys(load, name):
    table = load(FILES[name], "data", key="id", missing=["unknown", "-999"])
    assert table == {"id": [-999, 2], "size": [None, 1.5], "kind": [None, "b"]}


def test_a_first_row_of_missing_words_is_not_units(load):
    assert load("a,b\nnil,nil\n1,2\n3,4\n", missing="nil") == {"a": [None, 1, 3], "b": [None, 2, 4]}


def test_text_keeps_na_among_words(load):
    table = load("region,zip\nEU,020\nNA,NA\n,1\n", text=["region", "zip"])
    assert table == {"region": ["EU", "NA", None], "zip": ["020", None, "1"]}

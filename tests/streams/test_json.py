"""JSON as people save it."""

import json

import pandas as pd
import pytest

from sapwood.streams import read
from sapwood.streams.options import Options
from sapwood.streams.sources import open_stream

TABLE = {"id": list(range(50, 80)), "size": [1.234, None, 3.5] * 10, "kind": ["a", "b", "é"] * 10}
FRAME = pd.DataFrame(TABLE)
RECORDS = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
SAVED = {
    **{o: FRAME.to_json(orient=o) for o in ("columns", "index", "split", "table", "records")},
    "indented": FRAME.to_json(indent=2),
    "gaps": json.dumps({n: FRAME[n].dropna().to_dict() for n in TABLE} | {"saved": "today"}),
    "lists": json.dumps(TABLE),
    "wrapped": json.dumps({"data": RECORDS}),
    "page": json.dumps({"page": 1, "results": RECORDS, "links": {"next": None}}, indent=1),
    "arrays": json.dumps([list(TABLE), *zip(*TABLE.values(), strict=True)]),
}


@pytest.mark.parametrize("blocks", ["large", "small"])
@pytest.mark.parametrize("name", SAVED)
def test_each_shape_is_read_as_the_table_that_it_is(load, request, name, blocks):
    if blocks == "small":
        request.getfixturevalue("small_blocks")
    assert load(SAVED[name], "nameless") == TABLE
    assert load(SAVED[name], "nameless", drop=["size"], limit=2) == {
        "id": [50, 51],
        "kind": ["a", "b"],
    }


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_a_frame_s_index_can_be_the_key(write, orient):
    keys = [f"c{key}" for key in TABLE["id"]]
    path = write(FRAME.drop(columns="id").set_axis(keys).to_json(orient=orient))
    assert read(path, key="id").read_all().to_pydict() == TABLE | {"id": keys}
    stream = read(path)
    assert (stream.schema.names, stream.n_rows) == (["size", "kind"], 30)
    assert "--key" in stream.notes[0]


def test_what_stands_beside_the_rows_is_noted(write):
    assert read(write(SAVED["page"])).notes == [
        "read the rows in 'results', and left out 'page', 'links'"
    ]


def test_one_row_with_nested_objects_stays_one_row(load):
    row = '{"home": {"zip": 1, "n": 2}, "work": {"zip": 3, "n": 4}}'
    assert load(row) == {"home.zip": [1], "home.n": [2], "work.zip": [3], "work.n": [4]}
    assert load('{"a": 1, "items": [{"b": 2}]}', drop=["items"]) == {"a": [1]}


def test_an_array_on_one_line_may_pass_the_limit_of_a_line(write):
    rows = json.dumps([{"n": n, "text": "x" * 9000} for n in range(2000)])
    for contents in (rows, f'{{"data": {rows}}}'):
        assert len(contents) > 18e6
        assert read(write(contents), drop=["text"]).read_all()["n"].to_pylist() == list(range(2000))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('{"a": [{"x": 1}], "b": [{"x": 2}]}', "both 'a' and 'b'.*--drop"),
        ('{"a": [{"x": 1}]}\n{"a": [{"x": 2}]}', "'a' holds a list"),
        ('{"a": [1, 2], "b": [1]}', "'a' holds a list"),
        ('{"data": [{"x": 1}, {"x": 2}', "cut short"),
        ('{"data": [{"x": 1}, 2]}', "expected an object"),
        ('{"columns": ["a", "b"], "data": [[1, 2], [3]]}', "one value for each name"),
        ('[[1, 2], {"a": 1}]', "row 2 of the JSON array"),
    ],
)
def test_refusals(load, contents, message):
    with pytest.raises(ValueError, match=message):
        load(contents)


@pytest.mark.parametrize("labels", [("0", "1"), ("1", "5")])
def test_positions_are_not_taken_for_keys_that_a_model_holds(tmp_path, labels):
    (path := tmp_path / "a.json").write_text('{{"user": {{"{}": 3, "{}": 14}}}}'.format(*labels))
    options = Options(key="id", holds=lambda key: key == "1")
    if labels[0] == "0":
        with pytest.raises(ValueError, match="may be their positions"):
            open_stream(path, options)
    else:
        assert open_stream(path, options).read_all()["id"].to_pylist() == [1, 5]

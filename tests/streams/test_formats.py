import gzip
import io
import json
from datetime import datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file

from sapwood.streams import read

ARFF = r"""% a comment
@RELATION demo
@attribute 'full name' string
@attribute grade{1, 2,'?'}
@attribute size REAL % in metres
@attribute seen date "d MMM yyyy 'at' HH:mm"
@data
'O\'Neil, 5%', 2, 1.5, '1 Feb 2024 at 09:30'
?,'?',?,? % nothing is known
{0 "a b", 3 '2 Feb 2024 at 10:00'}
"""


def parquet(table):
    out = io.BytesIO()
    pq.write_table(pa.table(table), out)
    return out.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


TABLE = {"id": [1, 2, 3], "size": [1.234, None, 3.5], "kind": ["a", "b", "a"]}
RECORDS = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
SAME = {
    "csv": b"id,size,kind\n1,1.234,a\n2,,b\n3,3.5,a\n",
    "jsonl": "\n".join(map(json.dumps, RECORDS)).encode(),
    "json": json.dumps(RECORDS, indent=2).encode(),
    "parquet": parquet(TABLE),
    "xlsx": workbook(Data=[["Sizes"], [], list(TABLE), *(list(r.values()) for r in RECORDS)]),
    "arff": b"@relation r\n@attribute id integer\n@attribute size real\n@attribute kind {a,b}\n"
    b"@data\n1,1.234,a\n2,?,b\n3,3.5,a\n",
}


@pytest.mark.parametrize("ending", SAME)
def test_every_format_gives_the_same_table_and_takes_the_same_options(load, monkeypatch, ending):
    contents = SAME[ending]
    assert load(contents, f"data.{ending}") == TABLE
    assert load(gzip.compress(contents), "nameless") == TABLE
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(contents)))
    assert read("-").read_all().to_pydict() == TABLE
    assert load(contents, "a", drop=["size"], text=["id"], limit=2) == {
        "id": ["1", "2"],
        "kind": ["a", "b"],
    }
    assert load(contents, "a", limit=0) == {"id": [], "size": [], "kind": []}
    assert [type(key) for key in load(contents, "a", key="id")["id"]] == [int] * 3
    with pytest.raises(ValueError, match=r"no column 'sise' \(did you mean 'size'"):
        load(contents, "a", drop=["sise"])
    with pytest.raises(ValueError, match="leaves no columns"):
        load(contents, "a", drop=TABLE)
    with pytest.raises(ValueError, match="'kind' must hold numbers, but row 1 has 'a'"):
        load(contents, "a", numbers=["kind"])


@pytest.mark.parametrize(
    ("name", "n_rows", "n_columns"),
    [
        ("credit-g.arff", 1000, 21),
        ("vote.arff", 435, 17),
        ("labor.arff", 57, 17),
        ("rmftsa_mtwashnh6597.arff", 12_053, 10),
        ("medical.arff", 978, 1494),
        ("heart_scale", 270, 14),
        ("abalone.data", 4177, 9),
        ("bank.csv", 4521, 17),
    ],
)
def test_published_files(data_folder, name, n_rows, n_columns):
    assert read(data_folder / "formats" / name).read_all().shape == (n_rows, n_columns)


def test_arff_numbers_match_scipy(data_folder):
    path = data_folder / "formats" / "labor.arff"
    theirs, meta = arff.loadarff(path)
    ours = read(path).read_all()
    for name, column, kind in zip(meta.names(), ours.columns, meta.types(), strict=True):
        if kind == "numeric":
            np.testing.assert_array_equal(column.to_numpy(), theirs[name])


def test_arff_quotes_dates_and_sparse_rows(load):
    assert load(ARFF) == {
        "full name": ["O'Neil, 5%", None, "a b"],
        "grade": ["2", "?", "1"],
        "size": [1.5, None, 0.0],
        "seen": [datetime(2024, 2, 1, 9, 30), None, datetime(2024, 2, 2, 10)],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a,1,2", "3 values for 4 attributes"),
        ("a,3,2,?", "'3' in column 'grade' is not one of the declared"),
        ("a,1,x,?", "'x' in column 'size' is not a number"),
        ("a,1,2,today", "is not a date"),
        ("'a,1,2,?", "cannot read a value"),
        ("{4 1}", "no attribute 4"),
        ("{1 1", "does not end"),
        ("a,1,2,?, {5}", "weights"),
    ],
)
def test_bad_arff_rows(load, line, message):
    with pytest.raises(ValueError, match=f"line 11: .*{message}"):
        load(ARFF + line)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_reads_what_scikit_learn_writes(write, zero_based):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 400)).round(3) * (rng.random((3000, 400)) < 0.01)
    y = rng.choice([-1, 1], 3000)
    dump_svmlight_file(X, y, out := io.BytesIO(), zero_based=zero_based, comment="hello")
    table = read(write(out.getvalue(), "train")).read_all()
    assert table.column_names[-2:] == ["x399" if zero_based else "x400", "target"]
    np.testing.assert_allclose(np.column_stack(table.columns), np.column_stack([X, y]), 1e-15)
    assert table["target"].type == pa.int64()


def test_libsvm_has_the_columns_that_a_model_knows(load):
    assert load("0.5 qid:3 1:2 # note\n", "a", numbers=["x1", "x2"]) == {
        "x1": [2.0],
        "x2": [0.0],
        "target": [0.5],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 99999999999:1", "limit is 10,000"), ("1 2:1 2:3", "twice"), ("1,2 1:1", "one label")],
)
def test_bad_libsvm_lines(load, line, message):
    with pytest.raises(ValueError, match=f"line 2 .*{message}"):
        load(f"1 1:1\n{line}\n", "a.svm")


def test_json_columns_may_be_nested_absent_or_late(load):
    table = load('{"a": 1, "home": null, "y": true}\n{"home": {"zip": "007"}, "b": 2, "y": false}')
    assert table == {"a": [1, None], "home.zip": [None, "007"], "b": [None, 2], "y": [True, False]}
    assert list(table)[-1] == "y"


def test_a_column_may_first_appear_in_a_later_batch(load):
    table = load('{"y": 1}\n' * 66_000 + '{"a": "x", "y": 2}\n', "a.jsonl")
    assert table == {"a": [None] * 66_000 + ["x"], "y": [1] * 66_000 + [2]}


@pytest.mark.usefixtures("small_blocks")
def test_json_objects_may_span_blocks(load):
    assert load(json.dumps(RECORDS * 30, indent=1))["id"] == [1, 2, 3] * 30


def test_real_numbers_are_not_misread_beside_decimal_commas(load):
    files = [workbook(A=[["a", "b"], [1.234, "0,5"]]), '{"a": 1.234, "b": "0,5"}']
    for contents in files:
        with pytest.raises(ValueError, match="--decimal"):
            load(contents)
        assert load(contents, decimal=",") == {"a": [1.234], "b": [0.5]}
    assert load(workbook(A=[["a", "b"], ["1.234", "0,5"]]), decimal=",")["a"] == [1234]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('{"a": 1}\n{"a": }\n{"a": 1}\n', "line 2 is not valid JSON"),
        ('{"a": 1}\n{"a": 2', "line 2 is not valid JSON"),
        ('[{"a": 1},', "cut short"),
        ('{"a": [1]}', "'a' holds a list.*--drop"),
        ('{"a":' * 100_000, "nested too deeply"),
        ("".join(f'{{"c{i}": 1}}\n' for i in range(11_000)), "limit is 10,000"),
        (parquet({"a": [[1]]}), "'a' holds nested values.*--drop"),
        (SAME["parquet"][:-5], "Parquet"),
        (SAME["xlsx"][:-50], "xlsx workbook"),
    ],
    ids=range(9),
)
def test_refusals(load, contents, message):
    with pytest.raises(ValueError, match=message):
        load(contents, "a")


def test_a_pandas_index_is_not_the_target(load):
    frame = pytest.importorskip("pandas").DataFrame(TABLE)
    for rows in ([0, 1, 2], [2, 0, 1]):
        table = load(frame.iloc[rows].set_index("id").to_parquet())
        assert list(table) == list(TABLE)
        assert table["id"] == [row + 1 for row in rows]
    assert list(load(frame.iloc[[2, 0, 1]].to_parquet())) == list(TABLE)


def test_choosing_a_sheet(load):
    one, two = [["a", "b"], [1, datetime(2024, 2, 1)]], [["c", "d"], [3, True]]
    assert load(workbook(Cover=[["Report"]], One=one)) == {"a": [1], "b": [datetime(2024, 2, 1)]}
    both = workbook(One=one, Two=two)
    assert load(both, sheet="Two") == load(both, sheet="2") == {"c": [3], "d": [True]}
    with pytest.raises(ValueError, match=r"'One', 'Two'.*--sheet"):
        load(both)
    with pytest.raises(ValueError, match="no sheet 'Three'"):
        load(both, sheet="Three")

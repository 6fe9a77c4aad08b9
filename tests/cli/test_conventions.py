"""A model reads later files as it read its first, and says what is likely a mistake."""

import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sapwood
from tests.streams.test_formats import workbook


def put(name, lines):
    """A slash with a space on each side parts the lines."""
    Path(name).write_text(lines.replace(" / ", "\n") + "\n", "utf-8")


def held(key):
    return sapwood.load("m").rows([key]).to_pylist()[0]


def forget():
    """Make the model one that was saved before models kept this record."""
    model = sapwood.load("m")
    del model.metadata_["conventions"]
    model.save("m")


@pytest.fixture
def german(sh):
    put("d.csv", "id;pay;on;y / 1;10;01.02.2024;a / 2;20000;03.04.2024;b")
    sh("fit d.csv --key id --decimal , --date-order mdy --model fudy-wc -o m")
    put("u.csv", "id,pay,on,y / 3,15.000,04.02.2024,b")


@pytest.mark.usefixtures("german")
def test_flags_are_remembered_by_every_command_and_by_feeds(sh):
    assert sh("predict m u.csv").out == "id,prediction\n3,b\n"
    sapwood.load("m").freeze().save("p")
    for name in "mp":
        assert json.loads(sh(f"score {name} u.csv --json").out)["accuracy"] == 1
    sh("update m --upsert u.csv")
    assert (held(3)["pay"], held(3)["on"]) == (15000, datetime(2024, 4, 2))
    after = {"id": 4, "pay": "15.000", "on": "01.02.1970", "y": "a"}
    put("e.jsonl", json.dumps({"op": "c", "after": after}))
    sh("follow e.jsonl m")
    assert (held(4)["pay"], held(4)["on"]) == (15000, datetime(1970, 1, 2))


@pytest.mark.usefixtures("german")
def test_a_flag_or_a_file_s_own_proof_wins_for_that_file(sh):
    sh("update m --upsert u.csv --decimal .")
    assert held(3)["pay"] == 15
    put("v.csv", "id,pay,on,y / 4,1.5,13.02.2024,b")
    notes = sh("update m --upsert v.csv").err
    assert "'pay' has the decimal mark '.'" in notes
    assert "'on' has the date order 'dmy'" in notes
    assert (held(4)["pay"], held(4)["on"]) == (1.5, datetime(2024, 2, 13))
    sh("update m --upsert u.csv")
    assert held(3)["pay"] == 15000


@pytest.mark.usefixtures("german")
@pytest.mark.parametrize("older", [False, True])
def test_real_numbers_are_never_in_doubt(sh, older):
    if older:
        forget()
    row = {"id": 3, "pay": 1.234, "on": "2024-01-01", "y": "a"}
    put("u.json", json.dumps(row))
    Path("u.xlsx").write_bytes(workbook(Sheet=[list(row), list(row.values())]))
    for name in ("u.json", "u.xlsx"):
        sh("update m --upsert", name)
        assert held(3)["pay"] == 1.234


@pytest.mark.usefixtures("german")
def test_an_older_model_asks_where_a_file_is_ambiguous(sh):
    forget()
    for command in ("predict m u.csv", "score m u.csv", "update m --upsert u.csv"):
        assert "--decimal" in sh.fails(command)
    assert "--date-order" in sh.fails("update m --upsert u.csv --decimal ,")
    put("plain.csv", "id,pay,on,y / 4,7,2024-01-01,b")
    sh("update m --upsert plain.csv")
    assert "no record" in sh.fails("update m --upsert u.csv")
    sh("update m --upsert u.csv --decimal , --date-order mdy")
    assert "unchanged 1" in sh("update m --upsert u.csv").out


def test_what_the_values_showed_is_remembered_column_by_column(sh):
    put("d.tsv", "id\tde\ten\ton\ty / 1\t1.234,50\t0.5\t13/02/2024\ta")
    sh("fit d.tsv --key id -o m")
    put("u.tsv", "id\tde\ten\ton\ty / 2\t15.000\t15.000\t04/02/2024\ta")
    sh("update m --upsert u.tsv")
    assert [held(2)[name] for name in ("de", "en", "on")] == [15000, 15, datetime(2024, 2, 4)]


def test_missing_words_and_text_are_remembered(sh):
    put("d.csv", "id,pay,area,y / 1,5,EU,EU / 2,unknown,AS,NA")
    sh("fit d.csv --key id --missing unknown --text area,y -o m")
    put("u.csv", "id,pay,area,y / 3,Unknown,NA,NA")
    sh("update m --upsert u.csv")
    assert [held(3)[name] for name in ("pay", "area", "target")] == [None, "NA", "NA"]
    put("u.csv", "id,pay,area,y / 3,none given,NA,NA")
    assert "--missing" in sh.fails("update m --upsert u.csv")


@pytest.mark.parametrize("flags", ["", "--target y"])
@pytest.mark.parametrize("other", ["EU", "1"])
def test_the_label_na_under_text(sh, other, flags):
    put("d.csv", f"x,y / 1,NA / 2,{other}")
    sh(f"fit d.csv --text y {flags} --model fudy-wc -o m")
    assert sh("predict m d.csv").out.split() == ["prediction", "NA", other]


def test_a_marker_that_the_model_knows_as_a_category_is_one(sh):
    sapwood.DynamicTreeClassifier().fit({"area": ["NA", "EU", None]}, ["n", "e", "m"]).save("m")
    put("p.csv", "area / NA / NULL")
    assert sh("predict m p.csv").out == "prediction\nn\nm\n"


def test_an_encoding_that_had_to_be_named_is_not_guessed_later(sh):
    Path("d.csv").write_bytes("city,y\nPlzeň,a\nBrno,b\n".encode("cp1250"))
    sh("fit d.csv --encoding cp1250 -o m")
    assert "were in cp1250" in sh.fails("predict m d.csv")


def test_a_code_that_lost_its_zeros(sh):
    put("d.csv", "code,y / 020,a / 030,b / 040,b / 07,c / 007,d")
    sh("fit d.csv --model fudy-wc -o m")
    put("p.csv", "code / 20 / 020 / 20.0 / 30")
    result = sh("predict m p.csv")
    assert result.out.split() == ["prediction", "a", "a", "a", "b"]
    assert result.err.count("read '20' as the known code '020'") == 1
    pd.DataFrame({"code": [20]}).to_parquet("p.parquet")
    assert sh("predict m p.parquet").out.split() == ["prediction", "a"]
    assert "known code" not in sh("predict m p.csv --text code").err
    put("p.csv", "code / 7")
    assert "fits the known codes '007', '07'" in sh.fails("predict m p.csv")


def test_a_key_that_lost_its_zeros(sh):
    put("d.csv", "id,x,y / 007,1,a / 123,2,b")
    sh("fit d.csv --key id -o m")
    put("u.csv", "id,x,y / 7,1,b")
    for flags in ("--upsert u.csv", "--delete u.csv --missing-ok", "--delete 123.0 --missing-ok"):
        assert "is not held, but '" in sh.fails(f"update m {flags}")
    assert "added 1" in sh("update m --upsert u.csv --text id").out


def test_keys_stay_text_while_the_model_is_empty(sh):
    put("d.csv", "id,x,y / A1,1,a")
    sh("fit d.csv --key id -o m")
    sh("update m --delete A1")
    put("u.csv", "id,x,y / 7,1,b")
    sh("update m --upsert u.csv")
    assert sapwood.load("m").rows()["key"].to_pylist() == ["7"]


def test_large_ids_in_a_file_stay_apart_as_categories(sh):
    ids = [10**25, 10**25 + 1]
    put("d.csv", f"shop,y / {ids[0]},a / {ids[1]},b")
    start = "@relation r / @attribute shop numeric / @attribute y {a,b} / @data"
    put("d.arff", f"{start} / {ids[0]},a / {ids[1]},b")
    for name in ("d.csv", "d.arff"):
        sh(f"fit {name} --set categorical_features=shop --model fudy-wc -o m")
        assert sh("predict m", name).out.split() == ["prediction", "a", "b"]


def test_a_file_s_header_matches_a_frame_s_numeric_labels(sh):
    X = pd.DataFrame([[0, 9], [9, 0]], columns=[2023, 2024])
    sapwood.DynamicTreeClassifier().fit(X, ["p", "q"]).save("m")
    put("p.csv", "2024,2023 / 9,0 / 0,9")
    assert sh("predict m p.csv").out.split() == ["prediction", "p", "q"]


def test_an_id_as_a_feature(sh, customers):
    sh.write("d.csv", [{"customer": f"C{row['id']}", **row} for row in customers])
    for command in ("fit d.csv --drop id -o m", "evaluate d.csv --drop id --model no-change"):
        [note] = [line for line in sh(command).err.splitlines() if "each row" in line]
        assert all(word in note for word in ("'customer'", "--key", "--drop"))
    assert "left out column 'id'" in sh("fit d.csv --key customer -o m").err
    assert "each row" not in sh("fit d.csv --key customer --drop id -o m").err


def test_a_new_class_and_unknown_categories_are_noted_once(sh):
    put("d.csv", "id,plan,y / 1,basic,Yes / 2,plus,No")
    sh("fit d.csv --key id -o m")
    put("u.csv", "id,plan,y / 3,gold,1 / 4,gold,1 / 5,max,No / 6,max,No")
    for command in ("predict m u.csv", "update m --upsert u.csv"):
        notes = sh(command).err
        assert notes.count("'plan'") == 1
    assert notes.count("'y' has 1 new class, '1'; the model knows 'No', 'Yes'") == 1


def test_dates_in_a_column_of_numbers_are_refused(sh):
    put("d.csv", "size,y / 1.5,a / 2.5,b")
    sh("fit d.csv -o m")
    put("p.csv", "size / 1 May 2024")
    assert "expected a number, got the date 2024-05-01" in sh.fails("predict m p.csv")
    sh("predict m p.csv --numbers size")


def test_skip_unlabelled(sh):
    put("d.csv", "years,pay / 1,NA / 2,10.5 / 3,20.5")
    sh("fit d.csv --skip-unlabelled -o m")
    assert sapwood.load("m").rows()["target"].to_pylist() == [10.5, 20.5]
    for command in ("fit d.csv -o n", "evaluate d.csv", "score m d.csv", "update m --upsert d.csv"):
        assert "row 1: the target is missing (NaN); --skip-unlabelled" in sh.fails(command)
        assert "skipped 1 row with no value for 'pay'" in sh(command, "--skip-unlabelled").err
    put("d.csv", "years,pay / 1, / 2,10.5 / 3, / 4, / inf,20.5 / 6,")
    assert "row 5: infinity" in sh.fails("fit d.csv --skip-unlabelled -o m")


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="it cannot write string views")
def test_the_flags_take_every_type_that_parquet_has(sh):
    columns = {
        "id": pa.array(list("abcd"), pa.string_view()),
        "code": pa.array(["020", "nil"] * 2).dictionary_encode(),
        "bytes": [b"x", b"\xff"] * 2,
        "price": [Decimal("1.5"), Decimal("2.5")] * 2,
        "on": [date(1900, 1, 1), date(2024, 1, 1)] * 2,
        "nothing": pa.nulls(4),
        "y": pa.array(["p", None, "q", "p"], pa.string_view()),
    }
    pq.write_table(pa.table(columns), "d.parquet")
    sh("fit d.parquet --key id --skip-unlabelled --missing nil,1.5,1900-01-01 -o m")
    assert (held("a")["price"], held("a")["on"], held("d")["code"]) == (None, None, None)
    assert "unchanged 3" in sh("update m --upsert d.parquet --skip-unlabelled").out
    assert "holds 3 rows of these" in sh("score m d.parquet --skip-unlabelled").err


@pytest.mark.parametrize("record", [[], {"decimal": ";"}, {"missing": [1]}, {"other": 1}])
def test_a_damaged_record_is_named(sh, fitted, record):
    model = sapwood.load("m.sapwood")
    model.metadata_["conventions"] = record
    model.save("m")
    assert 'metadata_["conventions"]' in sh.fails("predict m customers.csv")


def test_follow_takes_and_remembers_the_conventions(sh):
    def events(*rows):
        with open("e.jsonl", "a") as file:
            for key, x, on, y in rows:
                after = {"id": key, "x": x, "on": on, "y": y}
                print(json.dumps({"op": "c", "before": None, "after": after}), file=file)

    events((1, 1.5, "2024-01-01", 0.5), (2, "unknown", None, 1.5), (3, 2.5, None, "Unknown"))
    command = "follow e.jsonl m.sapwood --key id --target y"
    assert "--decimal must be" in sh.fails(f"{command} --decimal x")
    assert "regression" in sh(f"{command} --missing unknown --decimal , --date-order mdy").err
    events((4, "2,5", None, 2.5), (5, "unknown", None, 3.5))
    sh("follow e.jsonl m.sapwood")
    model = sapwood.load("m.sapwood")
    assert model.rows()["x"].to_pylist() == [1.5, None, 2.5, None]
    assert model.metadata_["conventions"]["date_order"] == "mdy"

"""A table's columns in their roles, through the commands: counters, times, names and endings."""

from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sapwood
from tests.cli.conftest import Shell
from tests.cli.test_conventions import held, put


@pytest.fixture
def sh(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)


def features(sh, columns, flags=""):
    """The columns that `fit` learns from, of these and a noise, in a file sorted by its label."""
    rows = zip(*columns.values(), strict=True)
    lines = [",".join(map(str, [*row, at % 3, "ab"[at >= 60]])) for at, row in enumerate(rows)]
    put("d.csv", " / ".join([",".join([*columns, "noise", "y"]), *lines]))
    notes = sh(f"fit d.csv --model fudy-wc -o m {flags}").err
    names = list(sapwood.load("m").feature_names_in_)
    assert ("left out column" in notes) == (len(names) <= len(columns))
    return names[:-1]


COUNT, GAPS = range(1, 121), [7 * n % 500 for n in range(120)]


@pytest.mark.parametrize(
    "column",
    [
        *({name: COUNT} for name in ["", "X", "Unnamed: 0", "CustomerID", "Sr No", "respondent"]),
        *({name: GAPS} for name in ["", "index", "customer_id"]),
        {"account": range(7001, 7121)},
        {"n": COUNT},
        {"patient": [n + n // 15 for n in COUNT]},
        {"CUSTOMERID": range(0, 360, 3)},
        {"customerid": range(5000, 4880, -1)},
        {"orderId": [f"A-{n}" for n in GAPS]},
    ],
    ids=lambda column: next(iter(column)),
)
def test_a_column_that_counts_the_rows_is_left_out(sh, column):
    assert features(sh, column) == []
    assert "does not use" not in sh("predict m d.csv").err
    assert "left out column" in sh("evaluate d.csv --model no-change").err


@pytest.mark.parametrize(
    "column",
    [
        *({name: COUNT} for name in ["x", "age", "day_of_trial"]),
        {"built": range(1900, 2020)},
        {"paid": GAPS},
        {"shop_id": [n // 2 for n in COUNT]},
    ],
    ids=lambda column: next(iter(column)),
)
def test_a_genuine_feature_is_kept(sh, column):
    assert features(sh, column) == list(column)


def test_numbers_keeps_a_counter(sh):
    assert features(sh, {"id": COUNT}, "--numbers id") == ["id"]


def write_times(sh, name, times):
    sh.write("d.csv", [{name: time, "x": i, "y": "ab"[i % 2]} for i, time in enumerate(times)])


@pytest.mark.parametrize(
    ("first", "step"),
    [(20250101, 1), (20250101000000, 10**6), (1735689600, 86400), (1735689600000, 86400000)],
)
def test_times_that_are_numbers_and_stand_for_dates(sh, first, step):
    write_times(sh, "day", [first + i * step for i in range(5)])
    sh("fit d.csv --time day --window 2d --model fudy-wc -o m")
    write_times(sh, "day", [first + 5 * step])
    sh("update m --upsert d.csv")
    assert sapwood.load("m").rows()["time"].to_pylist() == [datetime(2025, 1, d) for d in (4, 5, 6)]


DOUBTFUL = 45658, 20089, 202501, 2021, 250101, 2025010100, 202501010000


@pytest.mark.parametrize(("name", "first"), [*(("on", n) for n in DOUBTFUL), ("day", 1)])
def test_times_that_may_be_days_months_or_years_are_refused(sh, name, first):
    write_times(sh, name, range(first, first + 5))
    for command in ["fit d.csv -o m", "evaluate d.csv"]:
        assert "would count as seconds" in sh.fails(f"{command} --time {name} --window 2d")
    sh(f"fit d.csv --time {name} --window 2d --numbers {name} --model fudy-wc -o m")


def test_times_may_count_seconds_from_a_start_of_their_own(sh):
    write_times(sh, "t", [0, 5000])
    sh("fit d.csv --time t --window 2h --model fudy-wc -o m")
    write_times(sh, "t", [9000])
    assert "expired 1" in sh("update m --upsert d.csv").out


def test_a_day_that_is_no_date_among_dates(sh):
    write_times(sh, "on", [20250131, 20250132])
    assert "row 2" in sh.fails("fit d.csv --time on --window 2d -o m")


@pytest.mark.parametrize("ending", ["csv", "json", "parquet"])
def test_names_match_in_another_case(sh, ending):
    def write(table):
        options = {"orient": "records"} if ending == "json" else {"index": False}
        getattr(pd.DataFrame(table), f"to_{ending}")(f"d.{ending}", **options)

    write({"CHURNED": ["a", "b"], "Id": [1, 2], "Zip": [5, 6], "Note": ["p", "q"], "W": [1, 2]})
    flags = "--target churned --key ID --text zip --drop note --weight w"
    sh(f"fit d.{ending} {flags} --model fudy-wc -o m")
    roles = {"target": "CHURNED", "key": "Id", "time": None, "weight": "W", "drop": ["Note"]}
    assert sapwood.load("m").metadata_["columns"] == roles
    write({"churned": ["b"], "id": [1], "ZIP": [7], "NOTE": ["r"], "w": [3]})
    sh(f"update m --upsert d.{ending}")
    assert held(1) == {"key": 1, "Zip": "7", "target": "b", "weight": 3}


def test_a_name_that_fits_two_columns_is_refused(sh):
    put("d.csv", "x,CHURNED,Churned / 1,a,b / 2,b,a")
    assert "no column 'churned'" in sh.fails("fit d.csv --target churned -o m")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("u.jsonl", '{"id": 1, "a": 5, "y": "yes"}\n{"id": 3, "bonus": 1}', "key 1 lacks 'bonus'"),
        ("u.csv", "id,y,a,bonus\n1,yes,5\n2,no,6,7\n", "key 1 lacks 'bonus'"),
        ("u.csv", "id,y,a,bonus\n2,no,6,7\n1,yes,5", "cut off"),
        ("u.csv", "id,y,a,bonus\n2,no,6,7\n9,yes,5\n", "cut off"),
        ("u.csv", "id,y,a,bonus\n1,yes,5,", "cut off"),
        ("u.csv", "id,y,a,bonus\n1,yes,5,12", "'12' where '1234' may be meant"),
        ("u.csv", "id,a,bonus,y\n9,5,1,ye", "'ye' where 'yes' may be meant"),
        ("u.csv", 'id,a,bonus,y\n9,5,1,"ye', "never closed"),
    ],
)
def test_a_row_that_ends_early_wipes_nothing(sh, name, text, cause):
    put("d.csv", "id,a,bonus,y / 1,1,1234,yes / 2,2,,no")
    sh("fit d.csv --key id --model fudy-wc -o m")
    Path(name).write_text(text)
    assert cause in sh.fails("update m --upsert", name)
    assert held(1)["bonus"] == 1234
    put("v.jsonl", '{"id": 2, "a": 5, "y": "no"} / {"id": 1, "a": 5, "bonus": null, "y": "no"}')
    sh("update m --upsert v.jsonl")
    assert held(1)["bonus"] is None


def test_a_list_of_other_keys_erases_nothing(sh):
    put("d.csv", "customer_id,x,y / 1,1,a / 2,2,b / 3,3,a")
    sh("fit d.csv --key customer_id --model fudy-wc -o m")
    put("k.csv", "order_id / 1")
    assert "no column 'customer_id'" in sh.fails("update m --delete k.csv")
    for key, heading in enumerate(["id", "Customer ID"], 1):
        put("k.csv", f"{heading} / {key}")
        assert "erased 1" in sh("update m --delete k.csv").out


def test_a_late_count_is_kept_where_the_labels_are_mixed(sh):
    put("d.csv", " / ".join(["a,batch,y", *(f"{n % 3},{500 + n},{n % 2}" for n in COUNT)]))
    assert "left out" not in sh("fit d.csv --model fudy-wc -o m").err


def test_the_row_names_of_r_s_write_table(sh):
    put("d.txt", " / ".join(['"dose" "y"', *(f'"{n}" {n % 3} "{"ab"[n > 60]}"' for n in COUNT)]))
    assert "left out column" in sh("fit d.txt --model fudy-wc -o m").err
    assert sapwood.load("m").rows()["dose"].to_pylist() == [n % 3 for n in COUNT]


def test_the_rare_end_of_a_scale_is_a_category(sh):
    children = ["4+", *(str(n % 4) for n in range(119))]
    assert features(sh, {"children": children}) == ["children"]
    assert sapwood.load("m").rows()["children"].to_pylist() == children


def test_a_stray_word_in_a_format_with_types(sh):
    incomes = [*map(str, range(70_000)), "unknown"]
    pq.write_table(pa.table({"income": incomes, "y": [0] * len(incomes)}), "d.parquet")
    assert "row 70,001 has 'unknown'" in sh.fails("fit d.parquet -o m")
    head = "@relation r / @attribute income string / @attribute y {a,b} / @data"
    put("d.arff", " / ".join([head, *(f"{income},a" for income in incomes[-30:])]))
    assert "row 30 has 'unknown'" in sh.fails("fit d.arff -o m")

"""fit, update, predict, show and audit, against the same work done in Python."""

import csv
import io
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sapwood
from sapwood import catalog
from sapwood.cli.steps.writers import as_text


def in_python(rows, **parameters):
    table = pa.Table.from_pylist(rows)
    model = sapwood.DynamicTreeClassifier(**parameters)
    return model.fit(table.select(["plan", "months"]), table["churned"], keys=table["id"])


def saved():
    return sapwood.load("m.sapwood")


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.out)))


def test_fit(sh, customers):
    sh.write("d.csv", [row | {"remark": "x"} for row in customers])
    flags = "--target churned --key id --drop remark --model fudy-wc --set max_depth=1"
    result = sh(f"fit d.csv {flags} -o m.sapwood")
    assert result.out == "saved m.sapwood: fudy-wc on 300 rows, 2 columns, 3 nodes\n"
    assert saved().to_dict() == in_python(customers, max_depth=1).to_dict()
    columns = {"target": "churned", "key": "id", "time": None, "drop": ["remark"]}
    assert saved().metadata_ == {"columns": columns, "conventions": {}}
    assert sorted(os.listdir()) == ["customers.csv", "d.csv", "m.sapwood"]


def test_fit_with_a_window_is_a_fit_on_the_last_rows(sh, customers):
    assert (
        "50 of 300 rows"
        in sh("fit customers.csv --model fudy-wc --key id --set window=50 -o m.sapwood").out
    )
    assert saved().to_dict() == in_python(customers[-50:]).to_dict()


def test_update(sh, fitted):
    changed = [fitted[0] | {"churned": "maybe"}, fitted[1], fitted[2] | {"id": 1}]
    sh.write("changed.csv", [dict(reversed(row.items())) for row in changed])
    Path("gone.txt").write_text("1298\n1299\n")
    result = sh("update m.sapwood --upsert changed.csv --delete gone.txt --delete 1297")
    assert result.out == (
        "added 1, replaced 1, erased 3, unchanged 1; refreshed; the model holds 298 rows\n"
    )
    assert saved().to_dict() == in_python(changed + fitted[2:-3]).to_dict()


@pytest.mark.parametrize(
    "text", ["1000\n1001\n", "id\n1000\n1001", "plan,id,x\nbasic,1000,1\nplus,1001,2\n"]
)
def test_a_file_of_keys(sh, fitted, text, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(text.encode())))
    )
    assert "erased 2" in sh("update m.sapwood --delete -").out
    assert saved().delete([1000, 1001, 1002], missing_ok=True) == 1


def test_missing_ok(sh, fitted):
    result = sh("update m.sapwood --delete 1000,5 --missing-ok")
    assert "erased 1;" in result.out
    assert "skipped 1 key" in result.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "nothing to do"),
        ("--upsert new.csv --delete 5", "--missing-ok"),
        (
            "--upsert new.csv --upsert unlabelled.csv",
            "column 'churned', row 1: the label is missing",
        ),
        ("--upsert extra.csv", "no column 'age'; leave it out with --drop"),
        ("--upsert misspelt.csv", "did you mean 'month'"),
        ("--upsert labels.csv", "--upsert replaces whole rows"),
        ("--upsert text.csv", "must hold integers"),
        ("--delete gone.csv --missing-ok", "no such file"),
        ("--delete 007", "neither a file nor a list of integer keys"),
        ("--delete ,", "neither a file nor a key"),
        ("--upsert - --delete -", "only once"),
    ],
)
def test_a_refused_update_changes_nothing(sh, fitted, flags, message):
    row = fitted[0] | {"id": 1}
    sh.write("new.csv", [row])
    sh.write("unlabelled.csv", [row | {"churned": ""}])
    sh.write("labels.csv", [{"id": 1, "churned": row["churned"]}])
    sh.write("extra.csv", [row | {"age": 3}])
    sh.write("misspelt.csv", [{name.removesuffix("s"): value for name, value in row.items()}])
    sh.write("text.csv", [row, row | {"id": "A7"}])
    before, files = Path("m.sapwood").read_bytes(), os.listdir()
    assert message in sh.fails(f"update m.sapwood {flags}")
    assert (Path("m.sapwood").read_bytes(), os.listdir()) == (before, files)


def test_codes_stay_text_in_a_file_where_they_are_all_digits(sh):
    codes = ["007", "12", "A", "7"]
    sh.write("d.csv", [{"id": code, "zip": code, "y": code} for code in codes])
    sh("fit d.csv --model fudy-wc --key id -o m.sapwood")
    sh.write("u.csv", [{"id": "12", "zip": "12", "y": "12"}])
    assert "added 0, replaced 0, erased 0, unchanged 1" in sh("update m.sapwood --upsert u.csv").out
    assert rows_of(sh("predict m.sapwood u.csv")) == [{"id": "12", "prediction": "12"}]
    Path("gone").write_text("7\n")
    assert "erased 2" in sh("update m.sapwood --delete gone --delete 12").out
    assert saved().delete(["007", "A"]) == 2
    assert "no file has that name" in sh.fails("update m.sapwood --delete gnoe")


def test_true_and_false_do_not_silently_become_words(sh):
    sh.write("d.csv", [{"vip": "true", "y": "a"}, {"vip": "false", "y": "b"}])
    sh("fit d.csv --model fudy-wc -o m.sapwood")
    sh.write("p.csv", [{"vip": "false"}, {"vip": "unknown"}])
    assert "'vip' as true or false, but here it has 'unknown'" in sh.fails(
        "predict m.sapwood p.csv"
    )
    sh.write("p.csv", [{"vip": "f"}, {"vip": "t"}])
    assert rows_of(sh("predict m.sapwood p.csv")) == [{"prediction": "b"}, {"prediction": "a"}]


def test_a_spreadsheet_s_day_numbers_do_not_pass_for_dates(sh):
    sh.write("d.csv", [{"on": "2024-01-01", "y": "old"}, {"on": "2024-06-01", "y": "new"}])
    sh("fit d.csv --model fudy-wc -o m.sapwood")
    sh.write("serial.csv", [{"on": 45444, "y": "new"}])
    for command in ("predict m.sapwood", "update m.sapwood --upsert"):
        assert "knows it as dates" in sh.fails(command, "serial.csv")
    sh.write("seconds.csv", [{"on": 1717200000, "y": "new"}])
    assert sh("predict m.sapwood seconds.csv --numbers on").out == "prediction\nnew\n"
    sh.write("unknown.csv", [{"on": "", "y": "new"}])
    assert len(rows_of(sh("predict m.sapwood unknown.csv"))) == 1


def test_a_dropped_column_may_be_present_or_not(sh, customers):
    table = pa.Table.from_pylist([{"tags": [1, 2], **row} for row in customers])
    pq.write_table(table, "d.parquet")
    sh("fit d.parquet --key id --drop tags -o m.sapwood")
    for data in ("d.parquet", "customers.csv"):
        assert "unchanged 300" in sh("update m.sapwood --upsert", data).out
        assert len(rows_of(sh("predict m.sapwood", data))) == 300


def test_a_time_window(sh):
    sh.write("d.csv", [{"id": d, "x": d, "y": "a", "on": f"2024-03-{d:02}"} for d in range(1, 11)])
    sh("fit d.csv --key id --time on --set window=30d -o m.sapwood")
    assert saved().feature_names_in_.tolist() == ["x"]
    sh.write("u.csv", [{"id": 99, "x": 1, "y": "b", "on": "2024-04-04 12:00"}])
    expected = "added 1, replaced 0, erased 0, expired 5; the model holds 6 rows\n"
    assert sh("update m.sapwood --upsert u.csv").out == expected
    sh.write("u.csv", [{"id": 100, "x": 1, "y": "b", "on": "2020-01-01"}])
    assert "expired 1; the model holds 6" in sh("update m.sapwood --upsert u.csv").out


def test_without_a_key_rows_are_numbered(sh, customers):
    sh("fit customers.csv --drop id -o m.sapwood")
    result = sh("update m.sapwood --upsert customers.csv --delete 0,599 --row-numbers")
    assert result.out == "added 300, replaced 0, erased 2; refreshed; the model holds 598 rows\n"
    assert "no key column" in result.err


def test_flags_give_the_columns_of_a_model_from_python(sh, customers):
    in_python(customers[:100]).save("m.sapwood")
    assert len(rows_of(sh("predict m.sapwood customers.csv"))) == 300
    assert "--key" in sh.fails("update m.sapwood --upsert customers.csv")
    assert "added 200" in sh("update m.sapwood --upsert customers.csv --key id").out
    assert "unchanged 300" in sh("update m.sapwood --upsert customers.csv").out


@pytest.mark.parametrize(("keys", "message"), [(["a", "b"], "--key"), (["a", 1], "from Python")])
def test_rows_whose_keys_a_file_cannot_name_are_not_added_again(sh, keys, message):
    sapwood.DynamicTreeClassifier().fit({"x": [1, 2]}, [0, 1], keys=keys).save("m.sapwood")
    sh.write("d.csv", [{"x": 1, "y": 0}])
    assert message in sh.fails("update m.sapwood --upsert d.csv")


def test_a_model_without_column_names_takes_them_in_order(sh):
    sapwood.DynamicTreeRegressor().fit(np.eye(2), [0.5, 1.5]).save("m.sapwood")
    sh.write("d.csv", [{"a": 0, "b": 1, "y": 1.5}])
    assert "--drop" in sh.fails("predict m.sapwood d.csv")
    assert "added 1" in sh("update m.sapwood --upsert d.csv").out
    assert sh("predict m.sapwood d.csv").out == "prediction\n1.5\n"
    assert "needs a classifier" in sh.fails("predict m.sapwood d.csv --proba")


@pytest.mark.parametrize("name", catalog.MODELS)
def test_every_model_goes_through_every_command(sh, customers, name):
    sh.write("first.csv", customers[:200])
    sh.write("later.csv", customers[200:])
    sh(f"fit first.csv --key id --model {name} -o m.sapwood")
    assert sh("update m.sapwood --upsert later.csv").out.startswith("added 100, replaced 0")
    model = saved()
    predicted = model.predict(pa.Table.from_pylist(customers).select(["plan", "months"]))
    assert [row["prediction"] for row in rows_of(sh("predict m.sapwood customers.csv"))] == [
        *predicted
    ]
    assert sh("show m.sapwood").out.endswith(model.export_text())
    if hasattr(model, "delete"):
        assert "erased 1" in sh("update m.sapwood --delete 1000").out
        assert sh("audit m.sapwood").out.split()[:4] == ["guarantee", "ok", "rows", "299"]
    else:
        assert "need a dynamic model" in sh.fails("update m.sapwood --delete 1000")
        assert "needs a dynamic model" in sh.fails("audit m.sapwood")


def test_predictions_in_each_format(sh, fitted):
    sh("update m.sapwood --set shrinkage=0")
    expected = [
        {"id": row["id"], "prediction": row["churned"]}
        | {f"p_{label}": float(label == row["churned"]) for label in ("no", "yes")}
        for row in fitted
    ]
    for name in ("p.csv", "p.tsv", "p.jsonl", "p.parquet"):
        assert sh("predict m.sapwood customers.csv --proba -o", name).out == ""
    assert pq.read_table("p.parquet").to_pylist() == expected
    assert list(map(json.loads, Path("p.jsonl").read_text().splitlines())) == expected
    lines = [",".join(map(str, row)) for row in [expected[0], *(r.values() for r in expected)]]
    assert Path("p.csv").read_text().splitlines() == lines
    assert Path("p.tsv").read_text() == Path("p.csv").read_text().replace(",", "\t")
    assert sh("predict m.sapwood customers.csv --limit 0").out == "id,prediction\n"


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        *((cell, f"'{cell}") for cell in ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "\rx"]),
        *((cell, cell) for cell in ["-1", "+1.5", "a=b", "x-1", "", "a, b"]),
        ("a;=1+1", "a;'=1+1"),
    ],
)
def test_formulas_become_text(cell, written):
    assert as_text(cell) == written


def test_written_csv_holds_no_formula(sh):
    sh.write("d.csv", [{"=id": "@a", "x": 1, "y": "=1+1"}, {"=id": "b", "x": 2, "y": "no"}])
    sh("fit d.csv --model fudy-wc --key =id -o m.sapwood")
    assert sh("predict m.sapwood d.csv").out == "'=id,prediction\n'@a,'=1+1\nb,no\n"


def test_a_failed_prediction_leaves_the_old_file(sh, fitted, monkeypatch):
    monkeypatch.setattr("sapwood.cli.steps.predicting.CELLS", 2)
    sh.write("d.csv", [fitted[0], fitted[1], fitted[2] | {"months": "inf"}])
    Path("p.csv").write_text("old")
    assert "column 'months', row 3: infinity" in sh.fails("predict m.sapwood d.csv -o p.csv")
    assert Path("p.csv").read_text() == "old"


def test_show(sh, fitted):
    facts = sh("show m.sapwood --plot tree.svg").out.split("\n\n")[0].splitlines()
    assert [line.split(None, 1) for line in facts[1:5]] == [
        ["target", "churned"],
        ["key", "id"],
        ["classes", "'no', 'yes'"],
        ["size", "300 rows, 2 columns, 5 nodes"],
    ]
    assert "plan == 'basic'" in Path("tree.svg").read_text()
    sh("show m.sapwood --plot tree.png")
    assert Path("tree.png").read_bytes().startswith(b"\x89PNG")


def test_data_cannot_steer_the_terminal(sh):
    table = pa.table({"\x1b[2J": [1, 2], "[red]\x1b[1m": ["\x1b[3m", "b"]})
    pq.write_table(table, "d.parquet")
    shown = sh("fit d.parquet -o m.sapwood").err + sh("show m.sapwood").out
    assert "\x1b" not in shown
    assert r"[red]\x1b[1m" in shown


def test_a_broken_guarantee_is_a_failure(sh, fitted, monkeypatch):
    broken = replace(saved().audit(), ok=False)
    monkeypatch.setattr(sapwood.DynamicTreeClassifier, "audit", lambda self: broken)
    result = sh.run("audit m.sapwood")
    assert (result.status, result.out.split()[1]) == (1, "BROKEN")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit customers.csv -o customers.csv", "also this command's input"),
        ("fit customers.csv -o .", "is a folder"),
        ("fit customers.csv -o m --model refit", "only evaluate"),
        ("fit customers.csv -o m --key plan", "key"),
        ("fit absent.csv -o m", "absent.csv: no such file"),
        ("show absent", "absent: No such file"),
        ("update absent/m --refresh", "absent/m: No such file"),
        ("audit customers.csv", "not a sapwood model file"),
        ("show m.sapwood --plot tree.txt", ".svg"),
        ("predict m.sapwood sea", "no column 'plan'"),
        ("predict m.sapwood customers.csv -o m.sapwood", "also this command's input"),
        ("predict m.sapwood customers.csv -o p.xlsx", "cannot write .xlsx"),
    ],
)
def test_refusals(sh, fitted, command, message):
    assert message in sh.fails(command)


def test_show_wraps_its_facts_only_in_a_terminal(sh, fitted, monkeypatch):
    piped = sh("show m.sapwood").out.partition("\n\n")[0]
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    shown = sh("show m.sapwood").out.partition("\n\n")[0]
    assert shown.split() == piped.split()
    assert max(map(len, shown.splitlines())) <= 60 < max(map(len, piped.splitlines()))

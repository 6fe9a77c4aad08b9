"""Erase lists, receipts, the ways back from a bad update, and scores."""

import hashlib
import json
import os
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import sapwood
from tests.cli.test_conventions import put

KEYS = ["#1001", "#1002", "#1003", "api_key", "Bo Li", "Total", "# x", "stays"]


@pytest.fixture
def odd_keys(sh):
    sh.write("d.csv", [{"id": key, "x": i, "y": "ab"[i % 2]} for i, key in enumerate(KEYS)])
    sh("fit d.csv --key id -o m")


@pytest.mark.usefixtures("odd_keys")
@pytest.mark.parametrize(
    ("lines", "erased"),
    [
        ('id,reason / #1001,gdpr / #1002 / #1003,"moved, asked twice"', KEYS[:3]),
        ("api_key / Bo Li", ["api_key", "Bo Li"]),
        ("customer_id / Bo Li", ["Bo Li"]),
        ("id,reason,by / api_key,gdpr,me / Bo Li", ["api_key", "Bo Li"]),
        ("id,n / api_key,1 / Total,1", ["api_key", "Total"]),
        ("id,reason / # x / Bo Li,gdpr / # a remark", ["# x", "Bo Li"]),
    ],
)
def test_every_held_key_in_an_erase_list_is_erased(sh, lines, erased):
    put("gone.csv", lines)
    assert f"erased {len(erased)};" in sh("update m --delete gone.csv").out
    model = sapwood.load("m")
    assert {key for key in KEYS if key not in model} == set(erased)


@pytest.mark.usefixtures("odd_keys")
@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("id,reason / #1001,gdpr / #1002 / #1003,moved, asked twice", "line 4 has 3 cells"),
        ("Total / id,reason,by / Bo Li,a,b / api_key,c,d", "line 1 stands above the table"),
        ("Total / api_key / Bo Li,gdpr / stays", "'Bo Li' in it"),
        ("id,reason / Bo Li,gdpr / ,gdpr", "row 2 has no 'id'"),
    ],
)
def test_an_erase_list_is_never_partly_read(sh, lines, message):
    put("gone.csv", lines)
    assert message in sh.fails("update m --delete gone.csv --missing-ok")
    assert sapwood.load("m").n_rows_ == len(KEYS)


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@pytest.mark.parametrize("refresh", [False, True])
def test_a_receipt(sh, fitted, refresh):
    before = digest("m.sapwood")
    flags = (
        "--delete 1000,5,1001 --delete 1000 --missing-ok --receipt r.json" + " --refresh" * refresh
    )
    sh(f"update m.sapwood {flags}")
    receipt = json.loads(Path("r.json").read_text())
    assert abs(datetime.now(UTC) - datetime.fromisoformat(receipt.pop("time"))).seconds < 600
    assert receipt == {
        "model": "m.sapwood",
        "erased": [1000, 1001],
        "not_found": [5],
        "exact": True,
        "sha256_before": before,
        "sha256_after": digest("m.sapwood"),
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--delete 5 --receipt r.json", "not held"),
        ("--delete 1000 --receipt absent/r.json", "no folder"),
        ("--delete 1000 --receipt m.sapwood", "also the model's file"),
        ("--delete 1000 --receipt n -o n", "also the model's file"),
        ("--delete 1000 --receipt r.json --dry-run", "no --receipt"),
        ("--upsert customers.csv -o customers.csv", "also this command's input"),
        ("--set depth=2", "did you mean 'max_depth'"),
        ("--delete 1000 --set max_depth=-1", "max_depth"),
        ("--set window=30d", "time"),
        ("--expire 2024-01-01", "duration"),
    ],
)
def test_refusals_change_nothing(sh, fitted, flags, message):
    before = digest("m.sapwood"), sorted(os.listdir())
    assert message in sh.fails(f"update m.sapwood {flags}")
    assert (digest("m.sapwood"), sorted(os.listdir())) == before


def test_a_dry_run_and_another_file_leave_the_model(sh, fitted):
    before = digest("m.sapwood")
    said = sh("update m.sapwood --delete 1000 --dry-run").out
    assert sorted(os.listdir()) == ["customers.csv", "m.sapwood"]
    assert said.startswith(sh("update m.sapwood --delete 1000 -o n").out.strip())
    assert (digest("m.sapwood"), sapwood.load("n").n_rows_) == (before, 299)


def test_set_gives_the_model_that_fit_would(sh, fitted):
    assert "refitted" in sh("update m.sapwood --set max_depth=1 --delete 1000").out
    sh.write("rest.csv", fitted[1:])
    sh("fit rest.csv --model fudy-wc --key id --set max_depth=1 -o n")
    assert sapwood.load("m.sapwood").to_dict() == sapwood.load("n").to_dict()
    assert "expired 249" in sh("update m.sapwood --set window=50").out


@pytest.fixture
def march(sh):
    sh.write("d.csv", [{"id": d, "x": d, "y": "a", "on": f"03/{d}/2024"} for d in range(1, 21)])
    sh("fit d.csv --key id --time on --window 30d -o m")


@pytest.mark.usefixtures("march")
def test_expire(sh):
    assert "expired 3;" in sh("update m --expire", "04/02/2024 12:00").out
    assert "holds dates" in sh.fails("update m --expire 2024")
    assert "--expire" in sh.fails("update m --expire soon")
    assert "holds 0 rows" in sh("update m --expire now").out


@pytest.mark.usefixtures("march")
def test_a_mistyped_year_is_refused_and_there_is_a_way_back(sh):
    put("u.csv", "id,x,y,on / 99,1,a,03/21/2052")
    assert "--expire" in sh.fails("update m --upsert u.csv")
    assert "holds 1 row" in sh("update m --upsert u.csv --expire 2052-03-21").out
    assert sh("update m --upsert d.csv").err.count("dropped as too old") == 1
    sh("update m --delete 99 --set window=30d")
    assert "holds 20 rows" in sh("update m --upsert d.csv").out


@pytest.mark.parametrize("name", ["fudy-wc --window 1000", "fudyadt", "ht"])
def test_weights(sh, name):
    put("d.csv", "id,x,w,y / 1,0,1,a / 2,0,3,b")
    sh(f"fit d.csv --key id --weight w --model {name} -o m")
    put("u.csv", "w,id,x,y / 4,3,0,a")
    sh("update m --upsert u.csv")
    assert sh("predict m u.csv --proba").out.split()[1] == "3,a,0.625,0.375"
    put("u.csv", "w,id,x,y / -1,3,0,a")
    assert "column 'w', row 1: a weight" in sh.fails("update m --upsert u.csv")


@pytest.mark.parametrize("target", ["churned", "months --task regression"])
@pytest.mark.parametrize("name", ["boosting", "forest"])
def test_ensembles_take_every_flag(sh, customers, name, target):
    rows = [
        row | {"w": 1 + row["id"] % 3, "on": f"2024-03-{i // 10 + 1:02}"}
        for i, row in enumerate(customers)
    ]
    sh.write("old.csv", rows[:250])
    sh.write("new.csv", rows[250:])
    flags = "--key id --time on --weight w --window 20d --set n_estimators=10"
    sh(f"fit old.csv --target {target} --model {name} {flags} -o m")
    flags = "--expire 2024-03-26 --delete 1200 --set max_depth=2 --receipt r.json"
    result = sh(f"update m --upsert new.csv {flags}")
    counts = "added 50, replaced 0, erased 1, expired 50"
    assert result.out == f"{counts}; refitted; refreshed; the model holds 209 rows\n"
    assert "before learning 50 new rows" in result.err
    assert json.loads(Path("r.json").read_text())["exact"] is True
    sapwood.load("m").freeze().save("p")
    for command in ("predict", "score"):
        assert sh(f"{command} p new.csv").out == sh(f"{command} m new.csv").out


def test_set_takes_class_weights(sh):
    put("d.csv", "x,y / 0,no / 0,yes")
    sh("fit d.csv --model fudy-wc --set class_weight=yes:3,no:1 -o m")
    assert sh("predict m d.csv --proba").out.split()[1] == "yes,0.25,0.75"


def test_the_default_model_is_boosting(sh, customers):
    Path("events.jsonl").write_text(
        "".join(json.dumps({"op": "c", "after": row}) + "\n" for row in customers[:5])
    )
    sh("fit customers.csv --key id -o m")
    sh("follow events.jsonl f --key id --target churned")
    assert {type(sapwood.load(name)) for name in "mf"} == {sapwood.DynamicBoostingClassifier}


@pytest.mark.parametrize("labels", [2, 3, None])
def test_scores_match_scikit_learn_s(sh, labels):
    rng = np.random.default_rng(0)
    x = rng.random(400)
    y = x + rng.normal(0, 0.3, 400)
    y = y if labels is None else np.digitize(y, [0.5, 0.8][: labels - 1])
    rows = pa.table({"id": range(400), "x": x, "y": y}).to_pylist()
    sh.write("old.csv", rows[:200])
    sh.write("new.csv", rows[200:])
    sh("fit old.csv --key id --set max_depth=2 -o m")
    model, X, y = sapwood.load("m"), {"x": x[200:]}, y[200:]
    model.freeze().save("p")
    guess = model.predict(X)
    if labels is None:
        expected = {"mae": metrics.mean_absolute_error(y, guess), "r2": metrics.r2_score(y, guess)}
        line = f"MAE {expected['mae']:.6g}"
    else:
        proba = model.predict_proba(X)
        expected = {
            "accuracy": metrics.accuracy_score(y, guess),
            "log_loss": metrics.log_loss(y, proba),
            "kappa": metrics.cohen_kappa_score(y, guess),
            "roc_auc": metrics.roc_auc_score(y, proba[:, 1]) if labels == 2 else None,
        }
        line = f"accuracy {expected['accuracy']:.2%}"
    before = digest("m")
    for name in "mp":
        found = json.loads(sh(f"score {name} new.csv --json").out)
        assert {score: found[score] for score in expected} == pytest.approx(expected)
    assert line in " ".join(sh("score m new.csv").out.split())
    assert "holds 200 rows of these" in sh("score m old.csv").err
    assert digest("m") == before
    sh.write("all.csv", rows)
    assert (
        f"before learning 200 new rows, the model scored {line}"
        in sh("update m --upsert all.csv").err
    )
    assert "scored" not in sh("update m --upsert all.csv").err


def test_a_predictor_s_file_answers_but_does_not_learn(sh, fitted):
    sapwood.load("m.sapwood").freeze().save("p")
    assert sh("predict p customers.csv --proba") == sh("predict m.sapwood customers.csv --proba")
    assert "is a predictor" in sh.fails("update p --upsert customers.csv")


@pytest.mark.parametrize("flag", ["--key", "--time", "--weight"])
def test_a_feature_cannot_take_another_part(sh, fitted, flag):
    command = "predict m.sapwood" if flag == "--key" else "update m.sapwood --upsert"
    message = sh.fails(f"{command} customers.csv {flag} months")
    assert "'months' is one of the model's features" in message


@pytest.mark.parametrize("text", ["1001,1002,1003", "1001,gdpr\n1002,gdpr", "plan,months\nplus,3"])
def test_a_table_without_the_key_column_says_what_a_list_is(sh, fitted, text):
    Path("erase.csv").write_text(f"{text}\n")
    assert "give one key on each line" in sh.fails("update m.sapwood --delete erase.csv")


def test_a_setting_names_codes_and_columns_as_the_file_does(sh):
    sh.write("d.csv", [{"1": i, "2": 0, "y": "007" if i < 30 else "08"} for i in range(60)])
    flags = "--header --model boosting --set class_weight=007:5 --set monotonic_cst=1:-1"
    assert "warning" not in sh(f"fit d.csv {flags} -o m.sapwood").err
    model = sapwood.load("m.sapwood")
    assert (model.class_weight, model.monotonic_cst) == ({"007": 5}, {"1": -1})
    sapwood.DynamicBoostingRegressor().fit(np.eye(2), [0, 1]).save("unnamed.sapwood")
    sh("update unnamed.sapwood --set monotonic_cst=1:-1")
    assert sapwood.load("unnamed.sapwood").monotonic_cst == {1: -1}


def test_an_emptied_window_gives_no_answer(sh):
    sh.write(
        "d.csv", [{"id": i, "on": f"2025-01-0{i}", "x": i, "y": "ab"[i % 2]} for i in (1, 2, 3)]
    )
    sh.write("late.csv", [{"id": 4, "on": "2025-11-01", "x": 1, "y": "a"}])
    sh("fit d.csv --key id --time on --window 30d -o m.sapwood")
    assert "--set window=" in sh("update m.sapwood --upsert late.csv --dry-run").err
    assert "takes a date" in sh.fails("update m.sapwood --expire 30d")
    sh("update m.sapwood --expire 2025-06-01 --delete 1 --missing-ok --receipt r.json")
    assert json.loads(Path("r.json").read_text())["not_found"] == [1]
    for command in ["predict", "score"]:
        assert "no answer" in sh.fails(f"{command} m.sapwood d.csv")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is always full")
def test_a_receipt_that_cannot_be_written_is_printed(sh, fitted):
    result = sh.run("update m.sapwood --delete 1001 --receipt /dev/full")
    assert (result.status, json.loads(result.out)["erased"]) == (1, [1001])
    assert "the model was saved" in result.err
    assert 1001 not in sapwood.load("m.sapwood")

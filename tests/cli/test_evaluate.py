import base64
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sapwood
from sapwood import catalog
from sapwood.streams import read


def scores(result):
    return json.loads(result.out, parse_constant=pytest.fail)["models"]


def test_json_is_what_python_gives(sh):
    result = sh(
        "evaluate sea --limit 300 --seed 4 --window 200 --delay 5 --set n_estimators=4 --json"
    )
    model = sapwood.DynamicBoostingClassifier(window=200, n_estimators=4)
    expected = sapwood.evaluate(model, read("sea", limit=300, seed=4), delay=5)
    assert json.loads(result.out)["rows"] == 300
    assert list(scores(result)) == ["boosting", "no-change"]
    assert expected.scores.items() <= scores(result)["boosting"].items()
    assert result.err.startswith("classification of 'target'")


def test_electricity(sh, data_folder):
    data = data_folder / "electricity.parquet"
    found = scores(sh("evaluate --model fudy-wc,fudyadt,no-change --window 1000 --json", data))
    assert found["fudy-wc"]["accuracy"] >= 0.865
    assert found["fudyadt"]["accuracy"] >= 0.865
    assert round(found["no-change"]["accuracy"], 3) == 0.853


def test_the_table_has_every_model(sh, customers):
    names = [*catalog.MODELS, "refit", "refit-boosting", "majority", "no-change"]
    heading, *rows = sh(
        "evaluate customers.csv --key id --set n_estimators=5 --model", ",".join(names)
    ).out.splitlines()
    assert heading.split()[:5] == ["model", "accuracy", "AUC", "log", "loss"]
    assert heading.endswith("µs/row")
    assert [row.split()[0] for row in rows] == names
    y = [row["churned"] for row in customers]
    assert rows[-1].split()[1] == f"{sum(map(str.__eq__, y, y[1:])) / len(y):.2%}"


def test_the_table_s_probability_scores_are_those_of_the_json(sh, customers):
    found = scores(sh("evaluate customers.csv --model fudy-wc --key id --json"))["fudy-wc"]
    cells = sh("evaluate customers.csv --model fudy-wc --key id").out.splitlines()[1].split()
    assert cells[2:4] == [f"{found['roc_auc']:.3f}", f"{found['log_loss']:.3f}"]


def test_labels_that_are_days_late(sh):
    sh.write("d.csv", [{"x": 0, "y": day, "on": f"2024-03-{day:02}"} for day in range(1, 11)])
    flags = "--time on --delay 3d --task regression --model no-change --json --report r.html"
    assert scores(sh(f"evaluate d.csv {flags}"))["no-change"]["mae"] == 3
    assert "3d later" in Page("r.html").text


def test_missing_words_and_unlabelled_rows(sh):
    sh.write("d.csv", [{"x": x, "y": y} for x, y in [(1, "a"), ("?!", "a"), (2, "?!"), (3, "a")]])
    assert "--skip-unlabelled" in sh.fails("evaluate d.csv --missing ?!")
    result = sh("evaluate d.csv --missing ?! --skip-unlabelled --numbers x --json")
    assert json.loads(result.out)["rows"] == 3
    assert scores(result)["no-change"]["accuracy"] == 2 / 3


def test_regression(sh):
    sh.write("d.csv", [{"y": y, "x": 1} for y in (0.5, 1.5, 3.5)])
    found = scores(sh("evaluate d.csv --target y --model no-change,fudy-wc,refit,majority --json"))
    assert found["no-change"]["mae"] == pytest.approx((1 + 2) / 2)
    for name in found.keys() - {"no-change"}:  # with a constant column, each gives the mean
        assert found[name]["mae"] == pytest.approx((1 + 2.5) / 2)


def test_an_undefined_score_is_null(sh):
    sh.write("d.csv", [{"x": 1, "y": "a"}])
    assert scores(sh("evaluate d.csv --model fudy-wc --json"))["fudy-wc"]["roc_auc"] is None


def test_window_is_the_refit_baseline_s_too(sh):
    sh.write("d.csv", [{"x": 0, "y": "ab"[row >= 30]} for row in range(50)])
    for window, wrong in [("", 21), ("--window 3", 3)]:
        found = scores(sh(f"evaluate d.csv --model refit,fudy-wc --json {window}"))
        assert found["refit"]["accuracy"] == found["fudy-wc"]["accuracy"] == (50 - wrong) / 50


def test_a_window_of_days(sh):
    days = [{"x": 0, "y": "ab"[day > 20], "on": f"2024-03-{day:02}"} for day in range(1, 31)]
    sh.write("d.csv", days)
    assert (
        scores(sh("evaluate d.csv --model fudy-wc --time on --window 60h --json"))["fudy-wc"][
            "accuracy"
        ]
        == 0.9
    )


@pytest.mark.parametrize(
    ("values", "flags", "task"),
    [
        (["a", "b"], "", "classification"),
        (["true", "false"], "", "classification"),
        ([0, 1], "", "classification"),
        ([1.0, 2.0, 3.0] * 4, "", "classification"),
        ([*range(40)] * 2, "", "classification"),
        ([*range(60)] * 3, "", "regression"),
        ([100, 250, 310, 990], "", "regression"),
        ([0, 1, 0.5], "", "regression"),
        ([0, 1], "--task regression", "regression"),
        ([100, 250, 310, 990], "--task classification", "classification"),
    ],
)
def test_the_task(sh, values, flags, task):
    sh.write("d.csv", [{"x": 1, "y": value} for value in values])
    result = sh(f"evaluate d.csv --model no-change --json {flags}")
    assert json.loads(result.out)["task"] == task
    assert result.err.startswith(f"{task} of 'y'")


def test_file_options_reach_the_reader(sh):
    Path("d.txt").write_text("é|01/02/2024|1.250\nè|02/02/2024|1.251\n", "cp850")
    flags = "--format csv --separator | --encoding cp850 --no-header --model no-change --json"
    assert "--date-order" in sh.fails(f"evaluate d.txt {flags} --decimal ,")
    for mark, step in [(",", 1), (".", 0.001)]:
        result = sh(f"evaluate d.txt {flags} --date-order dmy --task regression --decimal {mark}")
        assert scores(result)["no-change"]["mae"] == pytest.approx(step)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model fudy", "did you mean"),
        ("--target churn", "did you mean 'churned'"),
        ("--drop plans", "did you mean 'plan'"),
        ("--text plans", "did you mean 'plan'"),
        ("--drop id,plan --drop months", "at least one column to learn from"),
        ("--target id --key id", "--target and --key both"),
        ("--set depth", "NAME=VALUE"),
        ("--set maxdepth=3", "did you mean 'max_depth'"),
        ("--set epsilon=2", "boosting: epsilon must be"),
        ("--model fudy-wc --set schedule=amortized", "no parameter 'schedule'"),
        ("--window 0", "window"),
        ("--window 30d", "--time"),
        ("--delay 30d", "--time"),
        ("--delay -1", "delay must be"),
        ("--model refit-boosting --set every=0", "refit-boosting: every must be"),
        ("--window 30d --time plan", "must hold numbers"),
        ("--limit 0", "has no rows"),
        ("--task regression", "column 'churned', row 1:"),
        ("--report nowhere/r.html", "there is no folder nowhere"),
        ("--report customers.csv", "also this command's input"),
    ],
)
def test_refusals(sh, customers, flags, message):
    assert message in sh.fails(f"evaluate customers.csv {flags}")


@pytest.mark.parametrize(
    "command", ["evaluate --model no-change", "fit -o m", "fit -o m --set window=9"]
)
def test_a_bad_row_is_named_by_its_place_in_the_file(sh, monkeypatch, command):
    monkeypatch.setattr("sapwood.streams.files.columnar.batch_rows", lambda columns: 2500)
    pq.write_table(pa.table({"x": range(5000), "label": ["a"] * 4999 + [None]}), "d.parquet")
    expected = "error: d.parquet: column 'label', row 5,000: the label is missing"
    assert sh.fails(command, "d.parquet") == f"{expected}; --skip-unlabelled leaves out such rows"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        for name, value in attributes:
            if name in ("src", "href"):
                svg = base64.b64decode(re.fullmatch(r"data:image/svg\+xml;base64,(.*)", value)[1])
                self.pictures.append("".join(ElementTree.fromstring(svg).itertext()))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("labels", [["<i>a", "$b$", "c"], [0.5, 1.5, 2.5]])
def test_the_report_is_one_page_in_which_names_stay_text(sh, labels):
    rows = [
        {"<script>": i % 2, "$x$": i % 3, "<b>": labels[(i % 2) * (1 + (i % 3 > 0))]}
        for i in range(30)
    ]
    sh.write("<u>.csv", rows)
    assert list(scores(sh("evaluate <u>.csv --model fudy-wc --report r.html --json"))) == [
        "fudy-wc"
    ]
    page = Page("r.html")
    assert not page.tags & {"script", "i", "b", "u", "link"}
    for text in ("<script>", "$x$", "<b>", "<u>.csv", "no-change", "Latency", "Tree size"):
        assert text in page.text
    score, mean, slowest, size, tree = page.pictures
    assert "no-change" in score
    assert all("fudy-wc" in chart for chart in (score, mean, slowest, size))
    assert "<script> <= 0.5" in tree
    assert "$x$ <= 0.5" in tree


def test_the_table_fits_80_columns(sh, customers):
    for names in ["fudy-wc,no-change", "forest,refit-boosting,plastic-forest"]:
        table = sh("evaluate customers.csv --key id --set max_depth=3 --model", names).out
        assert max(map(len, table.splitlines())) <= 80
        assert "temporal kappa" in table


@pytest.mark.parametrize("delay", [0, 7])
def test_models_and_baselines_learn_with_the_weights(sh, delay):
    """Two rows in three say 0, but the third outweighs them."""
    sh.write("d.csv", [{"x": 1, "y": int(i % 3 == 0), "w": 1 if i % 3 else 98} for i in range(90)])
    command = f"evaluate d.csv --weight w --delay {delay} --json --model "
    names = "fudy-wc,majority,refit,refit-boosting"
    for found in scores(sh(f"{command}{names},ht,boosting")).values():
        assert found["accuracy"] == pytest.approx(1 / 3, abs=0.04)
    for found in scores(sh(f"{command}{names} --task regression")).values():
        assert found["mae"] == pytest.approx(2 / 3, abs=0.04)
    Path("d.csv").write_text("x,y,w\n1,a,1\n2,b,-1\n")
    assert "column 'w', row 2" in sh.fails(f"{command}majority")

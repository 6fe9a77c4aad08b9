"""10% is 0.1, so a plain 10 in the same column is never taken in silence."""

import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sapwood
from sapwood.server.requests import Refusal
from sapwood.server.watcher import read_served
from tests.cli.test_conventions import held, put


def save(name, rates, number_format="General"):
    """A table with these rates, in the format that the name ends with."""
    rows = [{"id": key, "rate": rate, "y": "ab"[key % 2]} for key, rate in enumerate(rates)]
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(rows))
    elif name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in [rows[0].keys(), *map(dict.values, rows)]:
            book.active.append(list(row))
        for cell in book.active["B"]:
            cell.number_format = number_format
        book.save(name)
    else:
        put(name, " / ".join(["id,rate,y", *(",".join(map(str, r.values())) for r in rows)]))
    return name


@pytest.fixture
def percents(sh):
    sh("fit --key id --model fudy-wc -o m", save("d.csv", ["10%", "50%"]))


@pytest.mark.usefixtures("percents")
@pytest.mark.parametrize("name", ["u.csv", "u.json", "u.xlsx", "u.parquet"])
def test_later_plain_numbers(sh, name):
    save(name, [0.5, 10])
    for command in ("predict m", "score m", "update m --upsert"):
        assert "plain number 10, while the model's files have percent" in sh.fails(command, name)
    assert "counts as 50%" in sh("update m --missing 10 -o n --upsert", name).err
    assert "percent" not in sh("update m --numbers rate --upsert", name).err
    assert held(1)["rate"] == 10
    assert "counts as 25%" in sh("update m --upsert", save(name, [0, 0.25])).err
    assert held(1)["rate"] == 0.25
    assert "percent" not in sh("update m --upsert", save(name, ["0", "150%"])).err
    assert held(1)["rate"] == 1.5


def test_both_spellings_in_one_file(sh):
    save("d.csv", ["10%", -20, "30%"])
    assert "-20, while other cells have percent signs" in sh.fails("fit d.csv -o m")
    sh("fit d.csv --key id --numbers rate -o m")
    assert [held(key)["rate"] for key in range(3)] == [0.1, -20, 0.3]


def test_later_percent_signs_are_refused(sh):
    sh("fit --key id -o m", save("d.csv", [10, 50]))
    assert "no record of them" in sh.fails("update m --upsert", save("u.csv", ["10%"]))
    sh("update m --numbers rate --upsert u.csv")
    assert held(0)["rate"] == 0.1
    assert "percent" not in sh("predict m d.csv").err


@pytest.mark.parametrize(
    ("number_format", "is_percent"),
    [("0%", True), ("0.0%;(0.0%)", True), ('0"%"', False), ("0\\%", False), ("0_%", False)],
)
def test_a_worksheet_shows_its_percentages_by_their_format(sh, number_format, is_percent):
    rates = [0.07, -0.01234, 1, 1.5, 1e-7]
    sh("fit --key id -o m", save("d.xlsx", rates, number_format))
    assert [held(key)["rate"] for key in range(len(rates))] == rates
    assert "percent" not in sh("predict m d.xlsx").err
    assert sh.run("predict m", save("u.csv", [7])).status == is_percent


def test_a_percent_sign_in_an_event_is_refused_too(sh):
    sh("fit --key id -o m", save("d.csv", [10, 50]))
    put("e.jsonl", json.dumps({"op": "c", "after": {"id": 5, "rate": "10%", "y": "a"}}))
    assert "no record of percent signs" in sh.fails("follow e.jsonl m")


@pytest.mark.usefixtures("percents")
def test_events(sh):
    for rate, is_doubted in ("150%", False), (0.5, False), (10, True), ("20", True):
        put("e.jsonl", json.dumps({"op": "c", "after": {"id": 5, "rate": rate, "y": "a"}}))
        assert ("had percent signs" in sh.run("follow e.jsonl m").err) == is_doubted


@pytest.mark.usefixtures("percents")
def test_requests(sh):
    sapwood.load("m").freeze().save("p")

    def ask(*rates):
        body = json.dumps({"rows": [{"rate": rate} for rate in rates]}).encode()
        return json.loads(read_served("p").predict(body).body)["predictions"]

    assert ask(0.1, "10%", 0.5, "150%") == ["a", "a", "b", "b"]
    with pytest.raises(Refusal, match="percent signs"):
        ask(10)

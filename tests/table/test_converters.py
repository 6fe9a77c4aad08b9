"""One table of values, sent to one model through a file, a request and a feed."""

import csv
import json
import shutil
from datetime import datetime, time

import pyarrow as pa
import pytest

import sapwood
from sapwood.cli.main import main
from sapwood.model.predictor import PredictorHandle
from sapwood.server.requests import RowReader
from sapwood.streams import read
from sapwood.table.cells import to_number
from sapwood.table.errors import RowError
from sapwood.table.expected import Expected
from sapwood.table.parsing import numerals
from sapwood.table.roles import Roles

FIRST = """\
id,city,code,pay,rate,on,at,member,shop,extra,y
1,Bonn ,020,1.5,10%,13/02/2024,09:30,true,1,,Yes
2,Köln,07,2.5,20%,14/02/2024,10:30,false,2,5,No
3,New York,007,3.5,30%,15/02/2024,11:30,true,3,6,Yes
4,paris,030,4.5,40%,16/02/2024,12:30,false,4,7,No
5,Paris,040,5.5,50%,17/02/2024,13:30,true,5,8,Yes
"""
ROW = {"id": 9, "city": "Bonn", "code": "020", "pay": 1, "rate": 0.5, "on": "2024-01-01"}
ROW |= {"at": "09:30", "member": True, "shop": 1, "extra": None, "y": "Yes"}
DAY, REFUSED = datetime(2024, 1, 2), "refused"
VALUES = {
    "city": {"Bonn ": "Bonn", "BONN": "Bonn", "Ko\u0308ln": "Köln", "newyork": "New York"}
    | {"Paris ": "Paris", "PARIS": REFUSED, " Ulm": "Ulm", "": None, "NA": None, "Nil": None},
    "code": {20: "020", "20.0": "020", 7: REFUSED, 55: "55"},
    "pay": {"12.5": 12.5, " $1,200.50": 1200.5, "(3)": -3, "-": None, -999: None, "-999.0": None}
    | {"low": REFUSED, "10%": REFUSED, "2024-01-02": REFUSED, "inf": REFUSED},
    "rate": {"150%": 1.5, 0.25: 0.25, 10: REFUSED, "10": REFUSED},
    "on": dict.fromkeys(["02/01/2024", "2024-W01-2", 20240102, "2 Jan 2024", 1704153600], DAY)
    | {"2024-01-02T01:00+01:00": DAY, 19724: REFUSED, 1704153600000: REFUSED, "9:30": REFUSED},
    "at": {"9:30 pm": time(21, 30), "10:30:00+01:00": time(9, 30), 930: REFUSED},
    "member": {"TRUE": True, "f": False, 1: True, "maybe": REFUSED, 2: REFUSED},
    "shop": {"2": 2, "2.0": 2, "two": REFUSED},
    "y": {"yes": "Yes", " NO": "No"},
}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("converters")
    (folder / "first.csv").write_text(FIRST, "utf-8")
    flags = [
        "--key",
        "id",
        "--model",
        "fudy-wc",
        "--missing",
        "nil,-999",
        "--set",
        "categorical_features=shop",
    ]
    assert main(["fit", str(folder / "first.csv"), "-o", str(folder / "m"), *flags]) == 0
    return folder / "m"


def reader_of(model):
    schema = (
        PredictorHandle(model).schema if type(model) is sapwood.Predictor else model._core.schema
    )
    return RowReader(Expected(schema, Roles.saved(model.metadata_), model.metadata_))


@pytest.mark.parametrize(
    ("column", "given", "right"),
    [(column, *pair) for column, pairs in VALUES.items() for pair in pairs.items()],
)
def test_a_value_is_read_alike_on_every_way_in(fitted, tmp_path, monkeypatch, column, given, right):
    monkeypatch.chdir(tmp_path)
    row = ROW | {column: given}
    with open("u.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([row.keys(), row.values()])
    (tmp_path / "e.jsonl").write_text(json.dumps({"op": "c", "after": row}) + "\n")
    for command in ("update m --upsert u.csv", "follow e.jsonl m"):
        shutil.copy(fitted, "m")
        status = main(command.split())
        held = sapwood.load("m").rows([9])["target" if column == "y" else column].to_pylist()
        assert (status, held) == ((1, []) if right == REFUSED else (0, [right])), command
    reader = reader_of(sapwood.load(fitted))
    if right == REFUSED:
        with pytest.raises(RowError, match=f"column '{column}'"):
            reader.read(row)
    elif column != "y":
        encoded = to_number(right) if isinstance(right, datetime | time) else right
        assert reader.read(row).get(column) == reader.read(row).get(column) == encoded


def test_a_predictor_keeps_apart_what_its_model_did():
    cities = ["Bonn", "bonn", " ?", "020", "20", "Ulm"]
    for tested in cities:
        y = [city == tested for city in cities]
        model = sapwood.DynamicTreeClassifier().fit({"city": cities}, y)
        reader = reader_of(predictor := model.freeze())
        rows = [reader.read({"city": city}) for city in cities]
        assert list(map(predictor.predict_one, rows)) == y


def test_python_matches_what_a_file_s_reader_trimmed(fitted):
    model = sapwood.load(fitted)
    rows = [{"city": city} for city in ("Bonn ", "Bonn", "Ko\u0308ln", "Köln")]
    assert model.encode(rows)[:, 0].tolist() == [0, 0, 1, 1]


def test_a_request_must_have_the_columns_that_were_never_missing(fitted):
    reader = reader_of(sapwood.load(fitted).freeze())
    assert "extra" not in reader.read({name: v for name, v in ROW.items() if name != "extra"})
    assert "pay" not in reader.read(ROW | {"pay": None})
    for row in ({}, {name: value for name, value in ROW.items() if name != "pay"}):
        with pytest.raises(RowError, match="lacks it"):
            reader.read(row)


def test_a_request_s_names_match_in_another_case(fitted):
    reader = reader_of(sapwood.load(fitted))
    assert reader.read({name.upper(): value for name, value in ROW.items()}) == reader.read(ROW)
    with pytest.raises(RowError, match="twice"):
        reader.read(ROW | {"PAY": 2})


@pytest.mark.parametrize("mark", ".,")
def test_one_number_is_parsed_as_a_column_of_them_is(mark):
    cells = ["1", "-1,5", "1.234,5", "1,234.5", "1 234", "1e-3", "(12)", "12-", "$-3", "7 %", "+.5"]
    cells += ["\u22124", "1'000", "12,34,567", "5.", "1E+2", "€ 2,50", "1.2.3", "", "--1"]
    for cell in cells:
        column = pa.array([cell])
        fits = numerals.matches(column, mark).true_count
        whole = numerals.parse(column, mark, pa.float64())[0].as_py() if fits else None
        assert numerals.parse_one(cell, mark) == whole, cell


@pytest.mark.parametrize(
    ("cell", "right"),
    [
        *((cell, DAY) for cell in ["2024-W01-2", "2024W012", "2024-002", "+002024-01-02"]),
        *((cell, DAY) for cell in ["2024-01-01T24:00", "2024-01-01T23:59:60Z", "20240102T00"]),
        ("2024-01", datetime(2024, 1, 1)),
        ("2024-W02", datetime(2024, 1, 8)),
        ("20240102T093015", datetime(2024, 1, 2, 9, 30, 15)),
        ("20240102T0930+0100", datetime(2024, 1, 2, 8, 30)),
        ("2024-01-02T09", datetime(2024, 1, 2, 9)),
        ("2024-01-02T09,5\u221201", datetime(2024, 1, 2, 10, 30)),
        ("2024-002T09:30:15.123456789012Z", datetime(2024, 1, 2, 9, 30, 15, 123456)),
        ("2024-01-02T09:30+01:00[Europe/Paris]", datetime(2024, 1, 2, 8, 30)),
        ("T09:30:00Z", time(9, 30)),
        *((cell, cell) for cell in ["2023-366", "2024-13", "5550-123", "2024-W54", "09:00-17:00"]),
    ],
)
def test_every_form_of_iso_8601_is_a_date(tmp_path, cell, right):
    (tmp_path / "d.csv").write_text(f"on;y\n{cell};a\n{cell};b\n", "utf-8")
    assert read(tmp_path / "d.csv", header=True).read_all()["on"].to_pylist() == [right] * 2


def test_months_as_names_are_a_header(tmp_path):
    (tmp_path / "d.csv").write_text("shop,2024-01,2024-02\n1,5,6\n2,7,8\n")
    assert read(tmp_path / "d.csv").schema.names == ["shop", "2024-01", "2024-02"]


@pytest.mark.parametrize(
    ("sent", "right"),
    [(["None", "Some", "NA"], ["None", "Some", "NA"]), (["-", "1.5", "2.5"], [None, 1.5, 2.5])],
)
def test_a_new_column_of_a_feed_is_typed_by_the_events_that_wait(tmp_path, sent, right):
    events = [{"op": "c", "after": {"id": n, "x": x, "y": 0}} for n, x in enumerate(sent)]
    (tmp_path / "e.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    model = sapwood.DynamicTreeClassifier()
    assert sapwood.follow(tmp_path / "e.jsonl", model, key="id", target="y", watch=False).wait(30)
    assert model.rows()["x"].to_pylist() == right


def follow(tmp_path, model, sent, first=0, **options):
    events = [{"op": "c", "after": {"id": n, "x": x, "y": 0}} for n, x in enumerate(sent, first)]
    with open(path := tmp_path / "e.jsonl", "a") as file:
        file.writelines(json.dumps(event) + "\n" for event in events)
    assert sapwood.follow(path, model, key="id", target="y", watch=False, **options).wait(30)
    return model.rows()["x"].to_pylist()


@pytest.mark.parametrize("spell", [float, str])
def test_a_stray_word_in_a_feed_costs_only_its_own_row(tmp_path, spell):
    numbers = [n + 0.5 for n in range(40)]
    sent, model = ["unknown", *map(spell, numbers)], sapwood.DynamicTreeClassifier()
    assert follow(tmp_path, model, sent, skip_malformed=True) == numbers
    with pytest.raises(ValueError, match=r"line 1: .*'unknown'.*categorical_features"):
        follow(tmp_path, sapwood.DynamicTreeClassifier(), [])


def test_decimals_that_began_like_codes_stop_the_feed(tmp_path):
    with pytest.raises(ValueError, match="learned as text, but all are numbers"):
        follow(tmp_path, sapwood.DynamicTreeClassifier(), ["0"] * 500 + [*map(str, range(99, 140))])


def test_numbers_do_not_join_decimals_that_were_learned_in_base64(tmp_path):
    model = sapwood.DynamicTreeClassifier()
    follow(tmp_path, model, ["AMLs", "AYY8"])  # 499.00 and 999.00, too few to tell from text
    with pytest.raises(ValueError, match=r"in base64; follow .* new model"):
        follow(tmp_path, model, [499.0], first=2)

"""What a real server answers, against the model's own calls."""

import datetime as dt
import json
import os
import subprocess
import time
from contextlib import ExitStack, closing

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood.server.requests import MAX_BYTES, MAX_EXPLAINED, MAX_ROWS
from tests.model import zoo
from tests.server.running import digest, wait_for


@zoo.every()
def test_the_answers_are_the_model_s(server, kind):
    model = zoo.trained(kind, 200)
    rows = [*zoo.questions(model, 100), {}]
    for published in (model, model.freeze()):
        server.publish(published)
        expected = {"predictions": model.predict(rows).tolist(), "model": digest(server.path)}
        if hasattr(model, "classes_"):
            expected["classes"] = model.classes_.tolist()
            expected["probabilities"] = model.predict_proba(rows).tolist()
        assert server.answer("/predict", rows) == expected
    assert server.answer("/predict", rows[:1])["predictions"] == expected["predictions"][:1]
    for row, got in zip(
        rows[-4:], server.answer("/explain", rows[-4:])["explanations"], strict=True
    ):
        own = model.explain(row)
        assert (got["base"], got["contributions"]) == (own.base, own.contributions)
        assert (got["prediction"], got.get("label")) == (own.prediction, own.label)


@pytest.mark.parametrize("kind", ["fudy-wc", "fudy-wc-regressor", "boosting", "boosting-regressor"])
def test_a_model_without_rows_has_no_answer(server, kind):
    server.publish(zoo.make(kind).fit([{"x": 1}, {"x": 2}], [1, 2]).clear())
    for route in ("/predict", "/explain"):
        status, answer = server.ask(route, [{"x": 1}])
        assert (status, "holds no rows" in answer["error"]) == (503, True)


def test_curl(server, tree):
    row = {"age": 30, "plan": "plus"}
    url, body = f"http://127.0.0.1:{server.port}/predict", json.dumps({"rows": [row]})
    command = ["curl", "--noproxy", "*", "-s", "-w", "\n%{http_code}", url, "--data-binary", "@-"]
    answer, status = subprocess.check_output(command, input=body, text=True).split("\n")
    assert (status, json.loads(answer)["predictions"]) == ("200", [tree.predict_one(row)])
    assert subprocess.check_output(command, input=b" " * (MAX_BYTES + 1)).endswith(b"\n413")


def test_the_model_is_described_without_its_rows_or_metadata(server):
    described = server.answer("/model")
    assert described["kind"] == "DynamicTreeClassifier"
    assert (described["target"], described["classes"]) == ("level", ["high", "low", "mid"])
    types = {"age": "number", "member": "category", "plan": "category", "spend": "number"}
    assert {column["name"]: column["type"] for column in described["columns"]} == types
    assert described["digest"] == digest(server.path)
    assert described["limits"]["rows"] == MAX_ROWS
    os.utime(server.path, (0, 86_400))
    wait_for(lambda: server.answer("/model")["written"] == "1970-01-02T00:00:00+00:00")
    age = server.metrics()["sapwood_model_age_seconds"]
    assert age == pytest.approx(time.time() - 86_400, abs=60)
    for route in ("/model", "/metrics", "/openapi.json", "/healthz"):
        assert "secret" not in str(server.answer(route))


def test_the_schema_lists_every_route_with_its_answer_s_fields(server):
    schema = server.answer("/openapi.json")
    assert list(schema["components"]["schemas"]["Row"]["properties"])[:2] == ["age", "member"]
    assert len(schema["paths"]) == 6
    for route, methods in schema["paths"].items():
        ((method, operation),) = methods.items()
        answer = server.answer(route, [{}] if method == "post" else None)
        (content,) = operation["responses"]["200"]["content"].values()
        assert set(content["schema"].get("properties", answer)) == set(answer)


@pytest.mark.parametrize("route", ["/predict", "/explain"])
def test_a_column_may_be_absent_only_where_missing_values_were_learned(server, route):
    X = [{"gain": 1, "note": "a"}, {"gain": 2}]
    server.publish(sapwood.DynamicTreeRegressor().fit(X, [1, 2]).freeze())
    assert server.answer("/openapi.json")["components"]["schemas"]["Row"]["required"] == ["gain"]
    assert server.ask(route, [{"gain": 1}, {"gain": None}])[0] == 200
    for row in ({}, {"note": "a"}):
        status, answer = server.ask(route, [row])
        assert (status, answer["column"]) == (422, "gain")


def test_a_row_may_come_straight_from_the_table(server, tree):
    rows = [{"id": 7, "note": "x", "level": "low", "age": float("nan"), "member": "t"}]
    expected = tree.predict_proba([{"member": True}]).tolist()
    assert server.answer("/predict", rows)["probabilities"] == expected
    assert server.answer("/predict", [])["predictions"] == []


def test_dates_and_codes_that_json_cannot_spell(server):
    days = [dt.datetime(2024, 3, day) for day in range(1, 9)]
    X = [{"on": day, "code": code} for day in days for code in ("020", "7", "x")]
    y = [100 * (x["on"].day > 4) + {"020": 1, "7": 2, "x": 0}[x["code"]] for x in X]
    model = sapwood.DynamicTreeRegressor().fit(X, y)
    model.metadata_["conventions"] = {"missing": ["-"]}
    server.publish(model)
    assert server.answer("/predict", [{"on": "-", "code": 20}])["predictions"] == [
        model.predict_one({"code": "020"})
    ]
    rows = [{"on": "2024-03-02", "code": "020"}, {"on": "2024-03-07T12:00:00Z", "code": 7}]
    assert server.answer("/predict", rows)["predictions"] == [1, 102]
    assert server.answer("/model")["columns"][1] == {"name": "on", "type": "date"}
    for ambiguous in ["02/03/2024", 19740, 1709337600000, 45353.5]:
        status, answer = server.ask(
            "/predict", [{"on": on, "code": "x"} for on in (None, ambiguous)]
        )
        assert (status, answer["row"], answer["column"]) == (422, 1, "on")


def test_a_number_that_means_missing(server):
    model = sapwood.DynamicTreeRegressor().fit([{"x": 1}, {"x": 2}, {"x": None}], [10, 20, 30])
    model.metadata_["conventions"] = {"missing": ["-999", "0"]}
    server.publish(model)
    rows = [{"x": x} for x in (-999, -999.0, "-999", 0, False, -998, 2)]
    assert server.answer("/predict", rows)["predictions"] == [30, 30, 30, 30, 10, 10, 20]


@pytest.mark.parametrize("shops", [[1, 2, 3], [1.5, 2.5, 3.0]])
def test_categories_that_are_numbers_may_come_as_text(server, shops):
    model = sapwood.DynamicTreeRegressor(categorical_features=["shop"])
    server.publish(model.fit([{"shop": shop} for shop in shops], [10, 20, 30]))
    rows = [{"shop": text} for shop in shops for text in (f"{shop:g}", f"{shop:.2f}")]
    assert server.answer("/predict", rows)["predictions"] == [10, 10, 20, 20, 30, 30]


def test_long_explanations_are_limited_hold_up_nothing_and_end_with_their_clients(server):
    X = np.arange(200.0)[:, None]
    model = sapwood.DynamicBoostingRegressor(n_estimators=200, max_depth=1)
    server.publish(model.fit(X, np.sin(X[:, 0])))
    assert server.answer("/model")["limits"]["rows_explained"] == 500
    assert server.ask("/explain", [[1]] * 501)[0] == 413
    before = server.metrics()

    def ended(status):
        name = ("sapwood_requests_total", "/explain", status)
        return server.metrics().get(name, 0) - before.get(name, 0)

    with ExitStack() as clients:
        for _ in range(45):  # more than the server has threads
            client = clients.enter_context(closing(server.connect()))
            client.request("POST", "/explain", json.dumps({"rows": [[1]] * 500}))
        assert len(server.answer("/predict", [[1]] * 2000)["predictions"]) == 2000
        assert len(server.answer("/explain", [[1]])["explanations"]) == 1
        assert ended("200") == 1
    wait_for(lambda: ended("400") == 45)


def test_columns_without_names(server):
    X = np.array([[0, 5], [1, 5]])
    server.publish(sapwood.DynamicTreeClassifier().fit(X, [True, False]))
    assert server.answer("/predict", [[0, 5], {"0": 1}])["predictions"] == [True, False]
    assert list(server.answer("/explain", [[0, 5]])["explanations"][0]["contributions"]) == ["0"]
    assert server.ask("/predict", [[0]])[0] == 422
    for first, second in [(1, 0), (2024, 2023)]:
        frame = pd.DataFrame(X, columns=[first, second])
        server.publish(sapwood.DynamicTreeClassifier().fit(frame, [3, 4]))
        rows = [{first: 0, second: 5}, {second: 0, first: 1}]
        assert server.answer("/predict", rows)["predictions"] == [3, 4]
        assert list(server.answer("/explain", rows)["explanations"][0]["contributions"]) == [
            str(first)
        ]
        assert server.ask("/predict", [{first: "a"}])[1]["column"] == str(first)


@pytest.mark.parametrize("route", ["/predict", "/explain"])
@pytest.mark.parametrize(
    ("row", "column", "cause"),
    [
        ({"age": "old"}, "age", "expected a number"),
        ({"age": float("inf")}, "age", "infinity"),
        ({"age": 10**400}, "age", "too large"),
        ({"plan": ["basic"]}, "plan", "must be a number, text"),
        ({"note": {"a": [1]}}, "note", "must be a number, text"),
        ({"aeg": 3}, "aeg", "did you mean 'age'"),
        ({"\ud800": 3}, "\ud800", "no such column"),
        ([1, 2, 3, 4], None, "must be an object"),
        (None, None, "must be an object"),
    ],
)
def test_a_bad_row_is_named(server, route, row, column, cause):
    status, answer = server.ask(route, [{}, {"age": 3}, row])
    assert (status, answer["row"], answer["column"]) == (422, 2, column)
    assert answer["error"].startswith("row 2")
    assert cause in answer["error"]


def test_bad_requests_get_their_statuses(server):
    padded = b'{"rows": []}'.ljust(MAX_BYTES)
    cases = [
        ("/predict", b"", 400),
        ("/predict", b'{"rows": [', 400),
        ("/predict", b'{"rows": ["\xff"]}', 400),
        ("/predict", b"[" * 1_000_000, 400),
        ("/predict", b"[]", 422),
        ("/predict", b'{"rows": {}}', 422),
        ("/predict", b'{"rows": [], "label": "low"}', 422),
        ("/predict", padded, 200),
        ("/predict", padded + b" ", 413),
        ("/predict", iter([padded, b" "]), 413),  # in chunks, without a declared length
        ("/predict", [{}] * MAX_ROWS, 200),
        ("/predict", [{}] * (MAX_ROWS + 1), 413),
        ("/explain", [{}] * (MAX_EXPLAINED + 1), 413),
        ("/predict", None, 405),
        ("/model", b"{}", 405),
        ("/rows", None, 404),
    ]
    for route, body, expected in cases:
        status, answer = server.ask(route, body)
        assert (status, "error" in answer) == (expected, expected != 200), repr(body)[:50]


def test_metrics_count_requests_errors_and_missing_values(server):
    before = server.metrics()
    server.answer("/predict", [{"age": 1, "plan": None}, {"age": 2}, {"plan": "pro"}])
    server.ask("/predict", [{}, {"age": "old"}])
    server.ask("/a/path/that/must/not/become/a/label")
    after = server.metrics()
    expected = {
        ("sapwood_requests_total", "/predict", "200"): 1,
        ("sapwood_requests_total", "/predict", "422"): 1,
        ("sapwood_requests_total", "other", "404"): 1,
        ("sapwood_request_seconds_count", "/predict"): 2,
        "sapwood_errors_total": 2,
        "sapwood_rows_total": 3,
        ("sapwood_missing_values_total", "plan"): 2,
        ("sapwood_missing_values_total", "age"): 1,
    }
    assert {name: after[name] - before.get(name, 0) for name in expected} == expected
    share = after["sapwood_missing_values_total", "plan"] / after["sapwood_rows_total"]
    assert after["sapwood_missing_share", "plan"] == share

"""export, and what show, audit and the report make of predictors and boosted models."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import pytest

import sapwood


@pytest.fixture
def boosted(sh, customers):
    """The features of customers.csv, with their boosted model in m.sapwood."""
    sh("fit customers.csv --key id --model boosting --set n_estimators=8 -o m.sapwood")
    return [{"plan": row["plan"], "months": row["months"]} for row in customers]


def facts(result):
    lines = result.out.split("\n\n")[0].splitlines()
    return {name: value.strip() for name, value in (line.split("  ", 1) for line in lines)}


def test_each_format_answers_as_the_model(sh, boosted):
    for name in ("p.sapwood", "m.ONNX", "m.json", "m.txt"):
        assert sh(f"export m.sapwood -o {name}").out.startswith(f"wrote {name}")
    model = sapwood.load("m.sapwood")
    expected, encoded = model.predict_proba(boosted), model.encode(boosted)
    assert np.array_equal(sapwood.load("p.sapwood").predict_proba(boosted), expected)
    assert lightgbm.Booster(model_file="m.txt").predict(encoded) == pytest.approx(expected[:, 1])
    session = onnxruntime.InferenceSession(Path("m.ONNX").read_bytes())
    answers = session.run(None, {session.get_inputs()[0].name: encoded})
    assert answers[-1] == pytest.approx(expected, abs=1e-6)
    assert json.loads(Path("m.json").read_text()) == model.to_dict()


def test_a_predictor_s_file_has_no_keys(sh):
    sh.write("d.csv", [{"id": f"secret {n}", "x": n, "y": "ab"[n > 9]} for n in range(20)])
    sh("fit d.csv --key id -o m.sapwood")
    sh("export m.sapwood -o p.sapwood")
    assert b"secret" in Path("m.sapwood").read_bytes()
    assert b"secret" not in Path("p.sapwood").read_bytes()
    shown = facts(sh("show p.sapwood"))
    assert (shown["target"], shown["classes"], shown["size"]) == ("y", "'a', 'b'", "1 column")


def test_labels_that_json_lacks_become_text(sh):
    labels = np.array(["2024-01-01", "2024-01-02"], "M8[D]").tolist()
    sapwood.DynamicTreeClassifier().fit([[0], [1]], labels).save("m.sapwood")
    sh("export m.sapwood -o m.json")
    root = json.loads(Path("m.json").read_text())["nodes"][0]
    assert list(root["value"]) == ["2024-01-01", "2024-01-02"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export m.sapwood -o m.pkl", "must end in .sapwood"),
        ("export m.sapwood -o m.sapwood", "also this command's input"),
        ("export m.sapwood -o out.txt", "only boosting"),
        ("export p.sapwood -o out.onnx", "is a predictor"),
        ("export empty.sapwood -o out.json", "has not learned"),
        ("show p.sapwood --plot out.svg", "is a predictor"),
        ("audit p.sapwood", "keeps no rows"),
    ],
)
def test_refusals(sh, fitted, command, message):
    sh("export m.sapwood -o p.sapwood")
    sapwood.DynamicTreeClassifier().save("empty.sapwood")
    assert message in sh.fails(command)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("export m.sapwood -o", "other.sapwood"),
        ("export m.sapwood -o", "other.json"),
        ("predict m.sapwood customers.csv -o", "other.sapwood"),
        ("evaluate customers.csv --model majority --limit 20 --report", "other.sapwood"),
        ("update m.sapwood --refresh --receipt", "other.sapwood"),
        ("show m.sapwood --plot", "other.svg"),
        ("follow events.jsonl new.sapwood --key id --target y --publish", "other.sapwood"),
    ],
)
def test_only_a_model_takes_the_place_of_a_model(sh, fitted, command, name):
    Path("events.jsonl").write_text(json.dumps({"op": "c", "after": {"id": 1, "x": 1, "y": 1}}))
    saved = Path("m.sapwood").read_bytes()
    for contents, cause in (saved, "holds a saved model"), (saved[:-1], "may hold a saved model"):
        Path(name).write_bytes(contents)
        assert f"{name} {cause}" in sh.fails(command, name)
        assert Path(name).read_bytes() == contents
    sh("fit customers.csv -o", name)
    sh("update m.sapwood --refresh -o", name)
    sapwood.load("m.sapwood").freeze().save(name, overwrite=True)
    for _ in range(2):  # over a predictor, and then over its own output
        sh(command, name)


def test_show_prints_the_parameters_in_force(sh, fitted):
    assert "note" not in sh("show m.sapwood").err
    sapwood.load("m.sapwood").set_params(max_depth=1).save("m.sapwood")
    shown = sh("show m.sapwood")
    assert facts(shown)["model"] == "DynamicTreeClassifier()"
    assert "max_depth=10," in facts(shown)["parameters"]
    assert "change to max_depth takes effect" in shown.err
    sapwood.load("m.sapwood").refit().save("m.sapwood")
    assert facts(sh("show m.sapwood"))["model"] == "DynamicTreeClassifier(max_depth=1)"


def test_boosting_is_shown_audited_and_reported(sh, boosted):
    shown = sh("show m.sapwood --plot tree.svg")
    assert shown.out.endswith(sapwood.load("m.sapwood").export_text())
    assert "note" not in shown.err
    assert "months" in Path("tree.svg").read_text()
    assert facts(sh("audit m.sapwood"))["exact"] == "yes"
    model = sapwood.load("m.sapwood")
    model.delete(range(1000, 1003))
    model.save("m.sapwood", forget=False)
    audited = facts(sh("audit m.sapwood"))
    assert (audited["guarantee"], audited["exact"]) == ("ok", "no")
    assert audited["max staleness"] == "0.01"
    sh("evaluate customers.csv --key id --model boosting --set n_estimators=8 --report r.html")
    assert "DynamicBoostingClassifier(n_estimators=8)" in Path("r.html").read_text()

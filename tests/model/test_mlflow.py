"""The flavour, with real MLflow on a local store."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement

import sapwood
from tests.server.running import wait_for

X = pd.DataFrame(
    {
        "paid": pd.date_range("2024-01-01", periods=200, freq="7h"),
        "plan": ["basic", "pro", None, "007"] * 50,
        "spend": np.arange(200) + 0.123456789,
    }
)


@pytest.fixture(scope="module", autouse=True)
def mlflow():
    """It is slow to import, so only the process that runs these tests does."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # for the server too
    return pytest.importorskip("sapwood.mlflow").mlflow


@pytest.fixture(scope="module")
def model():
    y = np.where((X.plan == "007") | (X.paid > "2024-02-10"), "leaves", "stays")
    model = sapwood.DynamicBoostingClassifier(5).fit(X, y, keys=[f"secret{n}" for n in range(200)])
    model.metadata_["columns"] = {"key": "id", "target": "churned"}
    return model


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    sapwood.mlflow.save_model(model, path := tmp_path_factory.mktemp("mlflow") / "model")
    return path


def test_it_holds_no_row_and_names_no_package_of_pypi_as_sapwood(mlflow, saved):
    contents = b"".join(file.read_bytes() for file in saved.rglob("*") if file.is_file())
    assert b"secret" not in contents
    assert X.spend[7].tobytes() not in contents
    assert mlflow.models.Model.load(saved).saved_input_example_info is None
    required = map(Requirement, (saved / "requirements.txt").read_text().splitlines())
    assert [bool(each.url) for each in required if each.name == "sapwood"] == [True]
    assert (saved / "conda.yaml").read_text().count("sapwood[mlflow] @") == 1


def test_the_requirement_follows_the_installation(model, tmp_path, monkeypatch):
    def installed(origin):
        found = SimpleNamespace(read_text=lambda name: origin and json.dumps(origin))
        monkeypatch.setattr(sapwood.mlflow, "distribution", lambda name: found)

    installed(None)
    with pytest.raises(ValueError, match="pip_requirements"):
        sapwood.mlflow.save_model(model, tmp_path / "m")
    installed({"url": "file:///clone", "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    sapwood.mlflow.save_model(model, tmp_path / "m", extra_pip_requirements=["polars"])
    lines = (tmp_path / "m" / "requirements.txt").read_text().replace(" ", "").splitlines()
    assert {"sapwood[mlflow]@git+file:///clone@abc", "polars"} <= set(lines)


def test_a_logged_model_answers_as_the_model_did(mlflow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # a database takes seconds to set up
    model = sapwood.DynamicBoostingRegressor().fit(X, X.spend)
    with mlflow.start_run():
        sapwood.mlflow.log_model(model, "spend", registered_model_name="spend", input_example=X[:2])
    predictor = sapwood.mlflow.load_model("models:/spend/1")
    np.testing.assert_array_equal(predictor.predict(X), model.predict(X))
    pyfunc = mlflow.pyfunc.load_model("models:/spend/1")
    assert pyfunc.metadata.signature.inputs.input_names() == list(X)
    np.testing.assert_array_equal(pyfunc.predict(X), model.predict(X))
    bounds = pyfunc.predict(X, {"method": "predict_interval", "coverage": 0.8})
    np.testing.assert_array_equal(bounds, model.predict_interval(X, 0.8))
    with pytest.raises(ValueError, match="method must be one of"):
        pyfunc.predict(X, {"method": "save"})
    with pytest.raises(TypeError, match="must be a sapwood model"):
        sapwood.mlflow.log_model(X)


def test_mlflow_serves_it(model, saved, tmp_path):
    def ask(route, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        method, headers = "POST" if body else "GET", {"Content-Type": "application/json"}
        connection.request(method, route, body and json.dumps(body), headers)
        answer = json.load(connection.getresponse())
        connection.close()
        return answer.get("predictions", answer)

    def has_started():
        assert server.poll() is None, log.read_text()
        return "Uvicorn running" in log.read_text()

    with socket.create_server(("127.0.0.1", 0)) as free:
        port, log = free.getsockname()[1], tmp_path / "log"
    command = ["models", "serve", "-m", saved, "--env-manager", "local", "-p", str(port)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", *command, "--host", "127.0.0.1"],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        wait_for(has_started, 200)
        rows = json.loads(X.assign(id=1).to_json(orient="records", date_format="iso"))
        for form in "dataframe_records", "instances", "inputs":
            assert ask("/invocations", {form: rows}) == model.predict(X).tolist()
        found = ask(
            "/invocations", {"dataframe_records": rows, "params": {"method": "predict_proba"}}
        )
        assert found == model.predict_proba(X).tolist()
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()

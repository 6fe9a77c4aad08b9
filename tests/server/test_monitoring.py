"""Drift, live scores and holds in `/metrics`, and the alerts of the docs by the real promtool."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import sapwood
from sapwood import catalog
from sapwood.feeds.versions import Stop, Versions
from sapwood.model.predictor import PredictorHandle, average_predictors
from sapwood.server.drift import Drift
from sapwood.server.served import Served
from tests.server.running import Server, wait_for

ALERTS = Path(__file__).parents[2] / "docs" / "alerts.yml"
ODD = 'sho"p\\\n'
LIVE = {
    **{
        "rows": 40,
        "waiting": 3,
        "predicted": 0.25,
        "actual": 0.5,
        "calibration": [],
        "history": [],
    },
    **{"log_loss": 0.5, "roc_auc": None, "baseline": {"log_loss": 0.75, "roc_auc": None}},
}


def payments(rows, seed, scale=1, shop="s"):
    random = np.random.default_rng(seed)
    amounts, shops = random.lognormal(3, 1, rows) * scale, random.integers(0, 60, rows)
    return [
        {"amount": amount, ODD: f"{shop}{number}", "refund": int(number % 25 == 0)}
        for amount, number in zip(amounts.tolist(), shops.tolist(), strict=True)
    ]


@pytest.fixture(scope="module")
def model():
    rows = payments(3000, 0)
    return sapwood.DynamicTreeClassifier(max_depth=1).fit(rows, [r["amount"] > 50 for r in rows])


def measured(predictor, *requests):
    drift, served = Drift(None), Served(predictor, "digest", 0)
    for rows in requests:
        asked = served.predict(json.dumps({"rows": rows}, default=str).encode()).asked
        drift.add(served.profile, asked)
    return drift, served.profile


def test_only_the_column_that_changed_drifts_and_only_while_that_is_recent(model, monkeypatch):
    usual, predictor = payments(2000, 1), model.freeze()
    for column, value in (
        ("amount", 5000.0),
        ("amount", None),
        (ODD, "new"),
        (ODD, "s7"),
        ("refund", 1),
    ):
        drift, profile = measured(predictor, [row | {column: value} for row in usual[:300]])
        assert [name for name, index in drift.measure(profile)[1].items() if index > 0.25] == [
            column
        ]
    drift, profile = measured(predictor, payments(500, 2, 100), usual)
    rows, indexes = drift.measure(profile)
    assert (rows, max(indexes.values()) < 0.05) == (2000, True)
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert drift.measure(profile) == (0, {})


def test_the_index_is_near_the_one_by_exact_deciles(model):
    known, asked = (
        [row["amount"] for row in rows] for rows in (payments(3000, 0), payments(2000, 1, 2))
    )
    deciles = [0, *np.quantile(known, np.arange(1, 10) / 10), np.inf]
    seen = np.histogram(asked, deciles)[0] / len(asked)
    drift, profile = measured(model.freeze(), payments(2000, 1, 2))
    exact = ((seen - 0.1) * np.log(seen / 0.1)).sum()
    assert drift.measure(profile)[1]["amount"] == pytest.approx(exact, rel=0.15)


def test_recent_rows_are_judged_by_the_newest_version(model):
    rows = payments(300, 1, 100)
    drift, _ = measured(model.freeze(), rows)
    adapted = sapwood.DynamicTreeRegressor().fit(payments(2000, 2, 100), [0] * 2000)
    assert drift.measure(measured(adapted.freeze())[1])[1]["amount"] < 0.1
    for other in sapwood.DynamicTreeRegressor(), catalog.make("plastic", True):
        other.fit({"x": range(50)}, [0] * 50)
        assert drift.measure(measured(other.freeze(), [{"x": 1}])[1]) == (0, {})


def test_unseen_categories_in_columns_without_names_and_over_shards():
    rows = [[n / 7, "ab"[n % 2]] for n in range(200)]
    whole = sapwood.DynamicTreeRegressor().fit(rows, [0] * 200).freeze()
    part = sapwood.DynamicTreeRegressor().fit([[1.0, "c"]] * 20, [0] * 20).freeze()
    mean = average_predictors(PredictorHandle(whole).schema, [(1, part), (9, whole)], "Mean", {})
    for predictor, unseen in (whole, 2), (mean, 1):
        drift, profile = measured(predictor, rows)
        assert max(drift.measure(profile)[1].values()) < 0.01
        asked = [{0: 0.5, 1: word} for word in ("a", "c", "long" * 1000, None)]
        assert (profile.unseen(asked), len(asked[2][1])) == ({"1": unseen}, 64)


@pytest.fixture(scope="module")
def scraped(model, tmp_path_factory):
    """Two workers, which have just enough rows between them to tell drift."""
    predictor, path = model.freeze(), tmp_path_factory.mktemp("drift") / "live.sapwood"
    predictor.metadata_["live"] = LIVE
    predictor.save(path)
    with Server(path, "--workers", "2") as server:
        answers = [server.answer("/predict", [row]) for row in payments(100, 1, 100, "new")]
        server.answer("/predict", [])
        # A worker learns of the other's rows within a second.
        found = wait_for(lambda: (m := server.metrics())["sapwood_drift_rows"] == 100 and m)
        text = wait_for(lambda: "sapwood_drift{" in (t := server.answer("/metrics")) and t)
        described = server.answer("/model")
        (versions := Versions(path)).folder.mkdir()
        versions.set_stop(Stop("held", 0, live=LIVE | {"log_loss": 2.0}))
        return found, answers, described, server.metrics(), text


def test_the_metrics_of_all_workers(scraped):
    found, answers, described, held, _ = scraped
    assert found["sapwood_drift", "amount"] > 2 > 0.25 > found["sapwood_drift", "refund"]
    assert found["sapwood_unseen_total", ODD] == found["sapwood_prediction_count"] == 100
    chances = [answer["probabilities"][0][1] for answer in answers]
    assert found["sapwood_prediction_sum"] == pytest.approx(sum(chances))
    assert (found["sapwood_live_score", "log_loss"], described["live"]) == (0.5, LIVE)
    assert found["sapwood_live_baseline", "log_loss"] == 0.75
    assert ("sapwood_live_score", "roc_auc") not in found
    assert (found["sapwood_publishing", "held"], described["publishing"]) == (0, "live")
    assert (held["sapwood_publishing", "held"], held["sapwood_live_score", "log_loss"]) == (1, 2)


def promtool(*arguments, text=""):
    if shutil.which("promtool") is None:
        absent = "promtool is not installed (Debian has it in the package prometheus)"
        (pytest.fail if os.environ.get("SAPWOOD_REQUIRE_PROMTOOL") else pytest.skip)(absent)
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_metrics_and_the_alerts(scraped):
    text = scraped[-1]
    used = set(re.findall(r"sapwood_\w+", ALERTS.read_text()))
    assert used <= set(re.findall(r"^sapwood_\w+", text, re.MULTILINE))
    promtool("check", "metrics", text=text)
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))

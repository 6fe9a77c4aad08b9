"""A model that follows a table learns from the parts of its dates, which no event has."""

import numpy as np
import pytest

import sapwood
from sapwood.model.predictor import PredictorHandle
from sapwood.server.requests import RowReader
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from tests.feeds.helpers import event

ROWS = [
    {"id": n, "paid": f"2024-03-{n // 24 + 1:02}T{n % 24:02}:30:00Z", "y": n % 24 < 5}
    for n in range(240)
]


@pytest.fixture
def model():
    return sapwood.DynamicBoostingClassifier(20, date_parts=True)


def check_knows_the_night(path):
    predictor = sapwood.load(path).freeze()
    assert list(predictor.feature_names_in_) == ["paid"]
    reader = RowReader(Expected(PredictorHandle(predictor).schema, Roles(), {}))
    requests = [{"paid": f"2024-07-01T{clock}"} for clock in ("03:00Z", "12:00Z", "12:00+09:00")]
    assert [predictor.predict_one(reader.read(each)) for each in requests] == [True, False, True]


def test_from_events(apply, path, model):
    apply(*(event("c", row) for row in ROWS[:100]), model=model)
    rows = apply(*(event("c", row) for row in ROWS[100:]), event("d", before={"id": 7}))
    assert len(rows) == 239
    check_knows_the_night(path)


def test_from_postgres(db, sync, path, model):
    db("CREATE TABLE t (id int PRIMARY KEY, paid timestamptz, y bool)")
    sync(model)
    db("INSERT INTO t VALUES " + ",".join(str((r["id"], r["paid"], r["y"])) for r in ROWS))
    assert len(sync()) == 240
    db("UPDATE t SET paid = NULL WHERE id = 3; DELETE FROM t WHERE id = 7")
    assert sync()[3] == (None, True)
    assert np.isnan(sapwood.load(path).encode([[None]])).all()
    check_knows_the_night(path)

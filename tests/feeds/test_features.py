"""A model gets a new column only when it is asked to."""

import pytest

import sapwood
from tests.feeds.helpers import TEN_ROWS, event, row


def features(path):
    return list(sapwood.load(path).feature_names_in_)


def test_no_snapshot_adopts_a_column_unasked(db, sync, path, caplog):
    db(TEN_ROWS)
    sync()
    db("ALTER TABLE t ADD leak bool, ALTER x TYPE float4")  # which calls for a snapshot
    sync()
    sync(resnapshot=True)
    assert features(path) == ["x", "note"]
    assert "left out 'leak'" in caplog.text
    with pytest.raises(ValueError, match=r"features are 'x'.*--resnapshot"):
        sync(features=["x", "leak"])
    sync(features=["leak", "X"], resnapshot=True)
    assert features(path) == ["x", "leak"]


def test_named_features_bind_even_a_model_that_adds_columns(db, sync, path):
    db(TEN_ROWS)
    sync(sapwood.DynamicTreeClassifier(unknown_features="add"), features="x")
    db("ALTER TABLE t ADD leak bool; UPDATE t SET leak = y")
    sync()
    sync(resnapshot=True)
    assert features(path) == ["x"]


def test_events_other_columns_are_passed_over(apply, path):
    apply(event("c", row(1)), features="X")
    assert apply(event("c", row(2) | {"new": {"a": 1}})) == {1: (1.5, True), 2: (1.5, True)}
    assert sapwood.load(path).metadata_["columns"]["drop"] == ["note"]
    with pytest.raises(ValueError, match="features are 'x'"):
        apply(features=["x", "note"])


@pytest.mark.parametrize(
    ("names", "cause"),
    [("x,nose", "no column 'nose'"), ("x,y", "cannot also be"), ("id", "cannot also be")],
)
def test_wrong_features_are_refused(db, sync, apply, path, names, cause):
    db(TEN_ROWS)
    with pytest.raises(ValueError, match=cause):
        sync(features=names.split(","))
    with pytest.raises(ValueError, match=cause):
        apply(event("c", row(1)), features=names.split(","))
    assert not path.exists()
    assert not db.slots()

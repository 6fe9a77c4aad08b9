"""An upsert that leaves a value out does not wipe it."""

import pandas as pd
import pyarrow as pa
import pytest

from sapwood.store.interface import KeyedHandle
from tests.store.models import every_model, make

TREE = "DynamicTreeRegressor"


def fitted(kind=TREE, **parameters):
    X = [{"a": 1, "bonus": 10, "plan": "pro"}, {"a": 2}]
    return make(kind, **parameters).fit(X, [0, 1], keys=[1, 2])


@every_model
@pytest.mark.parametrize("column", ["bonus", "plan"])
def test_leaving_out_a_stored_value_is_refused(kind, column):
    handle = KeyedHandle(model := fitted(kind, unknown_features="add"))
    before, whole = model.rows(), {"a": 5, "bonus": 6, "plan": "new"}
    x = {name: value for name, value in whole.items() if name != column}
    for call in (
        lambda: model.upsert([x], [0], keys=[1]),
        lambda: model.upsert([whole, x], [0, 0], keys=[2, 1]),
        lambda: model.upsert([whole, x], [0, 0], keys=[9, 9]),
        lambda: model.upsert({name: [value] for name, value in x.items()}, [0], keys=[1]),
        lambda: model.upsert(pd.DataFrame([x]), [0], keys=[1]),
        lambda: model.upsert(pa.Table.from_pylist([x]), [0], keys=[1]),
        lambda: handle.upsert_one(x, 0, 1),
        lambda: handle.check_one(x, 0, 1),
    ):
        with pytest.raises(ValueError, match=f"column '{column}'.*left out.*null"):
            call()
    assert model.rows() == before


@pytest.mark.parametrize("null", [None, float("nan"), pd.NA])
def test_a_null_clears_a_value_and_an_absent_one_may_stay_absent(null):
    batch, single = fitted(), fitted()
    X, keys = [{"a": 5, "bonus": null, "plan": null}, {"a": 6}, {"a": 7}, {"a": 8}], [1, 2, 3, 1]
    batch.upsert(X, [0] * 4, keys=keys)
    for x, key in zip(X, keys, strict=True):
        KeyedHandle(single).upsert_one(x, 0, key)
    assert batch.rows() == single.rows()
    assert batch.rows()["bonus"].null_count == 3


def test_leaving_out_a_stored_weight_is_refused():
    model = make(TREE).fit([[1], [2]], [0, 1], [1, 5])
    model.upsert([[3], [4]], [0, 1], keys=[0, 2])
    with pytest.raises(ValueError, match=r"sample_weight, row 1: .*weighs 5"):
        model.upsert([[3], [4]], [0, 1], keys=[0, 1])
    model.upsert([[4]], [1], [1], keys=[1])
    assert model.rows()["weight"].to_pylist() == [1, 1, 1]

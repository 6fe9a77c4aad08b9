"""What `predict` adds to its predictions on request."""

import numpy as np
import pandas as pd
import pytest

import sapwood


@pytest.mark.parametrize("target", ["churned", "plan", "months"])
def test_reasons_are_the_largest_shapley_values_of_what_is_predicted(sh, customers, target):
    X = pd.DataFrame(customers).drop(columns="id").assign(flat=1)
    y = X.pop(target)
    X = X.rename(columns={"months": "=months"})
    model = (
        sapwood.DynamicBoostingRegressor
        if target == "months"
        else sapwood.DynamicBoostingClassifier
    )
    (model := model(5).fit(X, y)).save("m.sapwood")
    X[:30].to_parquet("rows.parquet")
    sh("predict m.sapwood rows.parquet --reasons 9 -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert list(out)[-2:] == ["reason_3", "contribution_3"]
    assert out["reason_3"].isna().all()
    for (_, row), (_, found) in zip(X[:30].iterrows(), out.iterrows(), strict=True):
        why = model.explain(row, label=None if target == "months" else found["prediction"])
        given = found.dropna().tolist()
        assert list(zip(given[1::2], given[2::2], strict=True)) == [*why.contributions.items()]
    assert ",=months" not in sh("predict m.sapwood rows.parquet --reasons 2").out


def test_intervals_are_the_model_s(sh, customers):
    sh("fit customers.csv --key id --target months --task regression -o m.sapwood")
    sh("export m.sapwood -o p.sapwood")
    rows = [{name: row[name] for name in ("plan", "churned")} for row in customers]
    for file in "m.sapwood", "p.sapwood":
        sh("predict", file, "customers.csv", "--interval", 0.8, "-o", "out.parquet")
        found = pd.read_parquet("out.parquet")[["lower", "upper"]]
        np.testing.assert_array_equal(found, sapwood.load("m.sapwood").predict_interval(rows, 0.8))
    assert "at most 0.999" in sh.fails("predict m.sapwood customers.csv --interval 90")


def test_refusals(sh, fitted):
    assert "a classifier has no" in sh.fails("predict m.sapwood customers.csv --interval 0.9")
    assert "0 or more" in sh.fails("predict m.sapwood customers.csv --reasons -1")

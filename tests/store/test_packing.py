"""A boosted model's store packs its values and leaves out what is usual, and no row may show it."""

import contextlib
import pickle

import numpy as np
import pytest
from sapwood.kernels.memory import fail_allocations

from sapwood import DynamicBoostingRegressor

BYTES = [0.0, 1.0, 254.0, None]
FLOATS = [255.0, -1.0, 0.5, 2.0**24, 2.0**-149, float(np.finfo("f4").max)]
DOUBLES = [0.1, 2.0**24 + 1, 254 + 1e-13, 1e39, 5e-324, -1e300]


def new_model(**parameters):
    return DynamicBoostingRegressor(n_estimators=1, unknown_features="add", **parameters)


def assert_holds(model, expected):
    found = model.rows().to_pylist()
    assert [row["key"] for row in found] == list(expected)
    for row, (x, y, weight) in zip(found, expected.values(), strict=True):
        assert (row.pop("target"), row.pop("weight")) == (y, weight)
        assert row.pop("key") in model
        assert row == dict.fromkeys(row) | x


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("memory_fails", [False, True])
def test_rows_come_back_as_they_were_given(seed, memory_fails):
    """Columns widen and arrive late, slots are used again, and many rows have copies."""
    rng, model, expected = np.random.default_rng(seed), new_model(), {}
    for step in range(700):
        x = {f"x{at}": BYTES[rng.integers(2 if at else 4)] for at in range(3 + step // 250)}
        if step > 200 and rng.random() < 0.03:
            wider = FLOATS if step < 450 else DOUBLES
            x[f"x{rng.integers(2)}"] = wider[rng.integers(len(wider))]
        row, way = (x, float(rng.integers(2)), [1.0, 0.3][step > 600]), rng.random()
        if step > 300 and way < 0.2:
            model.delete_one(key := list(expected)[rng.integers(len(expected))])
            assert key not in model
            del expected[key]
        elif step > 300 and way < 0.3:
            x, y, _ = list(expected.values())[rng.integers(len(expected))]
            blank = dict.fromkeys(model.feature_names_in_)
            copies = (k for k, r in expected.items() if (blank | r[0], r[1]) == (blank | x, y))
            del expected[next(copies)]
            model.delete_rows([x], [y])
        else:
            key = step if step < 550 else [f"key {step}", -step][step % 2]
            with contextlib.suppress(MemoryError):
                fail_allocations(int(rng.integers(3)) if memory_fails and step else None)
                model.learn_one(x, row[1], weight=row[2], key=key)
            fail_allocations(None)
            if key in model:
                expected[key] = row
    assert_holds(model, expected)
    assert_holds(pickle.loads(pickle.dumps(model)), expected)
    assert model.audit().ok


def test_a_long_table_that_widens_on_the_way():
    """Its first blocks are cut from one piece of memory, and must move when they widen."""
    X = np.random.default_rng(0).integers(2, size=(3000, 150)).astype(float)
    X[np.arange(150) * 20, np.arange(150)] = np.resize(FLOATS + DOUBLES, 150)
    model = new_model().fit(X, X[:, 0].clip(0, 1))
    model.upsert(np.full((1, 150), 0.1), [0], keys=[0])
    X[0] = 0.1
    np.testing.assert_array_equal(np.array(model.rows().columns[1:151]).T, X)

import copy
import pickle

import numpy as np
import pytest
from sapwood.kernels.memory import fail_allocations

import sapwood
from tests.incremental.samples import KINDS, numbers_of, restless, shifting, train

each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
@pytest.mark.parametrize("cap", [None, 0.02])
def test_a_copy_continues_exactly(kind, cap, tmp_path):
    rows = list(shifting(0, rows=3000, weighted=True))
    model, other = (restless(kind, leaf_prediction="adaptive", max_memory_mb=cap) for _ in "12")
    for start in range(0, len(rows), 170):
        other.save(tmp_path / "model")
        other = pickle.loads(pickle.dumps(sapwood.load(tmp_path / "model")))
        for each in (model, other):
            train(each, rows[start : start + 170])
        assert numbers_of(other) == numbers_of(model)
        assert other._core.count_bytes() == model._core.count_bytes()
    assert other.events_ == model.events_


@each_kind
def test_damaged_numbers_are_refused_or_harmless(kind):
    rows, rng = list(shifting(1, rows=300)), np.random.default_rng(0)
    model = train(restless(kind, leaf_prediction="adaptive", max_memory_mb=0.03), rows)
    X, y, _ = map(list, zip(*rows, strict=True))
    core, numbers = model._core, model._core.state()["numbers"]
    batch, refused = model._read(core, X, y), 0
    values = [0, 1, 2, 3, 4, 5, -1, 0.5, 1e9, 1.7e308, 5e-324, np.inf, np.nan]
    for _ in range(600):
        damaged = numbers.copy()
        damaged[rng.integers(len(numbers), size=rng.integers(1, 3))] = rng.choice(values)
        try:
            core.restore({"numbers": damaged})
        except ValueError:
            refused += 1
            continue
        core.test_then_train(batch, 0, 0, True)
        assert model.export_text()
    assert 50 < refused < 550


def test_a_refused_state_changes_nothing():
    model = train(restless("efhat"), shifting(1, rows=300))
    before, numbers = numbers_of(model), model._core.state()["numbers"]
    arrays = [numbers[:cut] for cut in range(0, len(numbers), 7)]
    arrays += [np.append(numbers, 0), numbers[None], numbers.astype("f4"), numbers.tolist(), None]
    for state in [None, [], {}, *({"numbers": array} for array in arrays)]:
        with pytest.raises(ValueError, match="damaged"):
            model._core.restore(state)
    for allowed in range(40):
        fail_allocations(allowed)
        try:
            with pytest.raises(MemoryError):
                model._core.restore({"numbers": numbers})
        finally:
            fail_allocations(None)
    assert numbers_of(model) == before


@pytest.mark.parametrize("part", ["labels", "categories", "kinds", "max_depth"])
def test_the_tree_must_fit_its_schema_and_parameters(part):
    model = train(restless("plastic"), shifting(1, rows=300))
    learned = copy.deepcopy(model._learned())
    if part == "labels":
        learned["schema"]["labels"][0] = None
    elif part == "categories":
        learned["schema"]["categories"][2].pop()
    elif part == "kinds":
        learned["schema"]["kinds"][0] = 0
    else:
        learned["parameters"]["max_depth"] = 0
    with pytest.raises(ValueError, match="damaged"):
        model._relearn(learned)

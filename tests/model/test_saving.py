import copy
import datetime as dt
import enum
import pickle
import struct
from collections import Counter, OrderedDict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import sapwood
from sapwood.model.base import Model
from tests.model import zoo


class Size(enum.Enum):
    SMALL, LARGE = 1, 2


class Tier(enum.StrEnum):
    GOLD, TIN = "gold", "tin"


class Rank(enum.IntEnum):
    FIRST, LAST = 1, 2


PAIRS = [
    ("007", "7"),
    (False, True),
    (-7, 900),
    (2**70, 2**70 + 1),
    (1.0, 2.0),
    (dt.date(2024, 1, 1), dt.date(2024, 1, 2)),
    (np.datetime64("2024-01-01"), np.datetime64("2024-01-02")),
    (pd.Timestamp("2024-01-01", tz="Europe/Paris"), pd.Timestamp("2025-01-01", tz="UTC")),
    (Decimal(1), Decimal(2)),
    (UUID(int=1), UUID(int=2)),
    (b"a", b"b"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sapwood"


@pytest.fixture
def reload(path):
    def through_a_file(model):
        model.save(path)
        return sapwood.load(str(path))

    return through_a_file


def test_the_catalog_lists_every_model():
    exported = [getattr(sapwood, name) for name in sapwood.__all__]
    models = {each for each in exported if isinstance(each, type) and issubclass(each, Model)}
    assert models == {type(zoo.make(kind)) for kind in zoo.KINDS}


@zoo.every()
def test_a_loaded_model_is_the_same_model(kind, reload):
    model = zoo.trained(kind)
    model.metadata_ = {"position": [1, 2.5, None], "source": {"$": "é"}}
    loaded, X = reload(model), zoo.questions(model)
    assert type(loaded) is type(model)
    assert (loaded.get_params(), loaded.metadata_) == (model.get_params(), model.metadata_)
    assert loaded.to_dict() == model.to_dict()
    np.testing.assert_array_equal(zoo.answers(loaded, X), zoo.answers(model, X), strict=True)
    if zoo.forgets(model):
        assert loaded.rows().equals(model.rows())
        assert loaded.audit().ok == model.audit().ok  # a depth limit can defeat an error bound


@zoo.every(lambda model: model.get_params().get("schedule") != "worst-case")
def test_a_loaded_model_continues_exactly(kind, reload):
    model = zoo.trained(kind)
    loaded = reload(model)
    for seed in range(3, 7):
        for each in model, loaded:
            each.partial_fit(*zoo.examples(model, 150, seed, drift=seed < 5))
            if zoo.forgets(model):
                each.delete(range(seed, 600, 9), missing_ok=True)
        assert loaded.to_dict() == model.to_dict()
        loaded = reload(loaded)


@zoo.every()
def test_equal_models_make_equal_files_and_saving_changes_nothing(kind, path):
    files = []
    for model in [zoo.trained(kind)] * 2 + [zoo.trained(kind)]:
        model.save(path)
        files.append(path.read_bytes())
    assert files[0] == files[1] == files[2]


@zoo.every()
def test_an_unfitted_model(kind, reload):
    model = zoo.make(kind, max_depth=np.int64(3), categorical_features=("plan",))
    model.metadata_["note"] = "new"
    loaded = reload(model)
    assert (repr(loaded), loaded.metadata_) == (repr(model), {"note": "new"})
    with pytest.raises(NotFittedError):
        loaded.predict([[1]])
    X, y = zoo.examples(model)
    assert loaded.fit(X, y).to_dict() == model.fit(X, y).to_dict()


@zoo.every()
def test_parameters_set_after_fitting_wait_for_the_next_fit(kind, reload):
    model = zoo.trained(kind).set_params(max_depth=1)
    loaded = reload(model)
    assert (loaded.max_depth, loaded.to_dict()) == (1, model.to_dict())


@zoo.every(is_classifier)
def test_labels_and_categories_keep_their_type(kind, reload):
    for pair in PAIRS:
        X = [{"c": value} for value in pair] * 100
        model = zoo.make(kind, categorical_features=["c"]).fit(X, list(pair) * 100)
        loaded = reload(model)
        assert repr(loaded.to_dict()) == repr(model.to_dict())
        assert [repr(loaded.predict_one(x)) for x in X[:2]] == list(map(repr, pair))
        np.testing.assert_array_equal(loaded.classes_, model.classes_, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u8", "f4", "U3", "?"])
def test_an_array_of_labels_keeps_its_dtype(dtype, reload):
    y = np.array([0, 1]).astype(dtype)
    model = zoo.make("fudyadt").fit([[0], [1]], y)
    np.testing.assert_array_equal(
        reload(model).predict([[0], [1]]), model.predict([[0], [1]]), strict=True
    )


@pytest.mark.parametrize("pair", [Size, Tier, Rank, [frozenset([1]), (Size.SMALL, 2)]])
def test_a_category_of_another_type_still_matches(pair, reload):
    X = [{"c": value} for value in pair]
    loaded = reload(zoo.make("fudyadt", categorical_features=["c"]).fit(X, [0, 1]))
    assert loaded.encode(X).tolist() == [[0], [1]]
    assert loaded.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("window", [50, "30d", dt.timedelta(days=30), pd.Timedelta(days=30)])
@zoo.every(lambda model: "window" in model.get_params())
def test_a_window_goes_on_sliding(kind, window, reload):
    model = zoo.make(kind, window=window)
    X, y = zoo.examples(model, 200)
    times = np.datetime64("2024-01-01") + np.arange(200)
    model.fit(X[:100], y[:100], times=times[:100])
    loaded = reload(model)
    for each in model, loaded:
        each.insert(X[100:120], y[100:120], times=times[100:120])
    assert repr(loaded.window) == repr(window)
    assert loaded.rows().equals(model.rows())


def test_a_frames_columns_as_a_parameter_come_back_as_a_list(reload):
    X = pd.DataFrame({"a": [1, 2]})
    model = zoo.make("fudyadt", categorical_features=X.columns).fit(X, [0, 1])
    assert reload(model).categorical_features == ["a"]


@pytest.mark.parametrize("mapping", [Counter, OrderedDict])
@pytest.mark.parametrize(
    ("kind", "name", "given"),
    [
        ("fudyadt", "class_weight", {0: 2, 1: 5}),
        ("plastic", "class_weight", {0: 2, 1: 5}),
        ("boosting", "monotonic_cst", {0: 1, 1: -1}),
    ],
)
def test_any_kind_of_dict_as_a_parameter_keeps_its_values(kind, name, given, mapping, reload):
    model = zoo.make(kind, **{name: mapping(given)}).fit([[1, 2], [3, 4]], [0, 1])
    assert reload(model).get_params()[name] == given


def test_a_refused_save_names_the_cause_and_keeps_the_old_file(path):
    class Mine(sapwood.DynamicTreeClassifier):
        pass

    def with_metadata(metadata):
        model = zoo.make("fudyadt")
        model.metadata_ = metadata
        return model

    circle = {}
    circle["self"] = circle
    path.write_bytes(b"old")
    for model, cause in [
        (zoo.make("fudyadt").fit([[0], [1]], list(Size)), "a label: .* type Size"),
        (zoo.make("fudyadt", epsilon=print), "the parameter epsilon"),
        (zoo.make("fudyadt", class_weight={0: print}), "the parameter class_weight"),
        (with_metadata({"a": object()}), "metadata_: .* type object"),
        (with_metadata([]), "must be a dict"),
        (with_metadata(circle), "circular"),
        (Mine(), "pickle Mine"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            model.save(path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]


@zoo.every()
def test_category_codes_do_not_shift_with_a_frames_levels(kind, reload):
    first, second = ["x", "y"] * 100, ["y", "z", "x"] * 100
    y1, y2 = (zoo.as_targets(zoo.make(kind), [c == "y" for c in part]) for part in (first, second))
    coded = zoo.make(kind).fit(pd.DataFrame({"c": pd.Categorical(first, ["x", "y"])}), y1)
    plain = reload(zoo.make(kind).fit(pd.DataFrame({"c": first}), y1))
    coded = reload(coded).partial_fit(pd.DataFrame({"c": pd.Categorical(second, list("yxz"))}), y2)
    assert coded.to_dict() == plain.partial_fit(pd.DataFrame({"c": second}), y2).to_dict()


@zoo.every()
def test_a_very_deep_tree(kind, reload):
    model = zoo.make(kind, n_estimators=2)
    model.set_params(max_depth=None if zoo.forgets(model) else 2000)
    X = np.arange(2000.0)[:, None]
    model.fit(X, zoo.as_targets(model, np.arange(2000) % 2))
    for twin in reload(model), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        np.testing.assert_array_equal(zoo.answers(twin, X), zoo.answers(model, X))


@zoo.every(zoo.forgets)
@pytest.mark.parametrize("refresh", [False, True])
def test_an_emptied_model_loads_and_refills(kind, refresh, reload):
    model = zoo.make(kind)
    X, y = zoo.examples(model, 100)
    model.fit(X, y).delete(range(100))
    if refresh:
        model.refresh()
    loaded = reload(model)
    loaded.insert(X, y, keys=range(100))
    loaded.refresh()
    assert loaded.to_dict() == zoo.make(kind).fit(X, y).to_dict()


@zoo.every()
def test_saving_while_another_thread_learns(kind, reload):
    model = zoo.trained(kind, 100, max_depth=4)
    X, y = zoo.examples(model, 1500, 3)
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(lambda: [model.learn_one(*row) for row in zip(X, y, strict=True)])
        for _ in range(5):
            loaded = reload(model)
            assert np.isfinite(zoo.answers(loaded, X[:20])).all()
        learning.result()
    if zoo.forgets(model):
        audit = loaded.audit()
        assert audit.max_regret <= audit.regret_bound if hasattr(audit, "max_regret") else audit.ok


def found(marks, path):
    """The marks that the file holds, as text or as 8 bytes at any offset."""
    data = path.read_bytes()

    def spellings(mark):
        yield str(mark).encode()
        if not isinstance(mark, str):
            yield struct.pack("<d", mark)
        if isinstance(mark, int):
            yield struct.pack("<q", mark)

    return [mark for mark in marks if any(each in data for each in spellings(mark))]


@zoo.every(zoo.forgets)
@pytest.mark.parametrize("key", [0x5EC2E7C0FFEE, "secret-key"])
@pytest.mark.parametrize("way", ["delete", "delete_rows", "upsert", "window", "clear"])
def test_an_erased_row_is_not_in_the_file(kind, key, way, path):
    model = zoo.make(kind, window=301 if way == "window" else None, max_samples=1.0)
    X, y = zoo.examples(model, 300)
    keys = [type(key)(number) for number in range(301)]
    x = {"age": 1234.56789, "member": True, "plan": "sécret-plan", "spend": -9876.54321}
    target = "secret-label" if is_classifier(model) else 777.123456789
    model.fit([x, *X], [target, *y], [1.23456789] + [1] * 300, keys=[key, *keys[:300]])
    values = [x["age"], x["spend"]] + [key] * (way != "upsert")
    until_refresh = [x["plan"], 1.23456789]  # a node's clock sums the weights that came and went
    (until_refresh if is_classifier(model) else values).append(target)
    model.save(path)
    assert found(values + until_refresh, path) == values + until_refresh

    if way == "delete":
        model.delete([key])
    elif way == "delete_rows":
        model.delete_rows([x], [target])
    elif way == "clear":
        model.clear()
    else:
        model.upsert(X[:1], y[:1], [1], keys=[key if way == "upsert" else keys[300]])
    model.save(path, forget=False)
    assert found(values, path) == []
    if way in ("upsert", "window"):
        model.refresh()
    model.save(path)
    assert found(values + until_refresh, path) == []
    assert list(path.parent.iterdir()) == [path]

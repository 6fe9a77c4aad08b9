import pickle

import pytest

import sapwood
from tests.model import zoo

FACTORS = {"low": 3, "mid": 1, "high": 0.25, "never seen": 9}
streams = zoo.every(lambda model: not zoo.forgets(model))


@streams
def test_it_multiplies_each_rows_weight(kind):
    X, y = zoo.examples(zoo.make(kind), 400)
    given = [1 + n % 3 for n in range(400)]
    products = [w * FACTORS.get(label, 1) for w, label in zip(given, y, strict=True)]
    expected = zoo.make(kind).fit(X, y, products).to_dict()
    assert zoo.make(kind, class_weight=FACTORS).fit(X, y, given).to_dict() == expected
    model = zoo.make(kind, class_weight=FACTORS)
    for at, (x, label, weight) in enumerate(zip(X, y, given, strict=True)):
        model.learn_one(x, label, weight=weight)
        model = pickle.loads(pickle.dumps(model)) if at == 1 else model
    assert model.to_dict() == expected != zoo.make(kind).fit(X, y, given).to_dict()


@pytest.mark.parametrize("given", ["balanced", [1, 2], {"a": -1}, {"a": "x"}, {None: 1}])
def test_anything_but_a_dict_of_weights_is_refused(given):
    with pytest.raises(ValueError, match="class_weight"):
        sapwood.PlasticClassifier(class_weight=given).learn_one([0], "a")


@streams
@pytest.mark.parametrize(
    "learn",
    [
        lambda model: model.fit([[0], [1]], [0, 1]),
        lambda model: model.partial_fit([[0], [1]], [0, 1]),
        lambda model: model.partial_fit([], [], classes=[0, 1]),
        lambda model: model.learn_one([0], 1),
        lambda model: sapwood.evaluate(model, [[0], [1]], [0, 1]),
    ],
)
def test_a_label_in_another_type_is_refused(kind, learn):
    model = zoo.make(kind, class_weight={"1": 10})
    with pytest.raises(ValueError, match="class_weight names the label '1'"):
        learn(model)
    assert not hasattr(model, "classes_")


@streams
def test_a_late_label_in_another_spelling_is_refused_and_changes_nothing(kind):
    model = zoo.make(kind, class_weight={"fraud": 10}).partial_fit([["x"]], ["ok"])
    with pytest.raises(ValueError, match="'fraud'"):
        model.learn_one(["new"], "Fraud")
    assert model.classes_.tolist() == ["ok"]
    assert model.encode([["new"]]).tolist() == [[-1]]


@streams
@pytest.mark.parametrize("given", [{"fruad": 10}, {"ok": 0, "fraud": 0}])
def test_a_fit_refuses_weights_that_cannot_be_meant(kind, given):
    with pytest.raises(ValueError, match="class_weight"):
        zoo.make(kind, class_weight=given).fit([[0], [1]], ["ok", "fraud"])

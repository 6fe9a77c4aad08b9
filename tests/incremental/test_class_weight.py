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

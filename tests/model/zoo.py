"""A small instance of every model in the catalog, and rows to train it on."""

import numpy as np
import pytest
from sklearn.base import is_classifier

from sapwood import catalog

KINDS = {
    f"{name}{suffix}": (name, classifies)
    for name, entry in catalog.MODELS.items()
    for suffix, classifies in [("", True), ("-regressor", False)]
    if classifies or entry.regressor
}
QUICK = {"n_estimators": 3, "random_state": 0, "grace_period": 20, "reevaluation_period": 20}


def make(kind, **parameters):
    """Parameters that the model does not have are passed over."""
    model = catalog.make(*KINDS[kind])
    known = model.get_params()
    return model.set_params(**{k: v for k, v in {**QUICK, **parameters}.items() if k in known})


def kinds(having=lambda model: True):
    return [kind for kind in KINDS if having(make(kind))]


def every(having=lambda model: True):
    return pytest.mark.parametrize("kind", kinds(having))


def forgets(model):
    return hasattr(model, "delete")


def examples(model, count=600, seed=0, drift=False):
    """Dicts with numbers, categories and missing values, and targets that suit the model."""
    rng, X, y = np.random.RandomState(seed), [], []
    for _ in range(count):
        row = {
            "age": int(rng.randint(18, 80)),
            "member": bool(rng.randint(2)),
            "plan": ["basic", "plus", "pro", "team"][rng.randint(4)],
            "spend": round(float(rng.normal()), 2),
        }
        young = row["spend"] > 0 if drift else row["age"] < 40
        score = young + (row["plan"] in ("plus", "team")) + 0.3 * (row["member"] + rng.normal())
        X.append({name: None if rng.rand() < 0.05 else value for name, value in row.items()})
        y.append(float(score))
    if is_classifier(model):
        y = ["low" if score < 0.6 else "mid" if score < 1.6 else "high" for score in y]
    return X, y


def trained(kind, count=600, **parameters):
    """A model that has met a drift, and has had rows deleted if it can."""
    model = make(kind, **{"max_depth": 5, **parameters})
    model.fit(*examples(model, count))
    for x, y in zip(*examples(model, count // 2, 1, drift=True), strict=True):
        model.learn_one(x, y)
    if forgets(model):
        model.delete(range(0, count, 3), missing_ok=True)
    return model


def questions(model, count=60):
    unseen = [{"age": 30, "plan": "new", "spend": 1.0}, {"member": True}]
    return examples(model, count, 2)[0] + unseen


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def as_targets(model, bits):
    return [bit if is_classifier(model) else float(bit) for bit in bits]

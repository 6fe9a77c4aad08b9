"""River estimators around a model. One class with both libraries' bases fails their checks."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import sklearn.base
from river import base


class _Adapter(base.Estimator):
    def __init__(self, model: Any, seed: int | None = None) -> None:
        """`seed` is river's name for the model's `random_state`."""
        self.model, self.seed = model, seed
        model.set_params(unknown_features="add")
        if seed is not None and "random_state" in model.get_params():
            model.set_params(random_state=seed)
        if model._core is not None and not model._core.schema.adds_columns:
            learned = model._learned()
            learned["parameters"] = {**learned["parameters"], "unknown_features": "add"}
            model._relearn(learned)

    def __str__(self) -> str:
        return type(self.model).__name__

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A model that has learned nothing. `{"model": {name: value}}` changes its parameters."""
        given = {"model": self.model, "seed": self.seed, **(new_params or {})}
        model, changes = given.pop("model"), {}
        if isinstance(model, dict):
            model, changes = self.model, model
        model = copy.deepcopy(model) if include_attributes else sklearn.base.clone(model)
        return type(self)(model.set_params(**changes), **given)

    def _unit_test_params(self) -> Iterator[dict[str, Any]]:  # type: ignore[override]
        yield {"model": sklearn.base.clone(self.model)}

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, t: Any = None) -> None:
        """`w` is the row's weight, and `t` its time, for a model with a window."""
        if t is None or "window" not in vars(self.model):
            self.model.learn_one(x, y, weight=w)
        else:
            self.model.learn_one(x, y, weight=w, time=t)

    def debug_one(self, x: dict[Any, Any]) -> str:
        has_answer = self.model.predict_one(x) is not None
        return str(self.model.explain(x)) if has_answer else "no rows learned"


class RiverClassifier(_Adapter, base.Classifier):
    """A sapwood classifier, in `model`, as river calls it."""

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self.model.predict_one(x)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self.model.predict_proba_one(x)


class RiverRegressor(_Adapter, base.Regressor):
    """A sapwood regressor, in `model`, as river calls it."""

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        # River's metrics take no None, and its usual loop scores the first row before learning it.
        return 0.0 if self.model._core is None else self.model.predict_one(x)

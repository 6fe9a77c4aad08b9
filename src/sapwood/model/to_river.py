"""The way to the river adapter, which can be imported only where river is installed."""

from typing import Any

from sapwood.model.base import Classifier, Model
from sapwood.model.extras import needing


def to_river(model: Any) -> Any:
    """Wrap a model as a river estimator, which trains and asks this very model.

    Parameters
    ----------
    model : a sapwood model
        Columns come and go in river, so it is set to `unknown_features="add"`.

    Returns
    -------
    river.base.Classifier or river.base.Regressor
        It keeps the model in its attribute `model`.

    Examples
    --------
    >>> import sapwood
    >>> adapter = to_river(sapwood.PlasticClassifier())
    >>> adapter.learn_one({"hour": 3}, "night")
    >>> adapter.predict_one({"hour": 4})
    'night'
    """
    if not isinstance(model, Model):
        raise TypeError(f"to_river takes an instance of a sapwood model, not {model!r:.60}")
    with needing("river"):
        from sapwood.model.river_adapter import RiverClassifier, RiverRegressor

    return RiverClassifier(model) if isinstance(model, Classifier) else RiverRegressor(model)

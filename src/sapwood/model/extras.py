"""The doors to optional libraries, which are imported only when they are used."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != extra:
            raise
        message = f"this needs {extra}: pip install 'sapwood[{extra}]'"
        raise ModuleNotFoundError(message, name=extra) from None


def to_river(model: Any) -> Any:
    """A river estimator that trains and asks this very model.

    Columns come and go in river, so the model is set to `unknown_features="add"`.
    """
    from sapwood.model.base import Model

    if not isinstance(model, Model):
        raise TypeError(f"to_river takes an instance of a sapwood model, not {model!r:.60}")
    with needing("river"):
        from sapwood.model.river_adapter import RiverClassifier, RiverRegressor

    return RiverClassifier(model) if model._classifies else RiverRegressor(model)

"""Decision trees that stay current as their data changes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Names are imported on first use, so that the command line starts without scikit-learn.
_HOMES = {
    "evaluate": "sapwood.evaluation.prequential",
    "Refit": "sapwood.evaluation.refit",
    "BoundedErrorTreeClassifier": "sapwood.dynamic.estimators",
    "DynamicBoostingClassifier": "sapwood.boosting.estimators",
    "DynamicBoostingRegressor": "sapwood.boosting.estimators",
    "DynamicTreeClassifier": "sapwood.dynamic.estimators",
    "DynamicTreeRegressor": "sapwood.dynamic.estimators",
    "HoeffdingTreeClassifier": "sapwood.incremental.estimators",
    "EFDTClassifier": "sapwood.incremental.estimators",
    "EFHATClassifier": "sapwood.incremental.estimators",
    "PlasticClassifier": "sapwood.incremental.estimators",
    "AdaptivePlasticClassifier": "sapwood.incremental.estimators",
    "follow": "sapwood.feeds.follower",
    "DynamicForestClassifier": "sapwood.forest.dynamic",
    "DynamicForestRegressor": "sapwood.forest.dynamic",
    "PlasticForestClassifier": "sapwood.forest.plastic",
    "Predictor": "sapwood.model.predictor",
    "ShardedForest": "sapwood.sharded.estimator",
    "load": "sapwood.catalog",
    "to_river": "sapwood.model.to_river",
}

if TYPE_CHECKING:
    from sapwood.boosting.estimators import DynamicBoostingClassifier as DynamicBoostingClassifier
    from sapwood.boosting.estimators import DynamicBoostingRegressor as DynamicBoostingRegressor
    from sapwood.catalog import load as load
    from sapwood.dynamic.estimators import BoundedErrorTreeClassifier as BoundedErrorTreeClassifier
    from sapwood.dynamic.estimators import DynamicTreeClassifier as DynamicTreeClassifier
    from sapwood.dynamic.estimators import DynamicTreeRegressor as DynamicTreeRegressor
    from sapwood.evaluation.prequential import evaluate as evaluate
    from sapwood.evaluation.refit import Refit as Refit
    from sapwood.feeds.follower import follow as follow
    from sapwood.forest.dynamic import DynamicForestClassifier as DynamicForestClassifier
    from sapwood.forest.dynamic import DynamicForestRegressor as DynamicForestRegressor
    from sapwood.forest.plastic import PlasticForestClassifier as PlasticForestClassifier
    from sapwood.incremental.estimators import (
        AdaptivePlasticClassifier as AdaptivePlasticClassifier,
    )
    from sapwood.incremental.estimators import EFDTClassifier as EFDTClassifier
    from sapwood.incremental.estimators import EFHATClassifier as EFHATClassifier
    from sapwood.incremental.estimators import HoeffdingTreeClassifier as HoeffdingTreeClassifier
    from sapwood.incremental.estimators import PlasticClassifier as PlasticClassifier
    from sapwood.model.predictor import Predictor as Predictor
    from sapwood.model.to_river import to_river as to_river
    from sapwood.sharded.estimator import ShardedForest as ShardedForest

__all__ = list(_HOMES)
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sapwood' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)

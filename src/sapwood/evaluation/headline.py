"""Live scores as they are stored, and in one line. This module imports nothing heavy."""

from collections.abc import Mapping
from typing import Any

_SHOWN = {"roc_auc": ("AUC", ".3f"), "log_loss": ("log loss", ".3f"), "mae": ("MAE", ".4g")}
_HELD_OUT = _SHOWN | {"rmse": ("RMSE", ".4g")}  # for those rows, only a constant's RMSE is known
_PARTS = {"rows", "waiting", "predicted", "actual", "baseline", "calibration", "history"}


def live_in(metadata: Mapping[str, Any]) -> dict[str, Any] | None:
    """None also where a user keeps something else under that name."""
    live = metadata.get("live")
    return live if isinstance(live, dict) and live.keys() >= _PARTS else None


def describe_live(live: Mapping[str, Any]) -> str:
    """Accuracy is left out, since with a rare class it flatters a model that has failed."""
    waiting = f", {live['waiting']:,} waiting" * bool(live["waiting"])
    return (_beside_constant(live, _SHOWN) if live["rows"] else "no rows scored") + waiting


def describe_held_out(scores: Mapping[str, Any]) -> str:
    """For scores on held-out rows, given in the shape of live ones."""
    return _beside_constant(scores, _HELD_OUT)


def _beside_constant(scores: Mapping[str, Any], shown: Mapping[str, tuple[str, str]]) -> str:
    rows, constant = scores["rows"], scores["baseline"]
    parts = [
        f"{title} {scores[name]:{style}} (constant {constant[name]:{style}})"
        for name, (title, style) in shown.items()
        if scores.get(name) is not None and constant.get(name) is not None
    ]
    return f"{', '.join(parts)} on {rows:,} row{'s' * (rows > 1)}"

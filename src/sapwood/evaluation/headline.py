"""A followed model's live scores in one line. This module imports nothing heavy."""

from collections.abc import Mapping
from typing import Any

_SHOWN = {"roc_auc": ("AUC", ".3f"), "log_loss": ("log loss", ".3f"), "mae": ("MAE", ".4g")}


def describe_live(live: Mapping[str, Any]) -> str:
    """Accuracy is left out, since with a rare class it flatters a model that has failed."""
    rows, waiting = live["rows"], f", {live['waiting']:,} waiting" * bool(live["waiting"])
    if not rows:
        return f"no rows scored{waiting}"
    scores = [
        f"{title} {live[name]:{style}} (constant {live['baseline'][name]:{style}})"
        for name, (title, style) in _SHOWN.items()
        if live.get(name) is not None and live["baseline"][name] is not None
    ]
    return f"{', '.join(scores)} on {rows:,} row{'s' * (rows > 1)}{waiting}"

"""Several models' results as one table of text, for the terminal and the report."""

import math
from collections.abc import Mapping

from sapwood.evaluation.prequential import Evaluation

_SCORES = {
    "accuracy": ("accuracy", ".2%"),
    "balanced_accuracy": ("balanced", ".2%"),
    "kappa": ("kappa", ".3f"),
    "temporal_kappa": ("temporal kappa", ".3f"),
    "mae": ("MAE", ",.6g"),
    "rmse": ("RMSE", ",.6g"),
    "r2": ("R2", ".4f"),
}
_PROBABILITIES = {"log_loss": ("log loss", ".3f"), "roc_auc": ("ROC AUC", ".3f")}


def summary(results: Mapping[str, Evaluation], in_full: bool = False) -> list[list[str]]:
    """A heading and a row for each model. Unless `in_full`, it fits 80 columns."""
    scores = next(iter(results.values())).scores
    listed = _SCORES | _PROBABILITIES if in_full else _SCORES
    shown = {score: look for score, look in listed.items() if score in scores}
    rows = [["model", *(heading for heading, _ in shown.values()), "nodes", "µs/row"]]
    for name, result in results.items():
        cells = [
            "-" if math.isnan(result.scores[score]) else format(result.scores[score], style)
            for score, (_, style) in shown.items()
        ]
        nodes = f"{result.nodes:,}" if result.nodes else "-"
        rows.append([name, *cells, nodes, f"{1e6 * result.seconds / result.rows:,.2f}"])
    return rows

"""Several models' results as one table of text, for the terminal and the report."""

import math
from collections.abc import Mapping

from sapwood.evaluation.prequential import Evaluation

# Each score's heading and format.
SCORES = {
    "accuracy": ("accuracy", ".2%"),
    "roc_auc": ("AUC", ".3f"),
    "log_loss": ("log loss", ".3f"),
    "balanced_accuracy": ("balanced", ".2%"),
    "kappa": ("kappa", ".3f"),
    "temporal_kappa": ("temporal kappa", ".3f"),
    "mae": ("MAE", ",.6g"),
    "rmse": ("RMSE", ",.6g"),
    "r2": ("R2", ".4f"),
}


def summary(results: Mapping[str, Evaluation]) -> list[list[str]]:
    """A heading and a row for each model."""
    scores = next(iter(results.values())).scores
    shown = {score: look for score, look in SCORES.items() if score in scores}
    rows = [["model", *(heading for heading, _ in shown.values()), "nodes", "µs/row"]]
    for name, result in results.items():
        cells = [
            "-" if math.isnan(result.scores[score]) else format(result.scores[score], style)
            for score, (_, style) in shown.items()
        ]
        nodes = f"{result.nodes:,}" if result.nodes else "-"
        rows.append([name, *cells, nodes, f"{1e6 * result.seconds / result.rows:,.2f}"])
    return rows

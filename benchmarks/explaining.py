"""`shap_values` on Adult, beside LightGBM's `pred_contrib` on the same trees, in turns.

    SAPWOOD_DATA=folder python -m benchmarks.explaining

Both use one thread. LightGBM gets rows that are already encoded, while sapwood reads a table.
"""

from functools import partial

import lightgbm
import numpy as np

from benchmarks.measuring import (
    TRAINING_ROWS,
    least_seconds,
    read,
)
from benchmarks.page import duration, figure, heading, report
from sapwood import DynamicBoostingClassifier

MODELS = {"self-tuned": {}, "plain": {"n_estimators": 100}}


def main():
    X, y = read("adult")
    heading("Boosting", "Trees", "Rows", "`shap_values`", "`pred_contrib`", "Times its speed")
    for name, parameters in MODELS.items():
        model = DynamicBoostingClassifier(**parameters).fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
        peer, predictor = lightgbm.Booster(model_str=model.to_lightgbm()), model.freeze()
        for rows, turns in (1000, 1), (1, 5):
            asked = X.slice(TRAINING_ROWS, rows)
            calls = [
                partial(predictor.shap_values, asked),
                partial(peer.predict, model.encode(asked), pred_contrib=True, num_threads=1),
            ]
            np.testing.assert_allclose(calls[0](), calls[1](), atol=1e-9)
            ours, theirs = least_seconds(calls, turns)
            times = duration(ours), duration(theirs), figure(theirs / ours, 2)
            report(name, str(peer.num_trees()), f"{rows:,}", *times)


if __name__ == "__main__":
    main()

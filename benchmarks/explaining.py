"""`shap_values` on Adult, beside LightGBM's `pred_contrib` on the same trees, in turns.

    SAPWOOD_DATA=folder python -m benchmarks.explaining

Both use one thread. LightGBM gets rows that are already encoded, while sapwood reads a table.
"""

from functools import partial

import lightgbm
import numpy as np

from benchmarks.page import duration, figure
from benchmarks.real_tables import read
from benchmarks.window import cpu_seconds
from sapwood import DynamicBoostingClassifier

TRAINING_ROWS, TURNS = 32_561, 3
MODELS = {"default": {}, "100 rounds": {"n_estimators": 100}}


def main():
    X, y = read("adult")
    print("| Boosting | Trees | Rows | `shap_values` | `pred_contrib` | Times its speed |")
    print("|---|---|---|---|---|---|")
    for name, parameters in MODELS.items():
        model = DynamicBoostingClassifier(**parameters).fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
        peer, predictor = lightgbm.Booster(model_str=model.to_lightgbm()), model.freeze()
        for rows in 1000, 1:
            asked = X.slice(TRAINING_ROWS, rows)
            calls = [
                partial(predictor.shap_values, asked),
                partial(peer.predict, model.encode(asked), pred_contrib=True, num_threads=1),
            ]
            np.testing.assert_allclose(calls[0](), calls[1](), atol=1e-9)
            ours, theirs = np.min([[cpu_seconds(c, 1) for c in calls] for _ in range(TURNS)], 0)
            times = f"{duration(ours)} | {duration(theirs)} | {figure(theirs / ours)}"
            print(f"| {name} | {peer.num_trees()} | {rows:,} | {times} |")


if __name__ == "__main__":
    main()

"""Every kind of model at its defaults on one table and one stream, as a Markdown table.

The table is Adult: a fit on its first 32,561 rows, the AUC on the others, and the mean time of
`learn_one` over 6,000 of those. The stream is Electricity, test-then-train, where a model that
holds its rows has a window of 2,000. Times are multiples of boosting's.
"""

import time

import numpy as np
from sklearn.metrics import roc_auc_score

import sapwood
from benchmarks.boosting import TRAINING_ROWS, least_seconds, peer, table
from benchmarks.page import figure
from sapwood import catalog

MODELS = ("boosting", "forest", "fudy-wc", "fudyadt", "plastic-forest", "plastic", "ht")
LEARNED, WINDOW = 6_000, 2_000


def make(name, **parameters):
    """Parameters that the model does not have are passed over."""
    model = catalog.make(name, True)
    wanted = {"random_state": 0, **parameters}
    return model.set_params(**{k: v for k, v in wanted.items() if k in model.get_params()})


def auc_on_adult(model, X, y):
    return roc_auc_score(y[TRAINING_ROWS:], model.predict_proba(X[TRAINING_ROWS:])[:, 1])


def on_adult(model, X, y):
    (fit,) = least_seconds([lambda: model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])], 5)
    auc = auc_on_adult(model, X, y)
    rows, start = X[-LEARNED:].to_dict("records"), time.process_time()
    for row, label in zip(rows, y[-LEARNED:], strict=True):
        model.learn_one(row, label)
    return auc, fit, time.process_time() - start


def on_stream(model, X, y):
    result = sapwood.evaluate(model, X, y, probabilities=False)
    return result.scores["accuracy"], result.seconds


if __name__ == "__main__":
    adult, stream = table("adult"), table("electricity")
    print("| Model | Adult: AUC | `fit` | one new row | Electricity: accuracy | time a row |")
    print("|---|---|---|---|---|---|")
    units = None
    for name in MODELS:
        auc, *seconds = on_adult(make(name), *adult)
        accuracy, streaming = on_stream(make(name, window=WINDOW), *stream)
        seconds = np.array([*seconds, streaming])
        units = seconds if units is None else units
        fit, update, row = (figure(ratio, 2) for ratio in seconds / units)
        print(f"| `{name}` | {auc:.3f} | {fit} | {update} | {accuracy:.1%} | {row} |", flush=True)
        if name == "boosting":
            accuracy, streaming = on_stream(make(name, window=WINDOW, responsiveness=20), *stream)
            row = figure(streaming / units[2], 2)
            print(f"| `boosting`, `responsiveness=20` | | | | {accuracy:.1%} | {row} |")
    accuracy, streaming = on_stream(sapwood.Refit(peer(), every=500, window=WINDOW), *stream)
    cells = f"{accuracy:.1%} | {figure(streaming / units[2], 2)}"
    auc = auc_on_adult(peer().fit(adult[0][:TRAINING_ROWS], adult[1][:TRAINING_ROWS]), *adult)
    print(f"| LightGBM, refitted (on the stream, every 500 rows) | {auc:.3f} | | | {cells} |")
    print(f"| the previous label | | | | {np.mean(stream[1][1:] == stream[1][:-1]):.1%} | |")

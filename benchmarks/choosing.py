"""Every kind of model at its defaults on one table and one stream, as a Markdown table.

The table is Adult: a fit on its first 32,561 rows, the AUC on the others, and the mean time of
`learn_one` over 6,000 of those. The stream is Electricity, test-then-train, where a model that
holds its rows has a window of 2,000.
"""

import time

import numpy as np
from sklearn.metrics import roc_auc_score

import sapwood
from benchmarks.boosting import TRAINING_ROWS, least_seconds, peer, table
from benchmarks.page import duration
from sapwood import catalog

MODELS = ("boosting", "forest", "fudy-wc", "fudyadt", "plastic-forest", "plastic", "ht")
LEARNED, WINDOW = 6_000, 2_000


def make(name, **parameters):
    """Parameters that the model does not have are passed over."""
    model = catalog.make(name, True)
    wanted = {"random_state": 0, **parameters}
    return model.set_params(**{k: v for k, v in wanted.items() if k in model.get_params()})


def on_adult(model, X, y):
    (fit,) = least_seconds([lambda: model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])], 2)
    auc = roc_auc_score(y[TRAINING_ROWS:], model.predict_proba(X[TRAINING_ROWS:])[:, 1])
    update = fit
    if hasattr(model, "learn_one"):
        rows, start = X[-LEARNED:].to_dict("records"), time.process_time()
        for row, label in zip(rows, y[-LEARNED:], strict=True):
            model.learn_one(row, label)
        update = (time.process_time() - start) / LEARNED
    return f"{auc:.3f} | {duration(fit)} | {duration(update)}"


def on_stream(model, X, y):
    result = sapwood.evaluate(model, X, y, probabilities=False)
    return f"{result.scores['accuracy']:.1%} | {duration(result.seconds / len(y))}"


if __name__ == "__main__":
    adult, stream = table("adult"), table("electricity")
    print("| Model | Adult: AUC | `fit` | one new row | Electricity: accuracy | time a row |")
    print("|---|---|---|---|---|---|")
    for name in MODELS:
        cells = on_adult(make(name), *adult), on_stream(make(name, window=WINDOW), *stream)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    refitted = sapwood.Refit(peer(), every=500, window=WINDOW)
    cells = on_adult(peer(), *adult), on_stream(refitted, *stream)
    print(f"| LightGBM, refitted (on the stream, every 500 rows) | {' | '.join(cells)} |")
    print(f"| the previous label | | | | {np.mean(stream[1][1:] == stream[1][:-1]):.1%} | |")

"""Every kind of model at its defaults on one table and one stream, as a Markdown table.

The table is Adult: a fit on its first 32,561 rows, the AUC on the others, and the mean time of
`learn_one` over 6,000 of those. The stream is Electricity, test-then-train, where a model that
holds its rows has a window of 2,000.
"""

import time

import numpy as np
from sklearn.metrics import roc_auc_score

import sapwood
from benchmarks.boosting import peer, table
from benchmarks.measuring import TRAINING_ROWS, cpu_seconds
from benchmarks.page import duration, heading, report
from sapwood import catalog

OTHERS = ("forest", "fudy-wc", "fudyadt", "plastic-forest", "plastic", "ht")
LEARNED, WINDOW = 6_000, 2_000


def make(name, **parameters):
    """Parameters that the model does not have are passed over."""
    model = catalog.make(name, True)
    wanted = {"random_state": 0, **parameters}
    return model.set_params(**{k: v for k, v in wanted.items() if k in model.get_params()})


def fit_on_adult(model, X, y):
    fit = cpu_seconds(lambda: model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]), 2)
    auc = roc_auc_score(y[TRAINING_ROWS:], model.predict_proba(X[TRAINING_ROWS:])[:, 1])
    return f"{auc:.3f}", duration(fit)


def new_row(model, X, y):
    rows, start = X[-LEARNED:].to_dict("records"), time.process_time()
    for row, label in zip(rows, y[-LEARNED:], strict=True):
        model.learn_one(row, label)
    return duration((time.process_time() - start) / LEARNED)


def on_stream(model, X, y):
    result = sapwood.evaluate(model, X, y, probabilities=False)
    return f"{result.scores['accuracy']:.1%}", duration(result.seconds / len(y))


def main():
    adult, stream = table("adult"), table("electricity")
    heading("Model", "Adult: AUC", "`fit`", "one new row", "Electricity: accuracy", "time a row")
    for title, name, parameters in [
        ("`boosting`, self-tuned", "boosting", {}),
        ("`boosting`, plain", "boosting", {"n_estimators": 100}),
        *((f"`{name}`", name, {}) for name in OTHERS),
    ]:
        model, windowed = make(name, **parameters), make(name, window=WINDOW, **parameters)
        on_table = *fit_on_adult(model, *adult), new_row(model, *adult)
        report(title, *on_table, *on_stream(windowed, *stream))
    report(
        "LightGBM, refitted (on the stream, every 500 rows)",
        *fit_on_adult(peer(), *adult),
        "",
        *on_stream(sapwood.Refit(peer(), every=500, window=WINDOW), *stream),
    )
    report("the previous label", "", "", "", f"{np.mean(stream[1][1:] == stream[1][:-1]):.1%}", "")


if __name__ == "__main__":
    main()

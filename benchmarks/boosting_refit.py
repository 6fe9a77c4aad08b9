"""Plain boosting against LightGBM that is refitted as often as the same CPU time allows.

Both have 100 rounds, 31 leaves, an L2 term of 1 and one thread. Each starts from one window of
rows, and then predicts every later row before it learns it. LightGBM predicts all the rows between
two refits in one call, which favours it. Its period comes from the time of a few trial fits, and is
corrected until its CPU time is within 15% of boosting's at `responsiveness=20`.
"""

import argparse
import time

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor

import sapwood
from benchmarks.measuring import read
from benchmarks.page import heading, report
from sapwood.evaluation.baselines import baseline

# The window, how many of the last rows are scored (None for all after the first window), and
# whether the target holds classes.
STREAMS = {
    "electricity": (2_000, None, True),
    "covertype": (2_000, 20_000, True),
    "bike_hourly": (4_000, None, False),
}
DELAYS = (0, 100)
PEER = {"reg_lambda": 1.0, "n_jobs": 1, "verbose": -1}


def scored(model, X, y, window, delay):
    """The accuracy or the MAE of the rows after the first window, and their CPU seconds.

    The model has already learned that window, but for its last `delay` rows.
    """
    start, began = window - delay, time.process_time()
    result = sapwood.evaluate(
        model, X.slice(start), y[start:], window=len(y) - window, delay=delay, probabilities=False
    )
    seconds, last = time.process_time() - began, result.history.to_pylist()[-1]
    return last.get("window_accuracy", last.get("window_mae")), seconds


def refitted(peer, every, X, y, window, delay):
    """One fit on the first rows, as boosting has, and then one after each `every` rows."""
    model, known = sapwood.Refit(peer, every=every, window=window), window - delay
    # Refit counts from its first row, so repeat the first rows to make a fit fall due at `known`.
    rows = np.arange(-(-known % every), known) % known
    sapwood.evaluate(model, X.take(rows), y[rows], probabilities=False)
    return scored(model, X, y, window, delay)


def compare(name, delay, most_rows):
    window, last_rows, classifies = STREAMS[name]
    X, y = read(name)
    rows = min(filter(None, (last_rows, most_rows, len(y) - window))) + window
    X, y = X.slice(len(y) - rows), y[-rows:]
    kind = sapwood.DynamicBoostingClassifier if classifies else sapwood.DynamicBoostingRegressor
    first = X.slice(0, window - delay), y[: window - delay]
    (ours, budget), (default, default_seconds) = (
        scored(
            kind(n_estimators=100, window=window, responsiveness=each).fit(*first),
            X,
            y,
            window,
            delay,
        )
        for each in (20, 1)
    )
    previous, _ = scored(baseline("no-change", classifies), X, y, window, delay)

    peer = (LGBMClassifier if classifies else LGBMRegressor)(**PEER)
    began = time.process_time()
    sapwood.evaluate(sapwood.Refit(peer, every=rows // 4, window=window), X, y, probabilities=False)
    every = (rows - window) * (time.process_time() - began) / 4 / budget
    for _ in range(3):
        period = max(round(every), 1)
        theirs, seconds = refitted(peer, period, X, y, window, delay)
        if abs(seconds / budget - 1) < 0.15:
            break
        every *= seconds / budget

    style = "{:.1%}" if classifies else "{:.1f}"
    return [
        f"{name}, {'accuracy' if classifies else 'MAE'}",
        f"{delay} rows late" if delay else "at once",
        f"{style.format(ours)} in {budget:.1f} s",
        f"{style.format(default)} in {default_seconds:.1f} s",
        f"{style.format(theirs)} in {seconds:.1f} s",
        f"{period:,} rows",
        style.format(previous),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(STREAMS), help="streams, parted by commas")
    parser.add_argument("--rows", type=int, help="score only this many of each stream's last rows")
    options = parser.parse_args()
    settings = "`responsiveness=20`", "`responsiveness=1`"
    heading("Stream", "Labels", *settings, "LightGBM", "Refitted every", "Previous label")
    for name in options.only.split(","):
        for delay in DELAYS:
            report(*compare(name, delay, options.rows))


if __name__ == "__main__":
    main()

"""How far any history takes boosting from a fresh fit: the worst ratio of held-out losses.

Every table and loss meets every mix of the oddities and plots in `tests/boosting/histories.py`. At
evenly spread steps of each, the model is compared with a fresh fit on the rows that it holds.
Self-tuned boosting costs far more, so it meets each mix once, with the made-up losses in turn.
"""

import argparse
import itertools

import numpy as np

from benchmarks.measuring import as_numbers, read
from benchmarks.page import heading, report
from tests.boosting.histories import CLASS_LOSSES, LOSSES, ODDITIES, PLOTS, history, made_up

ROWS, TESTED, LOOKS = 3000, 10_000, 8
REAL = [("adult", "two"), ("bank_marketing", "two")]
REAL += [("diamonds", loss) for loss in LOSSES if loss not in CLASS_LOSSES]
TITLES = {"rare": "two classes, one of 2%", "two": "two classes", "many": "four classes"}


def sample(table, loss, rng):
    if table == "made up":
        return made_up(loss, 2 * ROWS + TESTED, rng, noise=rng.choice([0.03, 0.1, 0.5]))
    X, y = read(table)
    rows = rng.permutation(len(y))[: 2 * ROWS + TESTED]
    y = np.unique(y, return_inverse=True)[1] if loss in CLASS_LOSSES else y.astype(float)
    return as_numbers(X)[rows], y[rows]


def title(loss):
    return TITLES.get(loss, f"`{loss}`")


def summarise(table, cases, looks, rng, **parameters):
    """The median and the worst ratio of some histories, and the one that had the worst."""
    ratios = {}
    for loss, (oddity, plot) in cases:
        story = history(*sample(table, loss, rng), loss, oddity, ROWS, rng, **parameters)
        ratios[title(loss), oddity, plot] = list(story.ratios(plot, looks))
    worst = max(ratios, key=lambda case: max(ratios[case]))
    return (
        f"{np.median(np.concatenate([*ratios.values()])):.2f}",
        f"{max(ratios[worst]):.2f}",
        worst,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--self-tuned", action="store_true", help="12 histories, at 4 steps each")
    options = parser.parse_args()
    rng, mixes = np.random.default_rng(options.seed), list(itertools.product(ODDITIES, PLOTS))
    kind = "Self-tuned" if options.self_tuned else "Plain"
    heading(f"{kind} boosting", "Loss", "Median", "Worst", "In")
    if options.self_tuned:
        cases = zip(itertools.cycle(LOSSES), mixes)
        *figures, worst = summarise("made up", cases, LOOKS // 2, rng, n_estimators="auto")
        report("made up", "each in turn", *figures, ", ".join(worst))
        return
    for table, loss in [("made up", loss) for loss in LOSSES] + REAL:
        cases = [(loss, mix) for mix in mixes]
        *figures, worst = summarise(table, cases, LOOKS, rng, n_estimators=100)
        report(table, title(loss), *figures, ", ".join(worst[1:]))


if __name__ == "__main__":
    main()

"""How far any history takes default boosting from a fresh fit: the worst ratio of held-out losses.

Every table and loss meets every mix of the oddities and plots in `tests/boosting/histories.py`. At
evenly spread steps of each, the model is compared with a fresh fit on the rows that it holds.
"""

import argparse
import itertools

import numpy as np

from benchmarks.real_tables import as_numbers, read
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    print("| Table | Loss | Median | Worst | In |\n|---|---|---|---|---|")
    for table, loss in [("made up", loss) for loss in LOSSES] + REAL:
        ratios = {}
        for oddity, plot in itertools.product(ODDITIES, PLOTS):
            story = history(*sample(table, loss, rng), loss, oddity, ROWS, rng)
            ratios[f"{oddity}, {plot}"] = list(story.ratios(plot, LOOKS))
        worst = max(ratios, key=lambda name: max(ratios[name]))
        figures = (
            f"{np.median(np.concatenate(list(ratios.values()))):.2f} | {max(ratios[worst]):.2f}"
        )
        print(f"| {table} | {TITLES.get(loss, f'`{loss}`')} | {figures} | {worst} |", flush=True)


if __name__ == "__main__":
    main()

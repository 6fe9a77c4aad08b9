"""Finds a column that gives the label away, because it is filled in together with the label.

A waiting row keeps a *mark*, one byte of a hash, for each column of one group of them. When its
label comes, the marks tell which of those columns changed in that same update.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sapwood.evaluation.metrics import Outcomes, log_losses
from sapwood.feeds.scores.recording import WATCHED

FEWEST_CHANGES = 10
CLEARLY_LESS = 0.8  # of the loss


class Leak(NamedTuple):
    column: int
    before: float  # the loss of the predictions that were made before the update
    after: float  # the loss of those that were made from the updated rows


def find_leaks(rows: Outcomes, guesses: Outcomes, classifies: bool) -> Iterator[Leak]:
    """The columns that usually change with the label, where the change makes the model better.

    `guesses` has each row's first answer: its value, or the probability of its label.
    """
    waited = ~np.isnan(rows["after"])
    for group in np.unique(rows["group"][waited & (rows["changed"] > 0)]).tolist():
        chosen = waited & (rows["group"] == group)
        watched, truth = rows[chosen], rows["truth"][chosen]
        before, after = (
            float((log_losses(answers) if classifies else abs(answers - truth)).mean())
            for answers in (guesses[chosen], watched["after"])
        )
        if after >= CLEARLY_LESS * before:
            continue
        # Each class counts apart: a refund's amount is filled in only for the rare refunds.
        classes = truth.astype(np.intp) if classifies else np.zeros(len(truth), np.intp)
        for at in range(WATCHED):
            changes = np.bincount(classes, watched["changed"] >> at & 1)
            if ((changes >= FEWEST_CHANGES) & (2 * changes > np.bincount(classes))).any():
                yield Leak(group * WATCHED + at, before, after)

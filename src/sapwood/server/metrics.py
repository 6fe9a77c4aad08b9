"""What `/metrics` reports, in Prometheus's text format."""

import time
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from sapwood.server.drift import Drift
from sapwood.server.served import Answer, Served
from sapwood.server.watcher import Watcher

_BUCKETS = (1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
# A histogram's buckets cannot follow the model, so these serve for probabilities and for values.
_ANSWERS = sorted(
    {0, 0.95, 0.99, *(tenth / 10 for tenth in range(10))}
    | {float(f"{digit}e{power}") for digit in (1, 2, 5) for power in range(-3, 9)}
)


class Metrics:
    def __init__(self, watcher: Watcher, shared_folder: str | None) -> None:
        """Several workers count in files in `shared_folder`, and each reports the sum of all."""
        self.watcher, own = watcher, CollectorRegistry()
        self.counts = own if shared_folder is None else CollectorRegistry()
        if shared_folder is not None:
            MultiProcessCollector(self.counts, shared_folder)  # type: ignore[no-untyped-call]

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, namespace="sapwood", registry=own)

        self.requests = counter("requests", "Requests answered.", "route", "status")
        self.errors = counter("errors", "Requests answered with a status of 400 or more.")
        self.rows = counter("rows", "Rows predicted or explained.")
        self.missing = counter("missing_values", "Those rows that had no value.", "column")
        self.reloads = counter("reloads", "New versions of the file that were loaded.")
        self.failures = counter("reload_failures", "New versions of the file that were bad.")
        self.seconds = Histogram(
            "sapwood_request_seconds",
            "The time to answer a request.",
            ["route"],
            registry=own,
            buckets=_BUCKETS,
        )
        self.unseen = counter("unseen", "Rows with a category that is new or very rare.", "column")
        self.answers = Histogram(
            "sapwood_prediction",
            "The value, or the probability of the second of two classes, or else the highest.",
            registry=own,
            buckets=_ANSWERS,
        )
        self.drift = Drift(shared_folder)
        # Finding a labelled metric takes longer than counting in it.
        self._of_request = cache(self._find_for_request)
        self._of_column = cache(lambda counter, heading: counter.labels(_as_label(heading)))

    def _find_for_request(self, route: str, status: int) -> tuple[Counter, Histogram]:
        return self.requests.labels(route, status), self.seconds.labels(route)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        requests, latency = self._of_request(route, status)
        requests.inc()
        latency.observe(seconds)
        if status >= 400:
            self.errors.inc()

    def count_rows(self, answer: Answer) -> None:
        self.rows.inc(answer.rows)
        for heading, count in answer.missing.items():
            self._of_column(self.missing, heading).inc(count)

    def count_predictions(self, served: Served, answer: Answer) -> None:
        self.count_rows(answer)
        for value in answer.values:
            self.answers.observe(value)
        for heading, count in served.profile.unseen(answer.asked).items():
            self._of_column(self.unseen, heading).inc(count)
        self.drift.add(served.profile, answer.asked)

    def count_reload(self, worked: bool) -> None:
        (self.reloads if worked else self.failures).inc()

    def collect(self) -> Iterator[Metric]:
        """The counts, and the figures that follow from them and from the present model."""
        served, totals = self.watcher.served, dict[Any, float]()
        for _, heading, _, _ in served.profile.categories:  # a rate needs the zero before a rise
            self._of_column(self.unseen, heading)
        for family in self.counts.collect():
            family.samples = [s for s in family.samples if not s.name.endswith("_created")]
            totals |= {(s.name, s.labels.get("column")): s.value for s in family.samples}
            yield family
        age = time.time() - served.written
        yield GaugeMetricFamily("sapwood_model_age_seconds", "Since the file was written.", age)
        headings, rows = served.headings.values(), totals.get(("sapwood_rows_total", None)) or 1
        missing = {
            h: totals.get(("sapwood_missing_values_total", _as_label(h)), 0) for h in headings
        }
        shares = {heading: count / rows for heading, count in missing.items()}
        yield _gauges("missing_share", "The share of all rows that had no value.", "column", shares)
        recent, drift = self.drift.measure(served.profile)
        drift = {heading: drift[heading] for heading in headings if heading in drift}
        yield _gauges("drift", "The population stability index of recent rows.", "column", drift)
        yield GaugeMetricFamily("sapwood_drift_rows", "How many rows are recent.", recent)
        state, live = self.watcher.follower()
        states = {each: each == state for each in ("live", "pinned", "held")}
        yield _gauges("publishing", "1 for the state that the file is in.", "state", states)
        if live is not None:
            yield from _of_live(live)


def _of_live(live: dict[str, Any]) -> Iterator[Metric]:
    constant = live["baseline"]
    scores = {name: live.get(name) for name in constant}
    yield _gauges("live_score", "The score of predictions made before the label.", "score", scores)
    yield _gauges("live_baseline", "The best constant's score on those rows.", "score", constant)
    means = {name: live[name] for name in ("predicted", "actual")}
    yield _gauges("live_mean", "The mean of those rows.", "of", means)
    rows = {"scored": live["rows"], "waiting": live["waiting"]}
    yield _gauges("live_rows", "Rows that are scored, or wait for their labels.", "state", rows)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float | None]) -> Metric:
    family = GaugeMetricFamily(f"sapwood_{name}", meaning, labels=[label])
    for text, value in values.items():
        if value is not None:
            family.add_metric([_as_label(text)], float(value))
    return family


def _as_label(heading: str) -> str:
    """A Python string can hold what UTF-8 cannot."""
    return heading.encode(errors="backslashreplace").decode()

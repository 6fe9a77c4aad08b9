"""What `/metrics` reports, in Prometheus's text format."""

import time
from collections.abc import Iterator
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from sapwood.server.served import Answer
from sapwood.server.watcher import Watcher

_BUCKETS = (1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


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
        # Finding a labelled metric takes longer than counting in it.
        self._of_request = cache(self._find_for_request)
        self._of_column = cache(self._find_for_column)

    def _find_for_request(self, route: str, status: int) -> tuple[Counter, Histogram]:
        return self.requests.labels(route, status), self.seconds.labels(route)

    def _find_for_column(self, heading: str) -> Counter:
        return self.missing.labels(_as_label(heading))

    def count_request(self, route: str, status: int, seconds: float) -> None:
        requests, latency = self._of_request(route, status)
        requests.inc()
        latency.observe(seconds)
        if status >= 400:
            self.errors.inc()

    def count_rows(self, answer: Answer) -> None:
        self.rows.inc(answer.rows)
        for heading, count in answer.missing.items():
            self._of_column(heading).inc(count)

    def count_reload(self, worked: bool) -> None:
        (self.reloads if worked else self.failures).inc()

    def collect(self) -> Iterator[Metric]:
        """The counts, and the figures that follow from them and from the present model."""
        served, totals = self.watcher.served, dict[Any, float]()
        for family in self.counts.collect():
            family.samples = [s for s in family.samples if not s.name.endswith("_created")]
            totals |= {(s.name, s.labels.get("column")): s.value for s in family.samples}
            yield family
        age = time.time() - served.written
        yield GaugeMetricFamily("sapwood_model_age_seconds", "Since the file was written.", age)
        shares = GaugeMetricFamily(
            "sapwood_missing_share", "The share of all rows that had no value.", labels=["column"]
        )
        rows = totals.get(("sapwood_rows_total", None)) or 1
        for label in map(_as_label, served.headings.values()):
            shares.add_metric(
                [label], totals.get(("sapwood_missing_values_total", label), 0) / rows
            )
        yield shares


def _as_label(heading: str) -> str:
    """A Python string can hold what UTF-8 cannot."""
    return heading.encode(errors="backslashreplace").decode()

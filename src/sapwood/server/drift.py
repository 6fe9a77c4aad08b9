"""How the latest rows that were served compare with the rows that the model learned.

Each version of a model has its own bins, so a worker keeps the rows themselves, in its memory only.
What it shares with the other workers is the bin of each value.
"""

import os
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sapwood.model.predictor import PredictorHandle
from sapwood.model.predictor.shares import sample_size, stability_index
from sapwood.persistence import format as file_format
from sapwood.server.requests import Row, RowReader
from sapwood.table.cells import Kind

RECENT_SECONDS = 3600
FEWEST_ROWS = 100  # with fewer, chance alone would pass for drift
_LONGEST_TEXT = 64  # an unseen category can be as long as a request, and is cut to this
_SHARE_SECONDS = 0.5

# One worker's recent rows, by one version's bins: `digest`, `times`, and in `columns` each one's
# heading, shares, number of sampled rows, and the bin of each recent row.
Binned = dict[str, Any]


class Profile:
    """What one version of a model knows of its rows."""

    def __init__(self, handle: PredictorHandle, reader: RowReader, digest: str) -> None:
        self.handle, self.digest, self.size = handle, digest, sample_size(handle.schema)
        features = enumerate(zip(reader.features.values(), handle.shares, strict=False))
        described = [(at, feature, shares) for at, (feature, shares) in features if shares]
        sources = handle.typical_schema.sources
        self.shares = [(sources[at], feature.heading, shares) for at, feature, shares in described]
        self.categories = [
            (sources[at], feature.heading, feature.key, handle.categories(at))
            for at, feature, _ in described
            if handle.typical_schema.kind(sources[at]) != Kind.NUMBER
        ]

    def unseen(self, rows: Sequence[Row]) -> dict[str, int]:
        """By column, how many of the rows have a category that the predictor does not list."""
        counts: dict[str, int] = {}
        schema = self.handle.typical_schema
        for row in rows:
            for column, heading, key, listed in self.categories:
                value = row.get(key)
                if value in listed or value is None or schema.known_as(column, value) in listed:
                    continue
                counts[heading] = counts.get(heading, 0) + 1
                if type(value) is str:
                    row[key] = value[:_LONGEST_TEXT]
        return counts

    def binned(self, recent: list[tuple[float, Row]]) -> Binned:
        times, encoded = [], []
        for when, row in recent:
            try:
                encoded.append(self.handle.encode_typical(row))
            except (TypeError, ValueError):  # it was for a version with other columns
                continue
            times.append(when)
        values = np.array(encoded).T
        columns = [
            [heading, shares.shares, shares.rows, shares.bins(values[column]).astype("u1")]
            for column, heading, shares in (self.shares if times else [])
        ]
        return {"digest": self.digest, "times": np.array(times), "columns": columns}


class Drift:
    def __init__(self, shared_folder: str | None) -> None:
        self._recent: deque[tuple[float, Row]] = deque(maxlen=0)
        self._folder = None if shared_folder is None else Path(shared_folder)
        self._name = f"{os.getpid()}.drift"
        self._added, self._shared, self._next = 0, (0, ""), 0.0

    def add(self, profile: Profile, rows: Sequence[Row]) -> None:
        if not profile.shares:
            return
        if self._recent.maxlen != profile.size:
            self._recent = deque(self._recent, profile.size)
        now, self._added = time.time(), self._added + 1
        for row in rows[:: len(rows) // (profile.size + 1) + 1]:  # all through a long request
            self._recent.append((now, row))

    def _own(self, profile: Profile) -> Binned:
        return profile.binned(list(self._recent.copy()))  # only `copy` is safe against `append`

    def share(self, profile: Profile) -> None:
        """Tell the other workers, if there is news. One thread may call this at any rate."""
        state = self._added, profile.digest
        if self._folder is None or state == self._shared or time.monotonic() < self._next:
            return
        with suppress(OSError):  # a full disk must not stop the thread that also reloads the model
            with open(draft := self._folder / f"{self._name}.draft", "wb") as file:
                file_format.write(file, self._own(profile))
            draft.replace(self._folder / self._name)
            self._shared = state
        self._next = time.monotonic() + _SHARE_SECONDS

    def measure(self, profile: Profile) -> tuple[int, dict[str, float]]:
        """How many rows are recent over all workers, and each column's stability index on them."""
        parts = [self._own(profile)]
        for path in [] if self._folder is None else self._folder.glob("*.drift"):
            if path.name != self._name:
                with file_format.loading(path) as part:
                    parts.append(part)
        times = np.sort(np.concatenate([part["times"] for part in parts]))[-profile.size :]
        since = max([time.time() - RECENT_SECONDS, *times[:1]])
        # Workers reload at slightly different times, and only bins of one version can be pooled.
        pools: dict[tuple[str, str], list[Any]] = {}
        for part in parts:
            for heading, shares, sampled, bins in part["columns"]:
                pool = pools.setdefault((heading, part["digest"]), [shares, sampled, []])
                pool[2].append(bins[part["times"] >= since])
        found = defaultdict[str, list[tuple[float, int]]](list)
        for (heading, _), (shares, sampled, pieces) in pools.items():
            if len(bins := np.concatenate(pieces)) >= FEWEST_ROWS:
                found[heading].append((stability_index(shares, sampled, bins), len(bins)))
        return int((times >= since).sum()), {
            heading: sum(index * n for index, n in each) / sum(n for _, n in each)
            for heading, each in found.items()
        }

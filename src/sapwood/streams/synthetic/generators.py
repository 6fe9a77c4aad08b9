"""Synthetic streams by name, such as `sea` or `agrawal:concept=1/4,every=20000,width=2000`."""

import inspect
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from sapwood.streams.stream import Stream
from sapwood.streams.synthetic import concepts
from sapwood.table.wording import quote, suggest

DEFAULT_ROWS = 200_000
# Each block has a random generator of its own, so a row depends only on the seed and its place.
_BLOCK = 8192

# A name stands for a kind of concept and the settings that the user's own override.
GENERATORS: dict[str, tuple[Callable[..., concepts.Concept], str]] = {
    "agrawal": (concepts.agrawal, ""),
    "hyperplane": (concepts.hyperplane, ""),
    "led": (concepts.led, ""),
    "rbf": (concepts.rbf, ""),
    "sea": (concepts.sea, ""),
    "waveform": (concepts.waveform, ""),
    "tree-categorical": (concepts.random_tree, "categorical=10,numeric=0"),
    "tree-mixed": (concepts.random_tree, ""),
    "tree-numeric": (concepts.random_tree, "categorical=0,numeric=10"),
    "sea-drift": (concepts.sea, "concept=1/2/3/4,every=12500"),
    "agrawal-drift": (concepts.agrawal, "concept=1/2/3/4,every=12500"),
}
_RANGES = {
    "concept": (0, 2**63),
    "noise": (0, 1),
    "features": (1, 1000),
    "categorical": (0, 500),
    "numeric": (0, 500),
    "classes": (2, 65_535),
    "centroids": (1, 10_000),
    "depth": (1, 12),
    "every": (1, 2**53),
    "width": (0, 2**53),
}


def is_generator(source: str) -> bool:
    return all(name in GENERATORS for name in source.partition(":")[0].split("/"))


def _settings(spelling: str) -> dict[str, list[float]]:
    settings: dict[str, list[float]] = {}
    for setting in filter(None, spelling.split(",")):
        name, _, values = (part.strip() for part in setting.partition("="))
        if name not in _RANGES:
            raise ValueError(f"there is no setting {quote(name)}{suggest(name, _RANGES)}")
        low, high = _RANGES[name]
        kind, parse = ("a number", float) if name == "noise" else ("an integer", int)
        try:
            settings[name] = [parse(value) for value in values.split("/")]
            if not all(low <= value <= high for value in settings[name]):
                raise ValueError
        except ValueError:
            span = f"from {low}" + (f" to {high:,}" if high < 2**53 else " up")
            raise ValueError(f"{name} must be {kind} {span}, not {quote(values)}") from None
    return settings


def _plan(source: str, seed: int) -> tuple[list[concepts.Concept], int, int]:
    """The concepts in their order, the rows between drifts, and the rows that a drift takes."""
    head, _, spelling = source.partition(":")
    names = head.split("/")
    given = _settings(spelling)
    shared = _settings(GENERATORS[names[0]][1]) | given
    timing = [shared.get("every", [50_000]), shared.get("width", [0])]
    if any(len(values) > 1 for values in timing):
        raise ValueError("every and width take one value")
    every, width = (int(values[0]) for values in timing)
    if width > every:
        raise ValueError(f"width ({width:,}) must not exceed every ({every:,})")
    lengths = {len(names), *map(len, shared.values())} - {1}
    if len(lengths) > 1:
        raise ValueError("lists of values must be equally long: one value for each concept")
    if not lengths and given.keys() & {"every", "width"}:
        raise ValueError("a drift needs two concepts or more, as in concept=1/2")

    sequence = []
    for i in range(max(lengths, default=1)):
        name = names[i % len(names)]
        make, preset = GENERATORS[name]
        parameters = inspect.signature(make).parameters
        settings = _settings(preset) | given
        arguments = {k: v[i % len(v)] for k, v in settings.items() if k not in ("every", "width")}
        for unknown in sorted(arguments.keys() - parameters.keys()):
            raise ValueError(f"{name} has no setting {unknown}; it has {', '.join(parameters)}")
        if parameters["concept"].default is inspect.Parameter.empty:
            arguments.setdefault("concept", seed)
        sequence.append(make(**arguments))
    return sequence, every, width


def _draw(concept: concepts.Concept, rng: np.random.Generator, n: int) -> pa.RecordBatch:
    columns = concept(rng, n)
    return pa.record_batch(columns | {"target": columns["target"].astype(np.int64)})


def generate(source: str, seed: int, n_rows: int | None) -> Stream:
    sequence, every, width = _plan(source, seed)
    schema, *others = (_draw(c, np.random.default_rng(0), 1).schema for c in sequence)
    if any(other != schema for other in others):
        raise ValueError("a stream can drift only between concepts that have the same columns")
    n_rows = DEFAULT_ROWS if n_rows is None else n_rows

    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, n_rows, _BLOCK):
            # Shifting each row by a random part of the width makes the new concept's share rise
            # in a straight line, centred on the drift.
            shift = np.random.default_rng([1, seed, start]).random(_BLOCK) - 0.5
            place = np.maximum(start + np.arange(_BLOCK) + shift * width, 0)
            active = (place // every).astype(np.int64) % len(sequence)
            used, part = np.unique(active, return_inverse=True)
            parts = [
                _draw(sequence[i], np.random.default_rng([2, seed, start]), _BLOCK) for i in used
            ]
            if len(parts) == 1:
                yield parts[0]
            else:
                rows = pa.Table.from_batches(parts).take(part * _BLOCK + np.arange(_BLOCK))
                yield from rows.combine_chunks().to_batches()

    return Stream(schema, n_rows, batches)

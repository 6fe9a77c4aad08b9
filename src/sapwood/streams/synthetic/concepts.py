"""The synthetic concepts, each written from its published description.

A concept is a function `(rng, n) -> columns`, the target last. Each function here makes one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
Concept = Callable[[Generator, int], dict[str, Any]]


def _rng(concept: int) -> Generator:
    return np.random.default_rng([0, concept])


def _numbered(x: Array, first: int = 1) -> dict[str, Any]:
    return {f"x{i}": column for i, column in enumerate(x.T, first)}


def _nominal(codes: Array, prefix: str, n: int) -> pa.Array:
    return pa.array([f"{prefix}{i}" for i in range(n)]).take(codes)


def _flipped(rng: Generator, bits: Array, noise: float) -> Array:
    return np.asarray(bits ^ (rng.random(bits.shape) < noise))


def _shuffle(concept: int, n: int) -> Array:
    """An order of the columns; concept 0 keeps the published one."""
    return _rng(concept).permutation(n) if concept else np.arange(n)


def sea(concept: int = 1, noise: float = 0.1) -> Concept:
    """Street and Kim (2001): is the sum of the first two of three numbers within a threshold?"""
    if not 1 <= concept <= 4:
        raise ValueError("sea has the concepts 1 to 4")
    threshold = (8, 9, 7, 9.5)[concept - 1]

    def draw(rng: Generator, n: int) -> dict[str, Any]:
        x = rng.uniform(0, 10, (n, 3))
        return _numbered(x) | {"target": _flipped(rng, x[:, 0] + x[:, 1] > threshold, noise)}

    return draw


def _in_group_a(function: int, person: dict[str, Array]) -> Array:
    salary, age, level, loan = (person[name] for name in ("salary", "age", "elevel", "loan"))
    income = 2 * (salary + person["commission"]) / 3

    def by_age(young: Any, middle: Any, old: Any) -> Array:
        return np.asarray(np.where(age < 40, young, np.where(age < 60, middle, old)))

    def within(values: Array, low: Any, span: Any) -> Array:
        return np.asarray((low <= values) & (values <= low + span))

    match function:
        case 1:
            return by_age(True, False, True)
        case 2:
            return within(salary, by_age(50e3, 75e3, 25e3), 50e3)
        case 3:
            return within(level, by_age(0, 1, 2), by_age(1, 2, 2))
        case 4:
            schooled = within(level, by_age(0, 1, 2), by_age(1, 2, 2))
            low = np.where(schooled, by_age(25e3, 50e3, 50e3), by_age(50e3, 75e3, 25e3))
            return within(salary, low, 50e3)
        case 5:
            paid = within(salary, by_age(50e3, 75e3, 25e3), 50e3)
            low = np.where(paid, by_age(100e3, 200e3, 300e3), by_age(200e3, 300e3, 100e3))
            return within(loan, low, 200e3)
        case 6:
            return within(salary + person["commission"], by_age(50e3, 75e3, 25e3), 50e3)
        case 7:
            disposable = income - loan / 5 - 20e3
        case 8:
            disposable = income - 5000 * level - 20e3
        case 9:
            disposable = income - 5000 * level - loan / 5 - 10e3
        case _:
            equity = person["hvalue"] * np.maximum(person["hyears"] - 20, 0) / 10
            disposable = income - 5000 * level + equity / 5 - 10e3
    return np.asarray(disposable > 0)


def agrawal(concept: int = 1, noise: float = 0.05) -> Concept:
    """Agrawal, Imielinski and Swami (1993): ten rules that put loan applicants in two groups.

    After labelling, each number moves by up to `noise` times its range, and stays in that range.
    """
    if not 1 <= concept <= 10:
        raise ValueError("agrawal has the concepts 1 to 10")

    def draw(rng: Generator, n: int) -> dict[str, Any]:
        salary = rng.uniform(20e3, 150e3, n)
        zipcode = rng.integers(0, 9, n)
        house = (9 - zipcode) * 100e3
        person: dict[str, Any] = {
            "salary": salary,
            "commission": np.where(salary < 75e3, rng.uniform(10e3, 75e3, n), 0),
            "age": rng.integers(20, 81, n),
            "elevel": rng.integers(0, 5, n),
            "car": _nominal(rng.integers(0, 20, n), "make", 20),
            "zipcode": _nominal(zipcode, "zip", 9),
            "hvalue": house * rng.uniform(0.5, 1.5, n),
            "hyears": rng.integers(1, 31, n),
            "loan": rng.uniform(0, 500e3, n),
        }
        person["target"] = ~_in_group_a(concept, person)
        person["elevel"] = _nominal(person["elevel"], "level", 5)
        ranges: dict[str, Any] = {
            "salary": (20e3, 150e3),
            "commission": (10e3, 75e3),
            "age": (20, 80),
            "hvalue": (house / 2, house * 1.5),
            "hyears": (1, 30),
            "loan": (0, 500e3),
        }
        for name, (low, high) in ranges.items():
            exact = person[name]
            moved = np.clip(exact + noise * (high - low) * rng.uniform(-1, 1, n), low, high)
            if exact.dtype.kind == "i":
                moved = moved.round().astype(np.int64)
            person[name] = np.where(exact == 0, exact, moved)
        return person

    return draw


def hyperplane(concept: int, noise: float = 0.05, features: int = 10) -> Concept:
    """Hulten, Spencer and Domingos (2001): the side of a plane that halves the unit cube."""
    weights = _rng(concept).random(features)

    def draw(rng: Generator, n: int) -> dict[str, Any]:
        x = rng.random((n, features))
        above = ((x - 0.5) * weights).sum(axis=1) >= 0
        return _numbered(x) | {"target": _flipped(rng, above, noise)}

    return draw


# Top, upper left, upper right, middle, lower left, lower right and bottom, for the digits 0 to 9.
_SEGMENTS = "1110111 0010010 1011101 1011011 0111010 1101011 1101111 1010010 1111111 1111011"


def led(concept: int = 0, noise: float = 0.1) -> Concept:
    """Breiman et al. (1984): a digit from seven faulty segments and 17 irrelevant bits."""
    lit = np.array([[bit == "1" for bit in digit] for digit in _SEGMENTS.split()])
    order = _shuffle(concept, 24)

    def draw(rng: Generator, n: int) -> dict[str, Any]:
        digits = rng.integers(0, 10, n)
        x = np.hstack([_flipped(rng, lit[digits], noise), rng.random((n, 17)) < 0.5])
        return _numbered(x[:, order]) | {"target": digits}

    return draw


def waveform(concept: int = 0) -> Concept:
    """Breiman et al. (1984): which two of three triangular waves were mixed, under noise?"""
    waves = np.maximum(6 - abs(np.arange(1, 22) - np.array([[7], [15], [11]])), 0)
    pairs = np.array([(0, 1), (0, 2), (1, 2)])
    order = _shuffle(concept, 21)

    def draw(rng: Generator, n: int) -> dict[str, Any]:
        labels = rng.integers(0, 3, n)
        share = rng.random((n, 1))
        x = share * waves[pairs[labels, 0]] + (1 - share) * waves[pairs[labels, 1]]
        return _numbered((x + rng.standard_normal((n, 21)))[:, order]) | {"target": labels}

    return draw


def rbf(concept: int = 1, features: int = 10, classes: int = 2, centroids: int = 50) -> Concept:
    """Bifet et al. (2009): labelled centres, left in a random direction by a Gaussian distance."""
    model = _rng(concept)
    centres = model.random((centroids, features))
    labels = model.integers(0, classes, centroids)
    spreads, weights = model.random((2, centroids))

    def draw(rng: Generator, n: int) -> dict[str, Any]:
        chosen = rng.choice(centroids, n, p=weights / weights.sum())
        direction = rng.standard_normal((n, features))
        distance = rng.standard_normal(n) * spreads[chosen] / np.linalg.norm(direction, axis=1)
        x = centres[chosen] + direction * distance[:, None]
        return _numbered(x) | {"target": labels[chosen]}

    return draw


def random_tree(
    concept: int, categorical: int = 5, numeric: int = 5, classes: int = 5, depth: int = 5
) -> Concept:
    """Domingos and Hulten (2000): uniform rows, labelled by a random tree.

    From level 3 on, a node is a leaf with probability 0.15. No path tests a bit twice.
    """
    width = categorical + numeric
    if not width:
        raise ValueError("a random tree needs a categorical or a numeric feature")
    model = _rng(concept)
    # A heap: the children of node i are 2i and 2i + 1. A leaf has no feature.
    size = 2 ** (depth + 1)
    feature, threshold = np.full(size, -1), np.zeros(size)
    labels = model.integers(0, classes, size)

    def grow(node: int, level: int, ranges: dict[int, tuple[float, float]]) -> None:
        if level == depth or not ranges or (level >= 3 and model.random() < 0.15):
            return
        feature[node] = chosen = list(ranges)[model.integers(len(ranges))]
        if chosen < categorical:
            threshold[node] = 0.5
            left = right = {i: span for i, span in ranges.items() if i != chosen}
        else:
            low, high = ranges[chosen]
            threshold[node] = cut = model.uniform(low, high)
            left, right = ranges | {chosen: (low, cut)}, ranges | {chosen: (cut, high)}
        grow(2 * node, level + 1, left)
        grow(2 * node + 1, level + 1, right)

    grow(1, 0, dict.fromkeys(range(width), (0.0, 1.0)))

    def draw(rng: Generator, n: int) -> dict[str, Any]:
        x = rng.random((n, width))
        node = np.ones(n, np.int64)
        for _ in range(depth):
            right = x[np.arange(n), feature[node]] > threshold[node]
            node = np.where(feature[node] < 0, node, 2 * node + right)
        bits, numbers = x[:, :categorical] > 0.5, x[:, categorical:]
        return _numbered(bits) | _numbered(numbers, categorical + 1) | {"target": labels[node]}

    return draw

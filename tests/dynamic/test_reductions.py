"""The two lower-bound reductions in examples/, against brute force."""

import numpy as np
import pytest

from examples.orthogonal_vectors import ask, planted, with_orthogonal_partner
from examples.range_mode import RangeMode
from sapwood import DynamicTreeRegressor


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_orthogonal_vectors(criterion):
    rng, answers = np.random.default_rng(0), []
    for count, width, density in [(1, 3, 0.5), (6, 3, 0.4), (25, 10, 0.6), (40, 16, 0.55)] * 2:
        vectors = (rng.random((count, width)) < density).astype(int)
        expected = (vectors @ vectors.T == 0).any(axis=1).tolist()
        assert with_orthogonal_partner(vectors, criterion) == expected
        answers += expected
    assert 0.2 < np.mean(answers) < 0.8


def test_asking_a_lower_tree_as_printed_gives_a_false_yes():
    vectors = np.array([[1, 1, 0], [0, 1, 1]])
    assert with_orthogonal_partner(vectors) == [False, False]
    assert ask(planted(vectors, 1), vectors[0])


@pytest.mark.parametrize(("length", "values"), [(1, 2), (2, 3), (9, 8), (60, 6), (400, 5)])
def test_range_mode(length, values):
    rng = np.random.default_rng(length)
    plain = rng.integers(0, values, length)
    array = RangeMode(plain, values)
    for first, last in [(0, length - 1), *np.sort(rng.integers(0, length, (40, 2))).tolist()]:
        position = int(rng.integers(length))
        plain[position] = array[position] = rng.integers(values)
        assert array.mode(first, last) == np.bincount(plain[first : last + 1]).argmax()


@pytest.mark.parametrize("height", [2, 3, 4])
def test_as_printed_no_height_isolates_every_range(height):
    def isolates(first, last):
        X = np.append(np.arange(20), [first - 0.5, last + 0.5])[:, None]
        y = np.append(2.0 ** np.arange(20), [1e24, 1e12])
        tree = DynamicTreeRegressor(epsilon=0, max_depth=height).fit(X, y)
        return tree.predict_one([first]) == y[first : last + 1].mean()

    assert not all(isolates(*ends) for ends in [(2, 17), (2, 5), (12, 14)])

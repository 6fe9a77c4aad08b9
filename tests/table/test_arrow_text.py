"""Numbering Arrow's strings, and turning columns into rows a slice at a time."""

import numpy as np
import pyarrow as pa
import pytest

from sapwood import DynamicTreeRegressor
from sapwood.table.columns import as_column, as_values

WORDS = {
    "every length": ["x" * length for length in range(40)],
    "alike at both ends": [f"the same head {middle:03} the same tail" for middle in range(6)],
    "many alike at both ends": [f"the same head {middle:03} the same tail" for middle in range(99)],
    "zero bytes": ["a", "a\0", "a\0\0", "\0a", "\0", ""],
    "beyond ASCII": ["é", "e\u0301", "木", "木材木材木材", "🌲"],
    "only empty": [""],
    "many": [f"w{number}" for number in range(1_500)],
    "with nulls": ["a", None, "b", "", None],
    "alike but for one byte": ["x" * at + "y" + "x" * (20 - at) for at in range(7, 14)],
}
LAYOUTS = {
    "plain": lambda words: pa.array(words, pa.string()),
    "large": lambda words: pa.array(words, pa.large_string()),
    "sliced": lambda words: pa.array(["cut off", *words, "and this"])[1:-1],
    "chunked": lambda words: pa.chunked_array([words[:7], [], words[7:]], pa.string()),
}


def shuffled(name):
    words = WORDS[name] * 9
    return [words[index] for index in np.random.default_rng(0).permutation(len(words))]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "name", ["every length", "alike at both ends", "zero bytes", "beyond ASCII"]
)
def test_few_strings_are_numbered_in_the_order_of_arrival(name, layout):
    words = shuffled(name)
    column = as_column(LAYOUTS[layout](words), "X")
    assert column.levels == list(dict.fromkeys(words))
    assert as_values(column) == words


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_null_is_not_the_empty_string(layout):
    words = shuffled("with nulls")
    assert as_values(as_column(LAYOUTS[layout](words), "X")) == words


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", WORDS)
def test_any_arrow_column_is_read_as_its_list_is(name, layout):
    words = shuffled(name)
    y = [WORDS[name].index(word) for word in words]
    from_arrow = DynamicTreeRegressor().fit(pa.table({"word": LAYOUTS[layout](words)}), y)
    from_dicts = DynamicTreeRegressor().fit([{"word": word} for word in words], y)
    assert from_arrow.to_dict() == from_dicts.to_dict()


def test_a_long_table_is_stored_whole_across_its_slices():
    rng = np.random.default_rng(0)
    rows = 20_001
    columns = {
        "whole": np.arange(rows),
        "strided": rng.random((rows, 2))[:, 1],
        "word": rng.choice(["oak", "ash", "elm"], rows),
    }
    table, y = pa.table(columns), rng.random(rows)
    model = DynamicTreeRegressor(max_depth=1).fit(table, y)
    model.delete_rows(table.to_pylist(), y)
    assert model.n_rows_ == 0

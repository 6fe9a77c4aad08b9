"""Input past a limit is refused. `python -m benchmarks.limits` measures how quickly."""

import pytest

from sapwood.streams import read
from tests.streams import oversized

CASES = oversized.cases(18)


@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused(write, name):
    make, message = CASES[name]
    with pytest.raises(ValueError, match=message):
        read(write(make(), "data"))


def test_an_empty_cell_in_the_last_column_is_nothing(load):
    assert load(oversized.far_cells(300, '<c r="XFD{0}" s="0"/>')) == {
        "a": [1] * 300,
        "b": [2] * 300,
    }


@pytest.mark.usefixtures("small_blocks")
def test_a_quoted_cell_may_span_many_blocks(load):
    cell = 'line, "one"\n' * 100 + "end"
    quoted = cell.replace('"', '""')
    assert load(f'a,b\n1,"{quoted}"\n2,x\n3,"{quoted}"\n')["b"] == [cell, "x", cell]

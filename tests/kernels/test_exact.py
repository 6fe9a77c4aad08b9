import math

from hypothesis import given
from hypothesis import strategies as st
from sapwood.kernels.exact import exact_sum

terms = st.lists(st.floats(-1e300, 1e300) | st.floats(-1, 1) | st.floats(-1e-310, 1e-310))


@given(terms)
def test_a_sum_is_rounded_once(numbers):
    assert exact_sum(numbers) == math.fsum(numbers)


@given(terms, terms, st.randoms())
def test_subtracting_leaves_no_residue(kept, undone, rng):
    numbers = kept + undone + [-number for number in undone]
    rng.shuffle(numbers)
    assert exact_sum(numbers) == math.fsum(kept)


def test_a_far_smaller_term_breaks_a_rounding_tie():
    assert exact_sum([1.0, 2.0**-53, 2.0**-900]) == 1 + 2.0**-52
    assert exact_sum([1.0, 2.0**-53, -(2.0**-900)]) == 1

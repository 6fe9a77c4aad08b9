"""The same calls give the same trees as the release did."""

import pytest

from tests.release import scenarios
from tests.release.write_fixtures import recorded

RELEASED = recorded("trees")


@pytest.mark.parametrize("scenario", RELEASED)
def test_the_trees_are_the_releases(scenario):
    assert scenarios.run(*scenario.split("/")) == RELEASED[scenario]

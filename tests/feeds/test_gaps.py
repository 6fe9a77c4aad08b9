"""A window of time moves over a real gap by itself, and stops at a mistaken time."""

from datetime import UTC, datetime, timedelta

import pytest

import sapwood
from tests.feeds.helpers import event, held

START, NOW = datetime(2020, 1, 1, tzinfo=UTC), datetime.now(UTC)
FIRST = [START + timedelta(hours=n) for n in range(150)]
BELIEVED = {
    "today": [NOW],
    "many rows after the gap": [at + timedelta(300) for at in FIRST],
    "no gap": [FIRST[-1] + timedelta(n) for n in range(1, 200)],
}
MISTAKEN = [START + timedelta(365), FIRST[-1]]


@pytest.fixture(params=["events", "stream", "snapshot"])
def follow(request):
    """Gives the keys held after `FIRST` and then rows with these times, which count on."""
    model, by = sapwood.DynamicTreeClassifier(window="30d"), request.param
    if by == "events":
        apply = request.getfixturevalue("apply")

        def run(start, times, **options):
            rows = (
                {"id": n, "x": 1, "at": at.timestamp(), "y": 0} for n, at in enumerate(times, start)
            )
            return apply(*(event("c", row) for row in rows), model=model, time="at", **options)
    else:
        db, sync = request.getfixturevalue("db"), request.getfixturevalue("sync")
        db("CREATE TABLE t (id int PRIMARY KEY, x int, at timestamptz, y int)")

        def run(start, times, **options):
            rows = "unnest(%s::timestamptz[]) WITH ORDINALITY AS sent(at, n)"
            db(f"INSERT INTO t SELECT n - 1 + %s, 1, at, 0 FROM {rows}", start, times)
            return sync(model, time="at", resnapshot=by == "snapshot", **options)

    run(0, FIRST)
    return lambda times, **options: run(len(FIRST), times, **options).keys()


@pytest.mark.filterwarnings("ignore:one row, dated")
@pytest.mark.parametrize("name", BELIEVED)
def test_a_gap_that_is_borne_out(follow, name):
    times = FIRST + BELIEVED[name]
    kept = {key for key, at in enumerate(times) if times[-1] - at <= timedelta(30)}
    assert follow(BELIEVED[name]) == kept


def test_one_row_that_is_dated_a_year_ahead(follow, path):
    with pytest.raises(ValueError, match=r"time: 2020-12-31.* would expire .*--skip-malformed"):
        follow(MISTAKEN)
    assert held(sapwood.load(path)).keys() == set(range(150))
    assert follow([], skip_malformed=True) == {*range(150), 151}

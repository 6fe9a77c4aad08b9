"""Kept versions, rollbacks and holds. The tests set the clock, and publish step by step."""

import hashlib
import itertools
import os
import threading
import time
from unittest import mock

import numpy as np
import pytest

import sapwood
from sapwood.cli.main import main
from sapwood.feeds.publisher import Publisher, publisher_for
from sapwood.feeds.versions import MOST_KEPT, Versions
from tests.feeds.helpers import event, lines, row, until

HOUR = 3600


def level_with(rows, level):
    targets = [level - 1, level + 1] * (rows // 2)
    return sapwood.DynamicTreeRegressor().fit({"x": [0] * rows}, targets)


class Run:
    """A follower's part. Half of the rows have the target `level` - 1, and half `level` + 1."""

    def __init__(self, path, monkeypatch, capsys):
        self.path, self.capsys, self.now = path, capsys, 1.8e9
        self.versions, self.numbers = Versions(path), itertools.count()
        monkeypatch.setattr(time, "time", lambda: self.now)
        monkeypatch.setattr(os, "fsync", lambda handle: None)

    def start(self, **options):
        self.publisher = Publisher(self.path, 1e-9, **options)
        self.publisher.look()

    def publish(self, level=None, after=1, model=None):
        if level is not None:
            model = level_with(4, level)
        if model is not None:
            self.model, self.version = model, next(self.numbers)
        self.now += after
        self.publisher.look()
        self.publisher.publish(self.model, self.version)
        return self.level()

    def level(self):
        answer = sapwood.load(self.path).predict_one({"x": 0})
        return round(answer, 6) if isinstance(answer, float) else answer

    def digest(self):
        return hashlib.sha256(self.path.read_bytes()).hexdigest()

    def rollback(self, *flags, status=0):
        assert main(["rollback", str(self.path), *flags]) == status
        return "".join(self.capsys.readouterr())


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Run(tmp_path / "live.sapwood", monkeypatch, capsys)


def test_a_rollback_pins_until_its_release_even_over_a_restart(run):
    run.start(keep="1h")
    run.publish(1), run.publish(2)
    second = run.digest()
    run.publish(3)
    third = run.digest()
    assert (run.publisher.digest, run.publisher.is_current) == (third, True)
    assert second[:12] in run.rollback()
    assert (run.digest(), run.publisher.is_current) == (second, False)
    assert (run.publish(4), run.publisher.state) == (2, "pinned")
    assert "now, pinned" in run.rollback("--list")
    run.rollback()
    assert run.level() == 1
    assert "no earlier version" in run.rollback(status=1)
    run.rollback("--to", third[:6].upper())
    run.start()
    assert (run.publisher.state, run.publish()) == ("pinned", 3)
    run.rollback("--release")
    assert (run.publish(), run.publisher.state, run.publisher.is_current) == (4, None, True)
    assert "neither" in run.rollback("--release")


def test_a_rollback_passes_over_versions_that_answer_alike(run):
    run.start(keep="1h")
    run.publish(1), run.publish(2)
    for waiting in range(3):
        run.model.metadata_["live"] = {"waiting": waiting}
        run.publish(model=run.model)
    run.rollback()
    assert run.level() == 1


def test_versions_go_at_their_age_which_counts_from_their_replacement(run):
    run.start(keep="1h")
    run.publish(1), run.publish(2, after=100 * HOUR)
    until_then = run.publisher.kept_until()
    assert until_then == run.now + HOUR
    run.rollback(), run.rollback("--release")
    run.start(keep="9h")  # neither this nor the pin puts off what a receipt may have promised
    run.now += 1800
    run.publish()
    assert run.publisher.kept_until() == until_then
    with run.publisher.tending():
        assert run.versions.kept()
        run.now = until_then
        until(lambda: not list(run.versions.folder.glob("*.sapwood")))


def test_thinning_leaves_every_age_and_the_version_before_a_jump(run):
    run.versions.folder.mkdir()
    for second in range(120):
        run.now += 1
        run.path.write_text(str(second))
        run.versions.keep_published(HOUR, 0.5 if second == 17 else 0.001 / (1 + second))
        run.versions.prune()
    ages = np.array([120 - int(each.path.read_text()) for each in run.versions.kept()])
    assert (len(ages), ages[0], ages[-1], 120 - 17 in ages) == (MOST_KEPT, 1, 120, True)
    assert (ages[1:] <= 2 * ages[:-1]).all()


def test_a_hold_counts_small_steps_and_ends_when_the_model_is_back(run, caplog):
    run.start(max_shift=0.25)
    assert [run.publish(level) for level in (0, 0.1, 0.2, 0.3)] == [0, 0.1, 0.2, 0.2]
    assert run.publisher.state == "held"
    assert "shifted by 0.3," in caplog.text
    for options in {"max_shift": 0.25}, {}:
        run.start(**options)
        assert (run.publisher.state, run.publish(), run.publisher.state) == ("held", 0.2, "held")
    assert (run.publish(0.22), run.publisher.state) == (0.22, None)
    assert not run.versions.kept()


def test_a_slow_change_passes_and_a_sudden_one_waits_for_its_release(run):
    run.start(max_shift=0.25)
    levels = [round(0.015 * step, 6) for step in range(30)]
    assert [run.publish(level, after=300) for level in levels] == levels
    assert run.publish(5) == run.publish(5.01, after=9 * HOUR) == levels[-1]
    run.rollback("--release")
    assert [run.publish(), run.publish(5.1), run.publish(9)] == [5.01, 5.1, 5.1]


def test_wild_targets_do_not_hide_their_own_shift_and_an_emptied_table_is_held(run):
    run.start(max_shift=0.25)
    run.publish(model=level_with(100, 0))
    wild = sapwood.DynamicTreeRegressor().fit({"x": [0] * 100}, [1e6] + [-1, 1, 0] * 33)
    assert run.publish(model=wild) == run.publish(model=wild.clear()) == 0


def test_wild_targets_are_held_also_if_they_came_while_the_follower_was_stopped(apply, path):
    options = {"publish": path.with_name("live.sapwood"), "max_shift": 0.25}
    rows = (event("c", row(n, y=n % 2 + 0.5)) for n in range(100))
    apply(*rows, model=sapwood.DynamicTreeRegressor(), **options)
    apply(event("u", row(0, y=1e6)), **options)
    assert apply.status.publishing == "held"


def test_a_young_model_may_shift_by_as_much_as_it_grows(run):
    run.start(max_shift=0.25)
    steps = [(4, 0), (100, 9), (120, 9.4), (130, 10), (190, 10), (1000, 5), (4000, 6)]
    served = [run.publish(model=level_with(*step)) for step in steps]
    assert served == [0, 9, 9.4, 9.4, 10, 5, 5]


def test_a_new_model_is_not_held_until_it_has_caught_up(file, path):
    def rows(start, stop, y):
        return lines(*(event("c", row(n, y=y)) for n in range(start, stop)))

    file.write_text(rows(0, 1300, False) + rows(1300, 2000, True))
    live, model = path.with_name("live.sapwood"), sapwood.DynamicTreeClassifier()
    options = {"publish": live, "publish_every": 1e-9, "max_shift": 0.05, "watch": True}
    with sapwood.follow(file, model, key="id", target="y", **options) as follower:
        until(lambda: follower.status.events == 2000 and follower.status.lag == 0)
        assert follower.status.publishing is None
        with file.open("a") as out:
            out.write(rows(2000, 2400, True))
        until(lambda: follower.status.publishing == "held")


def test_a_pin_on_an_idle_table_has_the_followers_scores(run):
    run.start(keep="1h")
    run.publish(1), run.publish(2)
    run.model.metadata_["live"] = {"rows": 7}
    run.rollback(), run.publish()
    assert run.versions.stop().live == {"rows": 7}


@pytest.mark.parametrize(("limit", "state"), [(0.3, "held"), (0.5, None)])
def test_the_shift_of_a_classifier_is_in_probability_whatever_its_classes(run, limit, state):
    run.start(max_shift=limit)
    for labels in "a" * 500 + "b" * 500, "a" * 500 + "b" * 100 + "c" * 400:
        run.publish(model=sapwood.DynamicTreeClassifier().fit({"x": [0] * 1000}, list(labels)))
    assert run.publisher.state == state


def test_a_rollback_that_is_cut_short_anywhere_can_be_run_again(run):
    run.start(keep="1h")
    real = os.replace
    for allowed in range(3):
        run.publish(10 * allowed + 1), run.publish(10 * allowed + 2)
        calls = itertools.count()

        def failing(*paths, calls=calls, allowed=allowed):
            return real(*paths) if next(calls) < allowed else 1 / 0

        with mock.patch("os.replace", failing), pytest.raises(ZeroDivisionError):
            run.versions.roll_back(None)
        (left := run.versions.folder / ".draft.x.saving").mkdir()
        run.rollback()
        assert (run.publish(99), left.exists()) == (10 * allowed + 1, False)
        run.rollback("--release")


def test_a_rollback_during_a_publication_is_not_overwritten(run):
    racer = threading.Thread(target=run.versions.roll_back, args=[None])

    def write(predictor, path):
        if predictor.predict_one({"x": 0}) == 3:
            racer.start()
            racer.join(0.1)
        predictor.save(path)

    run.start(keep="1h", write=write)
    run.publish(1), run.publish(2), run.publish(3)
    racer.join()
    assert run.publish(4) == 2


def test_refusals_change_nothing(run):
    assert "No such file" in run.rollback(status=1)
    run.start()
    run.publish(1), run.publish(2)
    assert "--keep" in run.rollback(status=1)
    assert os.listdir(run.path.parent) == [run.path.name]
    run.start(keep=60)
    run.publish(3)
    assert "no kept version" in run.rollback("--to", "", status=1)
    assert "only one of" in run.rollback("--list", "--release", status=1)
    run.versions.kept()[0].path.write_bytes(b"spoiled")
    assert "damaged" in run.rollback(status=1)
    assert run.publish(4) == 4
    run.model.save(run.path, overwrite=True)
    assert "holds a saved model" in run.rollback(status=1)
    for keep, limit in ("24", None), (0, None), (True, None), (None, 0), (None, float("nan")):
        with pytest.raises(ValueError, match=r"keep|max_shift"):
            publisher_for("file", 1, keep, limit)
    with pytest.raises(ValueError, match="publish"):
        publisher_for(None, 1, "1h", None)

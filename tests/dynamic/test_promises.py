"""After any call, every node has a witness, every total is current, and a twin agrees."""

import copy
import datetime as dt
import random
from collections import Counter

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.dynamic.checks import CRITERIA, SCHEDULES, check_promises, make, shadows_of
from tests.oracles.greedy import Rule, branch, shrunk, value_of
from tests.oracles.witness import Diary, Judge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # about late rows

COLUMNS = ("a", "b", "c")
# Their sums are exact, so that the oracle can tell which side of a split is the heavier.
WEIGHTS = [
    (1.0,),
    (1.0,),
    (1.0, 1.0, 2.0, 0.0),
    (0.125, 0.75, 0.75, 1.0, 1.25),
    (1.0,) * 30 + (9.0,),
]
# (epsilon, rows): a node runs shadows only from epsilon * rows = 16 on.
SIZES = [(0.9, 90), (0.6, 130), (0.3, 110), (0.75, 50), (0.1, 25), (0, 12)]
EPOCH = dt.datetime(2020, 1, 1)
SECONDS = 40  # the duration window
counts = st.sampled_from([1, 2, 5, 12])


def when(seconds):
    return None if seconds is None else EPOCH + dt.timedelta(seconds=seconds)


class Machine(RuleBasedStateMachine):
    """Hypothesis chooses the settings and the calls; a seed that it draws fills in the rows."""

    def __init__(self, criterion, schedule, reached, with_options):
        super().__init__()
        self.with_options = with_options
        self.criterion, self.schedule, self.reached = criterion, schedule, reached

    @initialize(seed=st.integers(0, 2**32))
    def start(self, seed):
        rng = self.rng = random.Random(seed)
        self.as_key = int if seed % 3 else "k{}".format
        self.epsilon, self.size = SIZES[seed % len(SIZES)]
        self.weights, self.gaps = rng.choice(WEIGHTS), rng.choice([0, 0.15])
        self.concept, self.next_key, self.now, self.given = 0, 0, 0, {}
        limits = {
            "max_depth": rng.choice([2, 3, None]),
            "min_samples_split": rng.choice([2, 2, 9]),
            "min_samples_leaf": rng.choice([1, 1, 1, 4]),
            "min_gain": rng.choice([0, 0, 0.02]),
        }
        options, self.class_weight = {}, {}
        if self.with_options:
            limits["categorical_splits"] = "subset"
            options["shrinkage"] = rng.choice([0.5, 20])
            if self.criterion != "squared_error":
                options["class_weight"] = rng.choice([None, {0: 0.5, 2: 4.0}, {1: 0.0}])
                self.class_weight = options["class_weight"] or {}
            elif limits["min_samples_leaf"] > 1:  # rounding may then part two equal means
                limits["min_samples_leaf"] = 1
        window = rng.choice([None, None, self.size, dt.timedelta(seconds=SECONDS)])
        self.timed = isinstance(window, dt.timedelta)
        self.diary = Diary(window_time=SECONDS) if self.timed else Diary(window)
        self.judge = Judge(self.diary, Rule(COLUMNS, self.criterion, **limits), self.epsilon)
        parameters = {"epsilon": self.epsilon, "schedule": self.schedule, "window": window}
        self.twins = [make(self.criterion, **parameters, **limits, **options) for _ in range(2)]
        self.put("insert", self.new_keys(self.size))

    # Rows

    def new_keys(self, count):
        self.next_key += count
        return [self.as_key(k) for k in range(self.next_key - count, self.next_key)]

    def old_keys(self, count):
        return self.rng.sample(list(self.diary.held), min(count, len(self.diary.held)))

    def new_row(self):
        """So few values that duplicates with conflicting labels are common."""
        rng = self.rng
        x = {"a": rng.randrange(3), "b": rng.choice([-0.5, 2.25]), "c": rng.choice("pqr")}
        if self.with_options:
            x["c"] = rng.choice("pqrstu")
        y = [x["a"], x["b"] > 0, x["c"] in "psu", x["a"] * (x["b"] > 0)][self.concept]
        y = rng.randrange(3) if rng.random() < 0.2 else int(y)
        y = 1.7e9 + y / 10 if self.criterion == "squared_error" else y
        x = {name: value for name, value in x.items() if rng.random() >= self.gaps}
        return x, y, rng.choice(self.weights)

    def new_time(self):
        self.now += SECONDS / self.size
        return round(self.now - self.rng.choice([0, 0, 0, 5, 45])) if self.timed else None

    # Calls

    def call(self, name, *arguments, **options):
        first, second = (getattr(model, name)(*arguments, **options) for model in self.twins)
        assert name in ("refresh", "clear") or str(first) == str(second)
        self.check()

    def put(self, name, keys, rows=None, keeps_times=False):
        rows = rows or [self.new_row() for _ in keys]
        times = [None if keeps_times else self.new_time() for _ in keys]
        for key, row, time in zip(keys, rows, times, strict=True):
            x, y, weight = row
            self.given[key] = row
            self.diary.put(key, (x, y, weight * self.class_weight.get(y, 1)), time)
        X, y, weights = zip(*rows, strict=True)
        X = [{column: x.get(column) for column in COLUMNS} for x in X]
        if name == "learn_one":
            self.call(name, X[0], y[0], weight=weights[0], key=keys[0], time=when(times[0]))
        else:
            times = None if times[0] is None else list(map(when, times))
            self.call(name, X, y, weights, keys=keys, times=times)

    def remove_one(self):
        for key in self.old_keys(1):
            self.diary.delete(key)
            self.call("delete_one", key)

    @rule(count=counts)
    def insert(self, count):
        self.put("insert", self.new_keys(count))

    @rule(count=counts, keeps_times=st.booleans())
    def upsert(self, count, keeps_times):
        keys = self.old_keys(count)
        if not (keeps_times and keys):
            keys, keeps_times = keys + self.new_keys(1) * 2, False
        self.put("upsert", keys, keeps_times=keeps_times)

    @precondition(lambda self: self.diary.held)
    @rule(same=st.booleans())
    def repeat_a_row(self, same):
        (key,) = self.old_keys(1)
        x, y, weight = self.given[key]
        if same:
            self.put("upsert", [key], [(x, y, weight)], keeps_times=True)
        else:
            self.put("learn_one", self.new_keys(1), [(x, self.new_row()[1], weight)])

    @rule(count=counts)
    def delete(self, count):
        keys = self.old_keys(count)
        for key in keys:
            self.diary.delete(key)
        self.call("delete", keys)

    @precondition(lambda self: self.diary.held)
    @rule()
    def delete_by_value(self):
        x, y, _ = self.diary.held[self.old_keys(1)[0]]
        copies = [key for key, row in self.diary.held.items() if row[:2] == (x, y)]
        self.diary.delete(min(copies, key=self.diary.ages.get))
        self.call("delete_rows", [{column: x.get(column) for column in COLUMNS}], [y])

    @precondition(lambda self: self.timed)
    @rule(seconds=st.sampled_from([1, 3]))
    def expire(self, seconds):
        self.now += seconds
        self.diary.expire(round(self.now))
        self.call("expire", when(round(self.now)))

    @rule(concept=st.integers(0, 3), inserts=st.sampled_from([0.5, 0.1, 0.9]))
    def single_rows(self, concept, inserts):
        self.concept = concept
        for _ in range(4 + self.size // 4):
            if self.rng.random() < inserts and len(self.diary.held) < 1.3 * self.size:
                self.put("learn_one", self.new_keys(1))
            else:
                self.remove_one()

    @rule()
    def crowd_one_place(self):
        """A node below the root then falls due before the root does."""
        x = self.new_row()[0]
        for _ in range(self.size // 2):
            self.put("learn_one", self.new_keys(1), [(x, *self.new_row()[1:])])

    @rule(one_by_one=st.booleans())
    def drain_and_refill(self, one_by_one):
        while one_by_one and 0 < len(self.diary.held) < 60:
            self.remove_one()
        for key in list(self.diary.held):
            self.diary.delete(key)
        self.call("clear")
        for count in (1, 2, self.size):
            self.put("insert", self.new_keys(count))

    @rule()
    def reload(self):
        before = self.twins[0].to_dict()
        self.twins = copy.deepcopy(self.twins)  # as pickling does, but without a refresh
        assert self.twins[0].to_dict() == before
        self.check()

    @rule()
    def refresh(self):
        self.call("refresh")
        assert self.twins[0].to_dict() == self.judge.rule.tree(self.diary.rows)
        assert self.twins[0].audit().exact

    # Checks

    def check(self):
        model, twin = self.twins
        tree = model.to_dict()
        places, witnesses = check_promises(model, self.judge, tree)
        assert (tree, model.work_) == (twin.to_dict(), twin.work_)
        if self.diary.rows:
            self.check_prediction({place.index: place for place in places})
        self.reached["stale"] += any(stale for _, stale in witnesses.values())
        self.reached["subset"] += any("subset" in place.node for place in places)
        for depth, number in shadows_of(model):
            self.reached["root" if depth == 0 else "below", min(number, 2)] += 1

    def check_prediction(self, places):
        x, place = self.new_row()[0], places[0]
        model, path = self.twins[0], [place.rows]
        while place.decision:
            place = places[place.node["children"][branch(place.decision, x)]]
            path.append(place.rows or path[-1])
        if not path[0]:
            assert model.predict_one(x) is None
            return
        if model.shrinkage not in (0, "auto"):
            expected = shrunk(path, self.criterion, model.shrinkage)
            if self.criterion == "squared_error":
                assert model.predict_one(x) == pytest.approx(expected, abs=1e-5)
            else:
                found = {y: p for y, p in model.predict_proba_one(x).items() if p}
                assert found == pytest.approx(expected)
            return
        value = value_of(path[-1], self.criterion)
        if self.criterion != "squared_error":
            value = max(sorted(value), key=value.get)
        assert model.predict_one(x) == value

    def teardown(self):
        if hasattr(self, "twins"):
            assert self.twins[0].audit().ok
            assert set(self.twins[0].rows()["key"].to_pylist()) == set(self.diary.held)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_promises_hold_after_every_call(criterion, schedule):
    reached = Counter()
    for seed in range(2):  # whatever Hypothesis draws, these runs are sure of shadows
        machine = Machine(criterion, schedule, reached, False)
        machine.start(seed)
        machine.crowd_one_place()
        machine.crowd_one_place()
        machine.teardown()
    run_state_machine_as_test(
        lambda: Machine(criterion, schedule, reached, False),
        settings=settings(max_examples=10, stateful_step_count=20, phases=[Phase.generate]),
    )
    assert reached["stale"] > 100
    if schedule == "worst-case":  # or the shadows and their catch-up rounds went untested
        assert all(reached[where, number] for where in ("root", "below") for number in (0, 1))
        assert reached["root", 2]


@pytest.mark.parametrize(
    ("criterion", "schedule"),
    [("gini", "worst-case"), ("entropy", "amortized"), ("squared_error", "worst-case")],
)
def test_they_hold_with_subsets_shrinkage_and_class_weights(criterion, schedule):
    reached = Counter()
    machine = Machine(criterion, schedule, reached, True)
    machine.start(0)
    machine.single_rows(concept=2, inserts=0.5)
    machine.crowd_one_place()
    machine.reload()
    machine.teardown()
    run_state_machine_as_test(
        lambda: Machine(criterion, schedule, reached, True),
        settings=settings(max_examples=5, stateful_step_count=15, phases=[Phase.generate]),
    )
    assert reached["subset"] > 30
    assert schedule == "amortized" or reached["root", 1]

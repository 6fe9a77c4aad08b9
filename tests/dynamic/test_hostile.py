"""The guarantees after every update of every hostile workload, and that each check can fail."""

import numpy as np
import pytest

from benchmarks.hostile import REFRESH, RELOAD, WORKLOADS, Scene, apply, inserts
from sapwood import BoundedErrorTreeClassifier
from tests.dynamic.checks import CRITERIA, SCHEDULES, check_promises, kind_for, make, shadows_of
from tests.oracles.greedy import Rule
from tests.oracles.witness import BoostingRule, Broken, Diary, Judge

COLUMNS = (0, 1, 2)
every_workload = pytest.mark.parametrize("name", WORKLOADS)
both_schedules = pytest.mark.parametrize("schedule", SCHEDULES)


def small(name, n, epsilon, levels=2):
    return WORKLOADS[name](Scene(n, epsilon, len(COLUMNS), levels))


def diary_of(workload):
    diary, count = Diary(), len(workload.y)
    weights = [1.0] * count if workload.weights is None else workload.weights.tolist()
    rows = zip(workload.X.tolist(), workload.y.tolist(), weights, strict=True)
    for key, (x, y, weight) in zip(workload.keys or range(count), rows, strict=True):
        diary.put(key, (dict(enumerate(x)), y, weight))
    return diary


def note(diary, update):
    if update in (RELOAD, REFRESH):
        return
    if len(update) == 1:
        diary.delete(update[0])
    else:
        diary.put(update[0], (dict(enumerate(update[1])), *update[2:]))


def replay(workload, model, rule, epsilon):
    """After each update: the model, its judge, and the nodes and witnesses that it approved."""
    judge = Judge(diary_of(workload), rule, epsilon)
    model = workload.start(model.set_params(**workload.parameters))
    for update in workload.updates:
        model = apply(model, update)
        note(judge.diary, update)
        yield model, judge, *check_promises(model, judge)


@every_workload
@both_schedules
@pytest.mark.parametrize("criterion", CRITERIA)
def test_witnesses_and_regret(name, schedule, criterion):
    epsilon = 0.3
    workload = small(name, 120, epsilon)
    limits = {"max_depth": 3, "min_gain": workload.min_gains.get(criterion, 0.0)}
    model = make(criterion, epsilon=epsilon, schedule=schedule, **limits)
    rounds = set()
    for step, (model_now, judge, places, witnesses) in enumerate(
        replay(workload, model, Rule(COLUMNS, criterion, **limits), epsilon)
    ):
        regret = judge.check_regret(places, witnesses)
        rounds.update(number for _, number in shadows_of(model_now))
        if step % 40 == 20:
            audit = model_now.audit()
            assert audit.ok
            assert audit.max_regret == pytest.approx(regret, abs=1e-8)
    assert schedule == "amortized" or name == "skewed" or rounds >= {0, 1, 2}


@every_workload
@both_schedules
def test_feasible_models_stay_feasible(name, schedule):
    criterion = CRITERIA[(list(WORKLOADS).index(name) + SCHEDULES.index(schedule)) % 3]
    workload = small(name, 96, 0.25)
    alpha = 2 * workload.min_gains.get(criterion, 0.02 if criterion == "squared_error" else 0.1)
    limits = {"entropy": {"max_rows": 2000}, "squared_error": {"label_range": (0, 5)}}
    if name != "ever_new":
        limits["squared_error"] = {"label_range": (0, 1)}
    model = kind_for(criterion).feasible(
        alpha, alpha / 2, criterion=criterion, schedule=schedule, **limits.get(criterion, {})
    )
    rule = Rule(COLUMNS, criterion, None, min_gain=alpha / 2)
    for step, (model_now, judge, places, _) in enumerate(
        replay(workload, model, rule, model.epsilon)
    ):
        judge.check_feasible(places, alpha, alpha / 2)
        assert step % 40 != 20 or model_now.audit().ok


def make_separable(workload):
    """Give every row its label as a third column, shifted so that one split is not enough."""

    def telling(x, y):
        return [*x[:2], y + 0.5 * (x[1] > 0) + 10.0 * (x[2] > 0)]

    workload.X = workload.X.copy()
    for x, y in zip(workload.X, workload.y, strict=True):
        x[:] = telling(x, int(y))
    workload.updates = [
        (u[0], telling(u[1], u[2]), *u[2:]) if isinstance(u, tuple) and len(u) > 1 else u
        for u in workload.updates
    ]
    return workload


@every_workload
@both_schedules
def test_the_error_stays_within_its_bound(name, schedule):
    workload = make_separable(small(name, 96, 0.25))
    model = BoundedErrorTreeClassifier(0.2, schedule=schedule)
    for step, (model_now, judge, places, _) in enumerate(
        replay(workload, model, BoostingRule(COLUMNS, 0.2), 0.05)
    ):
        error = judge.check_error(places, 0.2)
        if step % 40 == 20:
            audit = model_now.audit()
            assert (audit.ok, audit.stuck_leaves) == (True, 0)
            assert audit.training_error == pytest.approx(error)


@pytest.mark.parametrize("name", ["corner", "flipping", "alternating"])
def test_feasible_and_bounded_error_trees_through_their_shadows(name):
    """Their epsilons are small, so only larger trees than those above have shadows."""
    feasible = kind_for("gini").feasible(0.4, 0.3)
    for model, rule, epsilon in [
        (feasible, Rule(COLUMNS, "gini", None, min_gain=0.2), feasible.epsilon),
        (BoundedErrorTreeClassifier(0.4), BoostingRule(COLUMNS, 0.4), 0.1),
    ]:
        rounds = set()
        workload = make_separable(small(name, 400, 0.08))
        for model_now, judge, places, _ in replay(workload, model, rule, epsilon):
            rounds.update(number for _, number in shadows_of(model_now))
            if model is feasible:
                judge.check_feasible(places, 0.4, 0.3)
            else:
                judge.check_error(places, 0.4)
        assert rounds >= {0, 1, 2}


# Each check, on a tree that is deliberately stale


def stale_tree():
    """Rows that follow column 0 give way to rows that follow column 1, under a far laxer model."""
    x = [[at % 2, at // 2 % 2, 0] for at in range(40)]
    model = make("gini", epsilon=0.99, schedule="amortized").fit(x, [row[0] for row in x])
    diary = Diary()
    for key, row in enumerate(x):
        diary.put(key, (dict(enumerate(row)), row[0], 1.0))
    tree = model.to_dict()
    for key, row in enumerate(x):
        diary.put(key, (dict(enumerate(row)), row[1], 1.0))
    judge = Judge(diary, Rule(COLUMNS), 0.1)
    return judge, list(judge.places(tree))


@pytest.mark.parametrize(
    ("check", "arguments", "message"),
    [
        (Judge.check_current, (), "not current"),
        (Judge.check_witnesses, (), "no witness"),
        (Judge.check_witnesses, ([0, 0, 0],), "no witness"),  # clocks that deny any change
        (Judge.check_witnesses, ([80, 40, 40],), "no witness"),  # true, but too long ago
        (Judge.check_regret, (), "too much regret"),
        (Judge.check_feasible, (0.2, 0.1), "not feasible"),
        (Judge.check_error, (0.05,), "beyond its bound"),
    ],
)
def test_each_check_fails_on_a_stale_tree(check, arguments, message):
    judge, places = stale_tree()
    with pytest.raises(Broken, match=message):
        check(judge, places, *arguments)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_oracle_finds_witnesses_unaided_and_catches_a_laxer_model(criterion):
    workload = small("alternating", 64, 0.75)

    def search(epsilon):
        model = workload.start(make(criterion, epsilon=epsilon))
        judge = Judge(diary_of(workload), Rule(COLUMNS, criterion), 0.1)
        for update in workload.updates:
            note(judge.diary, update)
            judge.check_witnesses(judge.places(apply(model, update).to_dict()))

    search(0.1)
    with pytest.raises(Broken, match="no witness"):
        search(0.3)


# Work


def most_work(name, n, schedule, width=4, depth=6):
    workload = WORKLOADS[name](Scene(n, 0.1, width=width))
    model = make("gini", max_depth=depth, schedule=schedule, **workload.parameters)
    model, most = workload.start(model), 0
    for update in workload.updates:
        before = model.work_ if hasattr(model, "work_") else 0
        model = apply(model, update)
        if update not in (RELOAD, REFRESH):
            most = max(most, model.work_ - before)
    return most


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "skewed"])
def test_the_most_work_in_one_update_hardly_grows(name):
    assert most_work(name, 20_000, "worst-case") < 3 * most_work(name, 2_000, "worst-case")


def test_nor_does_it_where_many_shadows_on_one_path_meet_noise():
    small, large = (most_work("corner", n, "worst-case", 10, 10) for n in (10_000, 1_000_000))
    assert large < 3 * small


def test_under_the_amortized_schedule_it_grows_with_the_rows():
    ratio = most_work("sliding", 20_000, "amortized") / most_work("sliding", 2_000, "amortized")
    assert 8 < ratio < 12


def work_of_each(model, updates):
    for update in updates:
        before = model.work_
        apply(model, update)
        yield model.work_ - before


def hidden_comb(n, epsilon):
    """One leaf, for no split gains anything. A few more rows make it n / 2 levels deep."""
    at = np.arange(n)
    model = make("gini", max_depth=None, epsilon=epsilon)
    return model.fit(np.column_stack([at % 2, at // 2, at // 2]), (at % 2) ^ (at // 2 % 2))


def test_a_shadow_far_deeper_than_its_tree_is_not_left_to_one_update():
    model, work = hidden_comb(2_000, 0.9), []
    for steps in work_of_each(model, ((f"k{at}", [0, 0, 0], 0, 1.0) for at in range(2_000))):
        work.append(steps)
        if (0, 1) in shadows_of(model):
            break
    assert sum(work) > 2_000**2
    assert max(work) < sum(work) / 2
    assert max(work[-3:]) < sum(work) / 100


def test_a_tree_that_was_once_deep_does_not_hurry_ever_after():
    def most_work_after(labels):
        model = make("gini", max_depth=None, epsilon=0.5, window=2_000)
        X, y = Scene(4_000, width=3).rows(8_000)
        X[:200], y[:200] = np.arange(-200, 0)[:, None], labels
        model.fit(X[:2_000], y[:2_000])
        return max(list(work_of_each(model, inserts(2_000, X[2_000:], y[2_000:])))[4_000:])

    assert most_work_after(np.arange(200) % 2) < 1.3 * most_work_after(0)


@both_schedules
def test_the_scale_of_the_weights_changes_no_schedule(schedule):
    def run(scale):
        workload = WORKLOADS["sliding"](Scene(2_000, width=4))
        model = make("gini", schedule=schedule, max_depth=4)
        model.fit(workload.X, workload.y, np.full(2_000, scale))
        for update in workload.updates:
            apply(model, update if len(update) == 1 else (*update[:3], scale))
        return model.work_, [node.get("threshold") for node in model.to_dict()["nodes"]]

    assert run(2.0**-40) == run(2.0**40)

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from sapwood.streams import read

# Categorical features, numeric features and classes.
SHAPES = {
    "agrawal": (3, 6, 2),
    "hyperplane": (0, 10, 2),
    "led": (24, 0, 10),
    "rbf": (0, 10, 2),
    "sea": (0, 3, 2),
    "waveform": (0, 21, 3),
    "tree-categorical": (10, 0, 5),
    "tree-mixed": (5, 5, 5),
    "tree-numeric": (0, 10, 5),
    "sea-drift": (0, 3, 2),
    "agrawal-drift": (3, 6, 2),
}


def table(source, n=20_000, seed=0):
    return read(source, limit=n, seed=seed).read_all()


def arrays(source, n=20_000, seed=0):
    *features, y = (column.to_numpy() for column in table(source, n, seed).columns)
    return np.column_stack(features), y


@pytest.mark.parametrize("name", SHAPES)
def test_columns_and_seeds(name):
    rows = table(name)
    kinds = rows.schema.types[:-1]
    categorical = sum(kind in (pa.bool_(), pa.string()) for kind in kinds)
    assert (categorical, len(kinds) - categorical, len(rows["target"].unique())) == SHAPES[name]
    assert rows.column_names[-1] == "target"
    assert table(name, 9001).equals(rows[:9001])
    assert not table(name, 100, seed=1).equals(rows[:100])
    assert not rows[:100].equals(rows[8192:8292])


@pytest.mark.parametrize(("concept", "threshold"), [(1, 8), (2, 9), (3, 7), (4, 9.5)])
def test_sea(concept, threshold):
    for setting, noise in [("", 0.1), (",noise=0", 0)]:
        X, y = arrays(f"sea:concept={concept}{setting}")
        assert np.mean((X[:, 0] + X[:, 1] > threshold) != y) == pytest.approx(noise, rel=0.07)
    assert 0 <= X.min() < 0.01 < 9.99 < X.max() <= 10


def group_a(function, salary, commission, age, elevel, hvalue, hyears, loan, **_):
    """The paper's rules, one row at a time."""
    level = int(elevel[-1])
    band = (age >= 40) + (age >= 60)
    schooled = level in [(0, 1), (1, 2, 3), (2, 3, 4)][band]
    low, high = [(50e3, 100e3), (75e3, 125e3), (25e3, 75e3)][band]
    income = (salary + commission) * 2 / 3
    equity = 0.1 * hvalue * (hyears - 20) if hyears >= 20 else 0
    pay = [[(50, 100), (25, 75)], [(75, 125), (50, 100)], [(25, 75), (50, 100)]][band][schooled]
    debt = [[(2, 4), (1, 3)], [(3, 5), (2, 4)], [(1, 3), (3, 5)]][band][low <= salary <= high]
    return [
        band != 1,
        low <= salary <= high,
        schooled,
        pay[0] <= salary / 1e3 <= pay[1],
        debt[0] <= loan / 1e5 <= debt[1],
        low <= salary + commission <= high,
        income - 0.2 * loan > 20e3,
        income - 5000 * level > 20e3,
        income - 5000 * level - 0.2 * loan > 10e3,
        income - 5000 * level + 0.2 * equity > 10e3,
    ][function - 1]


@pytest.mark.parametrize("function", range(1, 11))
def test_agrawal_follows_its_rules_and_river(function):
    rows = table(f"agrawal:concept={function},noise=0", 2000).to_pylist()
    assert [row["target"] == 0 for row in rows] == [group_a(function, **row) for row in rows]
    if function == 5:
        return  # river's compares the salary with the loan's bounds, which no salary reaches
    synth = pytest.importorskip("river.datasets.synth")
    theirs = list(synth.Agrawal(function - 1, seed=0).take(2000))
    agree = [group_a(function, **x | {"elevel": str(x["elevel"])}) == y for x, y in theirs]
    assert abs(2 * np.mean(agree) - 1) > 0.99  # river names the groups either way round


def test_agrawal_perturbs_numbers_after_labelling():
    exact, noisy = table("agrawal:noise=0"), table("agrawal")
    assert exact["target"].equals(noisy["target"])
    for name, span in [("salary", 130e3), ("commission", 65e3), ("age", 60), ("loan", 500e3)]:
        moved = abs(exact[name].to_numpy() - noisy[name].to_numpy())
        assert moved.max() == pytest.approx(0.05 * span, rel=0.01)
    paid = exact["salary"].to_numpy() >= 75e3
    np.testing.assert_array_equal(noisy["commission"].to_numpy() == 0, paid)


def test_hyperplane():
    X, exact = arrays("hyperplane:noise=0", 10_000)
    assert LogisticRegression(C=1e4).fit(X - 0.5, exact).score(X - 0.5, exact) > 0.995
    assert exact.mean() == pytest.approx(0.5, abs=0.02)
    assert np.mean(arrays("hyperplane", 10_000)[1] != exact) == pytest.approx(0.05, abs=0.007)


def test_led_has_the_bayes_accuracy_of_74_percent():
    X, y = arrays("led")
    assert BernoulliNB().fit(X, y).score(X, y) == pytest.approx(0.74, abs=0.012)
    assert BernoulliNB().fit(X[:, 7:], y).score(X[:, 7:], y) < 0.125


def test_led_lights_the_segments_that_river_does():
    synth = pytest.importorskip("river.datasets.synth")
    theirs = {(y, *map(bool, x.values())) for x, y in synth.LED(seed=0).take(200)}
    X, y = arrays("led:noise=0", 200)
    assert {(digit, *row[:7]) for row, digit in zip(X, y, strict=True)} == theirs


def test_waveform_has_the_bayes_accuracy_of_86_percent():
    X, y = arrays("waveform", 10_000)
    a, b, c = ([max(6 - abs(i - peak), 0) for i in range(1, 22)] for peak in (7, 15, 11))
    u = np.linspace(0.01, 0.99, 50)[:, None]
    means = [u * p + (1 - u) * q for p, q in [(a, b), (a, c), (b, c)]]
    likelihoods = [np.exp(X @ m.T - (m**2).sum(1) / 2).sum(1) for m in means]
    assert np.mean(np.argmax(likelihoods, 0) == y) == pytest.approx(0.865, abs=0.012)


def test_rbf_keeps_its_centres_across_seeds():
    model = KNeighborsClassifier().fit(*arrays("rbf", 3000))
    assert model.score(*arrays("rbf", 1000, seed=1)) > 0.85
    assert model.score(*arrays("rbf:concept=2", 1000)) < 0.7
    X, _ = arrays("rbf:centroids=1")
    distance = np.linalg.norm(X - X.mean(0), axis=1)
    assert distance.mean() / np.sqrt(np.mean(distance**2)) == pytest.approx(0.798, abs=0.01)


@pytest.mark.parametrize("name", ["tree-categorical", "tree-mixed", "tree-numeric"])
def test_a_random_tree_is_a_noiseless_tree_and_each_seed_has_its_own(name):
    model = DecisionTreeClassifier(random_state=0).fit(*arrays(name, 10_000, seed=3))
    assert model.score(*arrays(f"{name}:concept=3", 2000, seed=4)) > 0.98
    assert model.score(*arrays(name, 2000, seed=4)) < 0.6


def test_abrupt_drift_switches_at_the_row_and_comes_round_again():
    one, other = (table(f"agrawal:concept={concept}", 15_000) for concept in (1, 7))
    expected = pa.concat_tables([one[:5000], other[5000:10_000], one[10_000:]])
    assert table("agrawal:concept=1/7,every=5000", 15_000).equals(expected)


def test_gradual_drift_rises_in_a_line():
    _, exact = arrays("sea:noise=0", 30_000)
    _, y = arrays("sea:noise=0/1,every=20000,width=10000", 30_000)
    share = (y != exact).reshape(12, -1).mean(1)
    assert share == pytest.approx([0] * 6 + [0.125, 0.375, 0.625, 0.875, 1, 1], abs=0.03)
    assert not (y != exact)[:15_000].any()


@pytest.mark.parametrize("name", ["hyperplane", "led", "rbf", "waveform", "tree-mixed"])
def test_every_generator_drifts(name):
    drifting, steady = table(f"{name}:concept=1/2,every=100", 200), table(f"{name}:concept=1", 200)
    assert drifting[:100].equals(steady[:100])
    assert not drifting[100:].equals(steady[100:])


def test_drift_between_generators():
    assert table("hyperplane/rbf:every=100", 200)[100:].equals(table("rbf", 200)[100:])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("sea:concept=5", "concepts 1 to 4"),
        ("agrawal:concept=0", "concepts 1 to 10"),
        ("sea:nois=1", "did you mean 'noise'"),
        ("sea:noise=nan", "from 0 to 1"),
        ("sea:depth=3", "sea has no setting depth"),
        ("sea:every=10", "two concepts"),
        ("sea:concept=1/2,every=10,width=11", "must not exceed"),
        ("sea:concept=1/2,noise=0/0/0", "equally long"),
        ("sea/led", "same columns"),
        ("tree-numeric:numeric=0", "needs a"),
    ],
)
def test_bad_settings(source, message):
    with pytest.raises(ValueError, match=message):
        read(source)

"""Trees built by hand, with every shape that a learner may hand out."""

import math

import numpy as np

from sapwood.tree.structure import Node, Test, Tree

COLUMNS = ["tenure", "plan", "spend", "country"]
LEVELS = {1: ["basic", "plus", "pro"], 3: ["de", "fr", "it", "nl", "uk"]}


def random_test(rng, stream):
    column = int(rng.integers(len(COLUMNS)))
    missing = None if stream else int(rng.integers(2))
    if not stream and rng.random() < 0.15:
        return Test(column, missing)
    if column not in LEVELS:
        return Test(column, missing, threshold=float(rng.integers(-8, 8) / 10))
    codes = rng.permutation(len(LEVELS[column])).tolist()
    multiway = stream and rng.random() < 0.6
    codes = codes[: rng.integers(1, len(codes) + 1)] if multiway else codes[:1]
    names = tuple(LEVELS[column][code] for code in codes)
    return Test(column, missing, categories=names, codes=tuple(codes), multiway=multiway)


def random_tree(seed, depth=4, classes=("no", "maybe", "yes"), stream=False):
    """Some leaves are empty. In a stream tree, a node's counts are not its children's sum."""
    rng, nodes = np.random.default_rng(seed), []

    def grow(level):
        index = len(nodes)
        nodes.append(None)
        test, children = None, ()
        if level < depth and (level < 2 or rng.random() < 0.8):
            test = random_test(rng, stream)
            children = tuple(grow(level + 1) for _ in (test.codes if test.multiway else "ab"))
        below = [nodes[child] for child in children]
        own = (stream or not children) and rng.random() < 0.85
        if classes is None:
            parts = [(node.weight, node.value) for node in below]
            parts += [(float(rng.integers(1, 50)), float(rng.normal()))] * own
            weight = sum(part for part, _ in parts)
            value = sum(part * mean for part, mean in parts) / weight if weight else 0.0
        else:
            value = {
                label: sum(node.value.get(label, 0.0) for node in below if not stream)
                + own * float(rng.integers(5) ** 3)
                for label in sorted(classes)
            }
            value = {label: weight for label, weight in value.items() if weight}
            weight = float(sum(value.values()))
        nodes[index] = Node(weight, value, test, children)
        return index

    grow(0)
    if classes is None:
        return Tree(nodes, COLUMNS, None, "squared_error")
    return Tree(nodes, COLUMNS, sorted(classes), "gini")


def random_rows(seed, rows=200):
    """Encoded rows with missing values, unseen categories, and numbers on and beside thresholds."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 9, (rows, len(COLUMNS))) / 10
    X = np.where(rng.random(X.shape) < 0.3, np.nextafter(X, math.inf), X)
    for column, levels in LEVELS.items():
        X[:, column] = rng.integers(-1, len(levels), rows)
    X[rng.random(X.shape) < 0.12] = math.nan
    return X


def chain(depth):
    """Alternating labels on one sorted column."""
    nodes = []
    for level in range(depth):
        left = depth + 1 - level
        value = {level % 2: float((left + 1) // 2), 1 - level % 2: float(left // 2)}
        test = Test(0, 1, threshold=level + 0.5)
        nodes.append(Node(float(left), value, test, (2 * level + 1, 2 * level + 2)))
        nodes.append(Node(1.0, {level % 2: 1.0}))
    return Tree([*nodes, Node(1.0, {depth % 2: 1.0})], [0], [0, 1], "gini")


def fan(width, column="city"):
    codes = tuple(range(width))
    names = tuple(f"c{code}" for code in codes)
    leaves = [Node(code + 1.0, {code % 2: code + 1.0}) for code in codes]
    value = {label: sum(leaf.value.get(label, 0.0) for leaf in leaves) for label in (0, 1)}
    test = Test(0, None, categories=names, codes=codes, multiway=True)
    root = Node(sum(value.values()), value, test, tuple(range(1, width + 1)))
    return Tree([root, *leaves], [column], [0, 1], "gini")


LEAVES = {
    "one class": Tree([Node(1.0, {"a": 1.0})], COLUMNS, ["a"], "gini"),
    "no rows": Tree([Node(0.0, {})], COLUMNS, ["a", "b"], "gini"),
    "no classes": Tree([Node(0.0, {})], COLUMNS, [], "gini"),
    "one value": Tree([Node(1.0, 2.5)], COLUMNS, None, "squared_error"),
    "no values": Tree([Node(0.0, 0.0)], COLUMNS, None, "squared_error"),
}

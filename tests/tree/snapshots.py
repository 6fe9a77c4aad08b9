"""Trees built by hand, with every shape that a learner may hand out."""

import math
from collections import defaultdict

import numpy as np

from sapwood.persistence.trees import pack_trees, unpack_trees
from sapwood.table.schema import Schema
from sapwood.tree.detaching import schema_from
from sapwood.tree.flattening import no_trees
from sapwood.tree.structure import NodeView, SplitView, TreeView
from sapwood.tree.views import TreeViews

COLUMNS = ["tenure", "plan", "spend", "country"]
LEVELS = {1: ["basic", "plus", "pro"], 3: ["de", "fr", "it", "nl", "uk"]}


def random_test(rng, stream):
    column = int(rng.integers(len(COLUMNS)))
    missing = None if stream else int(rng.integers(2))
    if not stream and rng.random() < 0.15:
        return SplitView(column, 1)
    if column not in LEVELS:
        return SplitView(column, missing, threshold=float(rng.integers(-8, 8) / 10))
    codes = rng.permutation(len(LEVELS[column])).tolist()
    multiway = stream and rng.random() < 0.6
    subset = not stream and rng.random() < 0.5
    codes = codes[: rng.integers(1, len(codes) + 1)] if multiway or subset else codes[:1]
    names = tuple(LEVELS[column][code] for code in codes)
    return SplitView(column, missing, None, names, tuple(codes), multiway, subset)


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
        nodes[index] = NodeView(weight, value, test, children)
        return index

    grow(0)
    if classes is None:
        return TreeView(nodes, COLUMNS, None, "squared_error")
    return TreeView(nodes, COLUMNS, sorted(classes), "gini")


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
        test = SplitView(0, 1, threshold=level + 0.5)
        nodes.append(NodeView(float(left), value, test, (2 * level + 1, 2 * level + 2)))
        nodes.append(NodeView(1.0, {level % 2: 1.0}))
    return TreeView([*nodes, NodeView(1.0, {depth % 2: 1.0})], [0], [0, 1], "gini")


def fan(width, column="city"):
    codes = tuple(range(width))
    names = tuple(f"c{code}" for code in codes)
    leaves = [NodeView(code + 1.0, {code % 2: code + 1.0}) for code in codes]
    value = {label: sum(leaf.value.get(label, 0.0) for leaf in leaves) for label in (0, 1)}
    test = SplitView(0, None, categories=names, codes=codes, multiway=True)
    root = NodeView(sum(value.values()), value, test, tuple(range(1, width + 1)))
    return TreeView([root, *leaves], [column], [0, 1], "gini")


LEAVES = {
    "one class": TreeView([NodeView(1.0, {"a": 1.0})], COLUMNS, ["a"], "gini"),
    "no rows": TreeView([NodeView(0.0, {})], COLUMNS, ["a", "b"], "gini"),
    "no classes": TreeView([NodeView(0.0, {})], COLUMNS, [], "gini"),
    "one value": TreeView([NodeView(1.0, 2.5)], COLUMNS, None, "squared_error"),
    "no values": TreeView([NodeView(0.0, 0.0)], COLUMNS, None, "squared_error"),
}


def schema_of(trees):
    """Columns and labels for hand-built trees. A code that no test names gets a spare category."""
    names = [{} for _ in trees[0].columns]
    for test in (node.test for tree in trees for node in tree.nodes if node.test):
        names[test.column].update(zip(test.codes, test.categories, strict=True))
    categories = [
        [each.get(code, f"spare {code}") for code in range(max(each) + 1)] if each else None
        for each in names
    ]
    state = Schema(True).state() | {"names": trees[0].columns, "labels": trees[0].classes}
    state |= {"kinds": [2 if each else 1 for each in names], "forms": [None] * len(names)}
    return schema_from(state | {"categories": categories}, False)


def level_by_level(tree):
    queue = [tree.nodes[0]]
    for node in queue:
        children = node.children
        if node.test and node.test.multiway:
            children = [child for _, child in sorted(zip(node.test.codes, children, strict=True))]
        queue += [tree.nodes[child] for child in children]
    return queue


def flattened(trees, outputs=None, **given):
    """The trees as a learner would hand them over, by way of the arrays of a predictor's file."""
    schema, saved = schema_of(trees), defaultdict(list)
    if outputs is not None and given["link"] in ("logistic", "softmax"):
        schema = schema_from(schema.state() | {"labels": given.pop("classes")}, False)
    for number, tree in enumerate(trees):
        saved["tree_sizes"].append(len(tree.nodes))
        for node in level_by_level(tree):
            if tree.classes is not None:
                answers = [
                    (tree.classes.index(c), w, w / node.weight) for c, w in node.value.items()
                ]
            else:
                output = 0 if outputs is None else outputs[number]
                answers = [(output, node.value, node.value)] * (node.weight > 0 or bool(outputs))
            for at, name in enumerate(("output", "amount", "answer")):
                saved[name] += [answer[at] for answer in answers]
            saved["answer_counts"].append(len(answers))
            saved["weight"].append(node.weight)
            saved["column"].append(node.test.column if node.test else -1)
            if test := node.test:
                is_set = test.multiway or test.subset
                high = math.inf if test.threshold is None else test.threshold
                saved["low"].append(test.codes[0] if test.codes else -math.inf)
                saved["high"].append(test.codes[0] if test.codes else high)
                saved["gain"].append(node.gain)
                saved["missing"].append(
                    -1 - test.multiway if test.missing is None else test.missing
                )
                saved["set_sizes"].append(len(test.codes) if is_set else -1)
                saved["codes"] += sorted(test.codes) * is_set
    total = max(sum(tree.weight for tree in trees), 1) if outputs is None else 1
    saved["votes"] = [tree.weight / total for tree in trees]
    saved |= {name: given.pop(name, []) for name in ("base", "labels")}
    empty = pack_trees(no_trees(schema))
    arrays = {k: np.array(saved[k], v.dtype) for k, v in empty.items() if type(v) is np.ndarray}
    combination = "summed" if outputs else "averaged" if len(trees) > 1 else "single"
    kind = {"combination": combination, "naive_bayes": trees[0].naive_bayes, **given}
    return unpack_trees(empty | arrays | kind, schema), schema


def views(trees, **given):
    return TreeViews(*flattened(trees, **given))

"""A dynamic forest's random choices, and its trees by the plain rule in `greedy`."""

import math
from dataclasses import replace
from functools import cache

import pytest

from tests.oracles.greedy import Rule, divide, value_of, weight_of
from tests.oracles.witness import Diary, Judge

WORD = 2**64


def mix(x):
    """SplitMix64."""
    x = (x + 0x9E3779B97F4A7C15) % WORD
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
    return x ^ x >> 31


def hash_key(key, seed):
    if isinstance(key, int):
        return mix(key % WORD >> 4 ^ seed) + key % 16
    text = key.encode()
    state = seed ^ len(text)
    for end in [*range(8, len(text) + 1, 8), len(text)]:
        state = mix(state ^ int.from_bytes(text[max(end - 8, 0) : end]))
    return state


@cache
def trees_of(key, seed, trees, wanted):
    """Selection sampling: each tree is taken with the chance (still wanted) / (still left)."""
    state, taken = mix(hash_key(key, mix(seed))), []
    for tree in range(trees):
        if (mix(state + tree) >> 32) * (trees - tree) // 2**32 < wanted - len(taken):
            taken.append(tree)
    return taken


def root_path(seed, tree):
    return mix(mix(seed) + tree)


def rule_at(rule, path, wanted, rows):
    """The rule on the first `wanted` columns that vary, in the node's own shuffle."""
    order = list(rule.columns)
    for at in range(len(order)):
        other = at + mix(path + 2 + at) % (len(order) - at)
        order[at], order[other] = order[other], order[at]
    tried = [name for name in order if len({x.get(name) for x, _, _ in rows}) > 1][:wanted]
    return replace(rule, columns=tuple(name for name in rule.columns if name in tried))


def rule_of(model, columns):
    least = model.min_samples_split
    limit = {"min_rows": 5} if least == "auto" else {"min_samples_split": least}
    splits = model.categorical_splits
    return Rule(columns, model.criterion, model.max_depth, categorical_splits=splits, **limit)


def share_of(model, tree, rows):
    """The rows of one tree, from `{key: row}`."""
    trees, seed = model.n_estimators, model.random_state
    wanted = max(math.floor(model.max_samples * trees + 0.5), 1)
    return {key: row for key, row in rows.items() if tree in trees_of(key, seed, trees, wanted)}


def fresh_trees(model, columns, rows):
    """What `to_dict()["trees"]` should equal, for a model whose `max_features` is a count."""
    rule, trees = rule_of(model, columns), []

    def grow(nodes, rows, depth, path):
        value = pytest.approx(value_of(rows, rule.criterion))
        nodes.append(node := {"weight": weight_of(rows), "value": value})
        if test := rule_at(rule, path, model.max_features, rows).decide(rows, depth):
            node.update(test, children=[])
            for side, part in enumerate(divide(test, rows)):
                node["children"].append(len(nodes))
                grow(nodes, part, depth + 1, mix(path + side))
        return nodes

    for tree in range(model.n_estimators):
        own = list(share_of(model, tree, rows).values())
        trees.append({"nodes": grow([], own, 0, root_path(model.random_state, tree))})
    return trees


class ForestJudge(Judge):
    """Gives each node its own rule."""

    def __init__(self, model, columns, tree):
        super().__init__(Diary(), rule_of(model, columns), model.epsilon)
        self.model, self.tree = model, tree

    def decide(self, rows, place):
        path = root_path(self.model.random_state, self.tree)
        for *_, side in place.path:
            path = mix(path + side)
        return rule_at(self.rule, path, self.model.max_features, rows).decide(rows, len(place.path))


def check_promises(model, columns, history, every):
    """`history` changes the model, and yields its rows and their changes by key (None deletes)."""
    judges = [ForestJudge(model, columns, tree) for tree in range(model.n_estimators)]
    for step, (rows, changes) in enumerate(history):
        for judge in judges:
            for key, row in share_of(model, judge.tree, changes).items():
                judge.diary.delete(key) if row is None else judge.diary.put(key, row)
            assert judge.diary.held == share_of(model, judge.tree, rows)
        if step % every == 0:
            for judge, tree in zip(judges, model.to_dict()["trees"], strict=True):
                places = list(judge.places(tree))
                judge.check_current(places)
                judge.check_witnesses(places)

"""A dynamic model's trees in the user's terms."""

import math

from sapwood.dynamic import snapshot
from sapwood.dynamic.voting import VotingTrees
from sapwood.table.batch import Floats
from sapwood.table.schema import Schema
from sapwood.tree.structure import Node, Test, Tree


def describe_trees(learner: VotingTrees, along: Floats | None = None) -> list[Tree]:
    return [_describe_tree(learner, index, along) for index in range(learner.settings.tree_count)]


def _describe_tree(learner: VotingTrees, index: int, along: Floats | None) -> Tree:
    schema, labels = learner.schema, learner.schema.labels
    fields = snapshot.read_nodes(learner, index, along)[
        ["column", "missing", "low", "high"]
    ].tolist()
    tallies = snapshot.read_tallies(learner, index, along)
    places = {} if labels is None else {code: at for at, code in enumerate(labels.codes())}
    classes = None if labels is None else [labels.value(code) for code in places]
    nodes: list[Node] = []
    subtrees: list[int] = []  # the tops of those finished, going backwards through the preorder
    for at in reversed(range(len(fields))):
        weight, value = tallies[at]
        if classes is not None:
            value = {
                classes[places[code]]: value[code] for code in sorted(value, key=places.__getitem__)
            }
        if fields[at][0] < 0:
            nodes.append(Node(weight, value))
        else:
            children = (subtrees.pop(), subtrees.pop())
            nodes.append(Node(weight, value, _describe_test(schema, *fields[at]), children))
        subtrees.append(at)
    criterion, share = learner.settings.criterion, float(tallies[0][0] > 0)
    return Tree(nodes[::-1], [*schema.names], classes, criterion, share, forms=schema.forms)


def _describe_test(schema: Schema, column: int, missing: int, low: float, high: float) -> Test:
    if low == -math.inf:
        return Test(column, missing, None if high == math.inf else high)
    vocabulary = schema.vocabularies[column]
    assert vocabulary is not None
    return Test(column, missing, categories=(vocabulary.value(int(low)),), codes=(int(low),))

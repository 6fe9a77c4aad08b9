"""A tree as rules, with the user's own column and category names."""

from typing import Any

from sapwood.table.cells import to_number
from sapwood.table.forms import as_text, form_of
from sapwood.tree.structure import SplitView, TreeView
from sapwood.tree.views import TreeViews

_DEEPEST_INDENT = 40  # past it the depth is written out, or a deep tree's text would be quadratic
_LONGEST_SET = 8  # `to_dict` has all of a longer one


def column_name(tree: TreeView, column: int) -> str:
    return shown_name(tree.columns[column])


def shown_name(name: str | int) -> str:
    if isinstance(name, int):
        return f"x[{name}]"
    return name if name.isprintable() else repr(name)


def _category(value: Any) -> str:
    return as_text(to_number(value), form) if (form := form_of(value)) else repr(value)


def _set(values: tuple[Any, ...]) -> str:
    shown = values if len(values) <= _LONGEST_SET else values[: _LONGEST_SET - 2]
    rest = f", and {len(values) - len(shown):,} more" * (shown is not values)
    return f"{{{', '.join(map(_category, shown))}{rest}}}"


def condition(tree: TreeView, test: SplitView, branch: int) -> str:
    """What is true of the rows that take this branch."""
    name = column_name(tree, test.column)
    if test.threshold is not None:
        rule = f"{name} {'>' if branch else '<='} {as_text(test.threshold, tree.form(test.column))}"
    elif test.multiway:
        rule = f"{name} == {_category(test.categories[branch])}"
    elif len(test.categories) > 1:
        rule = f"{name} {'not in' if branch else 'in'} {_set(test.categories)}"
    elif test.categories:
        rule = f"{name} {'!=' if branch else '=='} {_category(test.categories[0])}"
    else:
        return f"{name} is {'missing' if branch == test.missing else 'present'}"
    return f"{rule} or missing" if branch == test.missing else rule


def outcome(tree: TreeView, index: int) -> str:
    """What a node predicts, and on how much weight."""
    node = tree.speakers[index]
    weight = f"weight {tree.nodes[index].weight:,.7g}"
    if node.answer is None and not node.weight:
        return "no rows"
    if tree.classes is None:
        return f"{tree.answer(index)[0]:.6g} ({weight})"
    shares = node.answer or {label: amount / node.weight for label, amount in node.value.items()}
    label = max(shares, key=shares.__getitem__)
    return f"{label!r} ({shares[label]:.1%}, {weight})"


def export_text(tree: TreeView) -> str:
    if tree.nodes[0].test is None:
        return f"-> {outcome(tree, 0)}\n"
    lines = []
    for index in range(1, len(tree.nodes)):
        parent, depth = tree.nodes[tree.parents[index]], tree.depths[index]
        assert parent.test is not None
        line = "|   " * min(depth - 1, _DEEPEST_INDENT)
        if depth - 1 > _DEEPEST_INDENT:
            line += f"[depth {depth}] "
        line += condition(tree, parent.test, parent.children.index(index))
        lines.append(line if tree.nodes[index].test else f"{line} -> {outcome(tree, index)}")
    return "\n".join(lines) + "\n"


def ensemble_text(trees: TreeViews) -> str:
    if not trees.is_summed:
        return "\n".join(f"tree {index}\n{export_text(tree)}" for index, tree in enumerate(trees))
    whose = [f" for {label!r}" for label in trees.scored_classes] or [""]
    starts = zip(whose, trees.flat.base, strict=False)
    parts = ["".join(f"the raw score{name} starts at {base:.6g}\n" for name, base in starts)]
    for index, tree in enumerate(trees):
        if tree.output is not None:
            parts.append(f"tree {index}{whose[tree.output]}\n{export_text(tree)}")
    return "\n".join(parts)

"""A program or a command written for the release still runs: additions pass, removals fail."""

import pytest

from tests.release import surface
from tests.release.write_fixtures import recorded

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def breaks(old, new):
    """How a call that suited the old signature could fail, or mean something else."""
    if old is None or new is None:
        return [] if old == new else ["an attribute and a method changed places"]
    found = []
    now = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if name not in now:
            found.append(f"{name} is gone")
            continue
        new_place, new_kind, new_default = now.pop(name)
        if default is not None and new_default != default:
            found.append(f"the default of {name} changed")
        if kind in POSITIONAL and new_place != place:
            found.append(f"{name} moved")
        if new_kind != kind and (new_kind != "POSITIONAL_OR_KEYWORD" or kind.startswith("VAR")):
            found.append(f"{name} is passed in another way")
    required = [n for n, (_, kind, default) in now.items() if not default and "VAR" not in kind]
    return found + [f"{name} is new and required" for name in required]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (lambda a, b=1, d=0, *, c=2, e=0: 0, []),
        (lambda a=0, b=1, c=2: 0, []),
        (lambda a, b=1: 0, ["c is gone"]),
        (lambda a, b=2, *, c=2: 0, ["the default of b changed"]),
        (lambda a, d=0, b=1, *, c=2: 0, ["b moved"]),
        (lambda a, *, b=1, c=2: 0, ["b is passed in another way"]),
        (lambda a, b=1, *, c=2, d: 0, ["d is new and required"]),
    ],
)
def test_the_comparison_tells_additions_from_breaks(new, expected):
    old = surface.signature(lambda a, b=1, *, c=2: 0)
    assert breaks(old, surface.signature(new)) == expected


def test_python_names_signatures_and_defaults():
    released, today = recorded("python"), surface.python_surface()
    assert sorted(released.keys() - today.keys()) == []
    found = {name: breaks(old, today[name]) for name, old in released.items()}
    assert {name: faults for name, faults in found.items() if faults} == {}


def test_commands_and_flags():
    released, today = recorded("commands"), surface.command_surface()
    assert sorted(released.keys() - today.keys()) == []
    commands = {name.rpartition(" ")[0] for name in released}
    for name, now in today.items():
        old = released.get(name, {"required": name.rpartition(" ")[0] not in commands})
        assert now["required"] <= old["required"], name
        assert now.get("repeats", False) >= old.get("repeats", False), name
        for fact in old.keys() & {"takes_value", "default"}:
            assert now[fact] == old[fact], name

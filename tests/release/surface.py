"""The public interface as plain data: Python names and signatures, and command-line flags."""

import dataclasses
import functools
import inspect
import tempfile
from pathlib import Path

import typer

import sapwood
import sapwood.streams
from sapwood.cli.app import app


def exported():
    """Every name that the package exports, with what it stands for."""
    return {
        **{name: getattr(sapwood, name) for name in sapwood.__all__},
        **{f"streams.{name}": getattr(sapwood.streams, name) for name in sapwood.streams.__all__},
    }


@functools.cache
def returned():
    """An instance of each public type that is not exported, under the call that gives it."""
    X, y = [[1], [2], [3]], ["a", "b", "a"]
    model = sapwood.DynamicTreeClassifier().fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder, "events.jsonl")
        events.write_text('{"op": "c", "after": {"id": 1, "x": 2, "y": true}}\n')
        follower = sapwood.follow(events, sapwood.DynamicTreeClassifier(), key="id", target="y")
        follower.wait()
    return {
        "audit()": model.audit(),
        "BoundedErrorTreeClassifier.audit()": sapwood.BoundedErrorTreeClassifier()
        .fit(X, y)
        .audit(),
        "explain()": model.explain([1]),
        "evaluate()": sapwood.evaluate(sapwood.DynamicTreeClassifier(), X, y),
        "follow()": follower,
        "follow().status": follower.status,
        "streams.read()": sapwood.streams.read("sea", limit=10),
    }


def signature(function):
    """Each parameter's name, kind and default. A required one has None for a default."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def members(kind):
    """The public attributes that sapwood's own classes define, not those of scikit-learn's."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("sapwood.")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    # scikit-learn adds a `set_fit_request` and its like to each subclass.
    return sorted(n for n in names if not n.startswith("_") and not n.endswith("_request"))


def python_surface():
    """`{name: signature}`, with None for an attribute that is not called."""
    found = {}
    for name, public in exported().items():
        found[name] = signature(public)
    kinds = {name: each for name, each in exported().items() if inspect.isclass(each)}
    kinds |= {name: type(each) for name, each in returned().items()}
    for name, kind in kinds.items():
        for member in members(kind):
            value = getattr(kind, member, None)
            found[f"{name}.{member}"] = signature(value) if callable(value) else None
    return found


def command_surface():
    """For each command, its arguments in order and its flags."""
    root = typer.main.get_command(app)
    found = {}
    for name, command in {"": root, **root.commands}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        found |= {
            f"sapwood {name} <{place}>": {"required": each.required}
            for place, each in enumerate(arguments)
        }
        for option in (each for each in command.params if each not in arguments):
            for flag in [*option.opts, *option.secondary_opts]:
                found[f"sapwood {name} {flag}"] = {
                    "required": option.required,
                    "takes_value": not option.is_flag,
                    "repeats": option.multiple,
                    "default": repr(option.default),
                }
    return found

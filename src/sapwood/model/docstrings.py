"""Completes docstrings, so that a parameter of many models or calls is described only once."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, Self, TypeVar

Kind = TypeVar("Kind", bound=type[Any])
Entries = dict[str, tuple[str, str]]  # by parameter, its type and its indented description

_SECTION = re.compile(r"^Parameters\n-+\n((?:.+\n)*)\n?", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+) : (.*)\n((?: .*\n)+)", re.MULTILINE)
_LATER_SECTIONS = re.compile(r"^(?=(?:Returns|Examples)\n-)|\Z", re.MULTILINE)

_ARGUMENTS = """
X : table
    The rows: an array, a list of rows or of dicts, a dict of columns, or a pandas, polars or
    Arrow table. Text is a category, and None or NaN is missing.
x : dict, sequence or 1-D array
    The row. A column that a dict lacks is missing.
y : sequence
    Each row's label or value.
sample_weight : sequence of float, optional
    How much each row counts; 1 by default.
forget : bool, default True
    First `refresh` a model in which a deleted row may still show.
coverage : float, default 0.9
    The share of the targets that should lie within their bounds; at most 0.999.
"""


def describes_arguments(shared: str = "") -> Callable[[Kind], Kind]:
    """Describe the usual arguments in a class's public methods. `shared` adds the class's own."""
    known = _entries(_ARGUMENTS + shared)

    def describe(kind: Kind) -> Kind:
        for name, method in vars(kind).items():
            if inspect.isfunction(method) and method.__doc__ and not name.startswith("_"):
                method.__doc__ = _completed(method, known | _own_entries(method))
        return kind

    return describe


def inherit_descriptions(kind: type) -> None:
    """Describe each parameter of a class as the nearest base does, and add its default."""
    known: Entries = {}
    for base in reversed(kind.__mro__):
        known |= _own_entries(base)
    for name, parameter in inspect.signature(kind).parameters.items():
        if name in known:
            types, text = known[name]
            known[name] = f"{types}, default {parameter.default!r}", text
    kind.__doc__ = _completed(kind, known)


def _docstring(documented: Any) -> str:
    return inspect.cleandoc(documented.__doc__ or "") + "\n\n"


def _entries(text: str) -> Entries:
    return {name: (types, lines) for name, types, lines in _ENTRY.findall(text)}


@functools.cache  # so that subclasses get the entries as they were written, and not as completed
def _own_entries(documented: Any) -> Entries:
    return _entries("".join(_SECTION.findall(_docstring(documented))))


def _completed(documented: Any, known: Entries) -> str:
    """The docstring, with a section that has these entries in the order of the signature.

    A method that gives back its own model is said to.
    """
    signature = inspect.signature(documented)
    names = [name for name in signature.parameters if name in known]
    entries = "".join(f"{name} : {known[name][0]}\n{known[name][1]}" for name in names)
    section = f"Parameters\n----------\n{entries}\n" if names else ""
    if signature.return_annotation is Self:
        section += "Returns\n-------\nself\n    The model.\n\n"
    before, after = _LATER_SECTIONS.split(_SECTION.sub("", _docstring(documented)), maxsplit=1)
    return (before + section + after).strip()

"""`help()` is enough to use each public class, method and function."""

import dataclasses
import doctest
import inspect
import re
import tempfile
import textwrap
from pathlib import Path

import pytest

import sapwood
import sapwood.streams


def exported():
    """Every name that the package exports, with what it stands for."""
    return {
        **{name: getattr(sapwood, name) for name in sapwood.__all__},
        **{f"streams.{name}": getattr(sapwood.streams, name) for name in sapwood.streams.__all__},
    }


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


def members(kind):
    """The public attributes that sapwood's own classes define, not those of scikit-learn's."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("sapwood.")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    # scikit-learn adds a `set_fit_request` and its like to each subclass.
    return sorted(n for n in names if not n.startswith("_") and not n.endswith("_request"))


EXPORTED = exported()
# One paragraph of a numpydoc section: a line that names something, and an indented description.
ENTRY = re.compile(r"^(\S.*)\n((?: +.*\n?|\n)*)", re.MULTILINE)


def described(documented, *titles):
    """The names that have a description under these headings."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", f"{inspect.getdoc(documented)}\n", flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    return {
        name.strip(" *")
        for title in titles
        for heading, description in ENTRY.findall(textwrap.dedent(sections.get(title, "")))
        for name in heading.partition(" : ")[0].split(",")
        if description.strip()
    }


def gaps_in_call(function):
    if not inspect.getdoc(function):
        return ["a docstring"]
    signature = inspect.signature(function)
    known = described(function, "Parameters", "Attributes") | {"self"}
    gaps = [name for name in signature.parameters if name not in known]
    returns = not inspect.isclass(function) and signature.return_annotation not in (None, "None")
    return gaps + ["Returns"] * (returns and not described(function, "Returns", "Yields"))


def gaps_in_members(kind):
    gaps = {}
    listed = described(kind, "Parameters", "Attributes")
    for name in members(kind):
        member = getattr(kind, name, None)
        if inspect.isroutine(member) and callable(member):
            gaps[name] = gaps_in_call(member)
        elif name not in listed and not (hasattr(member, "__get__") and own_doc(member)):
            gaps[name] = ["a description"]
    return {name: missing for name, missing in gaps.items() if missing}


def own_doc(attribute):
    """A named tuple gives each field a docstring that says nothing."""
    return (inspect.getdoc(attribute) or "").partition("Alias for field")[0]


def test_the_check_sees_what_is_missing():
    @dataclasses.dataclass
    class Example:
        """A class.

        Attributes
        ----------
        a, b : int
            Described.
        c : int
        """

        a: int
        b: int
        c: int

        def method(self, x, y) -> int:
            """A method that mentions y.

            Parameters
            ----------
            x : int
                Described.
            """

        @property
        def size(self): ...

    Example.__module__ = "sapwood.example"
    assert gaps_in_call(Example) == ["c"]
    assert gaps_in_members(Example) == {
        "c": ["a description"],
        "method": ["y", "Returns"],
        "size": ["a description"],
    }


@pytest.mark.parametrize("name", EXPORTED)
def test_every_parameter_attribute_and_result_is_described(name):
    public = EXPORTED[name]
    gaps = gaps_in_members(public) if inspect.isclass(public) else {}
    # A Stream is only ever made by `read`.
    if name != "streams.Stream" and (missing := gaps_in_call(public)):
        gaps[name] = missing
    assert gaps == {}


def test_so_is_what_the_calls_give_back():
    gaps = {call: gaps_in_members(type(each)) for call, each in returned().items()}
    assert {call: missing for call, missing in gaps.items() if missing} == {}


def test_an_inherited_description_has_the_default_of_the_class_itself():
    tree, forest = sapwood.DynamicTreeClassifier.__doc__, sapwood.DynamicForestRegressor.__doc__
    assert "max_depth : int or None, default 10\n    The most splits" in tree
    assert "max_depth : int or None, default 20\n    The most splits" in forest
    assert "class_weight" not in forest


def run_examples(documented, namespace):
    """How many lines ran."""
    text, name = documented.__doc__ or "", documented.__name__
    test = doctest.DocTestParser().get_doctest(text, namespace, name, None, None)
    result = doctest.DocTestRunner().run(test)
    assert result.failed == 0, name
    return sum(not line.options.get(doctest.SKIP) for line in test.examples)


@pytest.mark.parametrize("name", EXPORTED)
def test_there_is_an_example_and_it_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = EXPORTED[name]
    assert run_examples(public, {public.__name__: public}) > 0


def test_the_examples_of_methods_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kinds = filter(inspect.isclass, EXPORTED.values())
    found = [getattr(kind, name, None) for kind in kinds for name in members(kind)]
    methods = dict.fromkeys(filter(inspect.isfunction, found))
    assert sum(run_examples(method, dict(EXPORTED)) for method in methods) > 0

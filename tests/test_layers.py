"""The package keeps its shape, in Cython as well as in Python.

Imports point down the layers and form no cycle. Above the models, a model is used only through
its public calls and its typed handle. No folder grows past about 20 modules.
"""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import sapwood

SOURCE = Path(__file__).parents[1] / "src" / "sapwood"
LAYERS = [
    {"cli"},
    {"server", "mlflow"},
    {"feeds"},
    {"evaluation"},
    {"streams"},
    {"catalog"},
    {"sharded"},
    {"boosting"},
    {"forest"},
    {"unlearning"},
    {"dynamic", "incremental"},
    {"splitting"},
    {"store"},
    {"model"},
    {"persistence"},
    {"tree"},
    {"table"},
    {"kernels"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
MAX_MODULES = 20
IMPORT = re.compile(
    r"^[ \t]*(?:from (?P<base>[\w.]+) )?c?import (?P<names>\([^)]*\)|[^#\n]*)", re.MULTILINE
)
DOCSTRING = re.compile(r'""".*?"""', re.DOTALL)


def module_name(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


FILES = sorted(path for path in SOURCE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd", ".pyi"))
MODULES = set(map(module_name, FILES))
# The package's own files only gather names from the layers.
LAYERED = [path for path in FILES if path.parent != SOURCE or not path.stem.startswith("__")]


def layer_of(module):
    return module.split(".")[1]


def imported(text):
    """The modules of sapwood that a file imports anywhere: also late, or only for its types."""
    found = set()
    for match in IMPORT.finditer(DOCSTRING.sub("", text)):
        base = match["base"]
        assert not (base or "").startswith("."), "a relative import"
        for name in re.findall(r"([\w.]+)(?: as \w+)?", re.sub("#.*", "", match["names"])):
            if base == "sapwood" and name in sapwood.__all__:
                found.add(getattr(sapwood, name).__module__)
            else:
                whole = f"{base}.{name}" if base else name
                found.add(whole if whole in MODULES else base)
    return found & MODULES - {"sapwood"}


def test_the_scan_sees_each_kind_of_import():
    text = """
from sapwood.kernels.lock cimport Lock
    import sapwood.cli as commands
from sapwood import (table,  # feeds
    DynamicTreeRegressor)
from sapwood.store import window
import numpy
"""
    expected = ["cli", "dynamic.estimators", "kernels.lock", "store.window", "table"]
    assert sorted(imported(text)) == [f"sapwood.{name}" for name in expected]


def test_imports_point_down():
    upward = [
        f"{path.relative_to(SOURCE)} imports {module}"
        for path in LAYERED
        for own in [layer_of(module_name(path))]
        for module in imported(path.read_text())
        if layer_of(module) != own and LEVEL[layer_of(module)] <= LEVEL[own]
    ]
    assert upward == []


def test_every_package_is_a_layer():
    assert {layer_of(module_name(path)) for path in LAYERED} <= LEVEL.keys()


def find_cycle(texts):
    """A cycle among `(module, text)` pairs, or None. A .pyx and its .pxd are one module."""
    graph = graphlib.TopologicalSorter()
    for module, text in texts:
        graph.add(module, *imported(text) - {module})
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_the_scan_sees_a_cycle_that_a_late_import_closes():
    first = ("sapwood.store.base", "from sapwood.store import window")
    second = ("sapwood.store.window", "def late():\n    from sapwood.store.base import KeyedModel")
    assert find_cycle([first]) is None
    assert set(find_cycle([first, second])) == {first[0], second[0]}


def test_no_import_cycle():
    assert find_cycle((module_name(path), path.read_text()) for path in LAYERED) is None


def intrusions(text):
    """The lines that use another module's private names, or hide a model's type from mypy."""
    nodes = list(ast.walk(ast.parse(text)))
    # A file may use the private names that it defines, on any object.
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }

    def is_private(name):
        # The methods of a named tuple only look private, and so does `os._exit`.
        public = own | {"_replace", "_asdict", "_fields", "_make", "_exit"}
        return name.startswith("_") and not name.endswith("__") and name not in public

    def intrudes(node):
        match node:
            case ast.Attribute(value=owner, attr=name):
                return is_private(name) and ast.unparse(owner) not in ("self", "cls", "super()")
            case ast.Call(func=ast.Name("getattr" | "hasattr" | "setattr"), args=[_, name, *_]):
                return isinstance(name, ast.Constant) and is_private(name.value)
            case ast.ImportFrom(names=names):
                return any(is_private(each.name) for each in names)
            case ast.arg(arg=name, annotation=ast.Name("Any")):
                return name == "model"
            case ast.AnnAssign(target=target, annotation=ast.Name("Any")):
                return ast.unparse(target).removeprefix("self.") == "model"
        return False

    return sorted({node.lineno for node in nodes if intrudes(node)})


def test_the_scan_sees_each_kind_of_intrusion():
    text = """from sapwood.store.base import _not_held
def fit(model: Any): ...
self.model._core = None
getattr(model, "_core")
self.model: Any = None
self._rows = other._rows + self._mine + model.__class__
def save(model: Model[Any]): ...
"""
    assert intrusions(text) == [1, 2, 3, 4, 5]


def test_models_are_used_through_their_interface():
    paths = [
        p for p in LAYERED if p.suffix == ".py" and LEVEL[layer_of(module_name(p))] < LEVEL["store"]
    ]
    found = [
        f"{path.relative_to(SOURCE)}:{line}"
        for path in paths
        for line in intrusions(path.read_text())
    ]
    assert found == []


def test_no_folder_is_crowded():
    files = [*FILES, *SOURCE.rglob("*.pxi")]
    modules = {path.with_suffix("") for path in files if path.stem != "__init__"}
    sizes = Counter(path.parent for path in modules)
    assert {folder: size for folder, size in sizes.items() if size > MAX_MODULES} == {}

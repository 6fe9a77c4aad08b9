"""Imports point down the list of layers, in Cython as well as in Python."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "sapwood"
LAYERS = [
    {"cli"},
    {"feeds"},
    {"evaluation"},
    {"streams"},
    {"catalog"},
    {"sharded"},
    {"forest"},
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
DOTTED = re.compile(r"^\s*(?:from|c?import) sapwood\.(\w+)", re.MULTILINE)
FROM_TOP = re.compile(r"^\s*from sapwood c?import (\([^)]*\)|.*)", re.MULTILINE)
RELATIVE = re.compile(r"^\s*from \.", re.MULTILINE)


def upward_imports(layer, text):
    names = set(DOTTED.findall(text))
    names.update(name for listed in FROM_TOP.findall(text) for name in re.findall(r"\w+", listed))
    return sorted(name for name in names - {layer} if name in LEVEL and LEVEL[name] <= LEVEL[layer])


def test_the_scan_sees_each_kind_of_import():
    text = """
from sapwood.incremental.adwin cimport Adwin
    import sapwood.cli
from sapwood import (table,
    catalog)
"""
    assert upward_imports("dynamic", text) == ["catalog", "cli", "incremental"]


def test_every_package_is_a_layer():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == LEVEL.keys() - {"catalog"}


@pytest.mark.parametrize("layer", sorted(LEVEL))
def test_imports_point_down(layer):
    paths = [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.p[yx]*")]
    texts = {path: path.read_text() for path in paths if path.suffix != ".pyc"}
    assert texts
    assert not [name for name, text in texts.items() if RELATIVE.search(text)]
    found = {name: upward_imports(layer, text) for name, text in texts.items()}
    assert not {name: layers for name, layers in found.items() if layers}

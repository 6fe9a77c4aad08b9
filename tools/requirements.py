"""Prints what the library requires, with the extras that are named, one requirement a line.

pip learns this only by building the library, and so could fetch nothing during the build.
"""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [line for name in sys.argv[1:] for line in project["optional-dependencies"][name]]
print(*project["dependencies"], *extras, sep="\n")

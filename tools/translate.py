"""Translates the Cython modules to C, for the build.

Meson would start Cython anew for each module, and starting up and collecting garbage would take
longer than the work. Here each core has one process. A module whose inputs are unchanged keeps its
C file as it is, so that Ninja does not compile it again.
"""

import argparse
import contextlib
import gc
import hashlib
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import Cython
from Cython.Build.Dependencies import create_dependency_tree
from Cython.Compiler import CmdLine, Main


def inputs_of(source: str) -> list[Path]:
    """The module, and every file that it cimports or includes, directly or not."""
    names = create_dependency_tree().all_dependencies(source)
    return sorted(Path(name).resolve() for name in names)


def translate(source: str, inputs: list[Path], target: Path, options: list[str]) -> bool:
    """Whether the C file is now up to date. Cython prints its own errors."""
    contents = [path.read_bytes() for path in inputs]
    digest = hashlib.sha256(repr((Cython.__version__, options, contents)).encode()).hexdigest()
    stamp = target.with_suffix(".digest")
    if target.exists() and stamp.exists() and stamp.read_text() == digest:
        return True
    stamp.unlink(missing_ok=True)  # a failed translation spoils the C file
    parsed, _ = CmdLine.parse_command_line([*options, source, "-o", str(target)])
    if Main.compile(source, parsed).num_errors:
        return False
    stamp.write_text(digest)
    gc.collect(0)  # only what this module left
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", required=True, help="the folder that holds the top package")
    parser.add_argument("--sources", nargs="+", required=True, type=Path)
    parser.add_argument("--targets", nargs="+", required=True, type=Path)
    parser.add_argument("--depfile", required=True, type=Path)
    parser.add_argument("options", nargs="*", help="Cython's own, after --")
    arguments = parser.parse_args()
    sources = [os.path.relpath(source, arguments.root) for source in arguments.sources]
    targets = [target.absolute() for target in arguments.targets]
    options = [arguments.options] * len(sources)

    # A container may see far more cores than it has time or memory for.
    pool = ProcessPoolExecutor(min(os.cpu_count() or 1, 8), initializer=gc.disable)
    with contextlib.chdir(arguments.root), pool:  # Cython looks there for what is cimported
        inputs = [inputs_of(source) for source in sources]
        if not all(pool.map(translate, sources, inputs, targets, options)):
            pool.shutdown(cancel_futures=True)
            sys.exit(1)
    words = [f"{arguments.targets[0]}:", *map(str, sorted(set().union(*inputs)))]
    arguments.depfile.write_text(" ".join(word.replace(" ", "\\ ") for word in words) + "\n")


if __name__ == "__main__":
    main()

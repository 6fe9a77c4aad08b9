"""Runs the benchmarks, and writes docs/performance.md, its plots, and two other pages' figures.

    python -m benchmarks.run                 # all of them
    python -m benchmarks.run window scale    # only these; the others keep their last results

Results are kept in build/benchmarks. Run it on an idle Linux machine, with SAPWOOD_DATA set.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.page import write_page

ROOT = Path(__file__).parents[1]
PARTS = {
    "window": "window --json",
    "window-million": "window --json --rows 1000000",
    "real-tables": "real_tables",
    "refitting": "refitting",
    "scale": "scale",
    "streams": "stream_speed --json",
    "forests": "forests --json --only adult,races",
    "threads": "forests --json --only threads",
    "saving": "saving --json",
    "following": "following --json",
    "exact": "forests --json --only exact",
}
# These print Markdown tables, which go on the page as they are.
TABLES = {
    "boosting-speed": "boosting speed",
    "boosting-updates": "boosting updates",
    "boosting-one-row": "boosting one_row",
    "boosting-accuracy": "boosting accuracy",
    "boosting-streams": "boosting streams",
    "boosting-threads": "boosting threads",
    "boosting-growth": "boosting growth",
    "boosting-long": "boosting long",
    "boosting-histories": "boosting_histories",
    "boosting-refit": "boosting_refit",
    "predictors": "predictors waits start onnx",
    "explaining": "explaining",
    "serving": "serving",
    "tree-quality": "tree_quality",
    "limits": "limits",
    "choosing": "choosing",
}
PARTS |= TABLES


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--page-only", action="store_true", help="measure nothing")
    options = parser.parse_args()
    for unknown in set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown!r}")
    folder = ROOT / "build" / "benchmarks"
    folder.mkdir(parents=True, exist_ok=True)
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for name in [] if options.page_only else options.parts or PARTS:
        print(f"measuring {name}", file=sys.stderr)
        command = [sys.executable, "-m", *f"benchmarks.{PARTS[name]}".split()]
        output = subprocess.check_output(command, cwd=ROOT, env=one_thread)
        (folder / f"{name}.txt").write_bytes(output)
    if absent := [name for name in PARTS if not (folder / f"{name}.txt").exists()]:
        sys.exit(f"the page is not written until these are measured too: {' '.join(absent)}")
    texts = {name: (folder / f"{name}.txt").read_text().strip() for name in PARTS}
    results = {name: text if name in TABLES else json.loads(text) for name, text in texts.items()}
    write_page(results, ROOT / "docs")


if __name__ == "__main__":
    main()

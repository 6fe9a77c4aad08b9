"""Runs the benchmarks, and puts what each part prints in its place in the docs.

    python -m benchmarks.run --jobs 2                 # all the parts, two at a time
    python -m benchmarks.run window "tuning normal"   # only these; words after a name go to it

A part's place is between `<!-- name -->` and `<!-- end -->`. It is filled as soon as the part
ends, and stays as it was if the part fails or prints nothing. Run this on an idle Linux machine,
with SAPWOOD_DATA set.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import date
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from benchmarks.page import DOCS, fill


class Part(NamedTuple):
    command: str
    peers: str = ""  # the packages whose versions are given below its figures
    alone: bool = False  # it times threads or servers by the clock, so it needs every core
    page: str = "performance.md"


PARTS = {
    "tuning": Part("tuning tables"),
    "tuning-next": Part("tuning next_rows", "LightGBM"),
    "intervals": Part("tuning intervals"),
    "boosting-speed": Part("boosting speed", "LightGBM xgboost-cpu"),
    "boosting-accuracy": Part("boosting accuracy", "LightGBM"),
    "boosting-updates": Part("boosting updates", "LightGBM"),
    "boosting-one-row": Part("boosting one_row", "onnxruntime"),
    "boosting-growth": Part("boosting growth", "LightGBM"),
    "boosting-long": Part("boosting long", "LightGBM"),
    "tuning-memory": Part("tuning memory"),
    "boosting-streams": Part("boosting streams"),
    "tuning-streams": Part("tuning streams"),
    "boosting-refit": Part("boosting_refit", "LightGBM"),
    "boosting-histories": Part("boosting_histories"),
    "tuning-histories": Part("boosting_histories --self-tuned"),
    "explaining": Part("explaining", "LightGBM"),
    "window": Part("trees.window", "scikit-learn LightGBM"),
    "real-tables": Part("trees.real_tables", "scikit-learn"),
    "scale": Part("trees.scale", "LightGBM"),
    "refitting": Part("trees.refitting", "scikit-learn LightGBM"),
    "tree-quality": Part("trees.quality", "LightGBM"),
    "river": Part("trees.stream_speed river", "river"),
    "capymoa": Part("trees.stream_speed capymoa"),
    "forests": Part("forests adult", "scikit-learn"),
    "forests-refresh": Part("forests refresh"),
    "forests-river": Part("forests races", "river"),
    "saving": Part("saving"),
    "following-file": Part("following file"),
    "live-scores": Part("following_live scores"),
    "live-waiting": Part("following_live waiting"),
    "limits": Part("limits"),
    "choosing": Part("choosing", "LightGBM", page="choosing.md"),
    "boosting-threads": Part("boosting threads", alone=True),
    "forests-threads": Part("forests threads", alone=True),
    "predictors": Part("predictors", alone=True),
    "serving": Part("serving", alone=True),
    "following-postgres": Part("following postgres", alone=True),
    "following-http": Part("following http", alone=True),
}


def caption(name):
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    machine = f"{os.cpu_count()} cores of {processor or 'an unnamed processor'}"
    peers = [f"{peer} {version(peer)}" for peer in PARTS[name].peers.split()]
    return f"<sub>{', '.join([f'`{name}`', str(date.today()), machine, *peers])}</sub>"


def measure(name, *arguments):
    command = [sys.executable, "-m", *f"benchmarks.{PARTS[name].command}".split(), *arguments]
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    start = time.monotonic()
    done = subprocess.run(
        command, cwd=DOCS.parent, env=one_thread, stdout=subprocess.PIPE, text=True
    )
    print(f"{name}, after {time.monotonic() - start:.0f} s:\n{done.stdout}", flush=True)
    return done


def run(requests, jobs):
    """Measure in the order given, and give the names of the parts that failed."""
    failed = []
    for alone, some in groupby(requests, lambda request: PARTS[request[0]].alone):
        pool = ThreadPoolExecutor(1 if alone else jobs)
        try:
            names = {pool.submit(measure, *request): request[0] for request in some}
            for future in as_completed(names):
                name, done = names[future], future.result()
                if done.returncode:
                    failed.append(name)
                elif text := done.stdout.strip():
                    fill(DOCS / PARTS[name].page, name, f"{text}\n\n{caption(name)}")
        finally:
            pool.shutdown(cancel_futures=True)  # after Ctrl-C, no other part starts
    return failed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--jobs", type=int, default=1, help="how many parts may run at once")
    options = parser.parse_args()
    requests = [given.split(" ") for given in options.parts or PARTS]
    for unknown in {name for name, *_ in requests} - set(PARTS):
        parser.error(f"there is no part {unknown!r}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if failed := run(requests, options.jobs):
        sys.exit(f"these failed, and keep their old figures: {' '.join(failed)}")


if __name__ == "__main__":
    main()

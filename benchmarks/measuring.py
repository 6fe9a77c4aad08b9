"""What the benchmarks share: the real tables, clocks, and memory, which is read from /proc."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

TRAINING_ROWS = 32_561  # Adult's own split; the other rows are its test set


def read(name):
    table = pq.read_table(Path(os.environ["SAPWOOD_DATA"], f"{name}.parquet"))
    return table.drop_columns("target"), table["target"].to_numpy()


def as_numbers(table):
    return np.column_stack(
        [
            (c.combine_chunks().dictionary_encode().indices if c.type == "string" else c)
            .to_numpy(zero_copy_only=False)
            .astype(float)
            for c in table.columns
        ]
    )


def least_seconds(calls, repeats, clock=time.process_time):
    """The calls take turns, so that a busy spell of the machine slows them all."""
    times = np.empty((repeats, len(calls)))
    for repeat in range(repeats):
        for at, call in enumerate(calls):
            start = clock()
            result = call()
            times[repeat, at] = clock() - start
            del result  # freeing it is not timed
    return times.min(axis=0)


def cpu_seconds(call, repeats=1):
    return least_seconds([call], repeats)[0]


def resident_megabytes(field="VmRSS"):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024e-6


def peak_megabytes():
    return resident_megabytes("VmHWM")


def forget_peak():
    """Start the peak again from the memory in use now, and give that."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_megabytes()


def in_new_process(function, *arguments):
    """So that memory which an earlier measurement freed is not used again unseen."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def call_named(*functions):
    """Call the function that the command line names first, with the words that follow."""
    by_name = {function.__name__: function for function in functions}
    if len(sys.argv) < 2 or sys.argv[1] not in by_name:
        sys.exit(f"name one of these: {', '.join(by_name)}")
    by_name[sys.argv[1]](*sys.argv[2:])

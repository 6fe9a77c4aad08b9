"""How quickly `sapwood fit` refuses files that pass a limit: `python -m benchmarks.limits`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.page import duration, heading, megabytes, report
from sapwood.streams import read
from tests.streams import oversized

MEGABYTES = 500
# The child runs under the cap on memory. It measures itself, from Linux's /proc.
CHILD = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]) * 10**6,) * 2)
from sapwood.cli.main import main
main(["fit", sys.argv[1], "-o", sys.argv[1] + ".sapwood"])
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(time.process_time(), int(peak[0]) / 1000)
"""


def main():
    heading("File", "Refused after", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        for name, (make, message) in oversized.cases(
            int(sys.argv[1]) if sys.argv[1:] else 400
        ).items():
            path.write_bytes(make())
            done = subprocess.run(
                [sys.executable, "-c", CHILD, path, str(MEGABYTES)], capture_output=True, text=True
            )
            assert message in done.stderr, done.stderr
            seconds, peak = map(float, done.stdout.split())
            report(name, duration(seconds), megabytes(peak))
        took = []
        for cell in ('<c r="C{0}" s="0"/>', '<c r="XFD{0}" s="0"/>'):
            path.write_bytes(oversized.far_cells(20_000, cell))
            start = time.process_time()
            read(path).read_all()
            took.append(time.process_time() - start)
        near, far = map(duration, took)
        print(
            f"\nA sheet of 20,000 rows that each have an empty cell in column XFD is read in {far},"
        )
        print(f"and in {near} if those cells are in column C.")


if __name__ == "__main__":
    main()

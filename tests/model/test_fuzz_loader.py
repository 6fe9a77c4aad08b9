import json
import subprocess
import sys


def test_no_file_with_valid_checksums_crashes_or_hangs_a_model(pytestconfig):
    command = [sys.executable, "-m", "tests.model.fuzz_loader", "40"]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, f"{run.stdout[-100:]}\n{run.stderr[-4000:]}"
    for kind, counts in json.loads(run.stdout.splitlines()[-1]).items():
        # A loader that refused everything, or nothing, would not have been tried.
        assert counts.keys() == {"refused", "worked"}, kind

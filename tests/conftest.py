import gc
import os
import signal
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Idle OpenMP threads, as in scikit-learn's boosting, would spin on the core of another worker.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all the libraries and all the tests


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("SAPWOOD_DATA")
    if not folder or not Path(folder).is_dir():
        absent = "SAPWOOD_DATA does not name a folder of real data sets"
        # A green run of CI must mean that these tests ran.
        (pytest.fail if os.environ.get("CI") else pytest.skip)(absent)
    return Path(folder)


@pytest.fixture(scope="session")
def real_data(data_folder):
    """`real_data("adult", limit=1000)` gives the features as an Arrow table, and the target."""

    def read(name, limit=None):
        table = pq.read_table(data_folder / f"{name}.parquet").slice(0, limit)
        return table.drop_columns("target"), table["target"].to_numpy()

    return read

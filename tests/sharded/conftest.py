import os

import distributed
import pytest

from sapwood.sharded import cluster

# Run first in every process of the cluster. It notes and stops any socket that leaves loopback.
GUARD = """
import os, sys

def guard(event, arguments):
    log = os.environ.get("SAPWOOD_TEST_SOCKETS")
    if log and event in ("socket.connect", "socket.bind", "socket.sendto"):
        if isinstance(address := arguments[1], tuple):
            with open(log, "a") as file:
                print(os.getpid(), address[0], file=file)
            if address[0] != "127.0.0.1":
                raise PermissionError(f"{address} is not on loopback")

sys.addaudithook(guard)
"""


@pytest.fixture(scope="package", autouse=True)
def sockets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    (folder / "sitecustomize.py").write_text(GUARD)
    log = folder / "log"
    log.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setenv("SAPWOOD_TEST_SOCKETS", str(log))
        exec(GUARD, {})
        yield log
    assert set(log.read_text().split()[1::2]) <= {"127.0.0.1"}


@pytest.fixture(scope="package")
def client(sockets):
    with cluster.local_cluster(2) as local, distributed.Client(local, set_as_default=False) as own:
        yield own

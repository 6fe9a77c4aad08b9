import importlib.util
import itertools
import os

import pytest

from sapwood.cli.main import main
from tests.feeds.helpers import Database
from tests.feeds.server import Server, find_programs

_numbers = itertools.count()


@pytest.fixture(scope="session")
def server():
    absent = None
    if importlib.util.find_spec("psycopg") is None:
        absent = "psycopg is not installed (pip install 'sapwood[postgres]')"
    elif not find_programs():
        absent = "no PostgreSQL server is installed (apt-get install postgresql)"
    if absent:
        (pytest.fail if os.environ.get("SAPWOOD_REQUIRE_POSTGRES") else pytest.skip)(absent)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)  # libpq would take an address from these
        with Server() as server:
            yield server


@pytest.fixture
def db(server):
    """An empty database."""
    admin, name = Database(server.url()), f"test{next(_numbers)}"
    admin(f"CREATE DATABASE {name}")
    database = Database(server.url(name))
    yield database
    database.close()
    database.drop_slots()
    database.close()
    admin(f"DROP DATABASE {name} WITH (FORCE)")
    admin.close()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sapwood"


@pytest.fixture
def command(capsys):
    """Runs `sapwood follow` in this process. Gives its status and all that it printed."""

    def run(*arguments):
        status = main(["follow", *map(str, arguments)])
        printed = capsys.readouterr()
        return status, printed.err + printed.out

    return run

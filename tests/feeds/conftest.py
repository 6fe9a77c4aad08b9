import importlib.util
import itertools
import os

import pytest

import sapwood
from sapwood.cli.main import main
from tests.feeds.helpers import Database, catch_up, held, lines
from tests.feeds.server import Server, find_programs, find_programs_of_18

_numbers = itertools.count()


def _serve(programs, remedy):
    absent = None
    if importlib.util.find_spec("psycopg") is None:
        absent = "psycopg is not installed (pip install 'sapwood[postgres]')"
    elif not programs:
        absent = f"the PostgreSQL server is not installed ({remedy})"
    if absent:
        (pytest.fail if os.environ.get("SAPWOOD_REQUIRE_POSTGRES") else pytest.skip)(absent)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)  # libpq would take an address from these
        with Server(programs) as server:
            yield server


@pytest.fixture(scope="session")
def server():
    yield from _serve(find_programs(), "apt-get install postgresql")


@pytest.fixture(scope="session")
def server_18():
    yield from _serve(find_programs_of_18(), "set SAPWOOD_POSTGRES_18 to 18's bin folder")


@pytest.fixture
def host(request):
    """The server that `db` is on: the system's, unless the test is marked `on_18` or `on_both`."""
    return request.getfixturevalue(getattr(request, "param", "server"))


@pytest.fixture
def db(host):
    """An empty database."""
    admin, name = Database(host.url()), f"test{next(_numbers)}"
    admin(f"CREATE DATABASE {name}")
    database = Database(host.url(name))
    yield database
    database.close()
    database.drop_slots()
    database.close()
    admin(f"DROP DATABASE {name} WITH (FORCE)")
    admin.close()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sapwood"


def _resume(source, model, path, options):
    model = sapwood.load(path) if path.exists() else model
    _, status = catch_up(source, model, save_to=path, **{"target": "y", **options})
    return held(sapwood.load(path)), status


@pytest.fixture
def sync(db, path):
    """Follows the table `t` into a new or the saved model, and gives the rows that it saves."""

    def run(model=None, url=db.url, **options):
        rows, run.status = _resume(url, model, path, {"table": "t", **options})
        return rows

    return run


@pytest.fixture
def file(tmp_path):
    (tmp_path / "events.jsonl").touch()
    return tmp_path / "events.jsonl"


@pytest.fixture
def apply(file, path):
    """Appends events, resumes the saved model on them, and gives the rows that it then saves."""

    def run(*events, model=None, **options):
        with file.open("a") as out:
            out.write(lines(*events))
        rows, run.status = _resume(file, model, path, {"key": "id", **options})
        return rows

    return run


@pytest.fixture
def command(capsys):
    """Runs `sapwood follow` in this process. Gives its status and all that it printed."""

    def run(*arguments):
        status = main(["follow", *map(str, arguments)])
        printed = capsys.readouterr()
        return status, printed.err + printed.out

    return run

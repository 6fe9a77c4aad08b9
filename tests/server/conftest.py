import pytest

from tests.model import zoo
from tests.server.running import Server


@pytest.fixture(scope="session")
def tree():
    """It knows age, member, plan and spend, and that the table also has id, note and level."""
    model = zoo.trained("fudy-wc", 200)
    model.metadata_.update(columns={"target": "level", "key": "id", "drop": ["note"]}, own="secret")
    return model


@pytest.fixture(scope="session")
def shared_server(tree, tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "m.sapwood"
    tree.save(path)
    with Server(path) as running:
        yield running


@pytest.fixture
def server(shared_server, tree):
    shared_server.publish(tree)
    return shared_server

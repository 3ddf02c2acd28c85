import pytest

from tests.interop.gateway import Gateway
from tests.interop.model import Model

PEER_TEST_SECONDS = 420


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(PEER_TEST_SECONDS))


@pytest.fixture(scope="session")
def model():
    model = Model()
    yield model
    model.close()


@pytest.fixture(scope="session")
def gateway(model, tmp_path_factory):
    """One Gateway for all tests, as it takes long to start. They keep to their own sessions."""
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), model).start()
    yield gateway
    gateway.stop()

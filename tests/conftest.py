import pytest
from hypothesis import settings

from tests import servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def rsyslog():
    with servers.Rsyslog() as server:
        yield server


@pytest.fixture(scope="session")
def opensearch():
    with servers.search_server() as server:
        yield server


@pytest.fixture(scope="session")
def kafka():
    return servers.Kafka()

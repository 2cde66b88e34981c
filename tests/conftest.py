import pytest
from hypothesis import settings

from siemguard.lab.traffic.zeek import write_zeek
from tests import servers
from tests.product import Sensor, attacked_office, siemguard, table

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


@pytest.fixture
def sensor(tmp_path):
    return Sensor(tmp_path)


@pytest.fixture
def attack_log(tmp_path):
    write_zeek(attacked_office(), path := tmp_path / "attack.log")
    return path


@pytest.fixture(scope="session")
def table_model(tmp_path_factory):
    """Trained on the old family of attacks alone."""
    directory = tmp_path_factory.mktemp("table")
    siemguard("train", table(directory / "train.csv", 0), "--output", directory / "model")
    return directory / "model"

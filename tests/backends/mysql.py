import pytest

from tests.support.servers import MariaDB


@pytest.fixture(scope="session")
def mysql_server():
    with MariaDB() as server:
        yield server


@pytest.fixture
def mysql_url(mysql_server):
    return mysql_server.url(mysql_server.new_database())

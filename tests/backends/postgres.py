import pytest

from tests.support.servers import Postgres


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    database = postgres_server.new_database()
    yield postgres_server.url(database)
    postgres_server.sql(f"DROP DATABASE {database} WITH (FORCE)")

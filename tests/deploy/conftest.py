import pytest
from harness import Postgres

from . import manual


@pytest.fixture(scope="package")
def guarded_postgres():
    """It asks for a password, but for the database `postgres`."""
    server = Postgres()
    (server.data / "pg_hba.conf").write_text(
        "host postgres assent 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256"
    )
    with server:
        yield server


@pytest.fixture
def database_url(guarded_postgres):
    return manual.create_database(guarded_postgres)

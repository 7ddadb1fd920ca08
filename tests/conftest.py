import contextlib
import os
from pathlib import Path

import pytest
from harness import Postgres, Replica, Tenant

REFUNDS = """\
roles: {support: {}}
actions:
  refund.execute:
    params: {amount: {type: number, min: 0.01}}
rules:
  - {id: small, action: refund.execute, roles: [support], when: params.amount <= 100, effect: allow}
  - {id: large, action: refund.execute, roles: [support], when: 100 < params.amount, effect: escalate}
  - {id: huge, action: refund.execute, when: params.amount > 1000, effect: deny}
  - {id: anything, action: "free.*", effect: allow}
"""


@pytest.fixture(scope="session")
def postgres():
    with Postgres(max_connections=200) as server:
        yield server


@pytest.fixture(scope="session")
def database(postgres):
    return postgres.create_database()


@pytest.fixture(scope="session")
def replicas(postgres, database):
    """Two replicas on one database, shared by all tests that break neither."""
    url, settings = postgres.url(database), {"ALLOW_PRIVATE_URLS": "true"}
    with Replica(url, **settings) as first, Replica(url, **settings) as second:
        yield first, second


@pytest.fixture
def tenant(replicas):
    """Its policy allows refunds up to 100, holds those up to 1,000, denies larger ones, and allows `free.*`."""
    return Tenant(replicas[0], REFUNDS)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.fixture
def serve(postgres, stack):
    """Starts replicas of this test's own, on a database of its own, which is `serve.database`."""

    def start(port=None, **settings):
        return stack.enter_context(Replica(postgres.url(start.database, port), **settings))

    start.database = postgres.create_database()
    return start


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    """No test reads or writes the developer's own notes or `dev` instance."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture(scope="session")
def test_data():
    """The folder of public test data."""
    if "ASSENT_TEST_DATA" not in os.environ:
        pytest.skip("needs ASSENT_TEST_DATA")
    return Path(os.environ["ASSENT_TEST_DATA"])

"""Fixtures for tests of the service. Each starts on first use, once for each pytest process."""

from contextlib import ExitStack

import pytest

from onnxmill_service.broker import Broker
from onnxmill_service.context import Service, prepare
from onnxmill_service.database.connections import Database
from onnxmill_service.settings import Settings
from tests.support.deployments import Deployment
from tests.support.servers import Postgres, Redis, S3Server, clean_environment


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with S3Server() as server:
        yield server


@pytest.fixture(scope="session")
def servers(postgres, redis_server, s3):
    return postgres, redis_server, s3


@pytest.fixture(scope="session")
def deployed(servers, tmp_path_factory):
    """The API and a worker on PostgreSQL, Redis and S3. It is shared: do not stop its processes."""
    with Deployment(tmp_path_factory.mktemp("deployed"), servers) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    """The API and a worker on SQLite and a folder. It is shared: do not stop its processes."""
    with Deployment(tmp_path_factory.mktemp("local")) as deployment:
        yield deployment


@pytest.fixture(params=["deployed", "local"])
def mill(request):
    """Run the test on each of the two shared deployments."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def deploy(tmp_path_factory):
    """Start deployments of the test's own, as `deploy(servers, lease_seconds=2)`. Each costs seconds of CPU."""
    with ExitStack() as stack:
        yield lambda *servers, **options: stack.enter_context(
            Deployment(tmp_path_factory.mktemp("own"), *servers, **options)
        )


@pytest.fixture(params=["postgresql", "sqlite"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def service(database_url, tmp_path, monkeypatch):
    """A `Service` in the test's own process, on a new database of each kind, with no API and no worker."""
    monkeypatch.setattr("os.environ", clean_environment())
    settings = Settings(data=tmp_path / "data", database_url=database_url)
    prepare(settings)
    service = Service(settings, Database(database_url), Broker(settings.broker_address))
    yield service
    service.database.engine.dispose()

"""PostgreSQL in a failover, behind a pooler, and with a URL's own options."""

from contextlib import suppress

import psycopg
import pytest
from fastapi.testclient import TestClient

from onnxmill_service.app import create_app
from onnxmill_service.broker import Broker
from onnxmill_service.context import Service
from onnxmill_service.database.connections import Database
from onnxmill_service.database.schema import migrate
from onnxmill_service.errors import Unavailable
from onnxmill_service.settings import Settings
from tests.support.postgres_setups import PgBouncer, PostgresPair, run_sql
from tests.support.servers import eventually


def count_once_more(database):
    with suppress(Unavailable), database.write() as connection:
        counting = "INSERT INTO job_totals VALUES ('m', 'l', 'b', 1, 0) ON CONFLICT (metric, label, bucket) DO UPDATE"
        return connection.exec_driver_sql(f"{counting} SET count = job_totals.count + 1 RETURNING count").scalar()
    return None


def api_on(url, folder):
    settings = Settings(data=folder, database_url=url)
    migrate(database := Database(url))
    return database, TestClient(create_app(Service(settings, database, Broker(settings.broker_address))))


@pytest.fixture(scope="module")
def pair():
    with PostgresPair() as servers:
        yield servers


def test_writes_go_on_after_a_failover_and_one_address_of_a_standby_is_not_ready(pair, tmp_path):
    url = pair.new_database()
    database = Database(url)
    _, at_one_address = api_on(pair.primary.url(url.rpartition("/")[2]), tmp_path)
    with at_one_address as api:
        assert count_once_more(database) == 1
        for count, status in ((2, 503), (3, 200)):
            pair.fail_over()
            assert eventually(lambda: count_once_more(database)) == count
            assert [api.get("/readyz").status_code for _ in range(2)] == [status, status]


def test_connections_that_turn_read_only_are_an_outage(pair, tmp_path):
    database, api = api_on(pair.primary.new_database(), tmp_path)
    try:
        with api, pytest.raises(Unavailable), database.read() as connection:
            run_sql(pair.primary, "ALTER SYSTEM SET default_transaction_read_only = on")
            run_sql(pair.primary, "SELECT pg_reload_conf()")
            eventually(lambda: connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on")
            assert api.get("/readyz").status_code == 503
            connection.exec_driver_sql("DELETE FROM jobs")
    finally:
        run_sql(pair.primary, "ALTER SYSTEM RESET default_transaction_read_only")
        run_sql(pair.primary, "SELECT pg_reload_conf()")
    assert eventually(lambda: count_once_more(database)) == 1


def test_clients_share_a_pooled_session_and_leave_no_setting_in_it(postgres):
    with PgBouncer(postgres) as pooler:
        url = pooler.in_front_of(postgres.new_database())
        first, second = Database(url), Database(url)
        migrate(first)
        assert [count_once_more(database) for _ in range(10) for database in (first, second)] == list(range(1, 21))
        with first.write() as connection:
            assert connection.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar() == "10s"
        with psycopg.connect(url) as stranger:
            assert stranger.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("0",)


def test_statements_are_prepared_without_a_pooler(postgres):
    with Database(postgres.url()).read() as connection:
        counts = [connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar() for _ in range(9)]
    assert counts[-1] == 1


@pytest.mark.parametrize(("query", "seconds"), [("", "3"), ("?connect_timeout=17", "17")])
def test_the_urls_own_options_win(postgres, query, seconds):
    with Database(postgres.url() + query).read() as connection:
        assert connection.connection.driver_connection.info.get_parameters()["connect_timeout"] == seconds

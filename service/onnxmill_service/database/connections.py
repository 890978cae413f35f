"""Connections and transactions. Functions that take a `Connection` never commit: whoever opened it does."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic_core
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.pool import ConnectionPoolEntry

from onnxmill_service.errors import InvalidSettings, Unavailable

POOL_SIZE = 10
TRUSTED_SECONDS = 0.25
SQLITE_SPARE_BYTES = 2**20
SQLITE_SET_UP = ("PRAGMA journal_mode = WAL", "PRAGMA foreign_keys = ON")
SQLITE_DEFAULTS = {"timeout": "15"}
# After a failover the old address may still answer, as a standby.
POSTGRESQL_DEFAULTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "target_session_attrs": "read-write"}
# A process that is paused in the middle of a transaction must not hold its locks for ever. Behind a pooler, a
# setting for the whole session would stay with other clients instead.
POSTGRESQL_BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'"
READ_ONLY_SQLSTATE = "25006"


class Database:
    def __init__(self, address: str) -> None:
        self.engine = _create_engine(_parse(address))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Lend a connection on which each statement stands alone."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if _is_outage(error):
                raise Unavailable("The database is unavailable. Try again shortly.") from error
            raise

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Lend a connection in a transaction, which commits unless the block raises."""
        with self.read() as connection, connection.begin():
            # SQLite waits for its one write lock only if asked for it at the start.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.dialect.name == "sqlite" else POSTGRESQL_BEGIN)
            yield connection

    def check_writable(self) -> None:
        """Raise `Unavailable` unless a job could be stored now."""
        with self.read() as connection:
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql("DELETE FROM jobs WHERE false")
                return
            connection.exec_driver_sql("SELECT 1 FROM jobs LIMIT 1")
        file = str(self.engine.url.database)
        if not os.access(file, os.W_OK) or shutil.disk_usage(file).free < SQLITE_SPARE_BYTES:
            raise Unavailable("The database's disk is full, or cannot be written to.")


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Return an INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def make_sqlite_folder(url: URL) -> None:
    folder = Path(str(url.database)).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidSettings(
            f"Cannot make the folder {folder}: {error.strerror}. Choose another with --data."
        ) from None


def _is_outage(error: exc.DBAPIError | exc.TimeoutError) -> bool:
    return isinstance(error, exc.OperationalError | exc.TimeoutError) or error.connection_invalidated


def _parse(address: str) -> URL:
    try:
        url = make_url(address) if address.startswith("sqlite") else _with_all_hosts(address)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query={**POSTGRESQL_DEFAULTS, **url.query})
    if url.get_backend_name() == "sqlite" and url.database:
        return url.set(query={**SQLITE_DEFAULTS, **url.query})
    raise InvalidSettings("ONNXMILL_DATABASE_URL must be postgresql://user:password@host/name or sqlite:///path.")


def _with_all_hosts(address: str) -> URL:
    """libpq takes several hosts as `@first:5432,second:5432/`, and SQLAlchemy only in the query."""
    hosts = re.search(r"(?:@|://)([^@/?]+,[^@/?]+)(?=[/?][^@]*$|$)", address)
    if hosts is None:
        return make_url(address)
    url = make_url(address[: hosts.start(1)] + address[hosts.end(1) :])
    return url.update_query_pairs([("host", host) for host in hosts[1].split(",")])


def _create_engine(url: URL) -> Engine:
    is_sqlite = url.get_backend_name() == "sqlite"
    if is_sqlite:
        make_sqlite_folder(url)
    engine = create_engine(
        url,
        isolation_level="AUTOCOMMIT",  # a poll is then one round trip, and `write` begins its own transaction
        pool_size=POOL_SIZE,
        max_overflow=POOL_SIZE,
        pool_timeout=10,
        hide_parameters=True,
        json_deserializer=pydantic_core.from_json,
        json_serializer=lambda value: pydantic_core.to_json(value, inf_nan_mode="strings").decode(),
    )
    if is_sqlite:
        event.listen(engine, "connect", _set_up_sqlite)
    else:
        event.listen(engine, "connect", _suit_pooler)
        event.listen(engine, "checkout", _check_primary)
        event.listen(engine, "handle_error", _drop_read_only_connections)
    return engine


def _set_up_sqlite(connection: Any, _: object) -> None:
    for statement in SQLITE_SET_UP:
        connection.execute(statement)
    connection.commit()


def _suit_pooler(connection: Any, _: object) -> None:
    """A pooler such as PgBouncer makes up a process id, and may pass each statement to another session."""
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    connection.commit()


def _check_primary(connection: Any, record: ConnectionPoolEntry, _: object) -> None:
    """As `pool_pre_ping` does, but not for a connection checked a moment ago: it would double a poll's queries."""
    now = time.monotonic()
    if now - record.info.setdefault("checked_at", now) < TRUSTED_SECONDS:
        return
    record.info["checked_at"] = now
    try:
        is_primary = connection.execute("SHOW transaction_read_only").fetchone() == ("off",)
    except connection.Error as error:
        raise exc.InvalidatePoolError from error
    if not is_primary:
        raise exc.InvalidatePoolError


def _drop_read_only_connections(context: ExceptionContext) -> None:
    if getattr(context.original_exception, "sqlstate", None) == READ_ONLY_SQLSTATE:
        context.is_disconnect = True

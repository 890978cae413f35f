"""Connections and transactions. Functions that take a `Connection` never commit: whoever opened it does."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic_core
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.pool import ConnectionPoolEntry

from onnxmill_service.errors import InvalidSettings, Unavailable

POOL_SIZE = 10
TRUSTED_IDLE_SECONDS = 0.25
SQLITE_SET_UP = ("PRAGMA journal_mode = WAL", "PRAGMA foreign_keys = ON")
# A process that is paused in the middle of a transaction must not hold its locks for ever.
POSTGRESQL_SET_UP = ("SET idle_in_transaction_session_timeout = '10s'",)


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
            connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.dialect.name == "sqlite" else "BEGIN")
            yield connection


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
        url = make_url(address)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        return url
    raise InvalidSettings("ONNXMILL_DATABASE_URL must be postgresql://user:password@host/name or sqlite:///path.")


def _create_engine(url: URL) -> Engine:
    is_sqlite = url.get_backend_name() == "sqlite"
    if is_sqlite:
        make_sqlite_folder(url)
    engine = create_engine(
        url,
        isolation_level="AUTOCOMMIT",  # a poll is then one round trip, and `write` begins its own transaction
        connect_args={"timeout": 15} if is_sqlite else {"connect_timeout": 3, "tcp_user_timeout": 10_000},
        pool_size=POOL_SIZE,
        max_overflow=POOL_SIZE,
        pool_timeout=10,
        hide_parameters=True,
        json_serializer=lambda value: pydantic_core.to_json(value, inf_nan_mode="strings").decode(),
    )

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        for statement in SQLITE_SET_UP if is_sqlite else POSTGRESQL_SET_UP:
            connection.execute(statement)
        connection.commit()

    if not is_sqlite:
        _ping_after_idling(engine)
    return engine


def _ping_after_idling(engine: Engine) -> None:
    """As `pool_pre_ping` does, but not for a connection that worked a moment ago: it would double a poll's queries."""

    @event.listens_for(engine, "checkin")
    def note_the_time(_: object, record: ConnectionPoolEntry) -> None:
        record.info["idle_since"] = time.monotonic()

    @event.listens_for(engine, "checkout")
    def ping(connection: Any, record: ConnectionPoolEntry, _: object) -> None:
        if time.monotonic() - record.info.get("idle_since", math.inf) > TRUSTED_IDLE_SECONDS:
            try:
                engine.dialect.do_ping(connection)
            except engine.dialect.loaded_dbapi.Error as error:
                raise exc.InvalidatePoolError from error

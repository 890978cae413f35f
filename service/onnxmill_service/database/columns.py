"""What the tables are made of."""

import secrets
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Float, Integer, MetaData, TypeDecorator, literal
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_N_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_index",
        "ck": "%(table_name)s_%(constraint_name)s_check",
    }
)

Serial = BigInteger().with_variant(Integer(), "sqlite")  # SQLite numbers only an INTEGER key by itself
Document = JSON(none_as_null=True)


class Moment(TypeDecorator[datetime]):
    """A time in UTC, which SQLite stores without its zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Now(FunctionElement[datetime]):
    """The database's time, plus some seconds. Leases go by this one clock, so the hosts' clocks need not agree."""

    type = Moment()
    inherit_cache = True

    def __init__(self, plus_seconds: float = 0) -> None:
        super().__init__(literal(float(plus_seconds), Float))


@compiles(Now, "postgresql")
def _now_in_postgresql(now: Now, compiler: SQLCompiler, **options: Any) -> str:
    return f"(statement_timestamp() + make_interval(secs => {compiler.process(now.clauses, **options)}))"


@compiles(Now, "sqlite")
def _now_in_sqlite(now: Now, compiler: SQLCompiler, **options: Any) -> str:
    return f"strftime('%Y-%m-%d %H:%M:%f000', 'now', {compiler.process(now.clauses, **options)} || ' seconds')"


def new_id() -> str:
    return secrets.token_hex(12)

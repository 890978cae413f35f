"""API keys. A key is long and random, so a plain hash of it is safe to store."""

import hashlib
import re
import secrets
import time
from datetime import datetime
from functools import lru_cache

from pydantic import BaseModel
from sqlalchemy import Connection, bindparam, func, select, update

from onnxmill.core.errors import suggest
from onnxmill_service.access.callers import Caller, Role
from onnxmill_service.database.columns import Now
from onnxmill_service.database.connections import Database, upsert
from onnxmill_service.database.tables import api_keys
from onnxmill_service.errors import Conflict, InvalidRequest, NotFound, Unauthorized
from onnxmill_service.uris import canonical_prefix

ADMIN = Caller("admin", "admin")
"""The holder of `ONNXMILL_API_KEY`."""

REMEMBERED_SECONDS = 1
"""The API asks the database about a key this seldom, or that would be half the work of a poll."""

_CALLER_BY_HASH = select(api_keys.c.name, api_keys.c.role, api_keys.c.prefixes).where(
    api_keys.c.sha256 == bindparam("sha256"), api_keys.c.revoked_at.is_(None)
)


class KeyInfo(BaseModel):
    name: str
    role: Role
    prefixes: list[str] | None
    created_at: datetime
    revoked_at: datetime | None


def new_secret() -> str:
    return f"omk_{secrets.token_hex(24)}"


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def create_key(connection: Connection, name: str, role: Role, prefixes: list[str]) -> str:
    """Return the secret, which is not kept."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", name):
        raise InvalidRequest("A key's name is up to 64 lower-case letters, digits, dots, dashes and underscores.")
    try:
        prefixes = [canonical_prefix(prefix) for prefix in prefixes]
    except ValueError as error:
        raise InvalidRequest(f"A prefix is not valid: {error}") from None
    secret = new_secret()
    row = {"name": name, "sha256": hash_secret(secret), "role": role, "prefixes": prefixes or None, "created_at": Now()}
    statement = upsert(connection, api_keys).values(row).on_conflict_do_nothing().returning(api_keys.c.name)
    if name == ADMIN.name or not connection.scalar(statement):
        raise Conflict(f"The name {name!r} is taken, if only by a revoked key. Choose another.")
    return secret


def revoke_key(connection: Connection, name: str) -> None:
    revoke = update(api_keys).where(api_keys.c.name == name)
    if not connection.execute(revoke.values(revoked_at=func.coalesce(api_keys.c.revoked_at, Now()))).rowcount:
        raise NotFound(f"No key is named {name!r}.{suggest(name, connection.scalars(select(api_keys.c.name)))}")


def is_revoked(connection: Connection, name: str) -> bool:
    return connection.scalar(select(api_keys.c.revoked_at).where(api_keys.c.name == name)) is not None


def list_keys(connection: Connection) -> list[KeyInfo]:
    rows = connection.execute(select(api_keys).order_by(api_keys.c.name))
    return [KeyInfo.model_validate(row, from_attributes=True) for row in rows]


def find_caller(database: Database, secret: str) -> Caller:
    return _caller_during(time.monotonic() // REMEMBERED_SECONDS, database, hash_secret(secret))


@lru_cache(maxsize=1024)
def _caller_during(period: float, database: Database, sha256: str) -> Caller:
    with database.read() as connection:
        if row := connection.execute(_CALLER_BY_HASH, {"sha256": sha256}).first():
            return Caller(row.name, row.role, row.prefixes)
    raise Unauthorized("The key is unknown or revoked. An operator makes keys with `onnxmill keys create`.")

"""`Idempotency-Key`: a request that is sent again makes nothing new."""

import hashlib
import json
from dataclasses import dataclass

from pydantic import BaseModel
from sqlalchemy import Connection, select

from onnxmill_service.access.callers import Caller
from onnxmill_service.database.columns import Now
from onnxmill_service.database.connections import upsert
from onnxmill_service.errors import IdempotencyKeyReused
from onnxmill_service.jobs.tables import idempotency_keys


@dataclass(frozen=True)
class Once:
    caller: Caller
    key: str | None
    request: BaseModel

    def made_earlier(self, connection: Connection) -> str | None:
        """Return the id of what the same request made before."""
        if self.key is None:
            return None
        keys = idempotency_keys.c
        query = select(idempotency_keys).where(keys.caller == self.caller.name, keys.key == self.key)
        row = connection.execute(query).first()
        if row and row.request_sha256 != self._request_sha256():
            raise IdempotencyKeyReused("This Idempotency-Key came with another request before. Use a new one for each.")
        return row.made_id if row else None

    def reserve(self, connection: Connection, new_id: str) -> str:
        """Return `new_id`, which the caller must then make in this transaction, or the id from a request that won."""
        if self.key is None:
            return new_id
        statement = upsert(connection, idempotency_keys).values(
            caller=self.caller.name,
            key=self.key,
            request_sha256=self._request_sha256(),
            made_id=new_id,
            created_at=Now(),
        )
        connection.execute(statement.on_conflict_do_nothing())
        return self.made_earlier(connection) or new_id

    def _request_sha256(self) -> str:
        fields = self.request.model_dump(mode="json", exclude_unset=True)
        text = json.dumps([type(self.request).__name__, fields], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

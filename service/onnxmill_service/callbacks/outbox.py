"""Queues callbacks, hands them to senders, and records how each attempt went."""

import random
import socket
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import httpx
import pydantic_core
from sqlalchemy import Connection, insert, select, update

from onnxmill.core.schemas.base import Page
from onnxmill.core.schemas.triggers import Callback
from onnxmill_service.callbacks.addresses import checked_addresses
from onnxmill_service.database.columns import Now, new_id
from onnxmill_service.database.paging import Paging, read_page
from onnxmill_service.database.tables import IS_PENDING, callbacks
from onnxmill_service.errors import InvalidRequest
from onnxmill_service.settings import Settings

MINUTE, HOUR = 60, 3600
RETRY_SECONDS = (1, 5, 30, 2 * MINUTE, 10 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 24 * HOUR, 24 * HOUR)
SEND_SECONDS = 15
HOLD_SECONDS = 2 * SEND_SECONDS
"""How long a sender has a callback to itself. If it dies, another tries after this."""


class CallbackMessage(NamedTuple):
    number: int
    id: str
    subject_id: str
    url: str
    body: str
    attempts: int


class DeliveryFailure(NamedTuple):
    reason: str
    is_final: bool = False
    retry_after: float = 0


def check_callback(settings: Settings, url: str | None) -> None:
    """Refuse at submission what is known by then. A host's name is looked up only when the callback is sent."""
    if url is None:
        return
    if not settings.callback_secrets():
        raise InvalidRequest("Callbacks need a signing secret. The operator can set ONNXMILL_CALLBACK_SECRET.")
    with suppress(socket.gaierror):
        checked_addresses(httpx.URL(url), settings.allow_callbacks, look_up=False)


def add_callback(connection: Connection, url: str, kind: Literal["job", "batch"], data: dict[str, Any]) -> None:
    """`data` has the `id` and the final `state`, and little else: the receiver can ask for the rest."""
    body = {"type": f"{kind}.{data['state']}", "timestamp": datetime.now(UTC), "data": data}
    row = {"id": f"msg_{new_id()}", "subject_id": data["id"], "url": url, "body": pydantic_core.to_json(body).decode()}
    connection.execute(insert(callbacks).values(**row, state="pending", attempts=0, due_at=Now(), created_at=Now()))


_DUE = select(callbacks.c.number).where(IS_PENDING, callbacks.c.due_at <= Now()).order_by(callbacks.c.due_at)


def has_due(connection: Connection) -> bool:
    return connection.scalar(_DUE.limit(1)) is not None


def take_due(connection: Connection, most: int) -> Sequence[CallbackMessage]:
    due = connection.scalars(_DUE.limit(most).with_for_update(skip_locked=True)).all()
    taking = update(callbacks).where(callbacks.c.number.in_(due))
    taking = taking.values(attempts=callbacks.c.attempts + 1, due_at=Now(HOLD_SECONDS))
    return [
        CallbackMessage(*row) for row in connection.execute(taking.returning(*callbacks.c[CallbackMessage._fields]))
    ]


def record_attempt(connection: Connection, message: CallbackMessage, failure: DeliveryFailure | None) -> None:
    outcome: dict[str, Any] = {"state": "delivered", "last_error": None}
    if failure and (failure.is_final or message.attempts > len(RETRY_SECONDS)):
        outcome = {"state": "failed", "last_error": failure.reason}
    elif failure:
        pause = RETRY_SECONDS[message.attempts - 1] * random.uniform(0.8, 1.2)
        outcome = {"due_at": Now(max(pause, min(failure.retry_after, 24 * HOUR))), "last_error": failure.reason}
    is_this_attempt = (callbacks.c.number == message.number) & (callbacks.c.attempts == message.attempts)
    connection.execute(update(callbacks).where(is_this_attempt).values(outcome))


def list_callbacks(connection: Connection, subject_id: str, paging: Paging) -> Page[Callback]:
    query = select(callbacks).where(callbacks.c.subject_id == subject_id)
    return read_page(connection, query, callbacks.c.number, paging, lambda row: Callback.model_validate(row._asdict()))

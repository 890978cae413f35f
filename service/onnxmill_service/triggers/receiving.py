"""Takes a sender's post. Each event is stored in one transaction with the job or batch that it makes."""

import hashlib
from typing import Any

from sqlalchemy import Connection, update

from onnxmill.core.errors import Error, LimitExceeded
from onnxmill.core.schemas.triggers import Delivery
from onnxmill_service.access.callers import Permissions
from onnxmill_service.batches.accepting import NewBatch, add_batch
from onnxmill_service.context import Service
from onnxmill_service.database.columns import Now, new_id
from onnxmill_service.database.connections import upsert
from onnxmill_service.errors import QueueFull, Unauthorized, Unavailable
from onnxmill_service.jobs.accepting import NewJob, add_jobs, store_pipeline
from onnxmill_service.pipelines.queries import choose_pipeline
from onnxmill_service.triggers.providers.contract import Event, Ignored, Post
from onnxmill_service.triggers.providers.registry import PROVIDERS
from onnxmill_service.triggers.reactions import Reactor
from onnxmill_service.triggers.saved import SavedTrigger, load_trigger
from onnxmill_service.triggers.tables import deliveries

MAX_EVENTS = 100
MAX_STORED_CHARACTERS = 8000
WEAK_KEY_SECONDS = 600
"""For how long the same body counts as a repeat, from a sender that gives its deliveries no id."""

Reaction = NewJob | NewBatch | Ignored | Error


def receive(service: Service, name: str, post: Post) -> list[Delivery]:
    """Raise only for a false secret, or for what the sender should send again later."""
    with service.database.read() as connection:
        trigger = load_trigger(connection, name)
        if not PROVIDERS[trigger.options.provider].is_authentic(post, trigger.secret):
            raise Unauthorized(
                f"The post lacks the trigger's secret, as {trigger.options.provider} sends it, or is stale."
            )
        reactor = Reactor(connection, Permissions(service.settings, trigger.caller), trigger)
        reactions = [(event, _react(reactor, event)) for event in _read(trigger, post)]
    body = _storable(post.body[: MAX_STORED_CHARACTERS + len(trigger.secret)].decode(errors="replace"), trigger)
    with service.database.write() as connection:
        inbox = Reactor(connection, reactor.permissions, trigger)
        stored = [_store(inbox, event if isinstance(event, Event) else None, does, body) for event, does in reactions]
    if any(delivery.job_id and not delivery.repeats for delivery in stored):
        service.broker.wake("default")
    return stored


def _read(trigger: SavedTrigger, post: Post) -> list[Event | Ignored | Error]:
    events: list[Event | Ignored | Error] = []
    try:
        for event in PROVIDERS[trigger.options.provider].read(post, trigger.options.interests()):
            if len(events) == MAX_EVENTS:
                raise LimitExceeded(f"A post may hold at most {MAX_EVENTS} events.")
            events.append(event)
    except (ValueError, RecursionError) as error:
        events.append(Error(f"The post cannot be used as {trigger.options.provider} sends them: {error}"))
    return events or [Ignored("The post holds no event.")]


def _react(reactor: Reactor, event: Event | Ignored | Error) -> Reaction:
    try:
        return reactor.react(event) if isinstance(event, Event) else event
    except (QueueFull, Unavailable):
        raise
    except Error as refusal:
        return refusal


def _store(reactor: Reactor, event: Event | None, reaction: Reaction, body: str) -> Delivery:
    connection, trigger = reactor.connection, reactor.trigger
    row: dict[str, Any] = {"id": new_id(), "trigger_name": trigger.name, "body": body, "received_at": Now()}
    row["source"] = event and str(reaction.source if isinstance(reaction, NewJob) else event.source)
    if isinstance(reaction, Ignored):
        row |= {"outcome": "ignored", "reason": _storable(reaction.reason, trigger)}
    elif isinstance(reaction, Error):
        row |= {"outcome": "refused", "reason": _storable(reaction.message, trigger)}
    elif event:
        row |= {"outcome": "accepted", "key": _key(connection, trigger, event)}
        row["job_id" if isinstance(reaction, NewJob) else "batch_id"] = reaction.id
    storing = upsert(connection, deliveries).values(row)
    storing = storing.on_conflict_do_update(
        index_elements=["trigger_name", "key"], set_={"repeats": deliveries.c.repeats + 1}
    )
    delivery = Delivery.model_validate(connection.execute(storing.returning(deliveries)).one()._asdict())
    if isinstance(reaction, NewBatch) and not delivery.repeats:
        add_batch(connection, reaction)
    elif isinstance(reaction, NewJob) and not delivery.repeats:
        pipeline, name = choose_pipeline(connection, trigger.options.pipeline)
        digest = store_pipeline(connection, pipeline)
        add_jobs(connection, reactor.permissions, [reaction], digest, trigger.options, pipeline_name=name)
    return delivery


def _key(connection: Connection, trigger: SavedTrigger, event: Event) -> str:
    key = hashlib.sha256(event.key.encode()).hexdigest()
    if event.is_key_weak:
        earlier = (deliveries.c.trigger_name == trigger.name) & (deliveries.c.key == key)
        is_old = deliveries.c.received_at < Now(-WEAK_KEY_SECONDS)
        connection.execute(update(deliveries).where(earlier, is_old).values(key=None))
    return key


def _storable(text: str, trigger: SavedTrigger) -> str:
    """A template may put the secret in the body, and PostgreSQL holds no NUL."""
    return text.replace(trigger.secret, "[secret]").replace("\0", "\ufffd")[:MAX_STORED_CHARACTERS]

"""Any sender that can post JSON with a token, such as W&B or CI. The source is at a JSON pointer in the body."""

from collections.abc import Iterator
from dataclasses import replace

from onnxmill_service.batches.destinations import ModelIdentity
from onnxmill_service.triggers.webhooks import Event, EventFilter, Ignored, Provider, Webhook, has_token
from onnxmill_service.uris import Uri

DEFAULT_POINTERS = ("/source", "/uri")


def read(post: Webhook, event_filter: EventFilter) -> Iterator[Event | Ignored]:
    sent_key = post.headers.get("idempotency-key") or post.headers.get("webhook-id")
    event = event_at_pointer(post.json, event_filter.pointer, sent_key or post.fingerprint)
    yield replace(event, is_key_weak=not sent_key) if isinstance(event, Event) else event


def event_at_pointer(document: object, pointer: str | None, key: str) -> Event | Ignored:
    pointers = DEFAULT_POINTERS if pointer is None else [pointer]
    text = next((found for at in pointers if isinstance(found := _follow(document, at), str)), None)
    if text is None:
        return Ignored(
            f"The body has no source at {' or '.join(pointers)}. Send one there, or set the trigger's pointer."
        )
    model, version = (_follow(document, at) for at in ("/model", "/version"))
    naming = ModelIdentity(*(str(name) if isinstance(name, str | int) else None for name in (model, version)))
    return Event(key, Uri.parse(text.strip()), naming=naming, is_folder=text.strip().endswith("/"))


def _follow(document: object, pointer: str) -> object:
    for token in pointer.split("/")[1:]:
        members = {str(index): item for index, item in enumerate(document)} if isinstance(document, list) else document
        document = members.get(token.replace("~1", "/").replace("~0", "~")) if isinstance(members, dict) else None
    return document


PROVIDER = Provider(read, has_token)

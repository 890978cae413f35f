"""CloudEvents over HTTP: binary, structured or batched. The source is at a JSON pointer in an event's data."""

from collections.abc import Iterator
from urllib.parse import unquote

from onnxmill_service.triggers.providers.generic import event_at_pointer
from onnxmill_service.triggers.webhooks import Event, EventFilter, Ignored, Provider, Webhook, has_token, matches


def read(post: Webhook, event_filter: EventFilter) -> Iterator[Event | Ignored]:
    for event in _events(post):
        match event:
            case {"type": str(kind)} if event_filter.events and not matches(kind, event_filter.events):
                yield Ignored(f"The type {kind!r} is not among the trigger's events.")
            case {"specversion": _, "type": _, "source": str(source), "id": str(event_id), **rest}:
                yield event_at_pointer(rest.get("data"), event_filter.pointer, key=repr((source, event_id)))
            case _:
                raise ValueError("a CloudEvent needs an id, a source, a specversion and a type")


def _events(post: Webhook) -> list[object]:
    if post.headers.get("content-type", "").lower().startswith("application/cloudevents"):
        return post.json if isinstance(post.json, list) else [post.json]
    attributes = {name[3:]: unquote(value) for name, value in post.headers.items() if name.startswith("ce-")}
    return [{**attributes, "data": post.json}]


PROVIDER = Provider(read, has_token)

"""The filer's webhook, which tells of every entry: folders, parts of uploads and versions too."""

import re
from collections.abc import Iterator

from onnxmill_service.batches.destinations import ModelIdentity
from onnxmill_service.triggers.webhooks import Event, EventFilter, Ignored, Provider, Webhook, has_token
from onnxmill_service.uris import Uri

_OBJECT = re.compile(r"/buckets/(?!\.|[^/]+/\.uploads/)(?P<path>[^/]+/.+?)(\.versions/v_(?P<version>\w+))?", re.DOTALL)


def read(post: Webhook, event_filter: EventFilter) -> Iterator[Event | Ignored]:
    match post.json:
        case {"event_type": "create" | "update", "key": str(key), "message": {"new_entry": dict(entry)} as message}:
            found = _OBJECT.fullmatch(key)
            if entry.get("is_directory") or not found:
                yield Ignored(f"{key} is a folder, or one of the server's own files.")
            elif not _etag(entry) or _content(entry) == _content(message.get("old_entry")):
                yield Ignored(f"{key} has no new content.")  # it is a delete marker, or was only tagged
            else:
                source, version = Uri.parse(f"s3://{found['path']}"), found["version"]
                yield Event(f"{key} {_content(entry)}", source, version, ModelIdentity(version=version))
        case {"event_type": str(kind), "key": str()}:
            yield Ignored(f"{kind} makes no new object.")
        case _:
            raise ValueError("it is no SeaweedFS event")


def _etag(entry: object) -> object:
    match entry:
        case {"extended": {"Seaweed-X-Amz-ETag": etag}} | {"attributes": {"md5": etag}}:
            return etag
    return None


def _content(entry: object) -> object:
    """With the time of writing, the same bytes uploaded on another day are a new event."""
    match entry:
        case {"attributes": {"mtime": modified}}:
            return _etag(entry), modified
    return _etag(entry)


PROVIDER = Provider(read, has_token, events=["object_created"])

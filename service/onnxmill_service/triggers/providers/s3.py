"""S3's event records, from MinIO or AWS: directly, through SNS, or through EventBridge."""

import re
from collections.abc import Iterator
from urllib.parse import unquote_plus

from onnxmill_service.batches.destinations import ModelIdentity
from onnxmill_service.triggers.webhooks import Event, EventFilter, Ignored, Provider, Webhook, has_token
from onnxmill_service.uris import Uri

_SNS_URL = re.compile(r"https://sns\.[a-z0-9-]+\.amazonaws\.com(\.cn)?/[!-~]*")


def read(post: Webhook, event_filter: EventFilter) -> Iterator[Event | Ignored]:
    match post.json:
        case {"Type": "Notification", "Message": str(message)}:
            yield from read(Webhook(post.headers, message.encode()), event_filter)
        case {"Type": "SubscriptionConfirmation", "SubscribeURL": str(url)} if _SNS_URL.fullmatch(url):
            yield Ignored(f"SNS asks to confirm the subscription. To do so, open {url}")
        case {"Type": "UnsubscribeConfirmation"}:
            yield Ignored("SNS has ended the subscription.")
        case {"Event": "s3:TestEvent"}:
            yield Ignored("S3's test event.")
        case {"Records": list(records)}:
            yield from map(_from_record, records)
        case {"source": "aws.s3", "detail-type": "Object Created", "detail": detail}:
            yield _from_eventbridge(detail)
        case {"source": "aws.s3", "detail-type": str(kind)}:
            yield Ignored(f"{kind} makes no new object.")
        case _:
            raise ValueError("it is no S3 event")


def _from_record(record: object) -> Event | Ignored:
    match record:
        case {"eventName": str(name)} if not re.fullmatch(r"(s3:)?ObjectCreated:(Put|Post|Copy|Complete\w+)", name):
            return Ignored(f"{name} makes no new object.")  # MinIO counts a new tag as ObjectCreated:PutTagging
        case {"s3": {"bucket": {"name": str(bucket)}, "object": {"key": str(key)} as found}}:
            return _created(
                bucket, unquote_plus(key), found.get("versionId"), found.get("sequencer") or found.get("eTag")
            )
    raise ValueError("a record names no bucket and key")


def _from_eventbridge(detail: object) -> Event | Ignored:
    match detail:
        case {"bucket": {"name": str(bucket)}, "object": {"key": str(key)} as found}:
            # AWS does not say whether this key is encoded as a record's is.
            return _created(bucket, unquote_plus(key), found.get("version-id"), found.get("sequencer"), raw_key=key)
    raise ValueError("the event names no bucket and key")


def _created(bucket: str, key: str, version: object, sequencer: object, raw_key: str | None = None) -> Event | Ignored:
    if key.endswith("/"):
        return Ignored(f"{key} is a folder.")
    source = Uri("s3", (bucket,)) / key
    version_id = version if isinstance(version, str) and version not in ("", "null") else None
    other_spelling = Uri("s3", (bucket,)) / raw_key if raw_key and raw_key != key else None
    return Event(
        f"{source} {sequencer}", source, version_id, ModelIdentity(version=version_id), other_spelling=other_spelling
    )


PROVIDER = Provider(read, has_token, events=["object_created"])

"""The hub's webhooks. They list no files, so a new commit makes one batch over the whole repository."""

import re
from collections.abc import Iterator

from onnxmill_service.batches.destinations import ModelIdentity
from onnxmill_service.triggers.webhooks import Event, EventFilter, Ignored, Provider, Webhook, matches, same_secret
from onnxmill_service.uris import Uri

_EVENTS = {"heads": "push", "tags": "tag", "pr": "pull_request"}
_REF = re.compile(r"refs/(heads|tags|pr)/(.+)")


def is_authentic(post: Webhook, secret: str) -> bool:
    return same_secret(post.headers.get("x-webhook-secret", ""), secret)


def read(post: Webhook, event_filter: EventFilter) -> Iterator[Event | Ignored]:
    match post.json:
        case {"event": {"scope": "repo.content"}, "repo": {"type": "model", "name": str(repo)}, "updatedRefs": [*refs]}:
            # `repo.headSha` is always main's, whichever ref moved.
            yield from (_from_ref(post, repo, ref, event_filter) for ref in refs)
        case {"event": {"scope": str(scope)}, "repo": {"type": str(kind)}}:
            yield Ignored(f"A {scope} event of a {kind} brings no new model.")
        case _:
            raise ValueError("it is no Hugging Face event")


def _from_ref(post: Webhook, repo: str, update: object, event_filter: EventFilter) -> Event | Ignored:
    match update:
        case {"ref": str(ref), "newSha": str(commit)} if parts := _REF.fullmatch(ref):
            kind, name = _EVENTS[parts[1]], parts[2]
            if kind not in event_filter.events:
                return Ignored(f"{ref} moved, and {kind} is not among the trigger's events.")
            globs = event_filter.refs or ["main" if kind == "push" else "*"]
            if not (matches(name, globs) or matches(ref, globs)):
                return Ignored(f"{ref} is not among the trigger's refs.")
            key = f"{post.headers.get('webhook-id', post.fingerprint)} {commit}"
            naming = ModelIdentity(repo.rpartition("/")[2], name if kind == "tag" else commit)
            return Event(key, Uri.parse(f"hf://{repo}@{commit}"), naming=naming, is_folder=True)
        case {"ref": str(ref)}:
            return Ignored(f"{ref} was deleted, or is no branch, tag or pull request.")
    raise ValueError("an updated ref has no name")


PROVIDER = Provider(read, is_authentic, events=list(_EVENTS.values()))

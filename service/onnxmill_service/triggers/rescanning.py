"""Catches up on events that were dropped, with one batch over the trigger's source. The cache skips what is done."""

from onnxmill_service.access.callers import Permissions
from onnxmill_service.batches.accepting import add_batch
from onnxmill_service.batches.destinations import Naming
from onnxmill_service.context import Service
from onnxmill_service.errors import InvalidRequest
from onnxmill_service.stores.uris import Uri
from onnxmill_service.triggers.reactions import Reactor
from onnxmill_service.triggers.saved import get_trigger, load_trigger


def rescan(service: Service, permissions: Permissions, name: str) -> str:
    """Return the batch's id."""
    with service.database.read() as connection:
        trigger = load_trigger(connection, get_trigger(connection, permissions, name).name)
        if trigger.options.provider == "sagemaker":
            raise InvalidRequest("A listing does not tell which packages were approved. Send those as a batch.")
        if trigger.options.source is None:
            raise InvalidRequest("A rescan lists the trigger's `source`. Put the trigger again with one.")
        source = Uri.parse(trigger.options.source)
        model = source.segments[1].partition("@")[0] if source.scheme == "hf" and len(source.segments) > 1 else None
        reactor = Reactor(connection, Permissions(service.settings, trigger.caller), trigger)
        batch = reactor.batch(source, Naming(source.name if source.scheme == "models" else model))
    with service.database.write() as connection:
        add_batch(connection, batch)
    return batch.id

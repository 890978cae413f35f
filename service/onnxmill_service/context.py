"""What one process holds for its whole life, and how it starts."""

import gc
import os
import signal
import sys
import threading
from dataclasses import dataclass

from onnxmill_service.broker import Broker
from onnxmill_service.database.connections import Database
from onnxmill_service.database.schema import migrate, open_database
from onnxmill_service.logs import configure_logs
from onnxmill_service.settings import Settings
from onnxmill_service.stores.registry import store_for
from onnxmill_service.stores.tie import tie_store


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    broker: Broker


def start_process(settings: Settings) -> Service:
    """Set up the API's or a worker's process. Raise unless the database answers and has this release's schema."""
    gc.freeze()  # or every full collection would walk all that the imports made
    configure_logs(settings)
    if settings.stop_with_stdin:
        threading.Thread(target=_stop_when_stdin_closes, daemon=True).start()
    service = Service(settings, open_database(settings), Broker(settings.broker_address))
    service.broker.refuse_unusable()
    return service


def _stop_when_stdin_closes() -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def prepare(settings: Settings, *, adopt_store: bool = False) -> None:
    """Make what the API and the workers expect to find."""
    database = Database(settings.database_address)
    migrate(database)
    store_for(settings.store_uri).prepare(settings.store_uri)
    tie_store(database, settings.store_uri, adopt=adopt_store)
    Broker(settings.broker_address).prepare()

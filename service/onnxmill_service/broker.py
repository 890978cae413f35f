"""The messages that wake workers. A message names no job, so one that is lost or doubled does no harm."""

import logging
import re
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_args
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError
from sqlalchemy import NullPool, create_engine, make_url
from sqlalchemy.exc import SADeprecationWarning, SQLAlchemyError

from onnxmill.core.schemas.jobs import Queue
from onnxmill_service.database.connections import make_sqlite_folder
from onnxmill_service.errors import InvalidSettings, Unavailable

RUN_JOBS = "onnxmill.run_jobs"
SQL_TRANSPORT = "sqla+"
# With ack emulation, a message that ends while Redis is down keeps its place in the worker for ever. All that the
# emulation offers is to send a lost message again, which the sweeper does anyway.
REDIS_OPTIONS = {"socket_connect_timeout": 2, "socket_timeout": 5, "ack_emulation": False}

log = logging.getLogger(__name__)


def broker_queue(queue: str) -> str:
    return f"onnxmill.{queue}"


def celery_app(address: str) -> Celery:
    app = Celery("onnxmill", set_as_current=False, fixups=[])
    # Unlike `broker_url`, these two do not yield to another application's CELERY_BROKER_URL.
    url = _with_certificate_check(address)
    app.conf.update(broker_read_url=url, broker_write_url=url)
    app.conf.update(task_ignore_result=True, task_publish_retry=False)
    warnings.filterwarnings("ignore", category=SADeprecationWarning, module="kombu")
    if address.startswith(SQL_TRANSPORT):
        make_sqlite_folder(make_url(address.removeprefix(SQL_TRANSPORT)))
    else:
        app.conf.broker_transport_options = dict(REDIS_OPTIONS)
    return app


def _with_certificate_check(address: str) -> str:
    """Left to itself, kombu accepts any certificate."""
    if not address.startswith("rediss://"):
        return address
    parts = urlsplit(address)
    options = {"ssl_cert_reqs": "required", **dict(parse_qsl(parts.query))}
    if not re.fullmatch("required|optional|none|CERT_(REQUIRED|OPTIONAL|NONE)", options["ssl_cert_reqs"]):
        raise InvalidSettings("ONNXMILL_BROKER_URL: ssl_cert_reqs must be `required`, `optional` or `none`.")
    return parts._replace(query=urlencode(options)).geturl()


class Broker:
    """Sends from a thread of its own, so that a broker that is down or slow holds up no request."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._app = celery_app(address)
        self._app.conf.broker_transport_options = {**self._app.conf.broker_transport_options, "max_retries": 0}
        self._sender = ThreadPoolExecutor(1, "broker")
        self._unsent: set[str] = set()
        self._lock = threading.Lock()

    def wake(self, queue: str) -> None:
        """Wake one worker, which wakes the next if more jobs wait. Call this after the commit."""
        with self._lock:
            if queue not in self._unsent:
                self._unsent.add(queue)
                self._sender.submit(self._send, queue)

    def _send(self, queue: str) -> None:
        with self._lock:
            self._unsent.remove(queue)
        try:
            self._app.send_task(RUN_JOBS, queue=broker_queue(queue))
        except (OperationalError, SQLAlchemyError) as error:
            log.warning("Cannot wake a worker (%s). Jobs wait until the broker is back.", type(error).__name__)

    def refuse_unusable(self) -> None:
        """Raise for a Redis that answers and can never serve. One that is down may yet come up."""
        if self._address.startswith(SQL_TRANSPORT):
            return
        try:
            with self._app.connection_for_write() as connection:
                channel: Any = connection.ensure_connection(max_retries=0).default_channel
                is_cluster = channel.client.info("cluster").get("cluster_enabled")
        except (OperationalError, RedisError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise InvalidSettings(
                    f"Redis's certificate is not trusted: {error}\n"
                    "Name its authority in ONNXMILL_BROKER_URL, as in rediss://host:6379/0?ssl_ca_certs=/path/ca.pem."
                ) from None
            is_cluster = "cluster mode" in str(error)  # the answer to choosing any database but 0
        if is_cluster:
            raise InvalidSettings("ONNXMILL_BROKER_URL names a Redis in cluster mode, which Celery cannot use.")

    def prepare(self) -> None:
        """Make a SQL broker's tables and queues now, since processes that start together would race to."""
        self.refuse_unusable()
        if self._address.startswith(SQL_TRANSPORT):
            with self._app.connection_for_write() as connection:
                for queue in get_args(Queue):
                    self._app.amqp.queues[broker_queue(queue)](connection.default_channel).declare()

    def discard_delivered(self) -> None:
        """A SQL broker never deletes a message by itself."""
        if self._address.startswith(SQL_TRANSPORT):
            engine = create_engine(self._address.removeprefix(SQL_TRANSPORT), poolclass=NullPool)
            with engine.begin() as connection:
                connection.exec_driver_sql("DELETE FROM kombu_message WHERE NOT visible")

    def ping(self) -> None:
        try:
            with self._app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
        except OperationalError as error:
            raise Unavailable("The broker does not answer.") from error

"""Log lines, as JSON or as text, each with the job that the thread is working on."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from onnxmill_service.settings import Settings

# At lower levels these print headers, statements and URLs, which hold credentials.
QUIET_LIBRARIES = ("alembic", "boto3", "botocore", "celery", "httpcore", "httpx", "kombu", "sqlalchemy", "urllib3")

_fields: ContextVar[Mapping[str, object]] = ContextVar("log_fields")


@contextmanager
def log_fields(**fields: object) -> Iterator[None]:
    token = _fields.set({**_fields.get({}), **fields})
    try:
        yield
    finally:
        _fields.reset(token)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields.get({}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _fields.get({}).items())
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower():7} {record.message}{fields}"


def _drop_query(record: logging.LogRecord) -> bool:
    """Some senders of webhooks put their secret in the query string."""
    if isinstance(record.args, tuple):
        record.args = tuple(part.partition("?")[0] if isinstance(part, str) else part for part in record.args)
    return True


def configure_logs(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else TextFormatter())
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in QUIET_LIBRARIES:
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("uvicorn.access").addFilter(_drop_query)

"""Alembic runs this on the connection, and in the transaction, that `onnxmill_service.database.schema` opened."""

from typing import Literal

from alembic import context

from onnxmill_service.database.columns import UtcDateTime
from onnxmill_service.database.tables import metadata


def render_item(kind: str, item: object, _: object) -> str | Literal[False]:
    """A migration names only SQLAlchemy's own types, so that it keeps its meaning when ours change."""
    return "sa.DateTime(timezone=True)" if kind == "type" and isinstance(item, UtcDateTime) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_item=render_item,
    render_as_batch=True,  # SQLite alters a table by copying it
)
context.run_migrations()

from sqlalchemy import Column, Index, Integer, Table, Text, text

from onnxmill_service.database.columns import Moment, Serial, metadata

IS_PENDING = text("state = 'pending'")

# The outbox. A row is written in the transaction that ends its job or batch.
callbacks = Table(
    "callbacks",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, nullable=False),
    Column("subject_id", Text, nullable=False, index=True),
    Column("url", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due_at", Moment, nullable=False),
    Column("last_error", Text),
    Column("created_at", Moment, nullable=False),
    Index("callbacks_to_send", "due_at", postgresql_where=IS_PENDING, sqlite_where=IS_PENDING),
)

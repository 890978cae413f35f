from sqlalchemy import Column, ForeignKey, Index, Integer, Table, Text, UniqueConstraint

from onnxmill_service.database.columns import Document, Moment, Serial, metadata

triggers = Table(
    "triggers",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("secret", Text, nullable=False),  # not hashed, since checking a signature needs it
    Column("request", Document, nullable=False),
    Column("submitted_by", Text, nullable=False),
    Column("submitter_prefixes", Document),
    Column("updated_at", Moment, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, nullable=False),
    Column("trigger_name", ForeignKey(triggers.c.name, ondelete="CASCADE"), nullable=False),
    Column("key", Text),  # only an accepted event holds its key, so one that was refused may be sent again
    Column("outcome", Text, nullable=False),
    Column("reason", Text),
    Column("source", Text),
    Column("job_id", Text),
    Column("batch_id", Text),
    Column("repeats", Integer, nullable=False, default=0),
    Column("body", Text, nullable=False),
    Column("received_at", Moment, nullable=False),
    UniqueConstraint("trigger_name", "key"),
    Index("deliveries_by_trigger", "trigger_name", "number"),
)

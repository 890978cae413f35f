from sqlalchemy import Column, Table, Text

from onnxmill_service.database.columns import Moment, metadata

unfinished_writes = Table(
    "unfinished_writes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("uri", Text, nullable=False),
    Column("writer", Text, nullable=False),
    Column("started_at", Moment, nullable=False),
)

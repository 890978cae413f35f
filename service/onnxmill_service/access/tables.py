from sqlalchemy import Column, Table, Text

from onnxmill_service.database.columns import Document, Moment, metadata

# A revoked key keeps its row, so that its name, which jobs record, is never given to another.
api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sha256", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("prefixes", Document),
    Column("created_at", Moment, nullable=False),
    Column("revoked_at", Moment),
)

from sqlalchemy import Column, ForeignKey, Integer, Table, Text, UniqueConstraint

from onnxmill_service.database.columns import Moment, Serial, metadata
from onnxmill_service.jobs.tables import pipeline_documents

# Rows are only ever added.
saved_pipelines = Table(
    "saved_pipelines",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("digest", ForeignKey(pipeline_documents.c.digest), nullable=False),
    Column("saved_by", Text, nullable=False),
    Column("saved_at", Moment, nullable=False),
    UniqueConstraint("name", "version"),
)

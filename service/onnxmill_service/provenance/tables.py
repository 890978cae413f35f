from sqlalchemy import Boolean, Column, ForeignKey, Index, Table, Text

from onnxmill_service.database.columns import Document, Moment, metadata
from onnxmill_service.jobs.tables import jobs, pipeline_documents

# One row for each job that succeeded, written with that state and never changed.
provenance = Table(
    "provenance",
    metadata,
    Column("job_id", ForeignKey(jobs.c.id), primary_key=True),
    Column("source_uri", Text, nullable=False),
    Column("source_digest", Text, nullable=False, index=True),
    Column("source_files", Document, nullable=False),
    Column("samples", Document, nullable=False),
    Column("result_uri", Text, nullable=False),
    Column("result_digest", Text, nullable=False, index=True),
    Column("result_files", Document, nullable=False),
    Column("copied_files", Document, nullable=False),
    Column("pipeline_digest", ForeignKey(pipeline_documents.c.digest), nullable=False),
    Column("report", Document, nullable=False),
    Column("tools", Document, nullable=False),
    Column("cached", Boolean, nullable=False),
    Column("cached_from", Text),
    Column("cache_key", Text),
    Column("same_bytes", Boolean),
    Column("statement", Document, nullable=False),
    Column("worker", Text, nullable=False),
    Column("submitted_by", Text, nullable=False),
    Column("started_at", Moment, nullable=False),
    Column("finished_at", Moment, nullable=False),
    Index("provenance_by_source", "source_uri", "finished_at"),
    Index("provenance_by_cache_key", "cache_key", "finished_at"),
)

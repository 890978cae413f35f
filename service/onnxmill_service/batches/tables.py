from typing import get_args

from sqlalchemy import BigInteger, Boolean, CheckConstraint, Column, ForeignKey, Index, Integer, Table, Text, text

from onnxmill.core.verify_options import Level
from onnxmill_service.database.columns import Document, Moment, Serial, metadata
from onnxmill_service.jobs.tables import pipeline_documents

IS_PLANNING = text("stage IN ('listing', 'queuing')")
IS_UNFINISHED = text("finished_at IS NULL")

# Kept in step with the jobs, in the transactions that change them, so that reading a batch's status counts nothing.
COUNTERS = ("total", "jobs", "succeeded", "failed", "cancelled", "cached", *get_args(Level))

batches = Table(
    "batches",
    metadata,
    Column("number", Serial, primary_key=True),  # the order of arrival
    Column("id", Text, nullable=False, unique=True),
    # The request.
    Column("source", Text),
    Column("selection", Document, nullable=False),
    Column("destination", Text, nullable=False),
    Column("destination_root", Text, nullable=False),
    Column("destination_template", Text, nullable=False),
    Column("naming", Document, nullable=False),
    Column("pipeline_digest", ForeignKey(pipeline_documents.c.digest), nullable=False),
    Column("pipeline_name", Text),
    Column("options", Document, nullable=False),
    Column("dry_run", Boolean, nullable=False),
    Column("submitted_by", Text, nullable=False),
    Column("submitter_prefixes", Document),
    # How far planning has come. The number of pages done fences every write of a planner.
    Column("stage", Text, nullable=False),
    Column("pages", Integer, nullable=False, default=0),
    Column("listed_to", Text),
    Column("not_before", Moment, nullable=False),
    Column("error", Document),
    *(Column(name, Integer, nullable=False, default=0) for name in COUNTERS),
    Column("created_at", Moment, nullable=False),
    Column("finished_at", Moment),
    CheckConstraint("stage IN ('listing', 'queuing', 'done', 'stopped')", name="stage"),
    Index("batches_to_plan", "not_before", postgresql_where=IS_PLANNING, sqlite_where=IS_PLANNING),
    Index("batches_unfinished", "submitted_by", postgresql_where=IS_UNFINISHED, sqlite_where=IS_UNFINISHED),
)
ENDED_JOBS = batches.c.succeeded + batches.c.failed + batches.c.cancelled

# The models that have no job yet. All are found before any is queued, so that a batch with a conflict runs nothing.
planned_models = Table(
    "planned_models",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("batch_id", ForeignKey(batches.c.id), nullable=False),
    Column("source", Text, nullable=False),
    Column("destination", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Index("planned_models_in_order", "batch_id", "number"),
)

from sqlalchemy import BigInteger, CheckConstraint, Column, Float, ForeignKey, Index, Integer, Table, Text, text

from onnxmill_service.database.columns import Document, Moment, Serial, metadata

# A planner uses a partial index only if the query repeats its condition with no parameter in it.
IS_QUEUED = text("state = 'queued'")
IS_PUBLISHING = text("intent IS NOT NULL")

# Stored once, however many jobs run it.
pipeline_documents = Table(
    "pipeline_documents",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("document", Document, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("number", Serial, primary_key=True),  # the order of arrival
    Column("id", Text, nullable=False, unique=True),
    # The request.
    Column("source", Text, nullable=False),
    Column("source_version_id", Text),
    Column("destination", Text, nullable=False),
    Column("pipeline_digest", ForeignKey(pipeline_documents.c.digest), nullable=False),
    Column("pipeline_name", Text),
    Column("options", Document, nullable=False),
    Column("batch_id", Text),
    Column("replay_of", Text),
    Column("submitted_by", Text, nullable=False),
    Column("submitter_prefixes", Document),
    # Its place in the queue.
    Column("state", Text, nullable=False),
    Column("queue", Text, nullable=False),
    Column("not_before", Moment),
    Column("crashes", Integer, nullable=False),
    Column("outages", Integer, nullable=False),
    # The current attempt, whose number fences every write of a worker.
    Column("attempt", Integer, nullable=False),
    Column("worker", Text),
    Column("lease_expires_at", Moment),
    Column("progress", Document),
    Column("timeline", Document),
    Column("intent", Document),
    Column("error", Document),
    Column("created_at", Moment, nullable=False),
    Column("started_at", Moment),
    Column("finished_at", Moment),
    CheckConstraint("state IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name="state"),
    CheckConstraint("(state = 'running') = (lease_expires_at IS NOT NULL)", name="lease"),
    CheckConstraint("(state IN ('queued', 'running')) = (finished_at IS NULL)", name="finished"),
    Index("jobs_to_claim", "queue", "batch_id", "number", postgresql_where=IS_QUEUED, sqlite_where=IS_QUEUED),
    Index("jobs_by_state", "state", "number"),
    Index("jobs_by_source", "source", "number"),
    Index("jobs_by_destination", "destination"),  # so that a trigger knows the service's own output
    Index("jobs_by_batch", "batch_id", "number"),
    Index("jobs_by_batch_and_state", "batch_id", "state", "number"),
    # One job at a time publishes to a destination.
    Index("jobs_publishing", "destination", unique=True, postgresql_where=IS_PUBLISHING, sqlite_where=IS_PUBLISHING),
)

job_labels = Table(
    "job_labels",
    metadata,
    Column("label", Text, primary_key=True),  # name=value
    Column("job_number", ForeignKey(jobs.c.number), primary_key=True),
)

# Each folder above a job's source. An index on the source cannot give those under a prefix in order of arrival.
job_folders = Table(
    "job_folders",
    metadata,
    Column("folder", Text, primary_key=True),
    Column("job_number", ForeignKey(jobs.c.number), primary_key=True),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("caller", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("request_sha256", Text, nullable=False),
    Column("made_id", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
)

# Running totals, so that a scrape of the metrics never counts a million jobs.
job_totals = Table(
    "job_totals",
    metadata,
    Column("metric", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("bucket", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
    Column("seconds", Float, nullable=False),
)

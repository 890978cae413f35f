"""Create the tables"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("prefixes", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("api_keys_pkey")),
        sa.UniqueConstraint("sha256", name=op.f("api_keys_sha256_key")),
    )
    op.create_table(
        "callbacks",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("subject_id", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("callbacks_pkey")),
    )
    with op.batch_alter_table("callbacks", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("callbacks_subject_id_index"), ["subject_id"], unique=False)
        batch_op.create_index(
            "callbacks_to_send",
            ["due_at"],
            unique=False,
            postgresql_where=sa.text("state = 'pending'"),
            sqlite_where=sa.text("state = 'pending'"),
        )

    op.create_table(
        "idempotency_keys",
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("request_sha256", sa.Text(), nullable=False),
        sa.Column("made_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("caller", "key", name=op.f("idempotency_keys_pkey")),
    )
    op.create_table(
        "job_totals",
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("bucket", sa.Text(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("seconds", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("metric", "label", "bucket", name=op.f("job_totals_pkey")),
    )
    op.create_table(
        "pipeline_documents",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("document", sa.JSON(none_as_null=True), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pipeline_documents_pkey")),
    )
    op.create_table(
        "triggers",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("request", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("submitted_by", sa.Text(), nullable=False),
        sa.Column("submitter_prefixes", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("triggers_pkey")),
        sa.UniqueConstraint("name", name=op.f("triggers_name_key")),
    )
    op.create_table(
        "unfinished_writes",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("uri", sa.Text(), nullable=False),
        sa.Column("writer", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("unfinished_writes_pkey")),
    )
    op.create_table(
        "batches",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("selection", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("destination_root", sa.Text(), nullable=False),
        sa.Column("destination_template", sa.Text(), nullable=False),
        sa.Column("naming", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("pipeline_digest", sa.Text(), nullable=False),
        sa.Column("pipeline_name", sa.Text(), nullable=True),
        sa.Column("options", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("dry_run", sa.Boolean(), nullable=False),
        sa.Column("submitted_by", sa.Text(), nullable=False),
        sa.Column("submitter_prefixes", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("pages", sa.Integer(), nullable=False),
        sa.Column("listed_to", sa.Text(), nullable=True),
        sa.Column("not_before", sa.DateTime(timezone=True), nullable=False),
        sa.Column("error", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("total", sa.Integer(), nullable=False),
        sa.Column("jobs", sa.Integer(), nullable=False),
        sa.Column("succeeded", sa.Integer(), nullable=False),
        sa.Column("failed", sa.Integer(), nullable=False),
        sa.Column("cancelled", sa.Integer(), nullable=False),
        sa.Column("cached", sa.Integer(), nullable=False),
        sa.Column("none", sa.Integer(), nullable=False),
        sa.Column("structure", sa.Integer(), nullable=False),
        sa.Column("regional", sa.Integer(), nullable=False),
        sa.Column("numeric", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint("stage IN ('listing', 'queuing', 'done', 'stopped')", name=op.f("batches_stage_check")),
        sa.ForeignKeyConstraint(
            ["pipeline_digest"], ["pipeline_documents.digest"], name=op.f("batches_pipeline_digest_fkey")
        ),
        sa.PrimaryKeyConstraint("number", name=op.f("batches_pkey")),
        sa.UniqueConstraint("id", name=op.f("batches_id_key")),
    )
    with op.batch_alter_table("batches", schema=None) as batch_op:
        batch_op.create_index(
            "batches_to_plan",
            ["not_before"],
            unique=False,
            postgresql_where=sa.text("stage IN ('listing', 'queuing')"),
            sqlite_where=sa.text("stage IN ('listing', 'queuing')"),
        )
        batch_op.create_index(
            "batches_unfinished",
            ["submitted_by"],
            unique=False,
            postgresql_where=sa.text("finished_at IS NULL"),
            sqlite_where=sa.text("finished_at IS NULL"),
        )

    op.create_table(
        "deliveries",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("trigger_name", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("job_id", sa.Text(), nullable=True),
        sa.Column("batch_id", sa.Text(), nullable=True),
        sa.Column("repeats", sa.Integer(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["trigger_name"], ["triggers.name"], name=op.f("deliveries_trigger_name_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("number", name=op.f("deliveries_pkey")),
        sa.UniqueConstraint("trigger_name", "key", name=op.f("deliveries_trigger_name_key_key")),
    )
    with op.batch_alter_table("deliveries", schema=None) as batch_op:
        batch_op.create_index("deliveries_by_trigger", ["trigger_name", "number"], unique=False)

    op.create_table(
        "jobs",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("source_version_id", sa.Text(), nullable=True),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("pipeline_digest", sa.Text(), nullable=False),
        sa.Column("pipeline_name", sa.Text(), nullable=True),
        sa.Column("options", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("batch_id", sa.Text(), nullable=True),
        sa.Column("replay_of", sa.Text(), nullable=True),
        sa.Column("submitted_by", sa.Text(), nullable=False),
        sa.Column("submitter_prefixes", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("not_before", sa.DateTime(timezone=True), nullable=True),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("outages", sa.Integer(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("lease_expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("progress", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("timeline", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("intent", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("error", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint("(state = 'running') = (lease_expires_at IS NOT NULL)", name=op.f("jobs_lease_check")),
        sa.CheckConstraint(
            "(state IN ('queued', 'running')) = (finished_at IS NULL)", name=op.f("jobs_finished_check")
        ),
        sa.CheckConstraint(
            "state IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name=op.f("jobs_state_check")
        ),
        sa.ForeignKeyConstraint(
            ["pipeline_digest"], ["pipeline_documents.digest"], name=op.f("jobs_pipeline_digest_fkey")
        ),
        sa.PrimaryKeyConstraint("number", name=op.f("jobs_pkey")),
        sa.UniqueConstraint("id", name=op.f("jobs_id_key")),
    )
    with op.batch_alter_table("jobs", schema=None) as batch_op:
        batch_op.create_index("jobs_by_batch", ["batch_id", "number"], unique=False)
        batch_op.create_index("jobs_by_batch_and_state", ["batch_id", "state", "number"], unique=False)
        batch_op.create_index("jobs_by_destination", ["destination"], unique=False)
        batch_op.create_index("jobs_by_source", ["source", "number"], unique=False)
        batch_op.create_index("jobs_by_state", ["state", "number"], unique=False)
        batch_op.create_index(
            "jobs_publishing",
            ["destination"],
            unique=True,
            postgresql_where=sa.text("intent IS NOT NULL"),
            sqlite_where=sa.text("intent IS NOT NULL"),
        )
        batch_op.create_index(
            "jobs_to_claim",
            ["queue", "batch_id", "number"],
            unique=False,
            postgresql_where=sa.text("state = 'queued'"),
            sqlite_where=sa.text("state = 'queued'"),
        )

    op.create_table(
        "saved_pipelines",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("saved_by", sa.Text(), nullable=False),
        sa.Column("saved_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["digest"], ["pipeline_documents.digest"], name=op.f("saved_pipelines_digest_fkey")),
        sa.PrimaryKeyConstraint("number", name=op.f("saved_pipelines_pkey")),
        sa.UniqueConstraint("name", "version", name=op.f("saved_pipelines_name_version_key")),
    )
    op.create_table(
        "job_folders",
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("job_number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.ForeignKeyConstraint(["job_number"], ["jobs.number"], name=op.f("job_folders_job_number_fkey")),
        sa.PrimaryKeyConstraint("folder", "job_number", name=op.f("job_folders_pkey")),
    )
    op.create_table(
        "job_labels",
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("job_number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.ForeignKeyConstraint(["job_number"], ["jobs.number"], name=op.f("job_labels_job_number_fkey")),
        sa.PrimaryKeyConstraint("label", "job_number", name=op.f("job_labels_pkey")),
    )
    op.create_table(
        "planned_models",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("batch_id", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("planned_models_batch_id_fkey")),
        sa.PrimaryKeyConstraint("number", name=op.f("planned_models_pkey")),
    )
    with op.batch_alter_table("planned_models", schema=None) as batch_op:
        batch_op.create_index("planned_models_in_order", ["batch_id", "number"], unique=False)

    op.create_table(
        "provenance",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("source_uri", sa.Text(), nullable=False),
        sa.Column("source_digest", sa.Text(), nullable=False),
        sa.Column("source_files", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("samples", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("result_uri", sa.Text(), nullable=False),
        sa.Column("result_digest", sa.Text(), nullable=False),
        sa.Column("result_files", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("copied_files", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("pipeline_digest", sa.Text(), nullable=False),
        sa.Column("report", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("tools", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("cached", sa.Boolean(), nullable=False),
        sa.Column("cached_from", sa.Text(), nullable=True),
        sa.Column("cache_key", sa.Text(), nullable=True),
        sa.Column("same_bytes", sa.Boolean(), nullable=True),
        sa.Column("statement", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("submitted_by", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("provenance_job_id_fkey")),
        sa.ForeignKeyConstraint(
            ["pipeline_digest"], ["pipeline_documents.digest"], name=op.f("provenance_pipeline_digest_fkey")
        ),
        sa.PrimaryKeyConstraint("job_id", name=op.f("provenance_pkey")),
    )
    with op.batch_alter_table("provenance", schema=None) as batch_op:
        batch_op.create_index("provenance_by_cache_key", ["cache_key", "finished_at"], unique=False)
        batch_op.create_index("provenance_by_source", ["source_uri", "finished_at"], unique=False)
        batch_op.create_index(batch_op.f("provenance_result_digest_index"), ["result_digest"], unique=False)
        batch_op.create_index(batch_op.f("provenance_source_digest_index"), ["source_digest"], unique=False)

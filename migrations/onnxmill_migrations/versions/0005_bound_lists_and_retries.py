"""Bound lists and retries, and index them"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("pipeline_documents", sa.Column("size", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute("UPDATE pipeline_documents SET size = length(CAST(document AS TEXT))")
    op.add_column("jobs", sa.Column("store_failures", sa.Integer(), nullable=False, server_default="0"))
    op.create_index("jobs_by_submitter", "jobs", ["submitted_by", "number"])
    op.create_index("provenance_upwards", "provenance", ["result_digest", "source_digest", "finished_at", "job_id"])
    op.create_index("provenance_downwards", "provenance", ["source_digest", "result_digest", "finished_at", "job_id"])
    op.drop_index("provenance_result_digest_index", "provenance")  # the two above begin with the same columns
    op.drop_index("provenance_source_digest_index", "provenance")

"""Record a job's second models and further results"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("resources", "further_results"):
        op.add_column("provenance", sa.Column(name, sa.JSON(none_as_null=True), nullable=False, server_default="[]"))
    op.create_table(
        "further_derivations",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("source_uri", sa.Text(), nullable=False),
        sa.Column("source_digest", sa.Text(), nullable=False),
        sa.Column("result_name", sa.Text(), nullable=True),
        sa.Column("result_uri", sa.Text(), nullable=False),
        sa.Column("result_digest", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["provenance.job_id"], name=op.f("further_derivations_job_id_fkey")),
        sa.PrimaryKeyConstraint("job_id", "number", name=op.f("further_derivations_pkey")),
    )
    for name in ("source_digest", "result_digest"):
        op.create_index(f"further_derivations_{name}_index", "further_derivations", [name])

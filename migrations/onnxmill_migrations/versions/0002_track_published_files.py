"""Track published files, and name the deployment"""

import secrets
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

JOBS_AT_A_TIME = 2000


def upgrade() -> None:
    deployment = op.create_table(
        "deployment",
        sa.Column("id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("deployment_pkey")),
    )
    op.bulk_insert(deployment, [{"id": secrets.token_hex(12)}])
    op.create_table(
        "reservations",
        sa.Column("uri", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("reservations_job_id_fkey")),
        sa.PrimaryKeyConstraint("uri", name=op.f("reservations_pkey")),
    )
    op.create_index("reservations_job_id_index", "reservations", ["job_id"])
    op.create_table(
        "published_files",
        sa.Column("uri", sa.Text(), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("etag", sa.Text(), nullable=True),
        sa.Column("job_number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.ForeignKeyConstraint(["job_number"], ["jobs.number"], name=op.f("published_files_job_number_fkey")),
        sa.PrimaryKeyConstraint("uri", name=op.f("published_files_pkey")),
    )
    op.create_index("published_files_folder_index", "published_files", ["folder"])
    op.create_index("deliveries_by_job", "deliveries", ["job_id"])
    _fill_from_provenance()


def _fill_from_provenance() -> None:
    """Where several jobs published one file, the last to finish did."""
    connection = op.get_bind()
    page = sa.text(
        "SELECT number, result_uri, result_files, copied_files FROM provenance JOIN jobs ON jobs.id = job_id "
        "WHERE number > :after ORDER BY number LIMIT :most"
    ).columns(result_files=sa.JSON, copied_files=sa.JSON)
    add = sa.text(
        "INSERT INTO published_files (uri, folder, role, sha256, size, job_number) "
        "VALUES (:uri, :folder, :role, :sha256, :size, :job_number) ON CONFLICT (uri) DO UPDATE SET "
        "role = excluded.role, sha256 = excluded.sha256, size = excluded.size, job_number = excluded.job_number "
        "WHERE (SELECT finished_at FROM jobs WHERE number = excluded.job_number) "
        ">= (SELECT finished_at FROM jobs WHERE number = published_files.job_number)"
    )
    after = 0
    while results := connection.execute(page, {"after": after, "most": JOBS_AT_A_TIME}).all():
        connection.execute(add, [row for result in results for row in _rows(*result)])
        after = results[-1].number


def _rows(number: int, result_uri: str, result_files: list[Any], copied_files: list[Any]) -> Iterator[dict[str, Any]]:
    roles = ["graph"] + ["weights"] * (len(result_files) - 1) + ["companion"] * len(copied_files)
    for file, role in zip(result_files + copied_files, roles, strict=True):
        name = quote(file["name"]) if result_uri.startswith("file:") else file["name"]
        uri = f"{result_uri.rpartition('/')[0]}/{name}"
        yield {**file, "uri": uri, "folder": uri.rpartition("/")[0], "role": role, "job_number": number}

"""Count a batch's caveats and fidelities"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("with_caveats", "identical", "rounding", "loosened", "budget"):
        op.add_column("batches", sa.Column(name, sa.Integer(), nullable=False, server_default="0"))

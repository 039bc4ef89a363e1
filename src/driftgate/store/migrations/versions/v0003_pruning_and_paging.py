"""What pruning and the dashboard's pages need, so as to read no whole table."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("texts", sa.Column("used_seq", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_index("manifests_by_status", "manifests", ["agent_name", "status"])
    op.drop_index("revisions_by_repair", "revisions")
    op.create_index("revisions_by_repair", "revisions", ["repair_id", "seq"])
    op.create_index("revisions_by_target", "revisions", ["target_id", "seq"])
    # Ids are then ordered as on SQLite, so that their index also finds one by its start.
    if op.get_bind().dialect.name == "postgresql":
        op.alter_column("traces", "id", type_=sa.String(collation="C"))

"""A page of a repair, and whether a manifest has any, are found without reading every revision."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.drop_index("revisions_by_repair", "revisions")
    op.create_index("revisions_by_repair", "revisions", ["repair_id", "seq"])
    op.create_index("revisions_by_target", "revisions", ["target_id", "seq"])

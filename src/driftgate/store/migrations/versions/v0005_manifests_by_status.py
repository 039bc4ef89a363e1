"""An agent's few declared manifests are found without reading its many observed ones."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_index("manifests_by_status", "manifests", ["agent_name", "status"])

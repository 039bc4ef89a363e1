"""On PostgreSQL, trace ids are ordered as on SQLite, so that their index also finds one by its start."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.alter_column("traces", "id", type_=sa.String(collation="C"))

"""When each shared text was last used, so that unused ones can be looked for while others write."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("texts", sa.Column("used_seq", sa.BigInteger(), nullable=False, server_default="0"))

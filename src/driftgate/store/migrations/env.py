"""Alembic runs this, inside the transaction that `Database` has begun."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="driftgate_version", render_as_batch=True
)
context.run_migrations()

"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "bodies",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "checks",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("agent_name", sa.String(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "dataset_rows",
        sa.Column("version_id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("trace_id", sa.String(), nullable=False),
        sa.Column("split", sa.String(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("version_id", "position"),
    )
    op.create_table(
        "dataset_versions",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("dataset_id", sa.String(), nullable=False),
        sa.Column("version_number", sa.Integer(), nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dataset_versions_by_number", "dataset_versions", ["dataset_id", "version_number"], unique=True)
    op.create_table(
        "datasets",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("dataset_type", sa.String(), nullable=False),
        sa.Column("training_target_agent", sa.String(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("datasets_by_name", "datasets", ["name"], unique=True)
    op.create_table(
        "evaluators",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("agent_name", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("evaluators_by_name", "evaluators", ["agent_name", "name"], unique=True)
    op.create_table(
        "manifest_aliases",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("manifest_id", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "manifests",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("agent_name", sa.String(), nullable=False),
        sa.Column("manifest_hash", sa.String(), nullable=False),
        sa.Column("version_label", sa.String()),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("parent_manifest_id", sa.String()),
        sa.Column("was_checked", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("seen_at", sa.BigInteger(), nullable=False),
        sa.Column("live_at", sa.BigInteger()),
        sa.Column("activated_by", sa.String()),
        sa.Column("replaced_id", sa.String()),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("manifests_by_hash", "manifests", ["agent_name", "manifest_hash"], unique=True)
    op.create_table(
        "policies",
        sa.Column("agent_name", sa.String(), autoincrement=False, nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("agent_name"),
    )
    op.create_table(
        "repairs",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "replay_tasks",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("replay_id", sa.String(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("replay_tasks_by_replay", "replay_tasks", ["replay_id", "position"])
    op.create_table(
        "replays",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("agent_name", sa.String(), nullable=False),
        sa.Column("source_manifest_id", sa.String()),
        sa.Column("target_manifest_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "revisions",
        sa.Column("seq", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("target_id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("repair_id", sa.String(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("seq", "target_id"),
    )
    op.create_index("revisions_by_repair", "revisions", ["repair_id"])
    op.create_table(
        "scores",
        sa.Column("seq", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("source", sa.String(), autoincrement=False, nullable=False),
        sa.Column("name", sa.String(), autoincrement=False, nullable=False),
        sa.Column("score", sa.Double()),
        sa.Column("passed", sa.Boolean()),
        sa.Column("reason", sa.String()),
        sa.Column("category", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("seq", "source", "name"),
    )
    op.create_table(
        "shapes",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("agent_name", sa.String(), nullable=False),
        sa.Column("source_id", sa.String()),
        sa.Column("source_type", sa.String(), nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("shapes_by_agent", "shapes", ["agent_name"])
    op.create_table(
        "test_cases",
        sa.Column("trace_id", sa.String(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("trace_id"),
    )
    op.create_table(
        "texts",
        sa.Column("hash", sa.String(), autoincrement=False, nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("hash"),
    )
    op.create_table(
        "traces",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("agent_name", sa.String(), nullable=False),
        sa.Column("shape_id", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("session_id", sa.String()),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("is_complete", sa.Boolean(), nullable=False),
        sa.Column("quality", sa.String()),
        sa.Column("quality_avg", sa.Double()),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=False),
        sa.Column("calls", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("traces_by_id", "traces", ["id"], unique=True)
    op.create_index(
        "traces_by_session",
        "traces",
        ["session_id"],
        sqlite_where=sa.text("session_id IS NOT NULL"),
    )
    op.create_index("traces_by_shape", "traces", ["shape_id", "quality", "started_at"])
    op.create_table(
        "unscored",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("unscored_by_due", "unscored", ["due_at"])
    op.create_table(
        "spending",
        sa.Column("day", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("day"),
    )
    op.create_table(
        "held_spans",
        sa.Column("trace_id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("trace_id"),
    )
    op.create_index("held_spans_by_age", "held_spans", ["created_at"])
    op.create_table(
        "annotations",
        sa.Column("seq", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("seq", "position"),
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.String(), autoincrement=False, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("hash", sa.String(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("revoked_at", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("keys_by_hash", "keys", ["hash"], unique=True)
    op.create_table(
        "writer",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("last_seq", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.execute("INSERT INTO writer (id, last_seq) VALUES (1, 0)")

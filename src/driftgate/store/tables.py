"""The tables as they are now. A change here needs a migration, and a test compares the two.

Times are microseconds since 1970. Documents are JSON in binary columns, since PostgreSQL's text refuses NUL.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    TypeDecorator,
    text,
)

# The newest migration.
VERSION = "0003"
metadata = MetaData()
# Only a key of type INTEGER is SQLite's row id.
_Seq = BigInteger().with_variant(Integer(), "sqlite")


def storable(value: str) -> str:
    return value.replace("\0", "\\u0000")


class Text(TypeDecorator[str]):
    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        return value and storable(value.encode("utf-8", "backslashreplace").decode())


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _needed(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


# One row. Every write begins by updating it, so writers take turns, and `last_seq` rises in the order of commits.
writer = Table("writer", metadata, _key("id", Integer), _needed("last_seq", BigInteger))
# `used_seq` is the writer's `last_seq` when a document that quotes the text was last stored.
texts = Table("texts", metadata, _key("hash"), _needed("content", LargeBinary), _needed("used_seq", BigInteger))
shapes = Table(
    "shapes",
    metadata,
    _key("id", BigInteger),
    _needed("agent_name"),
    Column("source_id", Text),
    _needed("source_type"),
    _needed("document", LargeBinary),
    Index("shapes_by_agent", "agent_name"),
)
traces = Table(
    "traces",
    metadata,
    _key("seq", _Seq),
    _needed("id"),
    _needed("agent_name"),
    _needed("shape_id", BigInteger),
    _needed("status"),
    Column("session_id", Text),
    _needed("started_at", BigInteger),
    _needed("ended_at", BigInteger),
    _needed("created_at", BigInteger),
    _needed("is_complete", Boolean),
    Column("quality", Text),
    Column("quality_avg", Double),
    _needed("tokens", BigInteger),
    _needed("cost_usd", Double),
    _needed("calls", LargeBinary),
    Index("traces_by_id", "id", unique=True),
    Index("traces_by_shape", "shape_id", "quality", "started_at"),
    Index(
        "traces_by_session",
        "session_id",
        # Saying the same for PostgreSQL would load its whole dialect in every command.
        sqlite_where=text("session_id IS NOT NULL"),
    ),
)
bodies = Table("bodies", metadata, _key("seq", _Seq), _needed("body", LargeBinary))
scores = Table(
    "scores",
    metadata,
    _key("seq", BigInteger),
    _key("source"),
    _key("name"),
    Column("score", Double),
    Column("passed", Boolean),
    Column("reason", Text),
    _needed("category"),
)
# By id, so that a trace that is pruned and imported again still stays out of training data.
test_cases = Table("test_cases", metadata, _key("trace_id"))
manifests = Table(
    "manifests",
    metadata,
    _key("id"),
    _needed("seq", BigInteger),
    _needed("agent_name"),
    _needed("manifest_hash"),
    Column("version_label", Text),
    _needed("status"),
    Column("parent_manifest_id", Text),
    _needed("was_checked", Boolean),
    _needed("created_at", BigInteger),
    _needed("seen_at", BigInteger),
    # Of the active manifest: when it was last known to be in production, and the trace and manifest before that.
    Column("live_at", BigInteger),
    Column("activated_by", Text),
    Column("replaced_id", Text),
    _needed("document", LargeBinary),
    Index("manifests_by_hash", "agent_name", "manifest_hash", unique=True),
    Index("manifests_by_status", "agent_name", "status"),
)
manifest_aliases = Table("manifest_aliases", metadata, _key("id"), _needed("manifest_id"))
# Here and in `evaluators`, an empty agent name stands for the whole workspace.
policies = Table("policies", metadata, _key("agent_name"), _needed("document", LargeBinary))
evaluators = Table(
    "evaluators",
    metadata,
    _key("id"),
    _needed("agent_name"),
    _needed("name"),
    _needed("document", LargeBinary),
    Index("evaluators_by_name", "agent_name", "name", unique=True),
)
# Traces that a server's evaluators have yet to score. Whoever takes one puts `due_at` off, in case it dies.
unscored = Table(
    "unscored", metadata, _key("seq", _Seq), _needed("due_at", BigInteger), Index("unscored_by_due", "due_at")
)
# What a server's judge has cost, by days since 1970.
spending = Table("spending", metadata, _key("day", Integer), _needed("usd", Double))
# Spans of traces in which nothing has to do with a model so far.
held_spans = Table(
    "held_spans",
    metadata,
    _key("trace_id"),
    _needed("created_at", BigInteger),
    _needed("document", LargeBinary),
    Index("held_spans_by_age", "created_at"),
)
annotations = Table(
    "annotations",
    metadata,
    _key("seq", BigInteger),
    _key("position", BigInteger),
    _needed("document", LargeBinary),
)
keys = Table(
    "keys",
    metadata,
    _key("id"),
    _needed("name"),
    _needed("role"),
    _needed("hash"),
    _needed("created_at", BigInteger),
    Column("revoked_at", BigInteger),
    Index("keys_by_hash", "hash", unique=True),
)
checks = Table(
    "checks",
    metadata,
    _key("id"),
    _needed("agent_name"),
    _needed("created_at", BigInteger),
    _needed("document", LargeBinary),
)
repairs = Table("repairs", metadata, _key("id"), _needed("created_at", BigInteger), _needed("document", LargeBinary))
revisions = Table(
    "revisions",
    metadata,
    _key("seq", BigInteger),
    _key("target_id"),
    _needed("repair_id"),
    _needed("body", LargeBinary),
    Index("revisions_by_repair", "repair_id", "seq"),
    Index("revisions_by_target", "target_id", "seq"),
)
replays = Table(
    "replays",
    metadata,
    _key("id"),
    _needed("agent_name"),
    Column("source_manifest_id", Text),
    _needed("target_manifest_id"),
    _needed("created_at", BigInteger),
)
replay_tasks = Table(
    "replay_tasks",
    metadata,
    _key("id"),
    _needed("replay_id"),
    _needed("position", BigInteger),
    _needed("document", LargeBinary),
    Index("replay_tasks_by_replay", "replay_id", "position"),
)
datasets = Table(
    "datasets",
    metadata,
    _key("id"),
    _needed("name"),
    _needed("dataset_type"),
    _needed("training_target_agent"),
    _needed("created_at", BigInteger),
    Index("datasets_by_name", "name", unique=True),
)
dataset_versions = Table(
    "dataset_versions",
    metadata,
    _key("id"),
    _needed("dataset_id"),
    _needed("version_number", Integer),
    _needed("document", LargeBinary),
    Index("dataset_versions_by_number", "dataset_id", "version_number", unique=True),
)
dataset_rows = Table(
    "dataset_rows",
    metadata,
    _key("version_id"),
    _key("position", BigInteger),
    _needed("trace_id"),
    _needed("split"),
    _needed("body", LargeBinary),
)
# Uploaded runs. The record comes last, so that SQLite can list runs without reading it.
runs = Table(
    "runs",
    metadata,
    _key("id"),
    _needed("contract"),
    _needed("status"),
    Column("branch", Text),
    _needed("started_at", BigInteger),
    _needed("summary", LargeBinary),
    _needed("document", LargeBinary),
    Index("runs_by_contract", "contract", "started_at"),
    Index("runs_by_time", "started_at"),
)
# Who is signed in to the dashboard, and the one-time links that are still unused.
sessions = Table(
    "sessions",
    metadata,
    _key("hash"),
    Column("key_id", Text),
    _needed("is_link", Boolean),
    _needed("expires_at", BigInteger),
)

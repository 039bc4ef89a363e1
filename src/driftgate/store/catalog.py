"""One agent's manifests: registering them, and which is active."""

import uuid
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, func, select, text

from driftgate.agents.manifests import FROM_TRACES, Manifest, Snapshot, merged_view, schemas_by_hash
from driftgate.agents.traces import now
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.store.database import NotFound, find_row, take_seqs
from driftgate.store.tables import Text, manifest_aliases, manifests, storable

snapshot_in = msgspec.json.Decoder(Snapshot).decode
_FACTS = [column for column in manifests.c if column.name != "document"]
# Built once: that takes longer than running one, and every write of a trace runs these.
_OF_THE_AGENT = select(*_FACTS).where(manifests.c.agent_name == bindparam("agent"))
_DECLARED = _OF_THE_AGENT.where(text("status IN ('active', 'candidate', 'superseded')"))
_WITH_HASH = _OF_THE_AGENT.where(manifests.c.manifest_hash == bindparam("hash"))
_ALIASED = select(manifest_aliases.c.manifest_id).where(manifest_aliases.c.id == bindparam("id")).scalar_subquery()
_CITED = _OF_THE_AGENT.where(manifests.c.id == func.coalesce(_ALIASED, bindparam("id", type_=Text)))
_DOCUMENT = select(manifests.c.document).where(manifests.c.id == bindparam("id"))


def find_manifest(connection: Connection, reference: str) -> Any:
    """By id, the start of one, or a version label that only one has."""
    with suppress(NotFound):
        return find_row(connection, manifests, reference, "manifest")
    labelled = connection.execute(manifests.select().where(manifests.c.version_label == reference).limit(2)).all()
    if len(labelled) > 1:
        raise DriftgateError(f"more than one manifest is labelled '{reference}'; give its id, from `manifests list`")
    if labelled:
        return labelled[0]
    alias = find_row(connection, manifest_aliases, reference, "manifest")
    return find_row(connection, manifests, alias.manifest_id, "manifest")


class Catalog:
    """Where tools differ by user, so do observed manifests. Storing a trace therefore never lists them."""

    def __init__(self, connection: Connection, agent_name: str) -> None:
        self.agent_name = agent_name
        self._connection = connection
        self._loaded: dict[str, Manifest] = {}
        self._reload()

    def _reload(self) -> None:
        self.declared = sorted(self._run(_DECLARED), key=lambda row: row.seq)
        self.active = next((row for row in self.declared if row.status == "active"), None)
        self._rows: dict[str, Any] | None = None
        self._cited: dict[str, Any] = {}

    def _run(self, query: Any, **values: Any) -> Any:
        return self._connection.execute(query, {"agent": self.agent_name, **values})

    @property
    def rows(self) -> dict[str, Any]:
        """All of them by id, oldest first."""
        if self._rows is None:
            self._rows = {row.id: row for row in self._run(_OF_THE_AGENT.order_by(manifests.c.seq))}
        return self._rows

    def get(self, manifest_id: str) -> Manifest:
        if manifest_id not in self._loaded:
            document = self._connection.execute(_DOCUMENT, {"id": manifest_id})
            self._loaded[manifest_id] = self.view(snapshot_in(document.scalar_one()))
        return self._loaded[manifest_id]

    def view(self, snapshot: Snapshot) -> Manifest:
        return Manifest(snapshot, lambda: self._schemas)

    @cached_property
    def _schemas(self) -> dict[str, Any]:
        return schemas_by_hash(map(snapshot_in, self._connection.scalars(select(manifests.c.document))))

    def find(self, reference: str) -> Manifest:
        """By id, the start of one, or version label."""
        labelled = [row for row in self.declared if row.version_label == reference]
        row = labelled[0] if len(labelled) == 1 else find_manifest(self._connection, reference)
        if row.agent_name != storable(self.agent_name):
            raise NotFound(f"manifest '{reference}' belongs to the agent '{row.agent_name}', not '{self.agent_name}'")
        return self.get(row.id)

    def with_hash(self, manifest_hash: str | None) -> Any:
        return self._run(_WITH_HASH, hash=manifest_hash).first()

    def cited(self, manifest_id: str | None) -> Any:
        """The row of the manifest that a trace means by this id, if any."""
        if manifest_id and manifest_id not in self._cited:
            self._cited[manifest_id] = self._run(_CITED, id=manifest_id).first()
        return self._cited.get(manifest_id or "")

    def unchecked_before(self, own: Any) -> list[Any]:
        """The declared manifests that are older than this row, if it is one, and were never a check's candidate."""
        return [row for row in self.declared if not row.was_checked and (own is None or row.seq < own.seq)]

    def merged(self, *, before: int | None = None) -> Manifest | None:
        observed = _OF_THE_AGENT.with_only_columns(manifests.c.document).where(manifests.c.status == "observed")
        if before:
            observed = observed.where(manifests.c.seq < before)
        documents = self._run(observed.order_by(manifests.c.seen_at, manifests.c.seq)).scalars()
        snapshots = list(map(snapshot_in, documents))
        return self.view(merged_view(snapshots)) if snapshots else None

    def register(self, snapshot: Snapshot) -> tuple[Any, bool]:
        """The manifest's row, and whether it is new."""
        existing = self.with_hash(snapshot.manifest_hash)
        is_free = bool(snapshot.id) and not self._is_taken(str(snapshot.id))
        manifest_id = existing.id if existing else storable(str(snapshot.id if is_free else uuid.uuid4()))
        if existing and is_free:
            self._connection.execute(manifest_aliases.insert().values(id=snapshot.id, manifest_id=existing.id))
        is_derived = snapshot.detection_source == FROM_TRACES
        if existing and is_derived:
            return existing, False
        # One that was drawn from traces is as recent as the latest of those, however late they arrive.
        values: dict[str, Any] = {"seen_at": 0 if is_derived else now()}
        if existing is None or (existing.status == "observed" and snapshot.is_declared):
            label = snapshot.version_label or (self._next_label() if snapshot.is_declared else None)
            values |= {
                "seq": take_seqs(self._connection, 1),
                "version_label": label,
                "status": self._first_status(snapshot),
                "parent_manifest_id": self.declared[-1].id if self.declared and snapshot.is_declared else None,
                "document": encode(msgspec.structs.replace(snapshot, id=manifest_id, version_label=label)),
            }
        if existing:
            self.update(manifest_id, **values)
        else:
            identity = {"id": manifest_id, "agent_name": self.agent_name, "manifest_hash": snapshot.manifest_hash}
            self._connection.execute(
                manifests.insert().values(was_checked=False, created_at=now(), **identity, **values)
            )
        self._loaded.pop(manifest_id, None)
        self._reload()
        return self.cited(manifest_id), existing is None

    def _first_status(self, snapshot: Snapshot) -> str:
        if not snapshot.is_declared:
            return "observed"
        return "candidate" if self._run(_OF_THE_AGENT.limit(1)).first() else "active"

    def _is_taken(self, manifest_id: str) -> bool:
        queries = (select(table.c.id).where(table.c.id == manifest_id) for table in (manifests, manifest_aliases))
        return any(self._connection.scalar(query) for query in queries)

    def _next_label(self) -> str:
        taken = {row.version_label for row in self.declared}
        number = len(self.declared) + 1
        while f"v{number}" in taken:
            number += 1
        return f"v{number}"

    def update(self, manifest_id: str, **values: Any) -> None:
        self._connection.execute(manifests.update().where(manifests.c.id == manifest_id).values(**values))

    def activate(self, manifest_id: str, live_at: int | None, trace_id: str | None = None) -> None:
        replaced_id = self.active.id if self.active and self.active.id != manifest_id else None
        if replaced_id:
            self.update(replaced_id, status="superseded")
        self.update(manifest_id, status="active", live_at=live_at, activated_by=trace_id, replaced_id=replaced_id)
        self._reload()

    def undo_activation_by(self, trace_id: str) -> None:
        if self.active and self.active.activated_by == trace_id:
            self.update(self.active.id, status="candidate", live_at=None, activated_by=None)
            if self.active.replaced_id:
                self.update(self.active.replaced_id, status="active")
            self._reload()

"""Joining arriving spans with those of the same traces that came before."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from driftgate.agents.manifest_forms import read_manifest
from driftgate.agents.manifests import is_agent_name
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.spans import observed_manifest, seen_in, spans_in, trace_from
from driftgate.agents.traces import BadTrace, now
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode, plain
from driftgate.store.database import in_batches, present
from driftgate.store.held_spans import held_of, hold
from driftgate.store.tables import held_spans, manifests, storable, traces
from driftgate.store.traces import Batch, documents_by_id, link_of, refuse_large
from driftgate.workspace.manifests import register_in


def _arrivals(connection: Connection, trace_ids: Sequence[str]) -> list[dict[str, int]]:
    """When each stored trace, and each held one, last changed."""
    return [
        {
            trace_id: created_at
            for batch in in_batches(present(connection, key, trace_ids))
            for trace_id, created_at in connection.execute(select(key, key.table.c.created_at).where(key.in_(batch)))
        }
        for key in (traces.c.id, held_spans.c.trace_id)
    ]


class Assembly:
    """The work is done on any connection, so that writers need not wait for it; `is_current` says if it still holds."""

    def __init__(self, connection: Connection, spans: list[RawSpan], agent_name: str | None, *, writes: bool) -> None:
        self.accepted: list[str] = []
        self.faults: dict[str, str] = {}
        self._connection, self._agent_name, self._writes = connection, agent_name, writes
        self._batch, self._lacks_manifest = Batch(), False
        self._waiting: dict[str, list[RawSpan]] = {}
        self._observed: dict[bytes, str | None] = {}
        groups: dict[str, dict[str, RawSpan]] = {}
        for span in spans:
            groups.setdefault(storable(span.trace_id), {}).setdefault(span.id, span)
        self._ids = list(groups)
        self._arrivals = stored_ids, held_ids = _arrivals(connection, self._ids)
        stored, held = documents_by_id(connection, stored_ids), held_of(connection, held_ids)
        for trace_id, group in groups.items():
            earlier = spans_in(stored[trace_id]) if trace_id in stored else held.get(trace_id, [])
            joined = list((group | {span.id: span for span in earlier}).values())
            if trace_id in stored and (not earlier or len(joined) == len(earlier)):
                self.accepted.append(trace_id)
                continue
            try:
                self._add(trace_id, joined, stored.get(trace_id, {}))
            except (BadTrace, DriftgateError) as error:
                self.faults[trace_id] = str(error)

    def _add(self, trace_id: str, spans: list[RawSpan], stored: dict[str, Any]) -> None:
        if any(span.is_of_an_agent for span in spans):
            # A late span must not turn a replay back into production.
            document = self._cited(trace_from(spans, self._agent_name), spans) | link_of(stored)
            self.accepted.append(self._batch.add(document))
        else:
            refuse_large(encode(spans))
            self._waiting[trace_id] = spans

    def _cited(self, trace: dict[str, Any], spans: list[RawSpan]) -> dict[str, Any]:
        """With the tools and models that its spans show, as an observed manifest."""
        name = trace["agent_name"]
        if trace.get("manifest_id") or trace.get("source_type", "production") != "production":
            return trace
        tools, models = seen_in(spans)
        if not (tools or models) or not is_agent_name(name):
            return trace
        if (key := encode([name, tools, models])) not in self._observed:
            self._observed[key] = self._id_of(plain(observed_manifest(name, tools, models)))
        return trace | {"manifest_id": self._observed[key]}

    def _id_of(self, manifest: dict[str, Any]) -> str | None:
        if self._writes:
            return str(register_in(self._connection, manifest)[1].id)
        snapshot = read_manifest(manifest)
        same = manifests.c.agent_name == snapshot.agent_name, manifests.c.manifest_hash == snapshot.manifest_hash
        found: str | None = self._connection.scalar(select(manifests.c.id).where(*same))
        self._lacks_manifest |= found is None
        return found

    def is_current(self, connection: Connection) -> bool:
        return not self._lacks_manifest and self._arrivals == _arrivals(connection, self._ids)

    def store(self, connection: Connection) -> int:
        """How many traces were new."""
        for manifest_id in self._observed.values():
            connection.execute(manifests.update().where(manifests.c.id == manifest_id).values(seen_at=now()))
        hold(connection, self._waiting, [key for key in self._arrivals[1] if key not in self.faults])
        return self._batch.store(connection, replace=True)

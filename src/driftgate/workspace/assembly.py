"""Joining arriving spans with those of the same traces that came before."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.spans import spans_in, trace_from
from driftgate.agents.traces import BadTrace
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.redaction import hide_own_named, is_secret_name
from driftgate.store.database import in_batches, present
from driftgate.store.held_spans import held_of, hold
from driftgate.store.tables import held_spans, storable, traces
from driftgate.store.traces import Batch, documents_by_id, link_of, refuse_large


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

    def __init__(self, connection: Connection, spans: list[RawSpan], agent_name: str | None) -> None:
        self.accepted: list[str] = []
        self.faults: dict[str, str] = {}
        self._agent_name, self._batch = agent_name, Batch()
        self._waiting: dict[str, list[RawSpan]] = {}
        groups: dict[str, dict[str, RawSpan]] = {}
        if any(map(is_secret_name, set[str]().union(*[span.attributes for span in spans]))):
            spans = [msgspec.structs.replace(span, attributes=hide_own_named(span.attributes)) for span in spans]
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
            document = trace_from(spans, self._agent_name) | link_of(stored)
            self.accepted.append(self._batch.add(document, spans=spans))
        else:
            refuse_large(encode(spans))
            self._waiting[trace_id] = spans

    def is_current(self, connection: Connection) -> bool:
        return self._arrivals == _arrivals(connection, self._ids)

    def store(self, connection: Connection) -> int:
        """How many traces were new."""
        hold(connection, self._waiting, [key for key in self._arrivals[1] if key not in self.faults])
        return self._batch.store(connection, replace=True)

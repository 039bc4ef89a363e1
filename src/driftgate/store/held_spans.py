"""Spans of traces that show no model or tool so far. The span that does may come in a later request."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.traces import days_ago, now
from driftgate.files.json_text import encode
from driftgate.redaction import Redactor
from driftgate.store.database import in_batches, insert_rows
from driftgate.store.tables import held_spans

HELD_DAYS = 1
_spans_in = msgspec.json.Decoder(list[RawSpan]).decode


def held_of(connection: Connection, trace_ids: Iterable[str]) -> dict[str, list[RawSpan]]:
    return {
        row.trace_id: _spans_in(row.document)
        for batch in in_batches(trace_ids)
        for row in connection.execute(held_spans.select().where(held_spans.c.trace_id.in_(batch)))
    }


def hold(connection: Connection, spans_by_trace: dict[str, list[RawSpan]], in_place_of: Iterable[str]) -> None:
    for batch in in_batches(in_place_of):
        connection.execute(held_spans.delete().where(held_spans.c.trace_id.in_(batch)))
    if not spans_by_trace:
        return
    redactor, arrival = Redactor(), now()
    rows = [(key, arrival, encode(redactor.value(msgspec.to_builtins(spans)))) for key, spans in spans_by_trace.items()]
    insert_rows(connection, held_spans, rows)
    # More go than come, and never so many at once that the request would wait.
    expired = select(held_spans.c.trace_id).where(held_spans.c.created_at < days_ago(HELD_DAYS))
    connection.execute(held_spans.delete().where(held_spans.c.trace_id.in_(expired.limit(len(rows) + 1000))))

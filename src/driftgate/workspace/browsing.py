"""What the dashboard reads beyond the operations, a page at a time."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import and_, case, func, select, true

from driftgate.agents.calls import MadeCall, tool_calls
from driftgate.agents.traces import Trace, read_trace
from driftgate.files.json_text import encode
from driftgate.store.bodies import Unpacker
from driftgate.store.tables import bodies, manifests, repairs, revisions, traces
from driftgate.store.traces import documents_by_id
from driftgate.workspace.agent_list import agent_names_in
from driftgate.workspace.base import Workspace
from driftgate.workspace.repairs import RepairBatch
from driftgate.workspace.traces import TraceFilter

# A search stops after this long, and says where to go on.
SEARCH_SECONDS = 0.15
# How many arrivals one query looks at, with and without text to find.
_TEXT_STRIDE, _STRIDE = 2_000, 50_000


class FoundTrace(NamedTuple):
    row: Any
    trace: Trace


class FoundTraces(NamedTuple):
    """`before` is where the next page starts, if there may be one."""

    traces: list[FoundTrace]
    before: int | None


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    elif value is not None:
        yield str(value)


def search_traces(workspace: Workspace, wanted: TraceFilter, text: str, before: int | None, limit: int) -> FoundTraces:
    """Newest arrival first. `text` may be in any value of a trace but a long system prompt, in any letter case."""
    text = text.casefold()
    seq = traces.c.seq
    found = list[FoundTrace]()
    as_stored = encode(text)[1:-1].decode()
    deadline = time.monotonic() + SEARCH_SECONDS
    matches = and_(true(), *wanted.conditions())
    # Inside CASE, the filters use no index: any but the session's would be read whole for every stretch.
    matches = matches if wanted.session_id else case((matches, 1), else_=0) == 1
    query = select(seq, bodies.c.body).join(bodies, bodies.c.seq == seq).where(matches)
    query = query.order_by(seq.desc()).limit(_TEXT_STRIDE if text else limit + 1)
    with workspace.database.read() as connection:
        unpacker = Unpacker(connection)
        before = before or 2**62
        is_late = False
        while newest := connection.scalar(select(func.max(seq)).where(seq < before)):
            if is_late:
                return FoundTraces(found, before)
            before = max(newest + 1 - (_TEXT_STRIDE if text else _STRIDE), 1)
            for number, body in connection.execute(query.where(seq.between(before, newest))).all():
                if as_stored not in body.decode().casefold():
                    continue
                document = unpacker.document(body)
                if not text or any(text in value.casefold() for value in _values(document)):
                    if len(found) == limit:
                        return FoundTraces(found, number + 1)
                    row = connection.execute(traces.select().where(seq == number)).one()
                    found.append(FoundTrace(row, read_trace(document)))
            is_late = time.monotonic() > deadline
    return FoundTraces(found, None)


def agent_names(workspace: Workspace) -> list[str]:
    with workspace.database.read() as connection:
        return agent_names_in(connection)


def repairs_of(workspace: Workspace, agent_name: str, limit: int, offset: int) -> list[RepairBatch]:
    with workspace.database.read() as connection:
        documents = connection.scalars(select(repairs.c.document).order_by(repairs.c.created_at.desc())).all()
    batches = (msgspec.json.decode(document, type=RepairBatch) for document in documents)
    return [batch for batch in batches if batch.agent_name == agent_name][offset : offset + limit]


def version_labels(workspace: Workspace, agent_name: str) -> dict[str, str]:
    """By manifest id, oldest first."""
    query = select(manifests.c.id, manifests.c.version_label).where(manifests.c.agent_name == agent_name)
    with workspace.database.read() as connection:
        return {row.id: row.version_label or "observed" for row in connection.execute(query.order_by(manifests.c.seq))}


class Revised(NamedTuple):
    trace_id: str
    before: list[MadeCall]
    after: list[MadeCall]


def revised_by(workspace: Workspace, batch_id: str, limit: int, offset: int) -> list[Revised]:
    mine = revisions.c.repair_id == batch_id
    page = select(revisions.c.seq).where(mine).order_by(revisions.c.seq).limit(limit).offset(offset)
    with workspace.database.read() as connection:
        seqs = connection.scalars(page).all()
        query = select(traces.c.id, bodies.c.body, revisions.c.body.label("revised")).where(
            traces.c.seq.in_(seqs), bodies.c.seq == traces.c.seq, revisions.c.seq == traces.c.seq, mine
        )
        unpacker = Unpacker(connection)
        return [
            Revised(trace_id, *(tool_calls(read_trace(unpacker.document(body))) for body in both))
            for trace_id, *both in connection.execute(query.order_by(traces.c.seq)).all()
        ]


def answers_of(workspace: Workspace, trace_ids: list[str]) -> dict[str, str]:
    with workspace.database.read() as connection:
        return {key: read_trace(document).answer for key, document in documents_by_id(connection, trace_ids).items()}

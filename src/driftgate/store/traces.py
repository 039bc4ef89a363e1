"""Storing and reading traces."""

import hashlib
import threading
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.calls import Call, tool_calls
from driftgate.agents.chat_logs import FROM_MESSAGES
from driftgate.agents.messages import messages_in
from driftgate.agents.observed import seen_in
from driftgate.agents.scores import EVALUATOR, HUMAN, GivenScore, Score, roll_up
from driftgate.agents.shapes import Shape, shape_of
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.traces import BadTrace, Trace, now, period, read_trace
from driftgate.agents.turns import join_turns
from driftgate.files.json_text import encode
from driftgate.redaction import Redactor
from driftgate.store.arrivals import Arrival
from driftgate.store.bodies import SHORTEST_SHARED, Packer, Unpacker
from driftgate.store.catalog import Catalog
from driftgate.store.database import in_batches, insert_rows, present, take_seqs
from driftgate.store.scores import forget_evaluator_scores, latest_scores, put_scores, score_row
from driftgate.store.sources import Origin, Sources
from driftgate.store.tables import (
    bodies,
    evaluators,
    revisions,
    scores,
    shapes,
    storable,
    traces,
    unscored,
)

MAX_TRACE_BYTES = 32_000_000
CLASH = "trace_id_conflict: another trace has this id"
# Before an incomplete trace is scored, in microseconds.
_WAIT_FOR_THE_REST = 120_000_000
calls_in = msgspec.json.Decoder(list[Call]).decode
shape_in = msgspec.json.Decoder(Shape).decode
_SYSTEM_ROLES = ("system", "developer")


def system_texts(message_lists: Iterable[Any]) -> list[str]:
    found = []
    for messages in message_lists:
        for message in messages if type(messages) is list else messages_in(messages):
            if type(message) is dict and message.get("role") in _SYSTEM_ROLES:
                text = message.get("content")
                if type(text) is str and len(text) >= SHORTEST_SHARED and text not in found:
                    found.append(text)
    return found


def shared_texts(trace: Trace) -> list[str]:
    return system_texts([call.rendered_input for call in trace.llm_calls or ()])


def refuse_large(data: bytes) -> None:
    if len(data) > MAX_TRACE_BYTES:
        raise BadTrace(f"the trace is larger than the limit of {MAX_TRACE_BYTES:,} bytes")


class Batch:
    """Traces are checked and packed by `add`, so that the transaction in `store` is short."""

    def __init__(self, *, refuse_clashes: bool = False, trust_sources: bool = True) -> None:
        self._refuses_clashes = refuse_clashes
        self._distrusted = () if trust_sources else (EVALUATOR, HUMAN)
        # From then on `store` mostly waits for the database.
        self.has_rows = threading.Event()
        self._ready: dict[str, Arrival] = {}
        self._turns: list[tuple[str, dict[str, Any]]] = []
        self._packer = Packer()
        self._redactor = Redactor()
        self._arrival = now()
        self._own_shapes: dict[Shape, Shape] = {}
        self._shape_ids: dict[tuple[Shape, Origin], int] = {}
        self._shapes: dict[int, Shape] = {}

    def add(self, document: Any, data: bytes | None = None, spans: Sequence[RawSpan] = ()) -> str:
        """The trace's id. `data` is the document's JSON and `spans` what it was made from, if those are at hand."""
        # Escapes would hide a secret, or a shared text, from a search of the bytes.
        if data is None or (b"\\" in data and (b"\\u" in data or b"\\/" in data)):
            data = encode(document)
        refuse_large(data)
        if self._redactor.suspects(msgspec.Raw(data)):
            document = self._redactor.value(document)
            data = encode(document)
        trace = read_trace(document)
        if trace.id is None or trace.id == "":
            # From the content, so that importing a file again adds nothing.
            trace.id = str(uuid.UUID(bytes=hashlib.sha256(encode(document, sort_keys=True)).digest()[:16], version=4))
            data = encode(document | {"id": trace.id})
        trace_id = storable(str(trace.id))
        if trace.made_from == FROM_MESSAGES and not self._refuses_clashes:
            period(trace, self._arrival)
            self._turns.append((trace_id, document | {"id": trace.id}))
        elif trace_id not in self._ready:
            self._prepare(trace_id, trace, data, spans)
        elif self._refuses_clashes and self._unpacked(trace_id) != msgspec.json.decode(data):
            raise BadTrace(CLASH)
        return trace_id

    def _prepare(self, trace_id: str, trace: Trace, data: bytes, spans: Sequence[RawSpan] = ()) -> None:
        was_whole = not trace.incomplete
        started_at, ended_at = period(trace, self._arrival)
        calls = [Call(call.name, call.args, call.wrapper) for call in tool_calls(trace)]
        if was_whole and trace.incomplete:
            data = encode(msgspec.json.decode(data) | {"incomplete": True})
        shape = shape_of(trace, calls)
        self._ready[trace_id] = Arrival(
            trace_id,
            self._own_shapes.setdefault(shape, shape),
            trace.manifest_id,
            seen_in(trace, calls, spans) if trace.made_from or trace.tools else None,
            trace.status,
            None if trace.session_id is None else storable(str(trace.session_id)),
            started_at,
            ended_at,
            trace.status == "success" and bool(trace.answer.strip()),
            latest_scores(map(self._score, trace.eval_scores)) if trace.eval_scores else (),
            trace.tokens,
            sum([call.cost_usd or 0.0 for call in trace.llm_calls or ()]),
            bytearray(encode(calls)),
            self._packer.pack(data, shared_texts(trace)),
        )

    def _score(self, given: GivenScore) -> Score:
        """A sender's own score must not stand in for an evaluator's, which would then never be asked."""
        score = given.settled("custom")
        return msgspec.structs.replace(score, source="custom") if score.source in self._distrusted else score

    def _join_turns(self, connection: Connection) -> set[str]:
        """The ids of the stored turns that have grown."""
        stored = documents_by_id(connection, {trace_id for trace_id, _ in self._turns})
        changed = join_turns(stored, self._turns)
        for trace_id, turn in changed.items():
            turn = turn | link_of(stored.get(trace_id, {}))
            self._prepare(trace_id, read_trace(turn), encode(turn))
        return changed.keys() & stored.keys()

    def clashes(self, connection: Connection) -> set[str]:
        """The ids that are stored with other content. A trace that was since linked as a replay is still itself."""
        stored = documents_by_id(connection, present(connection, traces.c.id, self._ready))

        return {key for key, earlier in stored.items() if self._unpacked(key) | link_of(earlier) != earlier}

    def _unpacked(self, trace_id: str) -> dict[str, Any]:
        return self._packer.document(bytes(self._ready[trace_id].body))

    def store(self, connection: Connection, *, replace: bool = False) -> int:
        """How many were new. With `replace`, a stored trace of the same id is rewritten."""
        grown = self._join_turns(connection) if self._turns else set()
        stored = present(connection, traces.c.id, self._ready)
        fresh = [ready for ready in self._ready.values() if ready.id not in stored]
        numbered = list(enumerate(fresh, take_seqs(connection, len(fresh))))
        replaced = self._make_room(connection, stored if replace else grown)
        numbered += [(seq, self._ready[trace_id]) for trace_id, seq in replaced.items()]
        sources: dict[str, Sources] = {}
        trace_rows, score_rows = [], []
        for seq, ready in numbered:
            name = ready.shape.agent_name
            if name not in sources:
                sources[name] = Sources(Catalog(connection, name), lambda key: read_trace(self._unpacked(key)))
            given = ready.scores if ready.id not in replaced else ()
            trace_rows.append(self._row(seq, ready, sources[name].origin_of(ready), given))
            if given:
                score_rows += [score_row(seq, score) for score in given]
        for each in sources.values():
            each.finish()
        if numbered:
            self._packer.save(connection)
            self._save_shapes(connection)
        self.has_rows.set()
        insert_rows(connection, traces, trace_rows)
        insert_rows(connection, bodies, [(seq, ready.body) for seq, ready in numbered])
        insert_rows(connection, scores, score_rows)
        self._queue_for_scoring(connection, numbered, replaced)
        for seq in present(connection, scores.c.seq, replaced.values()):
            put_scores(connection, seq, [])
        for trace_id in grown:
            sent = self._ready[trace_id].scores
            put_scores(connection, replaced[trace_id], [each for each in sent if each.source not in (EVALUATOR, HUMAN)])
        return len(fresh)

    def _queue_for_scoring(
        self, connection: Connection, stored: list[tuple[int, Arrival]], old: dict[str, int]
    ) -> None:
        """A replay is scored when it is linked. Any other trace that was rewritten has outgrown its scores."""
        waiting = [(seq, ready) for seq, ready in stored if ready.shape.source_type != "eval_replay"]
        forget_evaluator_scores(connection, [seq for seq, ready in waiting if ready.id in old])
        if waiting and (agents := set(connection.scalars(select(evaluators.c.agent_name)))):
            rows = [
                (seq, self._arrival + (_WAIT_FOR_THE_REST if ready.shape.incomplete else 0))
                for seq, ready in waiting
                if "" in agents or ready.shape.agent_name in agents
            ]
            insert_rows(connection, unscored, rows)

    def _make_room(self, connection: Connection, trace_ids: Iterable[str]) -> dict[str, int]:
        seqs: dict[str, int] = {}
        for batch in in_batches(trace_ids):
            rows = connection.execute(
                traces.delete().where(traces.c.id.in_(batch)).returning(traces.c.id, traces.c.seq)
            )
            found = {row.id: row.seq for row in rows}
            for table in (bodies, revisions, unscored):
                connection.execute(table.delete().where(table.c.seq.in_(found.values())))
            seqs |= found
        return seqs

    def _row(self, seq: int, ready: Arrival, origin: Origin, given: Sequence[Score]) -> tuple[Any, ...]:
        if (shape_id := self._shape_ids.get((ready.shape, origin))) is None:
            source_id, prompts, observed_id = origin
            shape = msgspec.structs.replace(ready.shape, source_id=source_id, prompts=prompts, observed_id=observed_id)
            digest = hashlib.sha256(encode(shape, sort_keys=True)).digest()
            shape_id = self._shape_ids[ready.shape, origin] = int.from_bytes(digest[:8], signed=True)
            self._shapes[shape_id] = shape
        quality, average = roll_up(ready.is_complete, given) if given or not ready.is_complete else (None, None)
        return (
            seq,
            ready.id,
            storable(ready.shape.agent_name),
            shape_id,
            ready.status,
            ready.session_id,
            ready.started_at,
            ready.ended_at,
            self._arrival,
            ready.is_complete,
            quality,
            average,
            ready.tokens,
            ready.cost_usd,
            ready.calls,
        )

    def _save_shapes(self, connection: Connection) -> None:
        stored = present(connection, shapes.c.id, self._shapes)
        rows = [
            (shape_id, storable(shape.agent_name), shape.source_id, shape.source_type, encode(shape))
            for shape_id, shape in self._shapes.items()
            if shape_id not in stored
        ]
        insert_rows(connection, shapes, rows)


def link_of(stored: dict[str, Any]) -> dict[str, Any]:
    """The fields that were set when the trace was linked as a replay, if it was."""
    return (
        {key: stored.get(key) for key in ("replay_of", "source_type", "manifest_id")} if "replay_of" in stored else {}
    )


def documents_by_id(connection: Connection, trace_ids: Iterable[str]) -> dict[str, dict[str, Any]]:
    unpacker = Unpacker(connection)
    query = select(traces.c.id, bodies.c.body).join(bodies, bodies.c.seq == traces.c.seq)
    return {
        row.id: unpacker.document(row.body)
        for batch in in_batches(trace_ids)
        for row in connection.execute(query.where(traces.c.id.in_(batch))).all()
    }

"""Putting scores from elsewhere on traces."""

from typing import Annotated

import msgspec
from sqlalchemy import select

from driftgate.agents.scores import BUILT_IN, EVALUATOR, HUMAN, GivenScore, Score
from driftgate.errors import DriftgateError
from driftgate.store.database import NotFound, find_row
from driftgate.store.scores import put_many_scores, put_scores
from driftgate.store.tables import storable, traces
from driftgate.workspace.base import Role, Workspace, operation
from driftgate.workspace.traces import decisions


class PushScores(msgspec.Struct):
    trace_id: str
    scores: Annotated[list[GivenScore], msgspec.Meta(min_length=1)]
    source: Annotated[str, msgspec.Meta(min_length=1, max_length=255)] = "custom"

    @property
    def least_role(self) -> Role:
        return "member" if any((score.source or self.source) == HUMAN for score in self.scores) else "ingest"

    def settled(self) -> list[Score]:
        scores = [score.settled(self.source) for score in self.scores]
        if own := next((score.source for score in scores if score.source in (EVALUATOR, BUILT_IN)), None):
            raise DriftgateError(f"the source '{own}' is for Driftgate's own scores; name another")
        return scores


class Scored(msgspec.Struct):
    trace_id: str
    stored: int
    quality: str | None
    quality_avg: float | None
    eval_verdict: str


@operation("POST", "/traces/{trace_id}/eval-scores", "ingest")
def push_scores(workspace: Workspace, request: PushScores) -> Scored:
    """A key that may not read needs the whole id."""
    for score in request.scores:
        if score.score is not None and not 0 <= score.score <= 1:
            raise DriftgateError(f"the score '{score.name}' is {score.score:g}; scores run from 0 to 1")
    with workspace.database.write() as connection:
        whole = select(traces.c.seq).where(traces.c.id == request.trace_id)
        if workspace.role == "ingest" and not connection.scalar(whole):
            raise NotFound(f"there is no trace '{request.trace_id}'; a key with the role ingest needs the whole id")
        row = find_row(connection, traces, request.trace_id, "trace")
        put_scores(connection, row.seq, request.settled())
        row = find_row(connection, traces, row.id, "trace")
        return Scored(row.id, len(request.scores), row.quality, row.quality_avg, decisions(connection, [row])[row.seq])


class ScoreBatch(msgspec.Struct):
    """Each trace is named by its whole id."""

    items: Annotated[list[PushScores], msgspec.Meta(max_length=5000)]

    @property
    def least_role(self) -> Role:
        return "member" if any(item.least_role == "member" for item in self.items) else "ingest"


class BatchScored(msgspec.Struct):
    unknown_trace_ids: list[str]


@operation("POST", "/traces/eval-scores", "ingest")
def push_score_batch(workspace: Workspace, request: ScoreBatch) -> BatchScored:
    given: dict[str, list[Score]] = {}
    for item in request.items:
        given.setdefault(storable(item.trace_id), []).extend(item.settled())
    with workspace.database.write() as connection:
        rows = connection.execute(select(traces.c.id, traces.c.seq).where(traces.c.id.in_(given))).all()
        put_many_scores(connection, {row.seq: given.pop(row.id) for row in rows if row.id in given})
    return BatchScored([item.trace_id for item in request.items if storable(item.trace_id) in given])

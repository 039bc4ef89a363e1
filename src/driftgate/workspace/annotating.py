"""What people note about a trace."""

import uuid
from typing import Annotated

import msgspec

from driftgate.agents.scores import HUMAN, GivenScore, Unit
from driftgate.agents.traces import now, timestamp
from driftgate.files.json_text import encode
from driftgate.store.database import find_row, take_seqs
from driftgate.store.scores import put_scores
from driftgate.store.tables import annotations, traces
from driftgate.workspace.base import Workspace, operation

_CORRECTNESS = {"correct": 1.0, "incorrect": 0.0}


class Annotate(msgspec.Struct, omit_defaults=True):
    """`score`, or else a `correctness` of correct or incorrect, also scores the trace. The rest is only kept."""

    trace_id: str
    label: str | None = None
    rating: Annotated[int, msgspec.Meta(ge=0, le=100)] | None = None
    correctness: str | None = None
    error_categories: list[str] | None = None
    corrected_output: str | None = None
    tags: list[str] | None = None
    notes: str | None = None
    score: Unit | None = None
    flagged_for_review: bool | None = None
    add_to_dataset: bool | None = None


class Annotation(Annotate, kw_only=True):
    id: str
    created_at: str


@operation("POST", "/traces/{trace_id}/annotations")
def annotate_trace(workspace: Workspace, request: Annotate) -> Annotation:
    annotation = Annotation(**msgspec.structs.asdict(request), id=str(uuid.uuid4()), created_at=timestamp(now()))
    score = _CORRECTNESS.get(request.correctness or "") if request.score is None else request.score
    with workspace.database.write() as connection:
        row = find_row(connection, traces, request.trace_id, "trace")
        annotation.trace_id = row.id
        position = take_seqs(connection, 1)
        connection.execute(annotations.insert().values(seq=row.seq, position=position, document=encode(annotation)))
        if score is not None:
            put_scores(connection, row.seq, [GivenScore("annotation", score, reason=request.notes).settled(HUMAN)])
    return annotation

"""Replaying without a batch: handing out the inputs, and judging a new trace against its original afterwards."""

import itertools
import uuid
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from sqlalchemy import Connection, func, select

from driftgate.agents.grading import VERDICTS, Verdict
from driftgate.agents.traces import now, read_trace, timestamp
from driftgate.errors import DriftgateError, suggest
from driftgate.files.json_text import encode
from driftgate.store.database import Conflict, find_row, present
from driftgate.store.tables import replay_tasks, replays, traces
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.replay_results import SubmitReplay, submit_replay
from driftgate.workspace.replays import CreateReplay, chosen_members, new_task, replay_survey
from driftgate.workspace.survey import Condition, Member, Survey


class ExportPrompts(msgspec.Struct):
    """`verdict` is one, or several with commas between them."""

    agent_name: str
    verdict: str = "replay,drop"
    limit: Annotated[int, msgspec.Meta(ge=1, le=5000)] = 500
    format: Literal["json"] = "json"

    def verdicts(self) -> list[Any]:
        given = [name.strip() for name in self.verdict.lower().split(",")]
        if unknown := [name for name in given if name not in VERDICTS]:
            raise DriftgateError(f"the verdict '{unknown[0][:50]}' is unknown; {suggest(unknown[0], VERDICTS)}")
        return given


class Prompt(msgspec.Struct):
    trace_id: str
    user_input: str
    original_output: str
    verdict: Verdict
    agent_name: str
    manifest_id: str | None
    session_id: str | None
    created_at: str
    replay_context: dict[str, list[dict[str, str]]]


class Prompts(msgspec.Struct):
    prompts: list[Prompt]
    total: int


def _wanted(connection: Connection, request: ExportPrompts, *conditions: Condition) -> tuple[Survey, Iterator[Member]]:
    choice = CreateReplay(agent_name=request.agent_name, verdicts=request.verdicts())
    survey = replay_survey(connection, choice).only_traces(*conditions)
    return survey, chosen_members(connection, survey, choice)


def _prompt(survey: Survey, member: Member) -> Prompt:
    """Its input is empty if the trace lacks one, or lost part of the run."""
    row = member.row
    trace = read_trace(survey.unpacker.document(member.row.body))
    causes = {f.component: f.message for f in member.graded.findings if f.verdict != "keep"}
    context = {"changed_surfaces": [{"name": name, "reason": reason} for name, reason in causes.items()]}
    return Prompt(
        trace_id=row.id,
        user_input="" if trace.incomplete else trace.input,
        original_output=trace.answer,
        verdict=member.graded.verdict,
        agent_name=row.agent_name,
        manifest_id=member.shape.source_id,
        session_id=row.session_id,
        created_at=timestamp(row.created_at),
        replay_context=context,
    )


@operation("GET", "/replay/export")
def export_prompts(workspace: Workspace, request: ExportPrompts) -> Prompts:
    """Oldest first, under the agent's latest manifest."""
    with workspace.database.read() as connection:
        survey, members = _wanted(connection, request)
        usable = (prompt for member in members if (prompt := _prompt(survey, member)).user_input)
        prompts = list(itertools.islice(usable, request.limit))
    return Prompts(prompts, len(prompts))


class SessionTurn(msgspec.Struct):
    turn_index: int
    trace_id: str
    user_input: str
    original_output: str
    verdict: Verdict
    is_trigger: bool


class ReplaySession(msgspec.Struct):
    session_id: str
    total_turns: int
    trigger_count: int
    verdict: Verdict
    turns: list[SessionTurn]


class ReplaySessions(msgspec.Struct):
    sessions: list[ReplaySession]
    total: int


@operation("GET", "/replay/export/sessions")
def export_sessions(workspace: Workspace, request: ExportPrompts) -> ReplaySessions:
    """Whole conversations, in each of which some turn has one of the verdicts."""
    sessions: dict[str, ReplaySession] = {}
    with workspace.database.read() as connection:
        survey, members = _wanted(connection, request, traces.c.session_id.is_not(None))
        for session_id in (member.row.session_id for member in members):
            if session_id and session_id not in sessions:
                sessions[session_id] = _session(survey, session_id, request.verdicts())
            if len(sessions) == request.limit:
                break
    return ReplaySessions(list(sessions.values()), len(sessions))


def _session(survey: Survey, session_id: str, triggers: list[Verdict]) -> ReplaySession:
    prompts = [
        _prompt(survey, member)
        for member in survey.members(traces.c.session_id == session_id, with_body=True)
        if not survey.unpacker.document(member.row.body).get("parent_trace_id")
    ]
    turns = [
        SessionTurn(index, each.trace_id, each.user_input, each.original_output, each.verdict, each.verdict in triggers)
        for index, each in enumerate(prompts)
    ]
    worst = max((turn.verdict for turn in turns), key=VERDICTS.index, default=VERDICTS[0])
    return ReplaySession(session_id, len(turns), sum(turn.is_trigger for turn in turns), worst, turns)


class LinkReplay(msgspec.Struct):
    original_trace_id: str
    replayed_trace_id: str


class Linked(msgspec.Struct):
    task_id: str
    batch_id: str
    eval_verdict: str | None
    eval_score: float | None
    reason: str | None


def _id_from(*parts: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, encode(parts).decode()))


@operation("POST", "/replay/link")
def link_replay(workspace: Workspace, request: LinkReplay) -> Linked:
    """Safe to repeat. The links between one pair of manifests gather in one batch."""
    with workspace.database.write() as connection:
        original = find_row(connection, traces, request.original_trace_id, "trace")
        replayed = find_row(connection, traces, request.replayed_trace_id, "trace")
        if original.id == replayed.id or original.agent_name != replayed.agent_name:
            raise Conflict("the replayed trace must be another trace of the same agent")
        survey = replay_survey(connection, CreateReplay(agent_name=original.agent_name))
        batch_id = _id_from(original.agent_name, survey.old.id, survey.new.id)
        task_id = _id_from(batch_id, original.id, replayed.id)
        if not present(connection, replays.c.id, [batch_id]):
            pair = {"source_manifest_id": survey.old.id or None, "target_manifest_id": survey.new.id}
            connection.execute(
                replays.insert().values(id=batch_id, agent_name=original.agent_name, created_at=now(), **pair)
            )
        if not present(connection, replay_tasks.c.id, [task_id]):
            (member,) = survey.members_at([original.seq], with_body=True)
            task = msgspec.structs.replace(new_task(connection, survey, member), id=task_id)
            position = connection.scalar(select(func.count()).where(replay_tasks.c.replay_id == batch_id))
            connection.execute(
                replay_tasks.insert().values(id=task_id, replay_id=batch_id, position=position, document=encode(task))
            )
    result = SubmitReplay(task_id=task_id, status="completed", replayed_trace_id=replayed.id)
    task = workspace.call(submit_replay, result)
    return Linked(task_id, batch_id, task.eval_verdict, task.eval_score, task.reason)

"""Evaluators that live in an agent's code: listing them, and lending them the server's judge."""

import asyncio
import uuid
from typing import Annotated, Any, Literal, get_args

import msgspec

from driftgate.agents.manifests import AgentName
from driftgate.agents.scores import Score
from driftgate.agents.traces import read_trace
from driftgate.errors import DriftgateError, suggest
from driftgate.files.json_text import encode
from driftgate.store.database import NotFound, find_row
from driftgate.store.scores import put_scores
from driftgate.store.tables import evaluators, traces
from driftgate.store.traces import documents_by_id
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.evaluating import Checks, Job, RunEvaluators, chosen_evaluators
from driftgate.workspace.evaluators import AddEvaluator, StoredEvaluator, described, evaluators_of
from driftgate.workspace.spending import budget_for
from driftgate.workspace.templates import ALIASES, TEMPLATES, Category


class CodeEvaluator(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
    category: str | None = None
    description: str | None = None
    source_location: str | None = None
    agent_name: AgentName | None = None


class RegisterEvaluators(msgspec.Struct):
    evaluators: Annotated[list[CodeEvaluator], msgspec.Meta(max_length=200)]


class EvaluatorsRegistered(msgspec.Struct):
    registered: int


def _listed(given: CodeEvaluator) -> StoredEvaluator:
    return StoredEvaluator(
        id=str(uuid.uuid4()),
        name=given.name,
        display_name=given.name,
        description=given.description or f"Runs in {given.source_location or 'the agent'}",
        eval_type="deterministic",
        category=next((each for each in get_args(Category) if each == given.category), "custom"),
        template_id=None,
        prompt_template=None,
        threshold=0.5,
        config={},
        agent_name=given.agent_name,
        enabled=False,
    )


@operation("POST", "/evaluators/register", "ingest")
def register_evaluators(workspace: Workspace, request: RegisterEvaluators) -> EvaluatorsRegistered:
    """They are listed as disabled, since they run in the agent and never here. A name that is taken is skipped."""
    new = 0
    with workspace.database.write() as connection:
        for given in request.evaluators:
            if all(each.name != given.name for each in evaluators_of(connection, given.agent_name)):
                listed, new = _listed(given), new + 1
                row = {"id": listed.id, "agent_name": listed.agent_name or "", "name": listed.name}
                connection.execute(evaluators.insert().values(document=encode(listed), **row))
    return EvaluatorsRegistered(new)


class EvaluateTrace(msgspec.Struct):
    """`evaluator` is one of the agent's judged evaluators, or a template. `context` adds to the trace's own."""

    trace_id: str
    evaluator: str
    mode: Literal["llm_judge"] = "llm_judge"
    context: Any = None


class JudgedCheck(msgspec.Struct):
    check: str
    score: float
    passed: bool
    reasoning: str


class TraceEvaluated(msgspec.Struct):
    trace_id: str
    checks: list[JudgedCheck]


def _named(name: str, stored: list[StoredEvaluator]) -> StoredEvaluator:
    judged = {each.name: each for each in stored if each.eval_type == "llm_judge"}
    templates = [each.name for each in TEMPLATES.values() if each.eval_type == "llm_judge"]
    if name not in judged and ALIASES.get(name, name) not in templates:
        raise NotFound(f"there is no judged evaluator '{name[:100]}'; {suggest(name, [*judged, *templates])}")
    return judged.get(name) or described(AddEvaluator(template_id=name))


async def _judged(workspace: Workspace, job: Job) -> Score:
    checks = Checks(workspace, RunEvaluators(), budget_for(workspace))
    async with checks.closing:
        await checks.prepare([job])
        return (await checks.scores(job))[0]


@operation("POST", "/traces/{trace_id}/evaluate")
def evaluate_trace(workspace: Workspace, request: EvaluateTrace) -> TraceEvaluated:
    """Asks the operator's judge, and keeps the score on the trace."""
    with workspace.database.read() as connection:
        row = find_row(connection, traces, request.trace_id, "trace")
        trace = read_trace(documents_by_id(connection, [row.id])[row.id])
        evaluator = _named(request.evaluator, chosen_evaluators(connection, row.agent_name, RunEvaluators()))
    context = request.context if isinstance(request.context, list) else [request.context]
    score = asyncio.run(_judged(workspace, Job(row.seq, trace, None, [evaluator], context)))
    if score.score is None:
        raise DriftgateError(f"'{score.name}' could not judge the trace: {score.reason}")
    with workspace.database.write() as connection:
        put_scores(connection, row.seq, [score])
    return TraceEvaluated(row.id, [JudgedCheck(score.name, score.score, bool(score.passed), score.reason or "")])

"""Running stored evaluators on stored traces, with the registry that judges contracts."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import cache
from typing import Annotated, Any

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.calls import tool_calls
from driftgate.agents.manifests import Manifest
from driftgate.agents.schemas import validator_for
from driftgate.agents.scores import EVALUATOR, Score
from driftgate.agents.traces import Trace, read_trace
from driftgate.contracts.cases import Case
from driftgate.engine.bench import Bench
from driftgate.engine.budget import Budget
from driftgate.engine.engine import Engine
from driftgate.engine.executor import Executor, Placement, Service, WorkerLost, executor_for
from driftgate.engine.pool import map_concurrently
from driftgate.engine.watcher import Watcher
from driftgate.errors import DriftgateError
from driftgate.evaluators.base import CannotJudge, Check, Grade, Subject
from driftgate.evaluators.judged import Faithfulness, Rubric
from driftgate.evaluators.registry import evaluate
from driftgate.evaluators.tool_args import grade_calls
from driftgate.store.bodies import Unpacker
from driftgate.store.catalog import Catalog
from driftgate.store.database import in_batches
from driftgate.store.scores import put_many_scores, scores_of
from driftgate.store.tables import bodies, shapes, traces
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.evaluators import OF_THE_TRACE, StoredEvaluator, evaluators_of, registry_settings
from driftgate.workspace.spending import budget_for
from driftgate.workspace.traces import TraceFilter

_BATCH = 200
_LARGEST_BATCH = 5000


class RunEvaluators(TraceFilter, kw_only=True):
    """Newest traces first. An evaluator that has scored a trace is not asked again, unless `rescore`."""

    trace_ids: list[str] | None = None
    names: list[str] | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None
    rescore: bool = False
    max_concurrency: Annotated[int, msgspec.Meta(ge=1, le=256)] = 8
    max_cost: Annotated[float, msgspec.Meta(ge=0)] | None = None


class EvaluatorTally(msgspec.Struct):
    passed: int = 0
    failed: int = 0
    errored: int = 0
    first_error: str | None = None


class EvaluatorsRun(msgspec.Struct):
    traces_scored: int = 0
    evaluators: dict[str, EvaluatorTally] = {}


class Job(msgspec.Struct):
    seq: int
    trace: Trace
    source: Manifest | None
    evaluators: list[StoredEvaluator]
    # Besides what the trace itself retrieved.
    context: list[Any] = []

    @property
    def is_judged(self) -> bool:
        return any(evaluator.eval_type == "llm_judge" for evaluator in self.evaluators)


class Checks:
    """Scores traces. With an `executor`, rules and the judge run where that puts them."""

    def __init__(
        self, workspace: Workspace, request: RunEvaluators, budget: Budget | None, executor: Executor | None = None
    ) -> None:
        self.judge = Bench(workspace.judge)
        self.closing = AsyncExitStack()
        self._executor = executor or Executor(self.closing)
        self._concurrency, self._budget = request.max_concurrency, budget
        # Checks that ask the judge stay with its engine, and so within one budget.
        self._judged = _Grader(self.judge)
        self._rules: _Grader | None = None

    async def prepare(self, jobs: list[Job]) -> None:
        """Open the rules and the judge, if one of these is the first to need them."""
        if self._rules is None and not all(job.is_judged for job in jobs):
            self._rules = await self._executor.host(_Grader(Bench(None)))
        judged = next((each for job in jobs for each in job.evaluators if each.eval_type == "llm_judge"), None)
        if judged is None or self.judge.engines:
            return
        if not (settings := self.judge.settings) or not settings.is_chat:
            raise DriftgateError(
                f"the evaluator '{judged.name}' needs a chat model as judge; "
                "give driftgate.yaml `judge: {provider: ..., model: ...}`"
            )
        # Nothing is cached, as each score is stored with its trace.
        await self.judge.open(
            lambda backend, _: Engine.hosted(backend, self._executor, self._concurrency, Watcher(), self._budget),
            required=True,
        )

    async def scores(self, job: Job) -> list[Score]:
        try:
            return await (self._rules if self._rules and not job.is_judged else self._judged).scores(job)
        except WorkerLost as lost:
            return [Score(EVALUATOR, evaluator.name, None, None, str(lost)) for evaluator in job.evaluators]


class _Grader(Service):
    def __init__(self, judge: Bench) -> None:
        self.judge = judge
        self._bound: dict[str, Check] = {}
        self._validators: dict[tuple[str | None, str], dict[str, Any]] = {}

    def _check(self, evaluator: StoredEvaluator, job: Job, subject: Subject) -> Any:
        if evaluator.template_id == "skill_output_check":
            return Grade(bool(job.trace.answer.strip()) or not job.trace.skills, "")
        if evaluator.template_id == "tool_args_valid":
            if job.source is None:
                raise CannotJudge("the trace has no manifest; register one")
            # The view of an agent's observed manifests has no id of its own.
            if (key := (job.trace.agent_name, job.source.id)) not in self._validators:
                self._validators[key] = validators_of(job.source)
            if (grade := grade_calls(self._validators[key], subject)).passed and job.trace.incomplete:
                raise CannotJudge("part of the run was not recorded, so its calls cannot be checked")
            return grade
        if evaluator.id not in self._bound:
            self._bound[evaluator.id] = self._bind(evaluator)
        return self._bound[evaluator.id](subject)

    def _bind(self, evaluator: StoredEvaluator) -> Check:
        if evaluator.eval_type == "deterministic":
            return registry_settings(str(evaluator.template_id), evaluator.config).grade
        if evaluator.prompt_template is None:
            return Faithfulness(depth="deep", threshold=evaluator.threshold).judged_by(self.judge)
        # The judge is shown both apart from its instructions, so that an answer cannot rewrite those.
        rubric = evaluator.prompt_template.replace("{input}", '"input"').replace("{output}", '"output"')
        return Rubric(rubric=rubric, threshold=evaluator.threshold).judged_by(self.judge)

    async def scores(self, job: Job) -> list[Score]:
        found = []
        for evaluator in job.evaluators:

            def check(subject: Subject, evaluator: StoredEvaluator = evaluator) -> Any:
                if evaluator.template_id not in OF_THE_TRACE and (job.trace.answer_is_cut or not subject.output):
                    raise CannotJudge("the answer is missing or cut off")
                return self._check(evaluator, job, subject)

            (result,) = await evaluate([(evaluator.name, check)], _subject(job))
            passed = None if result.score is None else result.score >= evaluator.threshold
            found.append(Score(EVALUATOR, evaluator.name, result.score, passed, result.reason))
        return found


def validators_of(manifest: Manifest) -> dict[str, Any]:
    return {name: validator_for(tool.schema) for name, tool in manifest.tools.items()}


def _subject(job: Job) -> Subject:
    trace = job.trace
    tools = job.source.tools if job.source else {}
    calls = tool_calls(trace)
    retrieved = [span.output_preview for span in trace.spans or () if span.span_type == "retrieval"]
    context = [item for item in (*retrieved, *(call.result for call in calls), *job.context) if item is not None]
    made = [{"name": call.name, "args": call.arguments(tools.get(call.name))} for call in calls]
    return Subject(Case(str(trace.id), trace.input), trace.answer, context or None, made)


def _jobs(connection: Connection, seqs: Sequence[int], request: RunEvaluators) -> list[Job]:
    query = select(traces.c.seq, traces.c.agent_name, shapes.c.source_id, bodies.c.body).where(traces.c.seq.in_(seqs))
    query = query.join(shapes, shapes.c.id == traces.c.shape_id).join(bodies, bodies.c.seq == traces.c.seq)
    rows = connection.execute(query.order_by(traces.c.seq.desc())).all()
    unpacker = Unpacker(connection)
    catalogs = {name: Catalog(connection, name) for name in {row.agent_name for row in rows}}
    chosen = {name: chosen_evaluators(connection, name, request) for name in catalogs}
    given = scores_of(connection, seqs)
    jobs = []
    detached = cache(_detached)
    for row in rows:
        done = {score.name for score in given.get(row.seq, ()) if score.source == EVALUATOR and score.score is not None}
        if wanted := [each for each in chosen[row.agent_name] if request.rescore or each.name not in done]:
            catalog = catalogs[row.agent_name]
            source_id = row.source_id or (catalog.active and catalog.active.id)
            source = catalog.get(source_id) if source_id else catalog.merged()
            trace = read_trace(unpacker.document(row.body))
            jobs.append(Job(row.seq, trace, source and detached(source), wanted))
    return jobs


def _detached(manifest: Manifest) -> Manifest:
    """With its tools' schemas looked up, so that it needs no connection and can be sent to a worker."""
    copy = Manifest(manifest.snapshot)
    copy.tools = manifest.tools
    return copy


def chosen_evaluators(connection: Connection, agent_name: str, request: RunEvaluators) -> list[StoredEvaluator]:
    """An agent's evaluator stands in for the workspace's of the same name."""
    by_name = {each.name: each for each in evaluators_of(connection, agent_name) if each.enabled}
    return [each for name, each in by_name.items() if not request.names or name in request.names]


async def score_traces(
    workspace: Workspace,
    seqs: Sequence[int],
    request: RunEvaluators,
    budget: Budget | None = None,
    executor: Executor | None = None,
) -> EvaluatorsRun:
    run = EvaluatorsRun()
    checks = Checks(workspace, request, budget, executor)
    window = executor.window(request.max_concurrency) if executor else request.max_concurrency
    unsaved: dict[int, list[Score]] = {}

    def save() -> None:
        if unsaved:
            with workspace.database.write() as connection:
                put_many_scores(connection, unsaved)
            unsaved.clear()

    async def score(job: Job) -> None:
        scores = unsaved[job.seq] = await checks.scores(job)
        # A judge's answer was paid for, so it is kept at once.
        if job.is_judged:
            save()
        run.traces_scored += 1
        for each in scores:
            tally = run.evaluators.setdefault(each.name, EvaluatorTally())
            tally.passed += each.passed is True
            tally.failed += each.passed is False
            tally.errored += each.passed is None
            tally.first_error = tally.first_error or (each.reason if each.passed is None else None)

    async with checks.closing:
        for batch in in_batches(seqs, min(max(_BATCH, 4 * window), _LARGEST_BATCH)):
            with workspace.database.read() as connection:
                jobs = _jobs(connection, batch, request)[: request.limit and request.limit - run.traces_scored]
            await checks.prepare(jobs)
            limit = request.max_concurrency if any(job.is_judged for job in jobs) else window
            await map_concurrently(score, jobs, limit, Watcher(), "Scoring")
            save()
            if run.traces_scored == request.limit:
                break
    return run


@operation("POST", "/evaluators/run")
def run_evaluators(workspace: Workspace, request: RunEvaluators) -> EvaluatorsRun:
    return run_placed(workspace, request, Placement(), Watcher())


def run_placed(workspace: Workspace, request: RunEvaluators, placement: Placement, watcher: Watcher) -> EvaluatorsRun:
    """Not an operation: no request may choose an address for a server to connect to."""
    wanted = request.conditions() + ([traces.c.id.in_(request.trace_ids)] if request.trace_ids is not None else [])
    with workspace.database.read() as connection:
        agents = connection.scalars(select(traces.c.agent_name).where(*wanted).distinct()).all()
        known = {each.name for name in agents for each in evaluators_of(connection, name)}
        seqs = connection.scalars(select(traces.c.seq).where(*wanted).order_by(traces.c.seq.desc())).all()
    if not seqs:
        raise DriftgateError("no trace matches, so nothing was scored")
    if unknown := [name for name in request.names or () if name not in known]:
        raise DriftgateError(f"these traces have no evaluator named '{unknown[0]}'")
    if not known:
        raise DriftgateError("these traces have no evaluator; `driftgate evaluators add` adds one")

    async def score() -> EvaluatorsRun:
        async with AsyncExitStack() as stack:
            executor = await executor_for(placement, None, request.max_concurrency, watcher, stack)
            return await score_traces(workspace, seqs, request, budget_for(workspace, request.max_cost), executor)

    return asyncio.run(score())

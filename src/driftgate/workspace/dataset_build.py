"""Building a dataset's next version from traces and replays."""

import hashlib
import uuid
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents import rows
from driftgate.agents.call_check import CallCheck
from driftgate.agents.grading import UNTOUCHED, Verdict
from driftgate.agents.manifests import Snapshot
from driftgate.agents.masking import Masker
from driftgate.agents.messages import read_arguments
from driftgate.agents.policy import Preset
from driftgate.agents.rewriting import repaired_trace
from driftgate.agents.rows import Row, Unusable
from driftgate.agents.scores import Unit, decide
from driftgate.agents.traces import Trace, now, read_trace, timestamp
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.store.bodies import Packer
from driftgate.store.catalog import Catalog
from driftgate.store.database import in_batches, insert_rows
from driftgate.store.tables import dataset_rows, dataset_versions, replay_tasks, replays, storable, test_cases, traces
from driftgate.store.traces import documents_by_id, system_texts
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.datasets import Dataset, DatasetVersion, find_dataset
from driftgate.workspace.policies import policy_of
from driftgate.workspace.replays import ReplayTask, task_in
from driftgate.workspace.survey import Member, Survey

ChangeKind = Literal[
    "tool",
    "prompt",
    "model",
    "output",
    "skill",
    "subagent",
    "workflow",
    "guardrail",
    "context",
    "behavioral",
    "environment",
]


class BuildFilters(msgspec.Struct, forbid_unknown_fields=True):
    """How DecimalAI's client narrows a build."""

    eval_verdict: Verdict | None = None
    allowed_verdicts: list[Verdict] | None = None
    min_eval_score: Unit | None = None


class BuildDataset(msgspec.Struct, kw_only=True):
    """`manifest_id` is the manifest to grade against, by default the active one."""

    dataset_id: str
    manifest_id: str | None = None
    allowed_verdicts: list[Verdict] = msgspec.field(default_factory=lambda: ["keep", "repair"])
    min_eval_score: Unit | None = None
    only_passing: bool = False
    ignore_changes: list[ChangeKind] = []
    policy: Preset | None = None
    validation_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    per_call: bool = False
    include_test_cases: bool = False
    keep_personal_data: bool = False
    filters: BuildFilters | None = None

    def __post_init__(self) -> None:
        if given := self.filters:
            verdicts = [given.eval_verdict] if given.eval_verdict else given.allowed_verdicts
            self.allowed_verdicts = self.allowed_verdicts if verdicts is None else verdicts
            self.min_eval_score = self.min_eval_score if given.min_eval_score is None else given.min_eval_score


def _marks(asked: str, session_id: str | int | None, answers: list[str]) -> set[tuple[str, str, str]]:
    """What a turn is known by where it is quoted: its input, with its session or with its answer."""
    others = [("session", str(session_id or "")), *(("answer", answer.strip()) for answer in answers)]
    return {(asked.strip(), kind, other) for kind, other in others if other}


class _Builder:
    def __init__(self, connection: Connection, dataset: Dataset, request: BuildDataset) -> None:
        self.left_out: Counter[str] = Counter()
        self.splits: Counter[str] = Counter()
        self.repaired = 0
        self.masker = Masker()
        self._connection = connection
        self._request = request
        self._is_dpo = dataset.dataset_type == "dpo"
        catalog = Catalog(connection, dataset.training_target_agent)
        observed = catalog.merged() or catalog.view(Snapshot(agent_name=catalog.agent_name))
        named = request.manifest_id or (catalog.active and catalog.active.id)
        self.target = catalog.find(named) if named else observed
        # Traces from before any declared manifest ran under what was observed, or else under the first.
        oldest = (
            catalog.get(catalog.declared[0].id) if catalog.declared and not observed.snapshot.components else observed
        )
        policy = policy_of(connection, catalog.agent_name, request.policy)
        self._survey = Survey(connection, catalog, oldest, self.target, policy, ignored=request.ignore_changes)
        of_agent = select(replay_tasks.c.document).join(replays, replays.c.id == replay_tasks.c.replay_id)
        query = of_agent.where(replays.c.agent_name == catalog.agent_name).order_by(
            replays.c.created_at, replay_tasks.c.position
        )
        self._replays = [task for task in map(task_in, connection.scalars(query)) if task.replayed_trace_id]
        self._failed_replays = {task.replayed_trace_id for task in self._replays if task.eval_verdict != "pass"}
        self._histories = {task.replayed_trace_id: task.task_input.history for task in self._replays}
        self._call_check = CallCheck(oldest, self.target)
        self._case_turns: set[tuple[str, str, str]] = set()
        self._cases: set[str | None] = set()
        if not request.include_test_cases:
            self._find_test_cases(catalog.agent_name)

    def _find_test_cases(self, agent_name: str) -> None:
        """Their ids, and what their turns are known by where another trace quotes them."""
        connection = self._connection
        cases = select(traces.c.id).join(test_cases, test_cases.c.trace_id == traces.c.id)
        for ids in in_batches(connection.scalars(cases.where(traces.c.agent_name == agent_name)).all(), 500):
            for case in map(read_trace, documents_by_id(connection, ids).values()):
                self._case_turns |= _marks(case.input, case.session_id, [case.answer])
        self._cases = set(connection.scalars(select(test_cases.c.trace_id)))
        # A replay has its original's input, so it would give the test away too.
        self._cases |= {task.replayed_trace_id for task in self._replays if task.trace_id in self._cases}

    def rows(self) -> Iterator[tuple[str, str, Row]]:
        """Each with its trace's id and its split."""
        seen: set[bytes] = set()
        for trace, row in self._preferences() if self._is_dpo else self._conversations():
            if reason := self._fault_in_history(trace, row):
                self.left_out[reason] += 1
                continue
            if (digest := hashlib.sha256(encode(row)).digest()[:16]) in seen:
                self.left_out["duplicate"] += 1
                continue
            seen.add(digest)
            self.splits[split := self._split(row)] += 1
            if not self._request.keep_personal_data:
                rows.mask(row, self.masker)
            yield str(trace.id), split, row

    def _fault_in_history(self, trace: Trace, row: Row) -> str | None:
        """A row teaches the turns that it quotes as much as its own."""
        request = self._request
        admits_stale = "tool" in request.ignore_changes or {"replay", "drop"} & {*request.allowed_verdicts}
        for asked, replies in rows.earlier_turns(row):
            answers = [reply["content"] or "" for reply in replies if reply["role"] == "assistant"]
            if self._case_turns and self._case_turns & _marks(asked, trace.session_id, answers):
                return "quotes_test_case"
            calls = (call["function"] for reply in replies for call in reply.get("tool_calls", ()))
            if not admits_stale and any(
                self._call_check.fault(c["name"], read_arguments(c["arguments"])) for c in calls
            ):
                return "quotes_invalid_call"
        return None

    def _split(self, row: Row) -> str:
        """By the conversation's opening, so that its turns, its replays and a repeated question stay on one side."""
        messages = rows.messages_of(row)
        opening = next((message["content"] for message in messages if message["role"] == "user"), "")
        digest = hashlib.sha256(opening.encode()).digest()
        return "validation" if int.from_bytes(digest[:8]) < self._request.validation_share * 2**64 else "train"

    def _admitted(self, member: Member) -> Trace:
        request, row = self._request, member.row
        verdict = decide(member.graded.verdict, row.quality_avg)
        is_low = request.min_eval_score is not None and (
            row.quality_avg is None or row.quality_avg < request.min_eval_score
        )
        is_lenient = "tool" in request.ignore_changes
        for reason, holds in (
            ("test_run", member.shape.source_type in ("evaluation", "test")),
            ("became_test_case", row.id in self._cases),
            ("failing", row.quality == "fail" or row.id in self._failed_replays),
            (f"verdict_{verdict}", verdict not in request.allowed_verdicts),
            ("invalid_call", verdict == "repair" and not (is_lenient or member.grader.can_repair(member.calls))),
            ("not_passing", request.only_passing and row.quality != "pass"),
            ("below_min_score", is_low),
        ):
            if holds:
                raise Unusable(reason)
        document = self._survey.unpacker.document(row.body)
        if "replay_of" in document and row.id not in self._histories:
            raise Unusable("unjudged_replay")
        if self._case_turns and self._case_turns & _marks((own := read_trace(document)).input, None, [own.answer]):
            raise Unusable("became_test_case")
        transition = member.grader.transition
        # Earlier turns quote calls too, so a trace may need rewriting though it made none itself.
        if transition.rules and (repaired := repaired_trace(document, transition)) != document:
            self.repaired += 1
            document = repaired
        return read_trace(document)

    def _conversations(self) -> Iterator[tuple[Trace, Row]]:
        tools = rows.tool_definitions(self.target)
        tools = tools if self._request.keep_personal_data else self.masker.value(tools)
        for member in self._survey.members(with_body=True):
            try:
                trace = self._admitted(member)
                earlier = self._histories.get(member.row.id, ())
                found = rows.each_call(trace) if self._request.per_call else [rows.conversation(trace, earlier)]
            except Unusable as reason:
                self.left_out[str(reason)] += 1
                continue
            yield from ((trace, {"messages": messages} | ({"tools": tools} if tools else {})) for messages in found)

    def _preference(self, task: ReplayTask) -> tuple[Trace, Row]:
        if task.outcome not in ("win", "loss"):
            raise Unusable("tie")
        if task.trace_id in self._cases:
            raise Unusable("became_test_case")
        replayed = str(task.replayed_trace_id)
        better, worse = (replayed, task.trace_id) if task.outcome == "win" else (task.trace_id, replayed)
        if len(documents := documents_by_id(self._connection, [better, worse])) < 2:
            raise Unusable("pruned")
        seq = self._connection.execute(select(traces.c.seq).where(traces.c.id == better)).scalar_one()
        (member,) = self._survey.members_at([seq], with_body=True)
        # An original that beat its replay is the better answer, however stale its calls are.
        member.graded = member.graded if task.outcome == "win" else UNTOUCHED
        chosen = self._admitted(member)
        return chosen, rows.preference(chosen, read_trace(documents[worse]), task.task_input.history)

    def _preferences(self) -> Iterator[tuple[Trace, Row]]:
        for task in self._replays:
            try:
                yield self._preference(task)
            except Unusable as reason:
                self.left_out[str(reason)] += 1


@operation("POST", "/datasets/{dataset_id}/build")
def build_dataset(workspace: Workspace, request: BuildDataset) -> DatasetVersion:
    """Rows are stored a batch at a time, and the version exists only once all of them are."""
    version_id = str(uuid.uuid4())
    with workspace.database.read() as connection:
        dataset = find_dataset(connection, request.dataset_id)
        if request.per_call and dataset.dataset_type == "dpo":
            raise DriftgateError("--per-call is for SFT datasets")
        builder = _Builder(connection, dataset, request)
        try:
            for batch in in_batches(enumerate(builder.rows()), 1000):
                _store(workspace, version_id, batch)
        except BaseException:
            with workspace.database.write() as writing:
                writing.execute(dataset_rows.delete().where(dataset_rows.c.version_id == version_id))
            raise
    if not builder.splits:
        source = "replays" if dataset.dataset_type == "dpo" else "traces"
        why = ", ".join(f"{count:,} {reason}" for reason, count in builder.left_out.most_common())
        raise DriftgateError(
            "no version was built, as it would have no rows: "
            + (f"all were left out ({why})" if why else f"'{dataset.training_target_agent}' has no {source}")
        )
    with workspace.database.write() as connection:
        version = DatasetVersion(
            id=version_id,
            version_id=version_id,
            dataset_id=dataset.id,
            version_number=find_dataset(connection, dataset.id).version_count + 1,
            created_at=timestamp(now()),
            manifest_id=builder.target.id or None,
            row_count=builder.splits.total(),
            splits=dict(sorted(builder.splits.items())),
            repaired_count=builder.repaired,
            left_out=dict(builder.left_out.most_common()),
            masked=dict(builder.masker.counts),
            filters=msgspec.to_builtins(request),
        )
        row = {"id": version_id, "dataset_id": dataset.id, "version_number": version.version_number}
        connection.execute(dataset_versions.insert().values(document=encode(version), **row))
    return version


def _store(workspace: Workspace, version_id: str, batch: list[tuple[int, tuple[str, str, Row]]]) -> None:
    packer, stored = Packer(), list[tuple[Any, ...]]()
    for position, (trace_id, split, row) in batch:
        shared = [row["tools"]] if "tools" in row else []
        body = packer.pack(encode(row), shared + system_texts([rows.messages_of(row)]))
        stored.append((version_id, position, storable(trace_id), split, body))
    with workspace.database.write() as connection:
        packer.save(connection)
        insert_rows(connection, dataset_rows, stored)

"""Repairing traces. A repair is a revision beside the original, which never changes."""

import uuid
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.calls import tool_calls
from driftgate.agents.manifests import Manifest
from driftgate.agents.rewriting import repaired_trace
from driftgate.agents.rules import RuleView
from driftgate.agents.traces import now, read_trace, timestamp
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.store.bodies import Packer
from driftgate.store.catalog import Catalog, find_manifest
from driftgate.store.database import find_row, in_batches, insert_rows, present
from driftgate.store.tables import repairs, revisions, shapes, traces
from driftgate.store.traces import shared_texts
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.compatibility import training_survey
from driftgate.workspace.survey import MAX_LISTED, Member, Newest, Survey

# Stands for the old manifest of an agent that has only observed ones before the new.
OBSERVED = "observed"


class _Pair(msgspec.Struct):
    old_manifest_id: str
    new_manifest_id: str


class PreviewRepair(_Pair):
    """With `newest`, only so many of the latest arrivals are looked at."""

    sample_size: Annotated[int, msgspec.Meta(ge=1, le=50)] = 5
    newest: Newest | None = None


class ApplyRepair(_Pair):
    approved_rule_indices: list[int] | None = None


class ShownCall(msgspec.Struct):
    tool_name: str
    args: dict[str, Any] | None


class Sample(msgspec.Struct):
    trace_id: str
    before: list[ShownCall]
    after: list[ShownCall]


class RepairPreview(msgspec.Struct):
    rules: list[RuleView]
    total_eligible: int
    previews: list[Sample]
    message: str | None = None


class RepairBatch(msgspec.Struct, kw_only=True):
    batch_id: str
    status: str
    agent_name: str
    old_manifest_id: str
    new_manifest_id: str
    created_at: str
    rules: list[RuleView]
    rules_applied: int
    total_episodes: int = 0
    repaired_count: int = 0
    # Eligible, but in need of a rule that was not chosen.
    skipped_count: int = 0
    # Left alone, as a call would be invalid even when rewritten.
    failed_count: int = 0


def _survey(connection: Connection, request: _Pair) -> Survey:
    catalog = Catalog(connection, find_manifest(connection, request.new_manifest_id).agent_name)
    old = catalog.merged() if request.old_manifest_id == OBSERVED else None
    old = old or catalog.find(request.old_manifest_id)
    survey = training_survey(connection, catalog, old, catalog.find(request.new_manifest_id))
    return survey.only_shapes((shapes.c.source_id == old.id) | shapes.c.source_id.is_(None))


def _eligible(survey: Survey, *, with_body: bool) -> Iterator[Member]:
    if tools := {rule.tool for rule in survey.grader().transition.rules}:
        for member in survey.members(survey.calling(tools), with_body=with_body):
            if member.graded.verdict == "repair":
                yield member


def _shown_calls(document: dict[str, Any], manifest: Manifest) -> list[ShownCall]:
    calls = tool_calls(read_trace(document))
    return [ShownCall(call.name, call.arguments(manifest.tools.get(call.name))) for call in calls]


@operation("POST", "/repair/preview")
def preview_repair(workspace: Workspace, request: PreviewRepair) -> RepairPreview:
    with workspace.database.read() as connection:
        survey = _survey(connection, request).only_newest(request.newest)
        transition = survey.grader().transition
        preview = RepairPreview([rule.view() for rule in transition.rules], 0, [])
        for member in _eligible(survey, with_body=False):
            if not member.grader.can_repair(member.calls):
                continue
            preview.total_eligible += 1
            if len(preview.previews) < request.sample_size:
                original = survey.document(member.row.seq)
                before = _shown_calls(original, survey.old)
                after = _shown_calls(repaired_trace(original, transition), survey.new)
                preview.previews.append(Sample(member.row.id, before, after))
    if not preview.rules:
        preview.message = "No change between these manifests can be repaired by rewriting calls."
    return preview


@operation("POST", "/repair/apply")
def apply_repair(workspace: Workspace, request: ApplyRepair) -> RepairBatch:
    """Kept a few traces at a time, so a repair that is interrupted can be undone or run again."""
    with workspace.database.read() as connection:
        survey = _survey(connection, request)
        rules = survey.grader().transition.rules
        indices = request.approved_rule_indices
        for index in indices or ():
            if not 0 <= index < len(rules):
                raise DriftgateError(f"there is no rule {index}; `repair preview` lists {len(rules)}, counted from 0")
        chosen = [rule for index, rule in enumerate(rules) if indices is None or index in indices]
        batch = RepairBatch(
            batch_id=str(uuid.uuid4()),
            status="running",
            agent_name=survey.new.snapshot.agent_name,
            old_manifest_id=survey.old.id or OBSERVED,
            new_manifest_id=survey.new.id,
            created_at=timestamp(now()),
            rules=[rule.view() for rule in chosen],
            rules_applied=len(chosen),
        )
        with workspace.database.write() as writing:
            writing.execute(repairs.insert().values(id=batch.batch_id, created_at=now(), document=encode(batch)))
        for members in in_batches(_eligible(survey, with_body=True), 1000):
            fitting = [member for member in members if member.grader.can_repair(member.calls)]
            covered = [member for member in fitting if member.grader.rules_needed(member.calls).issubset(chosen)]
            batch.failed_count += len(members) - len(fitting)
            batch.total_episodes += len(members)
            batch.skipped_count += len(fitting) - len(covered)
            _revise(workspace, survey, covered, batch)
    batch.status = "completed"
    with workspace.database.write() as writing:
        _save(writing, batch)
    return batch


class ApplySomeRules(_Pair):
    approved_rule_indices: list[int]


@operation("POST", "/repair/apply-selective")
def apply_some_rules(workspace: Workspace, request: ApplySomeRules) -> RepairBatch:
    return workspace.call(apply_repair, ApplyRepair(*msgspec.structs.astuple(request)))


def _revise(workspace: Workspace, survey: Survey, members: list[Member], batch: RepairBatch) -> None:
    packer, revised = Packer(), {}
    for member in members:
        document = repaired_trace(survey.unpacker.document(member.row.body), member.grader.transition)
        revised[member.row.seq] = packer.pack(encode(document), shared_texts(read_trace(document)))
    with workspace.database.write() as connection:
        # Another repair, or a prune, may have been at these traces since they were read.
        done = select(revisions.c.seq).where(revisions.c.seq.in_(revised), revisions.c.target_id == survey.new.id)
        seqs = present(connection, traces.c.seq, revised) - set(connection.scalars(done))
        packer.save(connection)
        insert_rows(connection, revisions, [(seq, survey.new.id, batch.batch_id, revised[seq]) for seq in seqs])
        batch.repaired_count += len(seqs)
        _save(connection, batch)


def _save(connection: Connection, batch: RepairBatch) -> None:
    connection.execute(repairs.update().where(repairs.c.id == batch.batch_id).values(document=encode(batch)))


class RepairId(msgspec.Struct):
    batch_id: str


def _find(connection: Connection, batch_id: str) -> RepairBatch:
    return msgspec.json.decode(find_row(connection, repairs, batch_id, "repair").document, type=RepairBatch)


class RepairResult(msgspec.Struct):
    trace_id: str
    status: str = "repaired"


class RepairDetail(RepairBatch, kw_only=True):
    """`results` are the first 1,000 of the traces that it rewrote."""

    results: list[RepairResult]


@operation("GET", "/repair/{batch_id}")
def show_repair(workspace: Workspace, request: RepairId) -> RepairDetail:
    with workspace.database.read() as connection:
        batch = _find(connection, request.batch_id)
        first = select(revisions.c.seq).where(revisions.c.repair_id == batch.batch_id).order_by(revisions.c.seq)
        ids = select(traces.c.id).where(traces.c.seq.in_(first.limit(MAX_LISTED))).order_by(traces.c.seq)
        return RepairDetail(**msgspec.structs.asdict(batch), results=list(map(RepairResult, connection.scalars(ids))))


@operation("POST", "/repair/{batch_id}/undo")
def undo_repair(workspace: Workspace, request: RepairId) -> RepairBatch:
    with workspace.database.write() as connection:
        batch = _find(connection, request.batch_id)
        connection.execute(revisions.delete().where(revisions.c.repair_id == batch.batch_id))
        batch.status = "undone"
        _save(connection, batch)
    return batch

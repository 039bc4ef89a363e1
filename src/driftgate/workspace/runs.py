"""Runs that were made elsewhere, such as in CI, and uploaded."""

import re
from typing import Any, Literal

import msgspec
from sqlalchemy import select

from driftgate.agents.traces import BadTrace, microseconds, timestamp
from driftgate.errors import DriftgateError
from driftgate.files.json_text import encode
from driftgate.runs.record import FORMAT_VERSION, RunRecord
from driftgate.runs.verification import Inconsistent, verified
from driftgate.stats.intervals import Estimate
from driftgate.store.database import Conflict, NotFound, find_row
from driftgate.store.tables import runs
from driftgate.workspace.base import Limit, Offset, Workspace, operation

_RUN_ID = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
_MAX_NAME = 500


class RunSummary(msgspec.Struct):
    """`command` is `run`, `test`, `fuzz` or `all`. A `partial` run did not cover exactly the contract's cases."""

    run_id: str
    contract: str
    started_at: str
    status: str
    command: str
    partial: bool
    branch: str | None
    commit: str | None
    backend: str
    n_cases: int
    passing: Estimate | None
    score: float | None
    uploaded: bool = False


class UploadRun(msgspec.Struct):
    run: dict[str, Any]


class Uploaded(msgspec.Struct):
    run_id: str
    is_new: bool


def _checked(document: dict[str, Any]) -> tuple[RunRecord, int]:
    """The record, and when it started."""
    try:
        record = msgspec.json.decode(encode(document), type=RunRecord)
        if (record.format_version or 0) > FORMAT_VERSION:
            raise DriftgateError("a newer Driftgate made this run; upgrade the server")
        if not _RUN_ID.fullmatch(record.run_id or "") or len(record.contract.name) > _MAX_NAME:
            raise DriftgateError(f"a run needs a `run_id` of up to 100 letters, and a name of up to {_MAX_NAME}")
        return verified(record)[0], microseconds(record.provenance.started_at or record.created_at, "started_at")
    except (msgspec.DecodeError, BadTrace) as error:
        raise DriftgateError(f"not the record of one contract's run: {error}") from error
    # A figure that no run could have made may overflow when the rest is worked out from it.
    except (Inconsistent, ArithmeticError) as error:
        raise DriftgateError(f"the run was changed after it was made: {error}") from error


@operation("POST", "/runs", "ingest", body="run")
def upload_run(workspace: Workspace, request: UploadRun) -> Uploaded:
    """Its verdict is worked out again from its answers. Sending the same run twice stores it once."""
    record, started_at = _checked(request.run)
    where, document = record.provenance, encode(record)
    summary = RunSummary(
        run_id=str(record.run_id),
        contract=record.contract.name,
        started_at=timestamp(started_at),
        status=record.status,
        command="run" if record.regression else record.mode,
        partial=where.partial,
        branch=where.branch,
        commit=where.commit,
        backend="/".join(filter(None, (record.backend.provider, record.backend.model))),
        n_cases=record.dataset.n_cases,
        passing=record.intervals.get("pass_rate"),
        score=record.metrics.score,
        uploaded=True,
    )
    row = {"id": summary.run_id, "contract": summary.contract, "status": summary.status, "branch": summary.branch}
    with workspace.database.write() as connection:
        stored = connection.scalar(select(runs.c.document).where(runs.c.id == summary.run_id))
        if stored is None:
            connection.execute(
                runs.insert().values(started_at=started_at, summary=encode(summary), document=document, **row)
            )
        elif stored != document:
            raise Conflict(f"another run with the id {summary.run_id} is stored already")
    return Uploaded(summary.run_id, stored is None)


class RunFilter(msgspec.Struct, kw_only=True):
    contract: str | None = None
    branch: str | None = None
    status: Literal["pass", "warn", "fail"] | None = None

    def wanted(self) -> dict[str, str]:
        return {name: value for name in RunFilter.__struct_fields__ if (value := getattr(self, name))}


class ListRuns(RunFilter, kw_only=True):
    limit: Limit = 20
    offset: Offset = 0


class RunList(msgspec.Struct):
    runs: list[RunSummary]


@operation("GET", "/runs")
def list_runs(workspace: Workspace, request: ListRuns) -> RunList:
    """Newest first."""
    query = select(runs.c.summary).where(*(runs.c[name] == value for name, value in request.wanted().items()))
    page = query.order_by(runs.c.started_at.desc(), runs.c.id.desc()).limit(request.limit).offset(request.offset)
    with workspace.database.read() as connection:
        return RunList([msgspec.json.decode(summary, type=RunSummary) for summary in connection.scalars(page)])


def uploaded_contracts(workspace: Workspace) -> list[str]:
    with workspace.database.read() as connection:
        return list(connection.scalars(select(runs.c.contract).distinct()))


def stored_summary(workspace: Workspace, run_id: str) -> bytes:
    """As JSON, by the whole id."""
    with workspace.database.read() as connection:
        if summary := connection.scalar(select(runs.c.summary).where(runs.c.id == run_id)):
            return bytes(summary)
    raise NotFound(f"there is no run '{run_id}'")


class RunId(msgspec.Struct):
    run_id: str


@operation("GET", "/runs/{run_id}")
def show_run(workspace: Workspace, request: RunId) -> msgspec.Raw:
    """The whole record."""
    with workspace.database.read() as connection:
        return msgspec.Raw(find_row(connection, runs, request.run_id, "run").document)


@operation("DELETE", "/runs/{run_id}", "admin")
def delete_run(workspace: Workspace, request: RunId) -> RunSummary:
    """By its whole id."""
    summary = stored_summary(workspace, request.run_id)
    with workspace.database.write() as connection:
        connection.execute(runs.delete().where(runs.c.id == request.run_id))
    return msgspec.json.decode(summary, type=RunSummary)

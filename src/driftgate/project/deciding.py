"""One input through a contract's policy."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from driftgate.contracts.answers import Request
from driftgate.contracts.cases import Case
from driftgate.contracts.contract import ContractSource
from driftgate.contracts.datasets import Dataset
from driftgate.contracts.decisions import Action, Policy
from driftgate.engine.engine import Engine
from driftgate.engine.watcher import Watcher
from driftgate.errors import BackendError, DriftgateError, cannot_write
from driftgate.files.atomic import check_output
from driftgate.files.json_text import encode, plain
from driftgate.production.records import Record
from driftgate.project.examiner import Examiner
from driftgate.project.job import BackendChoice, load_job
from driftgate.project.options import Options
from driftgate.project.session import Session
from driftgate.redaction import Redactor, hide_named
from driftgate.runs.redacting import redact_result
from driftgate.runs.results import DecisionResult
from driftgate.runs.scoring import score_decision

_LOGGED = ("decision", "probabilities", "selected", "confidence", "backend", "model", "model_version", "latency_ms")


class Routed(msgspec.Struct):
    """A decision, and the route of the policy that it takes. A fallback is named, and never called."""

    result: DecisionResult
    action: Action
    fallback_backend: str | None
    route_index: int


class Router:
    def __init__(self, examiner: Examiner, policy: Policy, log: Path | None) -> None:
        self._examiner = examiner
        self._policy = policy
        self._log = log
        self._redactor = Redactor()

    async def decide(self, given: Any, case_id: str, metadata: dict[str, Any] | None = None) -> Routed:
        examiner, session = self._examiner, self._examiner.session
        request = Request(Case(case_id, plain(given), metadata=plain(metadata or {})), examiner.contract.labels)
        # An engine of its own: a service that was down for one decision may be back for the next.
        engine = Engine(session.job.backend, session.answer_check, 1, session.watcher)
        found = score_decision(request, await engine.ask(request), examiner.contract, examiner.backend)
        if (result := found.result) is None:
            assert found.error
            raise BackendError(self._redactor.text(found.error.message), kind=found.error.kind)
        redact_result(result, self._redactor)
        index, route = self._policy.route_for(result.confidence or 0)
        if self._log:
            _append(self._log, encode(self._record(request.case, result, route.action, found.usage or {})) + b"\n")
        return Routed(result, route.action, route.backend, index)

    def _record(self, case: Case, result: DecisionResult, action: Action, usage: dict[str, Any]) -> Record:
        return Record(
            # Ids must be unique for `check`, and callers need not give one.
            id=f"{case.id}-{os.urandom(8).hex()}" if case.id in ("runtime", "sdk") else case.id,
            timestamp=datetime.now(UTC).isoformat(),
            input=self._redactor.value(case.input),
            action=action,
            cost=usage.get("cost_usd"),
            metadata=self._redactor.value(hide_named(case.metadata)),
            **{name: getattr(result, name) for name in _LOGGED},
        )


def _append(path: Path, line: bytes) -> None:
    """One unbuffered write, so that lines from several processes do not mix."""
    try:
        with path.open("ab", buffering=0) as file:
            file.write(line)
    except OSError as error:
        raise cannot_write(path, error) from error


@asynccontextmanager
async def open_router(
    contract: ContractSource, backend: BackendChoice, log: Path | None, watcher: Watcher, *, healthcheck: bool
) -> AsyncIterator[Router]:
    job = load_job(contract, dataset=Dataset.empty(), backend=backend)
    if (policy := job.contract.terms.policy) is None:
        raise DriftgateError(f"{job.contract.root.document.name}: the contract has no `policy` to route a decision by")
    job.backend.is_under_test = False
    if log:
        check_output(log, job.inputs)
    session = Session(job, Options(healthcheck=healthcheck), watcher, stores=False)
    async with session.engine() as engine:
        yield Router(Examiner(session, engine), policy, log)

"""`test`: ask the backend every case, judge the answers, apply the gates and store the record."""

import time
from collections import Counter

from driftgate.contracts.answers import Reply, Request
from driftgate.engine.pool import map_concurrently
from driftgate.errors import DriftgateError, suggest
from driftgate.project.provenance import git_position
from driftgate.project.session import Session
from driftgate.redaction import Redactor
from driftgate.runs import scoring
from driftgate.runs.gating import gate
from driftgate.runs.record import (
    FORMAT_VERSION,
    BackendInfo,
    ContractInfo,
    DatasetInfo,
    Provenance,
    RunRecord,
    stored_gates,
)
from driftgate.runs.results import CaseResult
from driftgate.version import __version__


async def run_test(session: Session) -> RunRecord:
    """The stored record. The session's journal is left for the caller to discard."""
    job, evaluation, started = session.job, session.evaluation, time.perf_counter()
    terms, contract = job.contract.terms, ContractInfo.of(job.contract)
    if not (cases := job.cases_tagged(session.options.tags)):
        raise no_such_tags(session.options.tags, {tag for case in job.dataset.cases for tag in case.tags})
    requests = [Request(case, contract.labels, repeat) for case in cases for repeat in range(evaluation.repeats)]
    async with session.engine() as engine:
        replies = await engine.ask_all(requests, contract.name)
        backend = session.backend_info()
        results = await _score(session, list(zip(requests, replies, strict=True)), contract, backend)
        del requests, replies
        results = scoring.merge_repeats(results, evaluation.repeats)
        scoring.redact(results, Redactor())
        _require_an_answer(results)
    commit, branch = git_position(job.contract.folder)
    duration_ms = round((time.perf_counter() - started) * 1000, 1)
    record = gate(
        RunRecord(
            format_version=FORMAT_VERSION,
            driftgate_version=__version__,
            run_id=session.run_id,
            contract=contract,
            dataset=DatasetInfo(str(job.dataset.path) if job.dataset.path else None, job.dataset.digest),
            backend=backend,
            health=session.health,
            provenance=Provenance(duration_ms, engine.calls, list(session.options.tags), commit, branch),
            evaluation=evaluation,
            requirements=stored_gates(job.requirements, terms.kind),
            warnings=stored_gates(terms.warnings, terms.kind),
            results=results,
        )
    )
    record.notices[:0] = session.notices
    if session.can_store:
        session.state.save(record)
    return record


def no_such_tags(wanted: tuple[str, ...], present: set[str]) -> DriftgateError:
    advice = suggest(wanted[0], sorted(present)) if present else "no case has tags"
    return DriftgateError(f"nothing was measured: no case is tagged {' or '.join(map(repr, wanted))}; {advice}")


async def _score(
    session: Session, answered: list[tuple[Request, Reply]], contract: ContractInfo, backend: BackendInfo
) -> list[CaseResult]:
    if contract.type != "text":
        return [scoring.score_decision(request.case, reply, contract, backend) for request, reply in answered]

    async def judge(pair: tuple[Request, Reply]) -> CaseResult:
        case = pair[0].case
        checks = session.job.checklist.checks_for(case)
        return await scoring.score_text(case, pair[1], checks, timed=backend.provider != "recorded")

    return await map_concurrently(judge, answered, session.evaluation.max_concurrency, session.watcher, "checking")


def _require_an_answer(results: list[CaseResult]) -> None:
    if all(trial.error for case in results for trial in case.trials):
        ((commonest, count),) = Counter(str(case.error) for case in results).most_common(1)
        share = "" if count == len(results) else f" ({count} of them)"
        raise DriftgateError(
            f"nothing was measured: every case errored ({len(results)} of {len(results)}). {commonest}{share}"
        )

"""From the answers that a session gathered to its record: redacted, placed in time and in git, and gated."""

import time
from collections import Counter
from typing import TYPE_CHECKING

import msgspec

from driftgate.errors import DriftgateError
from driftgate.project.examiner import Examiner
from driftgate.project.provenance import git_position
from driftgate.redaction import Redactor
from driftgate.runs.gating import gate
from driftgate.runs.pairs import PropertyRun
from driftgate.runs.record import DatasetInfo, Provenance, RunRecord, Shard, stamp
from driftgate.runs.redacting import redact, redact_examples
from driftgate.runs.results import CaseResult

if TYPE_CHECKING:
    from driftgate.project.against import Against


class Findings(msgspec.Struct):
    examiner: Examiner
    results: list[CaseResult]
    is_partial: bool
    properties: PropertyRun | None = None
    shard: Shard | None = None


def record_of(found: Findings, against: "Against | None") -> RunRecord:
    session = found.examiner.session
    job, terms = session.job, session.job.contract.terms
    redactor = Redactor()
    redact(found.results, redactor)
    if found.properties:
        redact_examples(found.properties.pairs, redactor)
    ungated = RunRecord(
        run_id=session.run_id,
        mode=session.options.mode if found.properties else "test",
        contract=found.examiner.contract,
        dataset=DatasetInfo(str(job.dataset.path) if job.dataset.path else None, job.dataset.digest),
        backend=found.examiner.backend,
        health=session.health,
        provenance=_provenance(found),
        evaluation=session.evaluation,
        requirements=terms.requirements,
        warnings=terms.warnings,
        policy=terms.policy,
        regression=against.outcome if against else None,
        results=found.results,
        properties=found.properties,
    )
    record = stamp(gate(ungated))
    record.notices[:0] = session.notices + (against.notices if against else [])
    if session.options.max_cost is not None and record.metrics.cost_usd is None:
        record.notices.append("Some calls did not report a `cost_usd`, so --max-cost could not count them exactly.")
    return record


def _provenance(found: Findings) -> Provenance:
    session = found.examiner.session
    commit, branch = git_position(session.job.contract.folder)
    return Provenance(
        started_at=session.started_at,
        duration_ms=round((time.perf_counter() - session.started) * 1000, 1),
        calls=found.examiner.engine.calls,
        partial=found.is_partial or bool(found.shard),
        tags=list(session.options.tags),
        commit=commit,
        branch=branch,
        trigger=session.options.trigger,
        judges={name: judge.calls for name, judge in session.job.checklist.judge.engines.items()},
        shard=found.shard,
    )


def outage_in(results: list[CaseResult]) -> DriftgateError | None:
    """The error to raise if no case got an answer."""
    if not all(trial.error for case in results for trial in case.trials):
        return None
    ((commonest, count),) = Counter(str(case.error) for case in results).most_common(1)
    share = "" if count == len(results) else f" ({count} of {len(results)})"
    return DriftgateError(f"nothing was measured: every case errored. {Redactor().text(commonest)}{share}")

"""`test`: ask the backend every case, judge the answers, apply the gates and store the record."""

import time
from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from driftgate.contracts.answers import Request
from driftgate.errors import DriftgateError, suggest
from driftgate.project.examiner import Examiner
from driftgate.project.history import prune
from driftgate.project.job import Job
from driftgate.project.provenance import git_position
from driftgate.project.session import Session
from driftgate.redaction import Redactor
from driftgate.runs import scoring
from driftgate.runs.gating import gate
from driftgate.runs.record import (
    DatasetInfo,
    Provenance,
    RunRecord,
    Shard,
    stamp,
)
from driftgate.runs.results import CaseResult
from driftgate.runs.shards import ids_hash, part_of

if TYPE_CHECKING:
    from driftgate.project.against import Against


class _NoAnswer(DriftgateError):
    """Every case errored."""


async def run_test(session: Session, *, keep: bool = True, against: "Against | None" = None) -> RunRecord:
    """The stored record. The session's journal is left for the caller to discard."""
    job, evaluation, started = session.job, session.evaluation, time.perf_counter()
    started_at = datetime.now(UTC).isoformat(timespec="microseconds")
    terms, options = job.contract.terms, session.options
    # `run` has looked for the tags among all of its contracts.
    if not against:
        require_tags(options.tags, [job])
    all_cases, is_partial = job.cases_tagged(options.tags), job.has_other_cases or bool(options.tags)
    cases = part_of(all_cases, *options.part) if options.part else all_cases
    fuzzer = None
    if options.mode != "test":
        from driftgate.project.fuzzing import Fuzzer

        fuzzer = Fuzzer(job, options)
    properties = shard = outage = None
    try:
        async with session.engine() as engine:
            examiner = Examiner(session, engine)
            if fuzzer:
                await fuzzer.prepare(examiner)
            labels, repeats = examiner.contract.labels, range(evaluation.repeats)
            results = await examiner.examine_all(
                [Request(case, labels, n) for case in cases for n in repeats], job.contract.name
            )
            results = scoring.merge_repeats(results, evaluation.repeats)
            # For a shard, `merge` asks this of all cases.
            if not options.part:
                require_an_answer(results)
            if against:
                await against.retest(examiner, cases, results)
            properties = await fuzzer.run(cases, results) if fuzzer else None
            if options.part:
                ids, backends = ids_hash(case.id for case in all_cases), await session.backends_hash()
                shard = Shard(*options.part, len(all_cases), ids, backends, is_partial, session.notices)
    except _NoAnswer as error:
        # `run` stores it all the same, or history would show the last pass through an outage.
        if not against:
            raise
        outage = error
    scoring.redact(results, redactor := Redactor())
    scoring.redact_examples(properties.pairs if properties else [], redactor)
    commit, branch = git_position(job.contract.folder)
    duration_ms = round((time.perf_counter() - started) * 1000, 1)
    judges = {name: judge.calls for name, judge in job.checklist.judge.engines.items()}
    record = gate(
        RunRecord(
            run_id=session.run_id,
            mode="test" if outage else options.mode,
            contract=examiner.contract,
            dataset=DatasetInfo(str(job.dataset.path) if job.dataset.path else None, job.dataset.digest),
            backend=examiner.backend,
            health=session.health,
            provenance=Provenance(
                started_at,
                duration_ms,
                engine.calls,
                is_partial or bool(shard or outage),
                list(options.tags),
                commit,
                branch,
                options.trigger,
                judges,
                shard,
            ),
            evaluation=evaluation,
            requirements=terms.requirements,
            warnings=terms.warnings,
            policy=terms.policy,
            regression=against.outcome if against else None,
            results=results,
            properties=properties,
        )
    )
    stamp(record)
    record.notices[:0] = session.notices + (against.notices if against else [])
    if options.max_cost is not None and record.metrics.cost_usd is None:
        record.notices.append("Some calls did not report a `cost_usd`, so --max-cost could not count them exactly.")
    if keep and session.can_store and not (outage and record.passed):
        session.state.save(record, against.next_baseline(record) if against else None)
        session.stored_as = record.run_id
        prune(job.project, job.contract)
    if outage:
        raise outage
    return record


def require_tags(wanted: tuple[str, ...], jobs: list[Job]) -> None:
    """Each tag must select something, or a misspelt one would leave its cases out unseen."""
    for tag in wanted:
        if not any(job.cases_tagged((tag,)) for job in jobs):
            present = {each for job in jobs for case in job.dataset.cases for each in case.tags}
            advice = suggest(tag, sorted(present)) if present else "no case has tags"
            raise DriftgateError(f"nothing was measured: no case is tagged {tag!r}; {advice}")


def require_an_answer(results: list[CaseResult]) -> None:
    if all(trial.error for case in results for trial in case.trials):
        ((commonest, count),) = Counter(str(case.error) for case in results).most_common(1)
        share = "" if count == len(results) else f" ({count} of {len(results)})"
        raise _NoAnswer(f"nothing was measured: every case errored. {Redactor().text(commonest)}{share}")

"""`test`: ask the backend every case, judge the answers, apply the gates and store the record."""

from typing import TYPE_CHECKING

from driftgate.contracts.answers import Request
from driftgate.project.examiner import Examiner
from driftgate.project.history import prune
from driftgate.project.recording import Findings, outage_in, record_of
from driftgate.project.selection import Selection, require_tags
from driftgate.project.session import Session
from driftgate.runs.record import RunRecord
from driftgate.runs.scoring import merge_repeats

if TYPE_CHECKING:
    from driftgate.project.against import Against
    from driftgate.project.fuzzing import Fuzzer


async def run_test(session: Session, *, keep: bool = True, against: "Against | None" = None) -> RunRecord:
    """The stored record. The session's journal is left for the caller to discard."""
    # `run` has looked for the tags among all of its contracts.
    if not against:
        require_tags(session.options.tags, [session.job])
    selection, fuzzer = Selection(session), _fuzzer_for(session)
    async with session.engine() as engine:
        examiner = Examiner(session, engine)
        if fuzzer:
            await fuzzer.prepare(examiner)
        found = await _first_answers(examiner, selection)
        # For a shard, `merge` asks this of all cases.
        if not session.options.part and (outage := outage_in(found.results)):
            if against:
                _store_outage(found, against)
            raise outage
        if against:
            await against.retest(examiner, selection.cases, found.results)
        if fuzzer:
            found.properties = await fuzzer.run(selection.cases, found.results)
        found.shard = await selection.shard()
    record = record_of(found, against)
    if keep:
        _store(session, record, against)
    return record


def _fuzzer_for(session: Session) -> "Fuzzer | None":
    if session.options.mode == "test":
        return None
    from driftgate.project.fuzzing import Fuzzer

    return Fuzzer(session.job, session.options)


async def _first_answers(examiner: Examiner, selection: Selection) -> Findings:
    labels, repeats = examiner.contract.labels, examiner.session.evaluation.repeats
    requests = [Request(case, labels, repeat) for case in selection.cases for repeat in range(repeats)]
    results = await examiner.examine_all(requests, examiner.contract.name)
    return Findings(examiner, merge_repeats(results, repeats), selection.is_partial)


def _store_outage(found: Findings, against: "Against") -> None:
    """History would otherwise show the last pass all through it. As a partial run, it cannot be pinned."""
    found.is_partial = True
    if not (record := record_of(found, against)).passed:
        _store(found.examiner.session, record, against)


def _store(session: Session, record: RunRecord, against: "Against | None") -> None:
    if session.can_store:
        session.state.save(record, against.next_baseline(record) if against else None)
        session.stored_as = record.run_id
        prune(session.job.project, session.job.contract)

"""`baseline pin`, `accept` and `unpin`: the baseline that is committed beside a contract."""

import contextlib
import itertools
from pathlib import Path
from typing import NamedTuple

import msgspec

from driftgate.contracts.contract import Contract, read_contract
from driftgate.contracts.settings import Reader
from driftgate.errors import DriftgateError, InvalidInput, suggest
from driftgate.files.atomic import write_atomically
from driftgate.files.text import read_text
from driftgate.project.baselines import load_record, pinned_path, read_pinned, whole_run
from driftgate.project.config import Project
from driftgate.project.history import index_of
from driftgate.project.state import State
from driftgate.runs.baseline import Baseline, baseline_of, identify
from driftgate.runs.pairing import pair_cases
from driftgate.runs.record import RunRecord
from driftgate.runs.results import Standing

_CONFIG_KEYS = ["metrics", "regression"]


def contracts_of(project: Project) -> list[Contract]:
    reader = Reader()
    contracts = [read_contract(path, reader, project.regtrace) for path in project.contracts]
    reader.finish()
    return contracts


def _runs(
    project: Project, contracts: list[Contract], reference: str | None, *, whole: bool
) -> list[tuple[Contract, RunRecord]]:
    """The given run, or else the latest of each contract that has one."""
    load = whole_run if whole else load_record
    if reference:
        record = load(State(project.root).find(reference))
        names = {contract.name: contract for contract in contracts}
        if record.contract.name not in names:
            raise DriftgateError(f"that is a run of '{record.contract.name}'; {suggest(record.contract.name, names)}")
        return [(names[record.contract.name], record)]
    index, runs = index_of(project), []
    for contract in contracts:
        usable = (
            entry
            for entry in index.of(contract.name)
            if entry.is_own_backend and entry.command != "fuzz" and not (whole and entry.partial)
        )
        if entry := next(usable, None):
            runs.append((contract, load(Path(entry.path))))
        elif whole:
            raise DriftgateError(
                f"'{contract.name}' has no whole run to pin; make one with `driftgate run --no-baseline`"
            )
    return runs


class Pinned(NamedTuple):
    path: Path
    baseline: Baseline
    # Cases that errored and had no earlier standing.
    left_out: list[str]


def pin(project: Project, reference: str | None) -> list[Pinned]:
    if not project.contracts:
        raise DriftgateError("the project has no contract to pin")
    pinned = []
    for contract, record in _runs(project, contracts_of(project), reference, whole=True):
        baseline = baseline_of(record, contract.terms.regression)
        path = pinned_path(contract)
        # A file that cannot be read is replaced.
        with contextlib.suppress(InvalidInput):
            if earlier := read_pinned(contract):
                _carry_over(earlier, baseline, _identified(record))
        write_atomically(path, baseline.chunks())
        kept = {case.case_id for case in baseline.cases}
        pinned.append(Pinned(path, baseline, [case.case_id for case in record.results if case.case_id not in kept]))
    _edit_config(project, pinned[-1].baseline.run_id)
    return pinned


def _identified(record: RunRecord) -> list[Standing]:
    return [identify(case.case_id, case.input, case.expected) for case in record.results]


def _carry_over(earlier: Baseline, baseline: Baseline, now: list[Standing]) -> None:
    """The reasons that still apply, and the standing of each case that errored, since an error says nothing of it."""
    paired = earlier.pair(now).earlier
    standings = {case_id: msgspec.structs.replace(case, case_id=case_id) for case_id, case in paired.items()}
    for case in baseline.cases:
        case.accepted = None if case.passed else paired.get(case.case_id, case).accepted
        standings[case.case_id] = case
    baseline.cases = [standings[case.case_id] for case in now if case.case_id in standings]
    baseline.removed = {case_id: why for case_id, why in earlier.removed.items() if case_id not in standings}


def unpin(project: Project) -> list[Path]:
    paths = [path for contract in contracts_of(project) if (path := pinned_path(contract)).exists()]
    for path in paths:
        path.unlink()
    _edit_config(project, None)
    return paths


def _edit_config(project: Project, run_id: str | None) -> None:
    from driftgate.files.yaml_edit import with_value

    if project.regtrace and project.file and (run_id or project.regtrace_pin):
        text = read_text(project.file).text
        text = with_value(text, [*_CONFIG_KEYS, "baseline_strategy"], "pinned" if run_id else "last_passing")
        text = with_value(text, [*_CONFIG_KEYS, "pinned_run_id"], run_id)
        write_atomically(project.file, [text.encode()])


def accept(project: Project, case_ids: list[str], reason: str, reference: str | None) -> Path:
    """Take these cases' standing from a run into the pinned baseline. A case that the run lacks is removed."""
    if not reason.strip():
        raise DriftgateError("--reason must say why, for whoever reviews the change")
    owners, known = [], set[str]()
    for contract, record in _runs(project, contracts_of(project), reference, whole=False):
        pinned = read_pinned(contract)
        ids = {case.case_id for case in record.results}
        ids |= {case.case_id for case in pinned.cases} if pinned and not record.provenance.partial else set()
        known |= ids
        if ids.issuperset(case_ids):
            owners.append((contract, record, pinned))
    if len(owners) != 1:
        unknown = next((case_id for case_id in case_ids if case_id not in known), None)
        why = f"the latest run has no case '{unknown}'; {suggest(unknown, sorted(known))}" if unknown else None
        raise DriftgateError(why or "these cases are not of exactly one contract; name it with --contract")
    ((contract, record, pinned),) = owners
    if pinned is None:
        raise DriftgateError(f"'{contract.name}' has no pinned baseline to change; `driftgate baseline pin` makes one")
    if errored := [case.case_id for case in record.results if case.case_id in case_ids and case.error]:
        raise DriftgateError(f"'{errored[0]}' errored in {record.run_id}, so there is no answer to accept")
    _take_into(pinned, record, contract, set(case_ids), reason)
    write_atomically(pinned_path(contract), pinned.chunks())
    return pinned_path(contract)


def _take_into(pinned: Baseline, record: RunRecord, contract: Contract, case_ids: set[str], reason: str) -> None:
    """Ids that count positions may have shifted since the pin, so a case replaces the one that it pairs with."""
    entries = {case.case_id: case for case in pinned.cases}
    places = {new.case_id: old.case_id for old, new in pair_cases(pinned.cases, _identified(record))}
    if not record.provenance.partial:
        for gone in sorted(case_ids & entries.keys() - set(places.values())):
            del entries[gone]
            pinned.removed[gone] = reason
    numbered = (f"case-{number}" for number in itertools.count(len(entries) + 1))
    for case in baseline_of(record, contract.terms.regression).cases:
        if case.case_id in case_ids:
            free = (name for name in itertools.chain([case.case_id], numbered) if name not in entries)
            place = places.get(case.case_id) or next(free)
            entries[place] = msgspec.structs.replace(case, case_id=place, accepted=reason)
            if case.case_id not in places:
                pinned.removed.pop(place, None)
    pinned.cases = list(entries.values())

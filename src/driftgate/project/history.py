"""Stored runs: finding earlier ones, following a case through them, and keeping their number down."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from driftgate.contracts.contract import Contract
from driftgate.errors import DriftgateError, InvalidInput, suggest
from driftgate.project.config import Project
from driftgate.project.state import State

if TYPE_CHECKING:
    from driftgate.project.index import Entry, Index


def index_of(project: Project, *, afresh: bool = False) -> "Index":
    from driftgate.project.index import Index

    return Index(State(project.root), afresh=afresh)


def prune(project: Project, contract: Contract) -> None:
    """Down to `history_limit` runs of the contract. Each branch's baseline and the pinned run stay, beyond it."""
    state, limit = State(project.root), project.history_limit
    if limit is None or len(state.records()) <= limit:
        return
    from driftgate.project.baselines import read_pinned

    ours = [entry for entry in index_of(project).of(contract.name) if Path(entry.path).parent == state.runs]
    baselines = {entry.branch: entry.run_id for entry in reversed(ours) if state.handed_on(entry.run_id).exists()}
    kept: set[str | None] = set(baselines.values())
    with contextlib.suppress(InvalidInput):
        if pinned := read_pinned(contract):
            kept.add(pinned.run_id)
    if project.regtrace:
        kept.add(project.regtrace.config.metrics.regression.pinned_run_id)
    for entry in ours[limit:]:
        if entry.run_id not in kept:
            Path(entry.path).unlink(missing_ok=True)
            state.handed_on(entry.run_id).unlink(missing_ok=True)


def run_before(project: Project, path: Path) -> Path:
    entries = index_of(project).entries
    position = next((index for index, entry in enumerate(entries) if path.samefile(entry.path)), None)
    if position is not None:
        for entry in entries[position + 1 :]:
            if entry.contract == entries[position].contract:
                return Path(entry.path)
    raise DriftgateError(f"there is no earlier run of that contract to compare {path.stem} with")


class CaseRun(msgspec.Struct):
    run_id: str
    contract: str
    started_at: str
    verdict: str | None
    # With `failed`, a later try that passed makes it flaky.
    flaky: bool
    score: float | None
    output: Any


def case_history(entries: "list[Entry]", case_id: str, limit: int) -> list[CaseRun]:
    from driftgate.project.reports import load_run

    found: list[CaseRun] = []
    latest_ids: list[str] = []
    for entry in entries:
        results = load_run(Path(entry.path)).record.results
        latest_ids = latest_ids or [case.case_id for case in results[:2000]]
        if case := next((case for case in results if case.case_id == case_id), None):
            flaky = case.verdict != "passed" and case.ever_passed
            found.append(
                CaseRun(entry.run_id, entry.contract, entry.started_at, case.verdict, flaky, case.score, case.output)
            )
        if len(found) == limit:
            break
    if not found:
        raise DriftgateError(f"no stored run has a case '{case_id}'; {suggest(case_id, latest_ids)}")
    return found

"""Finding a contract's baseline."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from driftgate.contracts.contract import Contract
from driftgate.errors import DriftgateError, InvalidInput
from driftgate.files import json_text
from driftgate.files.text import read_text
from driftgate.project.config import Project
from driftgate.project.history import index_of
from driftgate.project.provenance import git, git_position
from driftgate.project.state import State
from driftgate.runs.baseline import BASELINE_VERSION, Baseline, baseline_of
from driftgate.runs.record import RunRecord
from driftgate.runs.regression_record import Source

_STALE_DAYS = 7


class Found(NamedTuple):
    baseline: Baseline
    source: Source
    path: Path
    notices: list[str]


def pinned_path(contract: Contract) -> Path:
    return contract.folder / (re.sub(r"[^\w.-]+", "-", contract.name).strip(".") + ".baseline.json")


def parse_baseline(text: str, name: object) -> Baseline:
    advice = "restore it, or make a new one with `driftgate baseline pin`"
    try:
        value = json_text.parse(text, unique_keys=True)
        if isinstance(value, dict) and value.get("baseline_version") in range(BASELINE_VERSION + 1, 1000):
            raise InvalidInput.at(name, None, "a newer Driftgate wrote this baseline; upgrade to read it")
        baseline = msgspec.convert(value, Baseline)
    except (json_text.BadJson, msgspec.ValidationError) as error:
        raise InvalidInput.at(
            name, getattr(error, "line", None), f"not a readable baseline: {error}; {advice}"
        ) from error
    if len({case.case_id for case in baseline.cases}) < len(baseline.cases):
        raise InvalidInput.at(name, None, f"a case is listed twice; {advice}")
    return baseline


def _read_baseline(path: Path) -> Baseline:
    return parse_baseline(read_text(path).text, path)


def read_pinned(contract: Contract) -> Baseline | None:
    if not (path := pinned_path(contract)).exists():
        return None
    if (baseline := _read_baseline(path)).contract != contract.name:
        raise InvalidInput.at(path, None, f"this is the baseline of '{baseline.contract}', not of '{contract.name}'")
    return baseline


def find_baseline(contract: Contract, project: Project) -> Found | None:
    settings = contract.terms.regression
    if settings.baseline == "none":
        return None
    if pinned := read_pinned(contract):
        return Found(pinned, "pinned", pinned_path(contract), [])
    if settings.baseline == "pinned":
        raise DriftgateError(
            f"{pinned_path(contract)} is missing; make it with `driftgate run --no-baseline` and `baseline pin`"
        )
    return _pinned_in_config(contract, project) or last_passing(contract, project)


def _pinned_in_config(contract: Contract, project: Project) -> Found | None:
    """Regtrace pins one run, which belongs to one of the sets."""
    if not project.regtrace or not (run_id := project.regtrace_pin):
        return None
    if entry := next((entry for entry in index_of(project).entries if entry.run_id == run_id), None):
        if entry.contract != contract.name:
            return None
        path = Path(entry.path)
        return Found(baseline_of(whole_run(path), contract.terms.regression), "pinned", path, [])
    folders = {(project.root / entry.path).parent for entry in project.regtrace.config.golden_sets}
    files = (path for folder in folders for path in folder.glob("*.baseline.json"))
    if any(_read_baseline(path).run_id == run_id for path in files):
        return None
    raise DriftgateError(f"the pinned run '{run_id}' is missing; pin another, or `driftgate baseline unpin`")


def last_passing(contract: Contract, project: Project) -> Found | None:
    state = State(project.root)
    settings = contract.terms.regression
    index = index_of(project)
    if path := next((path for path in index.unreadable if state.handed_on(path.stem).exists()), None):
        raise DriftgateError(f"{path} may be the baseline, and cannot be read; restore it, or delete it to go without")
    passing = [entry for entry in index.of(contract.name) if state.handed_on(entry.run_id).exists()]
    if not passing:
        return None
    branch = git_position(contract.folder)[1]
    preferred = (branch, settings.fallback_branch) if settings.branch_aware else ()
    entry = next((entry for wanted in preferred for entry in passing if entry.branch == wanted), passing[0])
    notices = [f"The baseline is from the branch {entry.branch}."] if entry.branch and entry.branch != branch else []
    if (days := (datetime.now(UTC) - datetime.fromisoformat(entry.started_at)).days) > _STALE_DAYS:
        notices.append(f"The baseline is {days} days old.")
    path = state.handed_on(entry.run_id)
    return Found(_read_baseline(path), "last_passing", path, notices)


def may_start_afresh(project: Project) -> bool:
    """Regtrace's first run passes, in CI too. A pin covers one set if Regtrace made it, and all if we did."""
    if run_id := project.regtrace_pin:
        return (State(project.root).regtrace_runs / f"{run_id}.json").exists()
    return project.regtrace is not None


def ownerless(project: Project, contracts: list[Contract], ref: str | None) -> list[str]:
    """Notes on baselines whose contract was renamed or removed, now or since a git ref."""
    files = {path.resolve() for contract in contracts for path in contract.folder.glob("*.baseline.json")}
    if ref and (listed := git(project.root, "ls-tree", "-r", "-z", "--name-only", "--end-of-options", ref)):
        names = os.fsdecode(listed).split("\0")
        files |= {(project.root / name).resolve() for name in names if name.endswith(".baseline.json")}
    return [
        f"No contract has the baseline {os.path.relpath(path)}, so its cases are no longer compared."
        for path in sorted(files - {pinned_path(contract).resolve() for contract in contracts})
    ]


def load_record(path: Path) -> RunRecord:
    from driftgate.project.reports import load_run

    return load_run(path).record


def whole_run(path: Path) -> RunRecord:
    if (record := load_record(path)).provenance.partial:
        raise DriftgateError(f"{record.run_id} did not cover the contract's own cases, so it cannot be a baseline")
    return record

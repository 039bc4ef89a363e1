"""The list of stored runs. `index.db` only saves reading every record again: the files are the truth."""

import contextlib
import sqlite3
from pathlib import Path
from typing import Any

import msgspec

from driftgate.contracts.contract import DEFAULT_BACKEND
from driftgate.contracts.regtrace.golden_sets import GENERATOR
from driftgate.contracts.regtrace.history import read_legacy_run
from driftgate.errors import InvalidInput
from driftgate.files.json_text import encode
from driftgate.files.text import read_bytes
from driftgate.project.state import State
from driftgate.runs.baseline import REGTRACE
from driftgate.runs.record import BackendInfo, ContractInfo, DatasetInfo, Provenance
from driftgate.stats.intervals import Estimate, wilson

_BUSY_TIMEOUT_S = 30


class Entry(msgspec.Struct):
    run_id: str
    contract: str
    version: str | None
    started_at: str
    status: str
    # `run`, `test`, `fuzz`, `all`, or `regtrace` for one of its own.
    command: str
    partial: bool
    branch: str | None
    backend: str
    # False for a rival of `compare`, one named by `-b`, or a function passed in.
    is_own_backend: bool
    n_cases: int
    pass_rate: float | None
    score: float | None
    passing: Estimate | None
    commit: str | None
    path: str = ""


class _Rates(msgspec.Struct):
    pass_rate: float | None = None
    score: float | None = None


class _Head(msgspec.Struct):
    """The parts of a record that an entry needs; the decoder skips the rest."""

    run_id: str
    created_at: str
    status: str
    mode: str
    contract: ContractInfo
    dataset: DatasetInfo
    backend: BackendInfo
    provenance: Provenance
    metrics: _Rates
    intervals: dict[str, Estimate] = {}
    regression: msgspec.Raw = msgspec.Raw(b"null")


def _entry(path: Path, state: State) -> Entry | None:
    try:
        if path.parent == state.regtrace_runs:
            return _legacy_entry(path)
        head = msgspec.json.decode(read_bytes(path), type=_Head)
    except (msgspec.DecodeError, UnicodeError, InvalidInput):
        return None
    return Entry(
        run_id=head.run_id,
        contract=head.contract.name,
        version=head.contract.version,
        started_at=head.provenance.started_at or head.created_at,
        status=head.status,
        command=head.mode if bytes(head.regression) == b"null" else "run",
        partial=head.provenance.partial,
        branch=head.provenance.branch,
        backend="/".join(filter(None, (head.backend.provider, head.backend.model))),
        is_own_backend=head.backend.name in (DEFAULT_BACKEND, GENERATOR),
        n_cases=head.dataset.n_cases,
        pass_rate=head.metrics.pass_rate,
        score=head.metrics.score,
        passing=head.intervals.get("pass_rate"),
        commit=head.provenance.commit,
    )


def _legacy_entry(path: Path) -> Entry | None:
    if not (run := read_legacy_run(path)) or not (cases := run.test_case_results):
        return None
    rate = sum(case.overall_passed for case in cases) / len(cases)
    return Entry(
        run_id=run.run_id,
        contract=run.golden_set_name,
        version=run.golden_set_version,
        started_at=run.timestamp,
        status="pass" if run.status == "passed" else "fail",
        command=REGTRACE,
        partial=False,
        branch=run.branch,
        backend=f"{run.judge_provider}/{run.judge_model}",
        is_own_backend=True,
        n_cases=len(cases),
        pass_rate=rate,
        score=run.suite_score,
        passing=wilson(rate, len(cases)),
        commit=None,
    )


class Index:
    """`entries` are newest first. `unreadable` are files that hold no run."""

    def __init__(self, state: State, *, afresh: bool = False) -> None:
        self._state = state
        files = {key: path for path in state.records() if (key := _key(path))}
        known = {} if afresh else self._sync({}, [])
        new = {key: entry for key, path in files.items() if key not in known and (entry := _entry(path, state))}
        if afresh:
            state.index.unlink(missing_ok=True)
        if new or known.keys() - files.keys():
            self._sync(new, list(known.keys() - files.keys()))
        found = known | new
        entries = [msgspec.structs.replace(found[key], path=str(path)) for key, path in files.items() if key in found]
        self.entries = sorted(entries, key=lambda entry: (entry.started_at, entry.run_id), reverse=True)
        self.unreadable = [path for key, path in files.items() if key not in found]

    def _sync(self, new: dict[str, Entry], gone: list[str]) -> dict[str, Entry]:
        """Apply the changes and return the rows. A broken or read-only index only costs time."""
        if not (self._state.create() if new else self._state.index.exists()):
            return {}
        try:
            with contextlib.closing(sqlite3.connect(self._state.index, timeout=_BUSY_TIMEOUT_S)) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute("CREATE TABLE IF NOT EXISTS runs_v1 (file TEXT PRIMARY KEY, entry BLOB NOT NULL)")
                database.executemany("DELETE FROM runs_v1 WHERE file = ?", [(key,) for key in gone])
                database.executemany(
                    "INSERT OR REPLACE INTO runs_v1 VALUES (?, ?)", [(k, encode(e)) for k, e in new.items()]
                )
                rows: list[Any] = database.execute("SELECT file, entry FROM runs_v1").fetchall()
            return {key: msgspec.json.decode(entry, type=Entry) for key, entry in rows}
        except (sqlite3.Error, msgspec.DecodeError):
            return {}

    def of(self, contract: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.contract == contract]


def _key(path: Path) -> str | None:
    try:
        return f"{path.parent.parent.name}/{path.name}:{path.stat().st_size}"
    except FileNotFoundError:
        # Another run has just pruned it.
        return None

"""The SQLite copy of the runs that a Regtrace config may ask for, with the table that its users query."""

import contextlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from driftgate.errors import DriftgateError
from driftgate.files.json_text import as_text
from driftgate.project.config import Project
from driftgate.runs.record import RunRecord

_TABLE = """CREATE TABLE IF NOT EXISTS runs (
    run_id TEXT PRIMARY KEY, timestamp TEXT NOT NULL, status TEXT NOT NULL, trigger TEXT NOT NULL,
    duration_ms INTEGER NOT NULL, regtrace_version TEXT NOT NULL DEFAULT '', suite_score REAL NOT NULL,
    golden_set_name TEXT NOT NULL, golden_set_version TEXT NOT NULL, judge_provider TEXT NOT NULL,
    judge_model TEXT NOT NULL, metric_summary TEXT NOT NULL, test_case_results TEXT NOT NULL,
    regression TEXT NOT NULL, config_hash TEXT, golden_set_file_hash TEXT)"""


def mirror(project: Project, records: Iterable[RunRecord]) -> None:
    config = project.regtrace.config if project.regtrace else None
    if not config or not config.storage or not config.storage.db.enabled:
        return
    left_out = {Path(entry.path) for entry in config.golden_sets if not entry.store_in_db}
    path = project.root / config.storage.db.path

    def is_left_out(record: RunRecord) -> bool:
        # A record's path is relative to wherever its run was started.
        file = Path(record.contract.path or "")
        return any(file.match(str(entry)) or file == Path(entry.name) for entry in left_out)

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.execute(_TABLE)
            for row in (_row(record) for record in records if not is_left_out(record)):
                database.execute(
                    f"INSERT OR IGNORE INTO runs ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
                    [*row.values()],
                )
    except (OSError, sqlite3.Error) as error:
        raise DriftgateError(f"cannot write {path}: {error}") from error


def _row(record: RunRecord) -> dict[str, object]:
    provider, _, model = next(iter(record.provenance.judges), "").partition("/")
    cases = [
        {
            "test_case_id": case.case_id,
            "input": case.input,
            "actual_output": case.output,
            "overall_passed": case.verdict == "passed",
        }
        | {
            "metric_results": {
                e.name: {"score": e.score, "passed": e.verdict == "passed", "explanation": e.reason}
                for e in case.evaluations
            }
        }
        for case in record.results
    ]
    return {
        "run_id": record.run_id,
        "timestamp": record.created_at,
        "status": "passed" if record.passed else "failed",
        "trigger": record.provenance.trigger,
        "duration_ms": round(record.provenance.duration_ms),
        "suite_score": record.metrics.score or 0,
        "golden_set_name": record.contract.name,
        "golden_set_version": record.contract.version or "",
        "judge_provider": provider,
        "judge_model": model,
        "metric_summary": as_text(record.metrics.evaluators),
        "test_case_results": as_text(cases),
        "regression": as_text(record.regression or {}),
        "config_hash": record.contract.hash,
        "golden_set_file_hash": record.dataset.hash,
    }

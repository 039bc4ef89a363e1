"""The served project's own runs and the uploaded ones, as one history."""

from functools import cached_property, lru_cache
from pathlib import Path

import msgspec

from driftgate.files.json_text import encode
from driftgate.project.index import Entry, Index
from driftgate.project.reports import load_run, reading, report_bytes
from driftgate.project.state import State
from driftgate.runs.baseline import REGTRACE
from driftgate.server.dashboard.skimming import Skimmed
from driftgate.workspace.base import Workspace
from driftgate.workspace.runs import (
    ListRuns,
    RunFilter,
    RunId,
    RunSummary,
    list_runs,
    show_run,
    stored_summary,
    uploaded_contracts,
)


class History:
    def __init__(self, workspace: Workspace, root: Path) -> None:
        self._workspace, self._state = workspace, State(root)

    @cached_property
    def _local(self) -> list[Entry]:
        return Index(self._state).entries

    def contracts(self) -> list[str]:
        return sorted({*uploaded_contracts(self._workspace), *(entry.contract for entry in self._local)})

    def newest(self, wanted: RunFilter, limit: int, offset: int = 0) -> list[RunSummary]:
        fields, local = wanted.wanted(), self._local
        for name, value in fields.items():
            local = [entry for entry in local if getattr(entry, name) == value]
        found = msgspec.convert(local[: offset + limit], list[RunSummary], from_attributes=True)
        request = msgspec.structs.replace(msgspec.convert(fields, ListRuns), limit=offset + limit)
        found += self._workspace.call(list_runs, request).runs
        unique = {run.run_id: run for run in found}.values()
        return sorted(unique, key=lambda run: (run.started_at, run.run_id), reverse=True)[offset : offset + limit]

    def skimmed(self, run_id: str) -> Skimmed:
        """The id is only ever looked up, and never made into a path."""
        if entry := next((entry for entry in self._local if entry.run_id == run_id), None):
            path = Path(entry.path)
            return _from_file(path, entry.command == REGTRACE, path.stat().st_mtime_ns)
        return _from_store(self._workspace, run_id, stored_summary(self._workspace, run_id))


# The runs last looked at are kept, for paging through one or two. The last argument tells a run that was replaced.
@lru_cache(2)
def _from_file(path: Path, is_legacy: bool, changed_at: int) -> Skimmed:
    with reading(path):
        return Skimmed(encode(load_run(path).record) if is_legacy else report_bytes(path))


@lru_cache(2)
def _from_store(workspace: Workspace, run_id: str, summary: bytes) -> Skimmed:
    return Skimmed(workspace.call(show_run, RunId(run_id)))

"""The `.driftgate/` folder: stored runs, journals and the cache."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from driftgate.errors import DriftgateError
from driftgate.files.atomic import write_atomically
from driftgate.files.json_stream import json_chunks

if TYPE_CHECKING:
    from driftgate.runs.baseline import Baseline
    from driftgate.runs.record import RunRecord


def new_run_id() -> str:
    return f"run_{datetime.now(UTC):%Y%m%d_%H%M%S}_{os.urandom(3).hex()}"


class State:
    def __init__(self, root: Path) -> None:
        self.folder = root / ".driftgate"
        self.runs = self.folder / "runs"
        self.regtrace_runs = root / ".regtrace" / "runs"
        self.index = self.folder / "index.db"
        # It is opened after the app under test, which may change folder.
        self.cache = self.folder.absolute() / "cache.db"

    def create(self) -> bool:
        """False if nothing can be kept here, as in a read-only checkout."""
        try:
            self.runs.mkdir(parents=True, exist_ok=True)
            if not (ignore := self.folder / ".gitignore").exists():
                ignore.write_text("*\n", "utf-8")
        except OSError:
            return False
        return os.access(self.runs, os.W_OK)

    def handed_on(self, run_id: str) -> Path:
        """Where a passing run leaves the baseline for the next."""
        return self.runs / f"{run_id}.baseline"

    def save(self, record: "RunRecord", baseline: "Baseline | None") -> None:
        if baseline:
            write_atomically(self.handed_on(record.run_id or ""), baseline.chunks())
        write_atomically(self.runs / f"{record.run_id}.json", json_chunks(record, pretty=False))

    def records(self) -> list[Path]:
        return sorted([*self.runs.glob("run_*.json"), *self.regtrace_runs.glob("*.json")])

    def find(self, reference: str) -> Path:
        """A file, or the stored run whose id starts with `reference`."""
        if (path := Path(reference)).exists():
            return path
        matches = [run for run in self.records() if run.name.startswith((reference, f"run_{reference}"))]
        matches = [run for run in matches if run.stem == reference] or matches
        if len(matches) > 1:
            raise DriftgateError(
                f"'{reference}' begins {len(matches)} run ids, the latest {matches[-1].stem}; give more of one"
            )
        if not matches:
            raise DriftgateError(f"'{reference}' is neither a file nor the id of a run in {self.runs}")
        return matches[0]

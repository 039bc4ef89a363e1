"""Manifests in files, and the id that a CI job hands from one step to the next."""

import os
from pathlib import Path
from typing import Any

from driftgate.agents.manifest_forms import read_manifest
from driftgate.agents.reports import RegressionReport
from driftgate.errors import DriftgateError, InvalidInput
from driftgate.files.atomic import write_atomically
from driftgate.files.documents import read_data
from driftgate.files.text import read_text
from driftgate.redaction import Redactor
from driftgate.workspace.base import Client
from driftgate.workspace.regression import RegressionCheck, regression_check

MAX_MANIFEST_BYTES = 20_000_000
ID_FILE = Path("decimal_manifest_id.txt")
_OUTPUT_KEY = "decimal_manifest_id="


def read_manifest_file(path: Path, agent_name: str | None = None) -> dict[str, Any]:
    """JSON or YAML, in any of the three forms. `agent_name` is for a file that names none."""
    manifest = read_data(path, MAX_MANIFEST_BYTES)
    if agent_name and isinstance(manifest, dict):
        manifest.setdefault("agent_name", agent_name)
    try:
        read_manifest(manifest)
    except DriftgateError as error:
        raise InvalidInput.at(path, None, str(error)) from error
    # A server cannot know which values are credentials here.
    return dict(Redactor().value(manifest))


def check_agent(client: Client, agent_name: str, manifest_file: Path, window_days: float = 30) -> RegressionReport:
    """The regression check of a manifest file, storing nothing. `report.fails()` is its verdict."""
    candidate = read_manifest_file(manifest_file, agent_name)
    request = RegressionCheck(agent_name=agent_name, candidate=candidate, trace_window_days=window_days, dry_run=True)
    report = client.call(regression_check, request)
    # As nothing is stored, this would otherwise pass as a first run for ever.
    if report.verdict == "first_run" and report.candidate_manifest_id is None:
        raise DriftgateError(
            f"the store has no manifest of the agent '{agent_name}' to compare with; register the deployed one with "
            "`driftgate manifests register FILE`, or point DRIFTGATE_STORE at the store that has it"
        )
    return report


def leave_id(manifest_id: str, output_path: Path | None) -> None:
    if output_path is None and (github_output := os.environ.get("GITHUB_OUTPUT")):
        with Path(github_output).open("a", encoding="utf-8") as file:
            file.write(f"{_OUTPUT_KEY}{manifest_id}\n")
    else:
        write_atomically(output_path or ID_FILE, [f"{manifest_id}\n".encode()])


def left_id() -> str | None:
    github_output = Path(os.environ.get("GITHUB_OUTPUT", ""))
    lines = read_text(github_output).text.splitlines() if github_output.is_file() else []
    if ids := [line.removeprefix(_OUTPUT_KEY).strip() for line in lines if line.startswith(_OUTPUT_KEY)]:
        return ids[-1]
    return read_text(ID_FILE).text.strip() if ID_FILE.is_file() else None
